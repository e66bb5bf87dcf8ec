"""Probabilistic delta debugging (Wang, Shen, Chen, Xiong and Zhang, 2021)."""

from mincontext_core.search.problem import Piece
from mincontext_core.search.proposers import Shrinkable

_EXPECTED_CAUSES = 2  # A fixed prior would make the first cuts tiny in a long list.


def probdd(context: Shrinkable, pieces: list[Piece]) -> None:
    """Hold a probability that each piece is needed, and try the cut with the best expected gain."""
    needed = dict.fromkeys(pieces, _EXPECTED_CAUSES / (len(pieces) + 2 * _EXPECTED_CAUSES))
    while needed:
        chosen, chance = _best_cut(needed)
        if context.remove(chosen) or len(chosen) == 1:
            for piece in chosen:
                del needed[piece]
        else:
            for piece in chosen:
                needed[piece] /= 1 - chance


def _best_cut(needed: dict[Piece, float]) -> tuple[list[Piece], float]:
    """The least likely pieces, as many as maximise the expected number removed; and its chance."""
    chosen: list[Piece] = []
    chance = 1.0
    for piece in sorted(needed, key=needed.__getitem__):
        with_piece = chance * (1 - needed[piece])
        if chosen and (len(chosen) + 1) * with_piece < len(chosen) * chance:
            break
        chosen.append(piece)
        chance = with_piece
    return chosen, chance
