"""The statistics of every verb: a rate against a bound, and one rate against another.

Each test draws as many samples as it needs, and is valid whenever it stops: by Ville's inequality,
a likelihood ratio reaches odds of A to 1 for the wrong side at most once in A times.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain, count
from statistics import fmean
from typing import Any, Self

from mincontext_core.search.samples import Counts, Series

ALPHA = 0.05
"""The chance that a run confirms something false of one kind, over all candidates that it tries."""
GUESS = 7.0
"""The odds that a step of a search needs. A wrong step costs a detour, never a wrong claim."""
DOUBT = 20.0
"""The odds at which a candidate is given up. A wrong refusal costs another search."""
MAX_RATE = 0.1
"""A failure is gone if it is shown to be rarer than this."""

RATES = {0.98: 0.44, 0.9: 0.14, 0.75: 0.1, 0.6: 0.08, 0.45: 0.08, 0.3: 0.08, 0.15: 0.08}
"""The rates that a failure may have, each with its prior chance."""
RESIDUES = {0.015: 0.8, 0.1: 0.15, 0.45: 0.05}
"""The share of that rate which may be left without its cause."""

# A test that has taken this many times its usual samples has met a rate between its two
# hypotheses, which it might never decide.
_PATIENCE = 3
# Samples of each side. They tell a rate of 15% from none nearly always.
_MOST_COMPARED = 120
# What a good fix may leave of a failure, as shares of the limit. Betting on both takes fewer
# samples for a clean fix than one rate between them would, and passes one that leaves a little.
_LEFT_BY_A_FIX = (0.2, 0.35)
# A rate just under the limit might never be decided. The test ends where the limit itself would
# have given so many failures.
_MOST_EXPECTED = 50
_NO_SAMPLES = Counts()


@dataclass(frozen=True)
class Band:
    """Two rates to tell apart. Between them, either answer is right."""

    high: float
    low: float

    @classmethod
    def around(cls, rate: float) -> Self:
        """For 0.8, a rate of 0.86 should pass and 0.71 must not."""
        return cls(scale_odds(rate, 1.5), scale_odds(rate, 0.6))

    @staticmethod
    def middle_above(low: float) -> float:
        """The rate whose band has this lower bound."""
        return scale_odds(low, 1 / 0.6)

    @property
    def per_hit(self) -> float:
        return math.log(self.high / self.low)

    @property
    def per_miss(self) -> float:
        return math.log((1 - self.high) / (1 - self.low))

    def evidence(self, seen: Counts) -> float:
        """The log likelihood ratio of the high rate over the low one."""
        return seen.hits * self.per_hit + seen.misses * self.per_miss

    def usual_samples(self, odds: float) -> int:
        """At the rate that is slower to reach `odds`."""
        drifts = (
            rate * self.per_hit + (1 - rate) * self.per_miss for rate in (self.high, self.low)
        )
        return math.ceil(math.log(odds) / min(map(abs, drifts)))


MOSTLY = Band(0.8, 0.45)
"""For a reply that has to come more often than not."""
HIGHEST_TARGET = 0.85
"""No context is held to a higher rate. Few real failures have one, and a few samples cannot show
that the original has."""


def scale_odds(rate: float, factor: float) -> float:
    return rate * factor / (rate * factor + 1 - rate)


def exceeds(
    series: Series[Any], band: Band, odds: float, doubt: float = DOUBT, most: int | None = None
) -> bool | None:
    """Whether the rate is at the top of the band, by `odds`, or at its bottom, by `doubt`.

    This is Wald's sequential probability ratio test. None: `most` samples do not settle it.
    """
    return _decide(series, band, odds, doubt, hoped=True, most=most)


def stays_under(series: Series[Any], band: Band, odds: float, doubt: float = DOUBT) -> bool | None:
    """The same test, where the claim that needs `odds` is the low rate."""
    most = _PATIENCE * band.usual_samples(max(odds, doubt))
    is_high = _decide(series, band, doubt, odds, hoped=False, most=most)
    return None if is_high is None else not is_high


@dataclass(frozen=True)
class Gone:
    """What it means that a failure is gone, for `fix`, `verify` and `explain` alike."""

    was: float
    """Its rate before."""
    max_rate: float = MAX_RATE
    """With 0, no sample may fail, of as many as the default takes."""

    @property
    def limit(self) -> float:
        """The lowest rate that must not pass."""
        return min(self.max_rate or MAX_RATE, self.was / 2)

    def clean_samples(self, odds: float = 1 / ALPHA, seen: Counts = _NO_SAMPLES) -> int:
        """How many more it takes, if none of them fails."""
        bands = [Band(self.limit, self.limit * share) for share in _LEFT_BY_A_FIX]

        def suffice(more: int) -> bool:
            # A mean of likelihood ratios is as valid as each of them.
            counts = seen + Counts(0, more)
            return fmean(math.exp(-band.evidence(counts)) for band in bands) >= odds

        enough = max((math.log(odds) + band.evidence(seen)) / -band.per_miss for band in bands)
        return bisect_left(range(math.ceil(enough)), True, key=suffice)

    @property
    def fewest_samples(self) -> int:
        """Where their number is chosen beforehand."""
        return math.ceil(math.log(ALPHA) / math.log1p(-self.limit))

    def is_shown_by(self, seen: Counts) -> bool:
        """The exact binomial test, for a number of samples that was chosen beforehand."""
        logs = (
            math.log(math.comb(seen.total, hits))
            + _log_likelihood(Counts(hits, seen.total), self.limit)
            for hits in range(seen.hits + 1)
        )
        return bool(self.max_rate or not seen.hits) and sum(map(math.exp, logs)) <= ALPHA


def is_gone(
    series: Series[Any], gone: Gone, odds: float = 1 / ALPHA, spent: int = 0
) -> bool | None:
    """None: the samples do not settle it, or too many replies could not be judged.

    The samples that were `spent` on other candidates leave less patience for this one.

    Replies that repeat at temperature 0 are no shortcut, since hosted models vary there too.
    """
    # A reply that could not be judged shows no absence.
    doubtful = replace(series, event="bad or unresolved")
    # A test that is red by bad luck gets switched off, so under half the limit it seldom gives up.
    remains = Band(gone.limit, gone.limit / 2)
    most = max(_MOST_EXPECTED / gone.limit - spent, 2 * gone.clean_samples(odds))
    while to_pass := gone.clean_samples(odds, seen := doubtful.counts):
        to_give_up = math.ceil((math.log(DOUBT) - remains.evidence(seen)) / remains.per_hit)
        if to_give_up <= 0 or (seen.hits and not gone.max_rate):
            return None if series.outcomes.count(None) > series.counts.hits else False
        if seen.total + to_pass > most or not series.can_grow:
            return None
        # After a clean first look, all that the claim needs is drawn at once. After a failure,
        # batches grow only as fast as the clean samples do.
        is_clean = seen.total > 0 and seen.hits == 0
        batch = to_pass if is_clean else min(to_pass, max(to_give_up, seen.misses))
        series.samples.draw({series: batch})
    return True


def _decide(
    series: Series[Any],
    band: Band,
    for_high: float,
    for_low: float,
    hoped: bool,
    most: int | None = None,
) -> bool | None:
    top, bottom = math.log(for_high), -math.log(for_low)
    most = most or _PATIENCE * band.usual_samples(for_high if hoped else for_low)
    while True:
        seen, repeats = series.counts, series.repeats
        if repeats and seen.total >= _repeats_for(for_high if hoped else for_low):
            return seen.hits > 0
        evidence = band.evidence(seen)
        if not bottom < evidence < top:
            return evidence > 0
        if seen.total >= most or not series.can_grow:
            return None
        to_high = math.ceil((top - evidence) / band.per_hit)
        to_low = math.ceil((bottom - evidence) / band.per_miss)
        # Once the samples lean the way that was hoped for, all that the claim needs is drawn at
        # once. Until then, hardly more is drawn than could end the test.
        batch, to_claim = min(to_high, to_low), to_high if hoped else to_low
        if (seen.total and (evidence > 0) == hoped) or to_claim == batch + 1:
            batch = to_claim
        series.samples.draw({series: 1 if repeats else batch})


def _repeats_for(odds: float) -> int:
    """Where replies repeat, one decides a step. A claim checks that this request's repeat too."""
    return 1 if odds <= GUESS else 3


