"""What a pair claims, decided on fresh samples. The same samples are its measured rates."""

import math
from collections.abc import Callable, Sequence

from mincontext_core.search.certifier import REPEATS
from mincontext_core.search.evidence import Hypotheses, p_value
from mincontext_core.search.pair.bar import HIGHEST, Bar
from mincontext_core.search.problem import FRESH, Cut, Piece, Problem
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.tree import smallest_left

_LEAST_SAMPLES = 30
_FIRST_BATCH = 10  # Enough to turn most wrong candidates away.
_TO_CERTIFY = math.log(100)  # A rate at the floor gets this far at most once in 100 times.
_TO_REFUTE = -math.log(12)  # To be turned away in error costs a detour, and no wrong result.
_PATIENT, _IMPATIENT = 0.5, 2.4
"""Multiples of the usual samples. Between them, the evidence that refutes rises to that which
certifies, since a rate near the floor would otherwise take any number of samples."""
_MOST_TO_PRUNE = 20  # Failures to expect at the bar, after which a piece is kept unchecked.
_RARER_ALPHA = 0.005
_CAUSE_ALPHA = 0.0001  # Small, because the test is repeated as samples come in.
_PIECE_ALPHA = 0.01
_TO_DROP = 4  # Failures without a piece, after which a certificate without it is worth trying.
_MUCH_LOST = 0.6
_AS_OFTEN_ALPHA = 0.05
_MOST_TO_COMPARE = 150


