"""The smallest things that can be blamed, and contexts as sets of them."""

from collections.abc import Iterable, Iterator, Sequence

from mincontext_core.search.problem import FULL, Cut, Piece, weight

Context = frozenset[Piece]
"""A set of passages. A request is named by the passages that it keeps."""
NOTHING = Context()


class Passages:
    """The leaves of a tree, and the frames that they stand in, such as a tool's name.

    A frame can stay without what is in it, but not the other way round.
    """

    def __init__(self, roots: Sequence[Piece], start: Cut = FULL) -> None:
        """The pieces of `start` are gone from every context."""
        self.roots, self._start = roots, start
        self.in_order: list[Piece] = []
        self.frame_of: dict[Piece, Piece] = {}
        self.own_weight: dict[Piece, int] = {}
        self._inside: dict[Piece, slice] = {}
        for root in roots:
            self._add(root, None)
        self.all = Context(self.in_order)

    def _add(self, piece: Piece, frame: Piece | None) -> None:
        first, parts = len(self.in_order), piece.parts()
        if piece in self._start:
            parts = ()
        elif piece.has_frame or not parts:
            self.in_order.append(piece)
            self.own_weight[piece] = max(1, piece.weight - weight(parts))
            if frame is not None:
                self.frame_of[piece] = frame
            frame = piece
        for part in parts:
            self._add(part, frame)
        self._inside[piece] = slice(first, len(self.in_order))

    def inside(self, pieces: Iterable[Piece]) -> Context:
        """The passages that go when `pieces` are removed."""
        known = (piece for piece in pieces if piece in self._inside)
        return Context(one for piece in known for one in self.in_order[self._inside[piece]])

    def without(self, pieces: Iterable[Piece]) -> Context:
        return self.all - self.inside(pieces)

    def framed(self, passages: Iterable[Piece]) -> Context:
        """With the frames that they cannot stand without."""
        found: set[Piece] = set()
        for passage in passages:
            found.add(passage)
            while passage in self.frame_of and (passage := self.frame_of[passage]) not in found:
                found.add(passage)
        return Context(found)

    def innermost(self, passages: Context) -> list[Piece]:
        """In prompt order, less the frames that are only there for what is in them."""
        frames = self.framed(self.frame_of[one] for one in passages if one in self.frame_of)
        return self.ordered(passages - frames)

    def ordered(self, passages: Context) -> list[Piece]:
        return [one for one in self.in_order if one in passages]

    def weight(self, passages: Iterable[Piece]) -> int:
        return sum(self.own_weight[one] for one in passages)

    def cut(self, kept: Context) -> Cut:
        return Cut(self.outside(kept))

    def outside(self, kept: Context) -> list[Piece]:
        """The largest pieces that hold none of `kept`, in prompt order."""

        def removed(pieces: Iterable[Piece]) -> Iterator[Piece]:
            for piece in pieces:
                inside = self.in_order[self._inside[piece]]
                if kept.isdisjoint(inside):
                    yield piece
                elif self._start or not kept.issuperset(inside):
                    yield from removed(piece.parts())

        return list(removed(self.roots))