def differs(higher: Series[Any], lower: Series[Any], odds: float) -> bool:
    """Whether `lower` has a lower rate than `higher`. Their samples are taken in pairs."""
    if higher.repeats and lower.fill(_repeats_for(odds)) and higher.fill(1) and higher.repeats:
        return higher.counts.hits > 0 and lower.counts.hits == 0
    needed, pairs = math.log(odds), min(higher.counts.total, lower.counts.total)
    while _evidence_of_difference(high := higher.first(pairs), low := lower.first(pairs)) < needed:
        # The fewest pairs that would settle it, if `lower` showed no further hit.
        rate = (higher.counts.hits + 1) / (higher.counts.total + 1)
        enough = (
            total
            for total in range(pairs + 1, _MOST_COMPARED)
            if _evidence_of_difference(
                Counts(high.hits + round(rate * (total - pairs)), total), Counts(low.hits, total)
            )
            >= needed
        )
        is_hopeless = low.hits > 5 and low.rate > high.rate * 2 / 3
        if is_hopeless or not (pairs := next(enough, 0)):
            return False
        higher.samples.fill({higher: pairs, lower: pairs})
        if min(higher.counts.total, lower.counts.total) < pairs:
            return False
    return True


def _evidence_of_difference(higher: Counts, lower: Counts) -> float:
    """The log odds of two rates against their mean, for equally many samples of each.

    Whatever rate the two may share, this is as valid as a likelihood ratio (Turner, Ly and
    Grünwald, 2024). Unlike Fisher's test, it allows for looking after each pair.
    """
    logs = [
        math.log(prior * chance)
        + _log_likelihood(higher, rate)
        + _log_likelihood(lower, rate * residue)
        - _log_likelihood(higher + lower, rate * (1 + residue) / 2)
        for rate, prior in RATES.items()
        for residue, chance in RESIDUES.items()
    ]
    return (best := max(logs)) + math.log(sum(math.exp(each - best) for each in logs))


