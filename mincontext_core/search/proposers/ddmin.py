"""Delta debugging (Zeller and Hildebrandt, 2002)."""

from itertools import pairwise

from mincontext_core.search.problem import Piece, left
from mincontext_core.search.proposers import Shrinkable


def ddmin(context: Shrinkable, pieces: list[Piece]) -> None:
    """Keep one chunk or drop one chunk. When neither works, make the chunks smaller."""
    if context.remove(pieces):
        return
    chunks = 2
    while len(pieces) > 1:
        spans = list(pairwise(len(pieces) * i // chunks for i in range(chunks + 1)))
        if any(context.remove(pieces[:start] + pieces[end:]) for start, end in spans):
            chunks = 2
        elif any(context.remove(pieces[start:end]) for start, end in spans):
            chunks = max(chunks - 1, 2)
        elif chunks < len(pieces):
            chunks *= 2
        else:
            return
        pieces = left(pieces, context.cut)
        chunks = min(chunks, len(pieces))
