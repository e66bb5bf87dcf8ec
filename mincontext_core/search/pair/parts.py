"""Parts of a context, named by what they keep rather than by what they cut."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.tree import left, weight

Kept = frozenset[Piece]
"""Pieces, with every piece that they are inside. The union of two is the union of the contexts."""

_BLOCKS = 24


def kept_by(roots: Iterable[Piece], cut: Cut) -> Kept:
    pieces = left(roots, cut)
    return Kept(pieces).union(*(kept_by(piece.parts(), cut) for piece in pieces))


def outside(roots: Iterable[Piece], kept: Kept) -> list[Piece]:
    """The largest pieces that are not kept, in prompt order: the cut that leaves `kept`."""
    return [
        gone
        for piece in roots
        for gone in (outside(piece.parts(), kept) if piece in kept else [piece])
    ]


def holding(roots: Iterable[Piece], pieces: Iterable[Piece]) -> Kept:
    """`pieces` as frames, without their parts, and all that they are inside."""
    wanted = set(pieces)

    def path(piece: Piece) -> Kept:
        inside = Kept().union(*map(path, piece.parts()))
        return inside | {piece} if inside or piece in wanted else inside

    return Kept().union(*map(path, roots)) if wanted else Kept()


def blocks(roots: Sequence[Piece]) -> list[Piece]:
    """The context as pieces of which none is a large share, where it can be split that far."""
    heaviest = weight(roots) / _BLOCKS

    def split(piece: Piece) -> Iterator[Piece]:
        if piece.weight > heaviest and piece.parts():
            for part in piece.parts():
                yield from split(part)
        else:
            yield piece

    return [block for root in roots for block in split(root)]


def folds(pieces: Sequence[Piece], count: int) -> list[list[Piece]]:
    """Up to `count` runs of neighbours, of about equal weight."""
    total, runs = weight(pieces), [list[Piece]() for _ in range(count)]
    for piece, end in zip(pieces, accumulate(piece.weight for piece in pieces), strict=True):
        runs[int((end - piece.weight / 2) * count / total)].append(piece)
    return [run for run in runs if run]


def alone(pieces: Iterable[Piece], run: Iterable[Piece]) -> Cut:
    """The cut that leaves only `run` of `pieces`."""
    return Cut(pieces).difference(run)