def _log_likelihood(seen: Counts, rate: float) -> float:
    return seen.hits * math.log(rate) + seen.misses * math.log1p(-rate)


def estimate(seen: Counts) -> float:
    """The posterior mean of a rate that is known to be well over zero."""
    logs = {rate: math.log(prior) + _log_likelihood(seen, rate) for rate, prior in RATES.items()}
    best = max(logs.values())
    chances = {rate: math.exp(each - best) for rate, each in logs.items()}
    return sum(rate * chance for rate, chance in chances.items()) / sum(chances.values())


class Attempts:
    """Shares ALPHA among the candidates for one claim, however many there turn out to be.

    The first gets its share, and the others the rest, the nth in proportion to 1 / (n (n + 1)).
    """

    def __init__(self, share_of_first: float = 1 / 2) -> None:
        rest = (2 * (1 - share_of_first) / (number * (number + 1)) for number in count(2))
        self._shares = chain([share_of_first], rest)
        self._odds: dict[Hashable, float] = {}

    def odds(self, series: Series[Any]) -> float:
        if series.key not in self._odds:
            self._odds[series.key] = 1 / (next(self._shares) * ALPHA)
        return self._odds[series.key]


PATIENCE_AT_BASELINE = 24
"""Samples without a failure, after which it did not reproduce. A rate of 15% shows 98% of times."""


def reproduces(
    original: Series[Any], patience: int = PATIENCE_AT_BASELINE, failures: int = 3
) -> bool:
    """Whether so many failures show. Three are the fewest that a cure can be told from.

    The first failure doubles the patience.
    """
    original.fill(failures)
    while (seen := original.counts).hits < failures and not (original.repeats and seen.total):
        most = 2 * patience if seen.hits else patience
        # Batches grow while nothing shows, since each is a wait for the model.
        batch = max(failures - seen.hits + (seen.misses > 1), seen.misses // 2)
        if seen.total >= most or not original.fill(min(seen.total + batch, most)):
            return False
    return original.counts.hits > 0
