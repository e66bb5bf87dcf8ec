"""What the search for a pair needs beyond a problem: the good reply, and hints at its support."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mincontext_core.search.problem import Cut, Draw, Outcome, Piece, Problem


@dataclass(frozen=True)
class Said:
    """A whole reply, as far as learning needs it."""

    text: str
    tools: Sequence[str]
    is_bad: bool


@dataclass(frozen=True)
class Lesson:
    """What good replies have in common."""

    kind: Literal["tool", "word"]
    value: str


class PairProblem(Problem, Protocol):
    @property
    def knows_good(self) -> bool:
        """Whether a good reply was given or learned. Until then, any that is not bad counts."""

    @property
    def question(self) -> str:
        """The text that every candidate has."""

    def sample_good(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        """Whether each reply is good. These are the replies of `sample`, so they cost once."""

    def said(self, cut: Cut) -> Sequence[Said]:
        """The whole replies to `cut` so far. Free."""

    def adopt(self, lesson: Lesson) -> None:
        """From now on, a good reply is one that follows `lesson`."""

    def hinted(self) -> Sequence[Piece]:
        """The smallest pieces that hold what a good reply says, or the tool that it calls."""

    def quoted(self) -> Sequence[Piece]:
        """The pieces that a judge says the bad reply contradicts. It may cost one call."""

    def rivals(self) -> Sequence[Piece]:
        """The other tools, if the request forces a call and the failure is a call to one."""

    def is_bad_tool(self, piece: Piece) -> bool:
        """Whether `piece` is the definition of a tool that the bad reply calls."""

    def copies(self, piece: Piece) -> Sequence[Piece]:
        """The other pieces that have the same text."""


class GoodView:
    """The problem with its sides swapped: a sample "fails" when its reply is good.

    Everything that shrinks for the failure then shrinks for the good reply.
    """

    failing_text = ""

    def __init__(self, problem: PairProblem) -> None:
        self._problem, self.roots = problem, problem.roots

    def key(self, cut: Cut) -> Hashable | None:
        return self._problem.key(cut)

    def size(self, cut: Cut) -> int:
        return self._problem.size(cut)

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return self._problem.sample_good(draws)

    @property
    def repeats(self) -> bool:
        return self._problem.repeats
