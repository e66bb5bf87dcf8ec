"""The support by search: the least context that gets the good reply."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from mincontext_core.search.evidence import p_value
from mincontext_core.search.inference.atoms import Atoms
from mincontext_core.search.inference.locator import Locator
from mincontext_core.search.pair.parts import alone, blocks, folds, holding, outside
from mincontext_core.search.pair.problem import GoodView, PairProblem
from mincontext_core.search.problem import FRESH, Cut
from mincontext_core.search.samples import Samples

MOSTLY = 0.7
_TO_TRUST = 3  # Good replies after which a part is worth shrinking.
_TO_LOOK_AGAIN = 8
_MEASURED, _MOST_MEASURED = 10, 40
_ALPHA = 0.01
_RANDOM_PARTS = 8
_KEPT_SHARES = (0.5, 0.67)  # The best for keeping one fact, or two, and losing one cause.
_MOST_CANDIDATES = 3


class SupportSearch:
    """Holds for one meaning of "good". In its tallies, a good reply counts as a failure."""

    def __init__(
        self, problem: PairProblem, of_bad: Samples, report: Callable[[Cut, bool], None]
    ) -> None:
        self._problem, self._of_bad, self._report = problem, of_bad, report
        self._roots, self._bare = problem.roots, Cut(problem.roots)
        self.samples = Samples(GoodView(problem))
        self.fresh = Samples(GoodView(problem), FRESH)
        self._tried: list[Cut] = []
        self._shrunk: list[Cut] = []

    def is_needless(self) -> bool:
        """Whether the bare question mostly gets the good reply."""
        if not self.samples.fill(self._bare, 2) or not self.samples.tally(self._bare).failures:
            return False
        self.fresh.fill(self._bare, 2 if self._problem.repeats else _MEASURED)
        return self.fresh.tally(self._bare).rate >= MOSTLY

    def hinted_part(self) -> Cut | None:
        """The pieces that hold what a good reply says, or else their units, if that is good."""
        kept = holding(self._roots, self._problem.hinted())
        if not kept:
            return None
        units = alone(self._roots, [root for root in self._roots if root in kept])
        parts = [Cut(outside(self._roots, kept)), units]
        return next((part for part in parts if self._first_good([part], tries=4)), None)

    def good_parts(self, likely: Sequence[Cut] = ()) -> Iterator[Cut]:
        """Parts of the context that get the good reply, trying `likely` ones first."""
        batches = chain((([part], 2) for part in likely), self._parts())
        for parts, tries in batches:
            if (good := self._first_good(parts, tries)) is not None:
                yield good
        # No other part is mostly good. The best of those that were good at all may still shrink.
        hopeful = sorted(self._hopeful, key=lambda cut: -self.samples.tally(cut).rate)[:3]
        self.samples.fill_each(dict.fromkeys(hopeful, _TO_LOOK_AGAIN))
        best = max(hopeful, key=lambda cut: self.samples.tally(cut).rate, default=None)
        if best is not None and self.samples.tally(best).failures > 1:
            yield best

    @property
    def _hopeful(self) -> list[Cut]:
        parts = [cut for cut in dict.fromkeys([*self._tried, Cut()]) if cut not in self._shrunk]
        return [cut for cut in parts if self.samples.tally(cut).failures]

    def least(self, parts: Iterable[Cut]) -> Cut | None:
        """What the first of `parts` that can shrinks to, if fresh samples bear that out."""
        for part in islice(parts, _MOST_CANDIDATES):
            self._shrunk.append(part)
            self.samples.catch_up(self._of_bad)
            ledgers, hinted = [self.samples, self.fresh], self._problem.hinted()
            locator = Locator(ledgers, self._roots, part, self._report, likely=hinted)
            for cut in islice(locator.candidates(), _MOST_CANDIDATES):
                if cut == "stuck":
                    continue
                if isinstance(cut, str) or cut == self._bare:
                    break
                if self.beats_bare(cut):
                    return cut
            # A good reply may need much of the context. Then that is the support.
            best = locator.best
            if self.samples.tally(best).rate >= MOSTLY and self.is_mostly_good(best):
                return best
        return None

    @property
    def found_a_part(self) -> bool:
        return bool(self._shrunk)

    def is_mostly_good(self, cut: Cut) -> bool:
        return self.beats_bare(cut) and self.fresh.tally(cut).rate >= MOSTLY

    def beats_bare(self, cut: Cut) -> bool:
        good, bare = self.fresh.tally(cut), self.fresh.tally(self._bare)
        if good is bare:
            return False
        if self._problem.repeats:
            self.fresh.fill_each({cut: 2, self._bare: 2})
            if self._problem.repeats:
                return good.failures > 0 and not good.passes and not bare.failures
        for total in range(_MEASURED, _MOST_MEASURED + 1, _MEASURED):
            for of_bare in (total // 3, total):
                self.fresh.fill_each({cut: total, self._bare: of_bare})
                if not bare.valid:  # There is no bare question to send.
                    return good.rate >= 0.5
                if p_value(bare, good) < _ALPHA:
                    return True
            if good.rate <= bare.rate + 0.1:
                break
        return False

    def _first_good(self, parts: Iterable[Cut], tries: int) -> Cut | None:
        """One batch for all, and more samples only for a part that gave a good reply."""
        parts = [part for part in parts if self.samples.tally(part).valid]
        parts = [part for part in parts if part not in (*self._shrunk, self._bare)]
        self._tried += parts
        self.samples.fill_each(dict.fromkeys(parts, 1 if self._problem.repeats else tries))
        for part in parts:
            seen = self.samples.tally(part)
            while seen.rate >= 0.5 and seen.failures < _TO_TRUST and not self._problem.repeats:
                if not self.samples.fill(part, seen.samples + 1):
                    break
            self._report(part, seen.rate > 0.5)
            if seen.rate > 0.5:
                return part
        return None

    def _parts(self) -> Iterator[tuple[list[Cut], int]]:
        """From cheap to dear: runs of neighbours alone, then the context less a kind or a run.

        Each comes with its number of samples. `missing` is only said after a second look.
        """
        roots, pieces = self._roots, blocks(self._roots)
        kinds = dict.fromkeys(root.kind for root in reversed(roots))
        less_a_kind = [Cut(root for root in roots if root.kind == kind) for kind in kinds]
        for count in (8, 3):
            yield [alone(pieces, run) for run in folds(pieces, count)], 1
        for part in [*less_a_kind, *map(Cut, folds(pieces, 5))]:
            yield [part], 1
        yield [alone(pieces, run) for run in folds(pieces, 20)], 1
        for part in less_a_kind:
            yield [part], 2
        # A cause that stands right beside its support is only parted from it by chance.
        leaves, luck = Atoms(roots).pieces, random.Random(0)
        self.samples.catch_up(self._of_bad)
        for tried in range(3 * _RANDOM_PARTS):
            if tried >= _RANDOM_PARTS and not self._hopeful:
                break
            kept = _KEPT_SHARES[tried % len(_KEPT_SHARES)]
            yield [Cut(leaf for leaf in leaves if luck.random() > kept)], 1