class Certificate:
    def __init__(self, problem: Problem, searched: Samples, bar: Bar) -> None:
        self.fresh = Samples(problem, FRESH)
        self.held_to: dict[Cut, float] = {}
        """The bar that each certified candidate cleared."""
        self._searched, self._bar = searched, bar
        self._attempts = 0
        self._turned_away: set[Tally] = set()

    def certify(self, cut: Cut) -> bool:
        """Whether `cut` fails at the bar's rate, by a sequential probability ratio test.

        The original's rate costs full-size prompts, so it is only measured for a candidate that
        does not clear the highest bar.
        """
        if cut not in self.held_to:
            self._attempts += 1
            if bar := self._cleared(cut):
                self.held_to[cut] = bar
            else:
                self._turned_away.add(self.fresh.tally(cut))
        return cut in self.held_to

    def _cleared(self, cut: Cut) -> float | None:
        seen, bar = self.fresh.tally(cut), self._bar
        # A Bonferroni correction: each attempt is a chance to certify a poor result by luck.
        needed = _TO_CERTIFY + math.log(self._attempts)
        held_to, batch = bar.given or HIGHEST, REPEATS if self.fresh.repeats else _FIRST_BATCH
        while self.fresh.fill(cut, seen.samples + batch):
            if self.fresh.repeats:
                return None if seen.passes else held_to
            if Hypotheses.around(held_to).evidence(seen) < 0 or (
                held_to < HIGHEST and not bar.given
            ):
                bar.settle()
                held_to = self._bar_for(seen)
            band = Hypotheses.around(held_to)
            batch = max(_LEAST_SAMPLES - seen.samples, band.failures_to_reach(needed, seen))
            if not batch:
                return held_to
            if self._refuted(seen, band):
                return None
            batch = min(batch, _LEAST_SAMPLES - _FIRST_BATCH)
        return None

    def _bar_for(self, seen: Tally) -> float:
        """Samples of the original that ran high by luck must not turn a result away."""
        bar = self._bar
        while p_value(seen, bar.seen) > _RARER_ALPHA:
            is_slow = seen.samples > _LEAST_SAMPLES or self._refuted(seen, bar.band)
            value = bar.lowest if is_slow else bar.value
            is_refuted = self._refuted(seen, Hypotheses.around(value))
            if not (is_refuted and bar.refine(6, in_doubt=seen.samples > _LEAST_SAMPLES)):
                return value
        return bar.value

    @staticmethod
    def _refuted(seen: Tally, band: Hypotheses) -> bool:
        late = max(0, seen.samples / band.samples_to_expect(_TO_CERTIFY) - _PATIENT)
        rise = (_TO_CERTIFY - _TO_REFUTE) * late / (_IMPATIENT - _PATIENT)
        return band.evidence(seen) <= _TO_REFUTE + rise

    def fails_more(self, failing: Cut, passing: Cut) -> bool | None:
        """Whether `failing` fails more often than `passing`, by Fisher's exact test."""
        more, less = self.fresh.tally(failing), self.fresh.tally(passing)
        alpha = _CAUSE_ALPHA / max(1, self._attempts)
        while less.judgeable and more.judgeable:
            if self.fresh.repeats and less.samples > 1:
                return not less.failures and not more.passes
            if less.samples and p_value(less, more) < alpha:
                return True
            alike = less.samples >= _LEAST_SAMPLES and p_value(less, more) > 0.2
            if alike or less.samples >= _MOST_TO_COMPARE:
                return False
            fewer = passing if less.samples <= more.samples else failing
            self.fresh.draw(fewer, 2 if self.fresh.repeats else max(4, less.samples // 3))
        return None

    def rests_on(self, cut: Cut, piece: Piece) -> bool:
        """Whether the certified `cut` was seen to lose much of its rate without `piece`."""
        without = [ledger.tally(cut | {piece}) for ledger in (self._searched, self.fresh)]
        if not without[0].valid:
            return True
        rate = _MUCH_LOST * self.fresh.tally(cut).rate
        return sum(one.failures for one in without) < rate * sum(one.samples for one in without)

    def prune(
        self, cut: Cut, roots: Sequence[Piece], report: Callable[[Cut, bool], None]
    ) -> tuple[Cut, bool]:
        """The certified `cut` less the pieces that can go, and whether the rest are all needed.

        A piece that holds the rate up stays: without it the result would only scrape past the bar.
        """
        certified, smaller = self.fresh.tally(cut), cut
        passing = self._searched.tally(Cut(roots))  # It is compared with that on fresh samples.
        while True:
            without = [smaller | {piece} for piece in smallest_left(roots, smaller)]
            without = [one for one in without if self._searched.tally(one) is not passing]
            without = [one for one in without if self.fresh.tally(one) not in self._turned_away]
            verdicts = self._until_one_can_go(without, certified, self.held_to[cut])
            if (needless := next((one for one in without if verdicts[one]), None)) is None:
                break
            report(smaller := needless, True)
        for one in without:
            report(one, False)
        if (
            self.certify(smaller)
            and p_value(self.fresh.tally(smaller), certified) > _AS_OFTEN_ALPHA
        ):
            return smaller, None not in verdicts.values()
        self.held_to.pop(smaller, None)
        return cut, False

    def _until_one_can_go(
        self, cuts: Sequence[Cut], certified: Tally, bar: float
    ) -> dict[Cut, bool | None]:
        band, tallies = Hypotheses.around(bar), {cut: self._searched.tally(cut) for cut in cuts}
        most = _MOST_TO_PRUNE / bar
        while True:
            verdicts = {cut: self._can_go(seen, certified, band) for cut, seen in tallies.items()}
            undecided = {
                cut: max(2 - seen.samples, 1 + seen.samples // 3)
                for cut, seen in tallies.items()
                if verdicts[cut] is None and seen.judgeable and seen.samples < most
            }
            if any(verdicts.values()) or not undecided:
                return verdicts
            self._searched.draw_each(undecided)

    def _can_go(self, seen: Tally, certified: Tally, band: Hypotheses) -> bool | None:
        if not seen.valid:
            return False
        if self.fresh.repeats and seen.samples:
            return not seen.passes
        if (p := p_value(seen, certified)) < _PIECE_ALPHA:
            return False
        return True if seen.failures >= _TO_DROP and band.evidence(seen) > 0 and p > 0.3 else None
