"""The passing side: the support from all its sources, and whether that makes a result fair."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from mincontext_core.search.pair.finding import FoundBy, Pair
from mincontext_core.search.pair.learning import learn
from mincontext_core.search.pair.parts import Kept, holding, kept_by, outside
from mincontext_core.search.pair.problem import PairProblem
from mincontext_core.search.pair.support import SupportSearch
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.samples import Samples
from mincontext_core.search.tree import smallest_left

_MOST_HINTS = 3  # More pieces than this hold the words by chance.


class PassingSide:
    def __init__(
        self,
        problem: PairProblem,
        samples: Samples,
        report: Callable[[Cut, bool], None],
    ) -> None:
        self._problem, self._samples, self._roots = problem, samples, problem.roots
        self._begin = partial(SupportSearch, problem, samples, report)
        self._search = self._begin()
        self._bare = Cut(problem.roots)
        self.sources: dict[Piece, FoundBy] = {}
        self._established = self._needless = False
        self.kept = Kept()
        self.is_missing = False
        """Whether no part of the context that was tried helps to get a good reply."""

    @property
    def free(self) -> list[Piece]:
        """The roots of a search that holds the support."""
        return outside(self._roots, self.kept)

    @property
    def cut(self) -> Cut:
        return Cut(self.free)

    def find_by_text(self) -> bool:
        """Try the pieces that hold what a good reply says, which takes only small prompts."""
        if not self._problem.knows_good or (part := self._search.hinted_part()) is None:
            return False
        return not self._search.is_needless() and self._shrink([part])

    def find(self, failing: Cut | None, better: Sequence[Cut]) -> None:
        """`failing` is small and fails. Each of `better` is the original less a cause."""
        problem = self._problem
        bare_fails = failing is not None and problem.key(failing) == problem.key(self._bare)
        given = problem.knows_good
        if not given:
            if bare_fails:
                better = list(islice(self._search.good_parts(), 1))
            if better:
                self._learn(better)
        if not problem.knows_good:
            if bare_fails and not self._shrink(better):
                self.is_missing = not self._search.found_a_part
        elif self._search.is_needless():
            self._needless = True
        elif given or not self.find_by_text():
            self._shrink(self._search.good_parts(better, failing))
            self.is_missing = given and not self._search.found_a_part
        causes = kept_by(self._roots, failing) if failing is not None else Kept()
        if not self._established:
            hinted = [] if self._needless else problem.hinted()
            few = hinted if len(hinted) <= _MOST_HINTS else []
            self._hold([piece for piece in few if piece not in causes], "text")
        if not any(piece in self.kept for piece in problem.rivals()):
            self._hold(problem.rivals(), "tool")
        self.add_quotes(causes)

    def add_quotes(self, causes: Kept) -> None:
        self._hold([piece for piece in self._problem.quoted() if piece not in causes], "judge")

    def take_in_bad_tool(self, failing: Cut) -> bool:
        """Move the bad tool's bare definition to the passing side, if that side stays good.

        The right call is then a choice, and the cause is what sways the choice.
        """
        pieces = list(smallest_left(self.free, failing))
        tools = [piece for piece in pieces if self._problem.is_bad_tool(piece)]
        if not (self._established and tools and len(tools) < len(pieces)):
            return False
        both = Cut(outside(self._roots, self.kept.union(tools)))
        if not self._search.is_mostly_good(both):
            return False
        self._hold(tools, "tool")
        return True

    def describe(self, fresh: Samples) -> Pair:
        cut, problem = self.cut, self._problem
        sendable = fresh.tally(cut).valid
        good = None
        if sendable and problem.knows_good:
            fresh.fill(cut, max(2, self._search.fresh.tally(cut).samples))
            self._search.fresh.fill(cut, fresh.tally(cut).samples)
            good = self._search.fresh.rate(cut)
        judged = "judge" in self.sources.values()
        return Pair(
            support=self.sources.copy(),
            passing=cut if sendable and not self.is_missing else None,
            passing_bad=fresh.rate(cut) if fresh.tally(cut).samples else None,
            passing_good=good,
            fair=(self._established and problem.knows_good) or self._needless or judged,
        )

    def _learn(self, better: Sequence[Cut]) -> None:
        problem = self._problem
        if lesson := learn(problem, self._samples, better, self._bare):
            problem.adopt(lesson)
            self._search = self._begin()

    def _shrink(self, parts: Iterable[Cut]) -> bool:
        if (least := self._search.least(parts)) is None:
            return False
        self._samples.catch_up(self._search.samples)
        hinted = self._problem.hinted()
        for piece in smallest_left(self._roots, least):
            by_hint: FoundBy = "tool" if piece.kind == "tool_schema" else "text"
            self.sources[piece] = by_hint if piece in hinted else "search"
        self.kept, self._established = kept_by(self._roots, least), True
        return True

    def _hold(self, pieces: Iterable[Piece], source: FoundBy) -> None:
        new = [piece for piece in pieces if piece not in self.kept]
        self.kept |= holding(self._roots, new)
        self.sources |= dict.fromkeys(new, source)
