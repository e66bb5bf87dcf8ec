"""The careful judgements: the gate, the certificate, and what may be called a cause.

Everything that a result claims is decided here. The search itself may guess.
Each judgement gives None where errors, or an invalid request, leave nothing to judge.
"""

import math
from collections.abc import Sequence

from mincontext_core.search.evidence import Hypotheses, p_value
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.settings import SearchSettings

REPEATS = 5
"""Samples that stand for any number of them, where replies repeat exactly."""

_TO_CERTIFY = math.log(100)  # A rate at the floor gets this far at most once in 100 times.
_TO_REFUTE = -math.log(30)
_GATE_FAILURES = 2
_LEAST_TO_TURN_AWAY = 10  # Fewer could not tell a rare failure from none.
_PROBE_FAILURES = 3  # A probe draws enough samples to expect this many at the bar's rate.
_NEAR_MISS_FAILURES = 8  # With fewer, a candidate never came near a certificate.
_PIECE_ALPHA = 0.01
_LAST_LOOK_ALPHA = 0.05
_CAUSE_ALPHA = 0.0001  # Small, because the test is repeated as samples come in.


class Certifier:
    """Holds candidates to the bar: `threshold` in `trials`, or `min_rate`."""

    def __init__(self, samples: Samples, settings: SearchSettings) -> None:
        self._samples = samples
        self._settings = settings
        self.bar = settings.bar
        self.band = Hypotheses.around(self.bar)
        self._rounds = 0 if settings.min_rate else settings.rounds
        # The evidence asked for is capped at what flawless rounds give, so fewer trials cost less.
        flawless = self._rounds * settings.threshold * self.band.per_failure
        self._to_certify = min(_TO_CERTIFY, 0.99 * flawless or math.inf)
        self.usual_samples = max(
            self.band.samples_to_expect(_TO_CERTIFY), self._rounds * settings.trials
        )
        self._most_samples = 3 * self.usual_samples

    def gate(self, cut: Cut) -> bool | None:
        """Whether `cut` fails twice, and at the bar's rate.

        Passing takes few samples, since backtracking tests the full context again. Being turned
        away ends the run, so it takes as much evidence as refuting a certificate.
        """
        seen = self._samples.tally(cut)
        while seen.judgeable:
            if seen.failures >= _GATE_FAILURES and seen.rate >= self.bar:
                return True
            enough = REPEATS if self._samples.repeats else _LEAST_TO_TURN_AWAY
            if seen.samples >= enough and self._verdict(seen) is False:
                return False
            self._samples.draw(cut, max(1, _GATE_FAILURES - seen.failures))
        return None

    def certify(self, cut: Cut) -> bool | None:
        """Whether `cut` clears M rounds in a row, and all its samples put it above the floor.

        The second condition is a likelihood ratio, whose error bound holds under optional
        stopping. So it is safe to start again after a lost round, and to count search samples.
        """
        seen = self._samples.tally(cut)
        while seen.judgeable:
            if (verdict := self._verdict(seen)) is not None:
                return verdict
            # Batches grow with the evidence, so that a poor candidate wastes few samples.
            self._samples.draw(cut, min(self._missing(seen), 2 + 2 * seen.failures))
        return None

    def probe(self, cut: Cut) -> bool | None:
        """Whether `cut` is certified after at most one more batch of samples."""
        seen = self._samples.tally(cut)
        if seen.judgeable and not (verdict := self._verdict(seen)):
            promising = 0 if verdict is False else min(self._missing(seen), seen.samples // 2)
            self._samples.draw(cut, max(round(_PROBE_FAILURES / self.bar), promising))
        return bool(self._verdict(seen)) if seen.judgeable else None

    def can_go(self, cut: Cut, without: Cut) -> bool | None:
        """Whether `without`, the certified `cut` less one piece, is certified and fails as often.

        A piece that holds the rate up is part of the cause: to drop it would give a result that
        only scrapes past the bar. None also if the samples show neither the one nor the other.
        """
        kept, seen = self._samples.tally(cut), self._samples.tally(without)
        while seen.judgeable:
            verdict = self._verdict(seen)
            if self._samples.repeats and verdict is not None:
                return verdict
            if p_value(seen, kept) < _PIECE_ALPHA:
                return False
            if verdict:
                return p_value(seen, kept) >= _LAST_LOOK_ALPHA
            if seen.samples >= self.usual_samples:
                self._samples.fill(cut, self.usual_samples)
                return False if p_value(seen, kept) < _LAST_LOOK_ALPHA else None
            self._samples.draw(without, min(max(1, self._missing(seen)), _growth(seen)))
        return None

    def fails_more(self, cut: Cut, contrast: Cut, others: Sequence[Cut]) -> bool | None:
        """Whether the certified `cut` fails more often than `contrast`, beyond doubt.

        If the model ignored its context, `others` would fail as often too, so the samples that
        they already have may count with those of `contrast`.
        """
        kept, seen = self._samples.tally(cut), self._samples.tally(contrast)
        # A Bonferroni correction, since the result may be the luckiest of many candidates.
        alpha = _CAUSE_ALPHA / self._samples.candidates
        while seen.judgeable and kept.judgeable:
            pool = self._samples.pooled([contrast, *others])
            if self._samples.repeats and seen.samples and pool.samples >= REPEATS:
                return not seen.failures
            if seen.passes and min(p_value(seen, kept), p_value(pool, kept)) < alpha:
                return True
            if seen.samples >= self._most_samples or self._verdict(seen):
                return False
            fewer = contrast if seen.samples <= kept.samples else cut
            self._samples.draw(fewer, _growth(seen))
        return None

    def _verdict(self, seen: Tally) -> bool | None:
        """Whether the samples so far make a certificate, or None if it takes more to say."""
        if self.band.evidence(seen) <= _TO_REFUTE or (self._samples.repeats and seen.passes):
            return False
        if not self._missing(seen):
            return True
        return False if seen.samples >= self._most_samples else None

    def _missing(self, seen: Tally) -> int:
        """The fewest further samples that could complete the certificate."""
        if self._samples.repeats:
            return max(0, REPEATS - seen.samples)
        # A Bonferroni correction: each near miss was a chance to certify a poor result by luck.
        evidence = self._to_certify + math.log(1 + self._near_misses)
        return max(self._missing_from_rounds(seen), self.band.failures_to_reach(evidence, seen))

    @property
    def _near_misses(self) -> int:
        return sum(
            seen.failures >= _NEAR_MISS_FAILURES and self.band.evidence(seen) < 0
            for seen in self._samples.cuts()
        )

    def _missing_from_rounds(self, seen: Tally) -> int:
        """A round ends as soon as it is won or lost: its other trials could change nothing."""
        trials, threshold = self._settings.trials, self._settings.threshold
        won = failures = passes = 0
        for failed in seen.outcomes:
            failures, passes = failures + failed, passes + (not failed)
            if failures == threshold:
                won, failures, passes = won + 1, 0, 0
            elif passes > trials - threshold:
                won = failures = passes = 0
            if won == self._rounds:
                return 0
        return max(0, (self._rounds - won) * threshold - failures)


def _growth(seen: Tally) -> int:
    """A batch that keeps the waits few, and overshoots by at most a quarter."""
    return 1 + seen.samples // 4
