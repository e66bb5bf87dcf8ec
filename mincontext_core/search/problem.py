"""What a search is given: a tree of pieces, and a way to sample the failure."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Depth = Literal["unit", "paragraph", "sentence", "word"]
Outcome = bool | None
"""True: the failure showed. False: it did not. None: could not tell, which is not a pass."""

FRESH = 1_000_000
"""Repeat indexes from here on are for measuring. No decision may use them."""


class Piece(Hashable, Protocol):
    """Something that can be removed. Pieces compare by identity, and none of them is pinned."""

    @property
    def id(self) -> str: ...

    @property
    def kind(self) -> str:
        """The kind of the unit that this piece is or belongs to."""

    @property
    def weight(self) -> int:
        """Estimated tokens, at least 1."""

    @property
    def text(self) -> str: ...

    @property
    def has_frame(self) -> bool:
        """Whether something is left without its parts, such as a tool's name or `{}`."""

    def parts(self) -> Sequence["Piece"]:
        """The smaller pieces inside, in order; none for a leaf or at the depth limit."""


Cut = frozenset[Piece]
"""A candidate, as the pieces removed from the full context. Parts go with their piece."""
FULL = Cut()


@dataclass(frozen=True)
class Draw:
    """The samples of one candidate at repeat indexes `start` to `start + count - 1`."""

    cut: Cut
    start: int
    count: int


class Problem(Protocol):
    @property
    def roots(self) -> Sequence[Piece]:
        """The largest removable pieces, in prompt order. None of them is inside another."""

    def key(self, cut: Cut) -> Hashable | None:
        """Equal for cuts that give the same request; None if it gives no valid one. Free."""

    def size(self, cut: Cut) -> int:
        """Estimated prompt tokens of one sample. Free."""

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        """The outcomes of each draw. All draws of one call run side by side.

        The same key and repeat index always give the same outcome, and are paid for once.
        Raises BudgetError, EndpointError or KeyboardInterrupt when sampling has to end.
        """

    @property
    def repeats(self) -> bool:
        """Whether the temperature is 0, and replies have so far been seen to repeat exactly."""

    @property
    def failing_text(self) -> str:
        """A reply that showed the failure, or "". It may order a search, never decide it."""
