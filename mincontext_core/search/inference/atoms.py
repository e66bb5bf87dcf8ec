"""The smallest things that can be a cause, numbered so that a context is the bits of an integer."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import compress, count

from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.tree import left, weight

_WORD = re.compile(r"\w{4,}|\w*\d\w*")
_MOST_ATOMS = 10_000
_FRAME = 0.1
_RARE_IN = 3  # A word is rare if so few atoms have it.


class Atoms:
    """The leaves under `roots` in prompt order, and the frames that they stand in.

    Where the leaves are too many, the lighter pieces stay whole. So do those of `start`.
    """

    def __init__(self, roots: Sequence[Piece], start: Cut = frozenset()) -> None:
        self.pieces: list[Piece] = []
        self.weights: list[int] = []
        self._roots, self._split = roots, _split(roots, start)
        self._spans: dict[Piece, tuple[int, int]] = {}
        for root in roots:
            self._number(root)

    def _number(self, piece: Piece) -> None:
        first, parts = len(self.pieces), piece.parts() if piece in self._split else ()
        if piece.has_frame or not parts:
            self.pieces.append(piece)
            self.weights.append(max(1, piece.weight - weight(parts)))
        for part in parts:
            self._number(part)
        self._spans[piece] = first, len(self.pieces)

    def _inside(self, piece: Piece) -> int:
        first, after = self._spans[piece]
        return (1 << after) - (1 << first)

    def framed(self, atom: int) -> int:
        """The atoms inside this one. While any of them is kept, so is it."""
        return self._inside(self.pieces[atom]) & ~(1 << atom)

    def can_split(self, kept: int) -> bool:
        """Whether any of these atoms has parts that were not numbered."""
        chosen = compress(self.pieces, self.flags(kept))
        return any(piece not in self._split and piece.parts() for piece in chosen)

    def kept(self, cut: Cut) -> int | None:
        """The atoms that `cut` leaves. None if it also cuts something that was not numbered."""
        kept = (1 << len(self.pieces)) - 1
        for piece in cut:
            if piece not in self._spans:
                return None
            kept &= ~self._inside(piece)
        return kept

    def cut(self, kept: int) -> Cut:
        """The cut that leaves only these atoms, and what they are inside."""

        def removed(pieces: Iterable[Piece]) -> Iterable[Piece]:
            for piece in pieces:
                if not (inside := self._inside(piece)) & kept:
                    yield piece
                elif inside & ~kept:
                    yield from removed(piece.parts())

        return Cut(removed(self._roots))

    def flags(self, kept: int) -> list[bool]:
        return [bit == "1" for bit in f"{kept:0{len(self.pieces)}b}"[::-1]][: len(self.pieces)]

    def prior(self, allowed: int, reply: str, likely: Collection[Piece]) -> list[float]:
        """Each atom's chance of being a given cause, before any sample.

        It is an even mixture of beliefs: any atom is as likely as another; any kind of unit is;
        the cause shares rare words with the bad reply; it is among the `likely` pieces.
        """
        # A tool often matters by its name alone. A key or a bracket seldom does.
        tools = {root for root in self._roots if root.kind == "tool_schema"}
        flags = [
            flag * (_FRAME if piece in self._split and piece.parts() and piece not in tools else 1)
            for piece, flag in zip(self.pieces, self.flags(allowed), strict=True)
        ]
        kinds = Counter(piece.kind for piece, flag in zip(self.pieces, flags, strict=True) if flag)
        beliefs = [
            [1.0] * len(self.pieces),
            [1 / max(1, kinds[piece.kind]) for piece in self.pieces],
            rare := self._shared_rare_words(reply),
            rare,
            *[[float(piece in likely) for piece in self.pieces]] * 2,
        ]
        beliefs = [[p * flag for p, flag in zip(one, flags, strict=True)] for one in beliefs]
        shares = [[p / total for p in one] for one in beliefs if (total := sum(one))]
        return [sum(each) / len(shares) for each in zip(*shares, strict=True)]

    def _own_text(self, piece: Piece) -> str:
        """A frame's words are those that none of its parts has."""
        parts = piece.parts() if piece in self._split else ()
        inside = {word for part in parts for word in _WORD.findall(part.text)}
        return " ".join(set(_WORD.findall(piece.text)) - inside) if parts else piece.text

    def _shared_rare_words(self, reply: str) -> list[float]:
        if not (words := set(_WORD.findall(reply.lower()))):
            return [0.0] * len(self.pieces)
        shared = [
            words.intersection(_WORD.findall(self._own_text(piece).lower()))
            for piece in self.pieces
        ]
        spread = Counter(word for found in shared for word in found)
        rare = {word: 1 / atoms for word, atoms in spread.items() if atoms <= _RARE_IN}
        return [sum(rare.get(word, 0) for word in sorted(found)) ** 2 for found in shared]


def _split(roots: Sequence[Piece], start: Cut) -> set[Piece]:
    """The pieces whose parts are numbered, the heaviest first."""
    order, split, atoms = count(), set[Piece](), len(left(roots, start))
    heaviest = [(-root.weight, next(order), root) for root in left(roots, start)]
    heapify(heaviest)
    while heaviest and (atoms < _MOST_ATOMS or not split):
        split.add(piece := heappop(heaviest)[-1])
        for part in (parts := left(piece.parts(), start)):
            heappush(heaviest, (-part.weight, next(order), part))
        atoms += max(0, len(parts) - 1)
    return split
