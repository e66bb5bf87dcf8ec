"""The support by search: the least context that gets the good reply."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from mincontext_core.search.evidence import p_value
from mincontext_core.search.inference.atoms import Atoms
from mincontext_core.search.inference.locator import Locator
from mincontext_core.search.pair.parts import alone, blocks, folds, holding, kept_by, outside
from mincontext_core.search.pair.problem import GoodView, PairProblem
from mincontext_core.search.problem import FRESH, FULL, Cut
from mincontext_core.search.samples import Samples

MOSTLY = 0.7
_TO_TRUST = 3  # Good replies after which a part is worth shrinking.
_TO_LOOK_AGAIN = 8
_MEASURED, _MOST_MEASURED = 10, 40
_ALPHA = 0.01
_RANDOM_PARTS = 8
_KEPT_SHARES = (0.5, 0.67)  # The best for keeping one fact, or two, and losing one cause.
_MOST_CANDIDATES = 3
_MOST_PROPOSALS = 4  # Hints count too, which bounds the samples of one part at about 240.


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
        self._lucky: list[Cut] = []
        """Those of them that proved no better than the bare question."""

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

    def good_parts(self, better: Sequence[Cut] = (), failing: Cut | None = None) -> Iterator[Cut]:
        """Parts that get the good reply. Each of `better` is the original less a cause.

        Those are tried first, and every other part goes without one of their causes too.
        But what seems a cause may be a support that is misread. Then `failing` is good at times.
        """
        misread = [] if failing is None or failing == self._bare else [failing]
        self.samples.fill_each({cut: self._of_bad.tally(cut).samples for cut in misread})
        yield from (cut for cut in misread if self.samples.tally(cut).failures >= _TO_TRUST)
        self._tried += misread
        better = list(map(self._tidy, better))
        smaller = (
            ([self._tidy(part | cause) for part in parts for cause in better or [FULL]], tries)
            for parts, tries in self._parts(at_random=not better)
        )
        for parts, tries in chain((([part], 2) for part in better), smaller):
            if (good := self._first_good(dict.fromkeys(parts), tries)) is not None:
                yield good
        if not self._hopeful:
            # One of these holds the support, if there is any, though a weak model seldom uses it.
            self.samples.fill_each(dict.fromkeys([*better, *misread], _TO_LOOK_AGAIN))
        # No other part is mostly good. The best of those that were good at all may still shrink.
        hopeful = sorted(self._hopeful, key=lambda cut: -self.samples.tally(cut).rate)[:3]
        self.samples.fill_each(dict.fromkeys(hopeful, _TO_LOOK_AGAIN))
        best = max(hopeful, key=lambda cut: self.samples.tally(cut).rate, default=None)
        if best is not None and self.samples.tally(best).failures > 1:
            yield best

    def _tidy(self, cut: Cut) -> Cut:
        """The same context, by a cut in which no piece is inside another."""
        return Cut(outside(self._roots, kept_by(self._roots, cut)))

    @property
    def _hopeful(self) -> list[Cut]:
        parts = [cut for cut in dict.fromkeys([*self._tried, FULL]) if cut not in self._shrunk]
        return [cut for cut in parts if self.samples.tally(cut).failures]

    def least(self, parts: Iterable[Cut]) -> Cut | None:
        """What the first of `parts` that can shrinks to, if fresh samples bear that out."""
        for part in islice(parts, _MOST_CANDIDATES):
            self._shrunk.append(part)
            # Once a part has been good only by luck, the next is tested before it is shrunk.
            if self._lucky and not self.beats_bare(part):
                self._lucky.append(part)
            elif (least := self._least_of(part)) is not None:
                return least
        return None

    def _least_of(self, part: Cut) -> Cut | None:
        self.samples.catch_up(self._of_bad)
        ledgers, hinted = [self.samples, self.fresh], self._problem.hinted()
        locator = Locator(ledgers, self._roots, part, self._report, likely=hinted)
        for found in islice(locator.candidates(), _MOST_PROPOSALS):
            is_in_doubt = found in ("slow", self._bare)
            if is_in_doubt and not (self.beats_bare(locator.best) or self.beats_bare(part)):
                self._lucky.append(part)
                return None
            if found in ("length", self._bare):
                break
            if not isinstance(found, str) and self.beats_bare(found):
                return found
        # A good reply may need much of the context. Then that is the support.
        seen = self.samples.tally(best := locator.best)
        return best if seen.rate >= MOSTLY and self.is_mostly_good(best) else None

    @property
    def found_a_part(self) -> bool:
        return self._shrunk != self._lucky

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

    def _parts(self, at_random: bool) -> Iterator[tuple[list[Cut], int]]:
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
        if not at_random:
            return
        # An unknown cause that stands right beside its support is only parted from it by chance.
        leaves, luck = Atoms(roots).pieces, random.Random(0)
        self.samples.catch_up(self._of_bad)
        for tried in range(3 * _RANDOM_PARTS):
            if tried >= _RANDOM_PARTS and not self._hopeful:
                break
            kept = _KEPT_SHARES[tried % len(_KEPT_SHARES)]
            yield [Cut(leaf for leaf in leaves if luck.random() > kept)], 1
