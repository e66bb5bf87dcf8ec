"""The rate that a result is held to: the one that was asked for, or the original's own."""

import math

from mincontext_core.search.certifier import REPEATS
from mincontext_core.search.evidence import Hypotheses, scale_odds
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Samples, Tally

HIGHEST = 0.8
"""An original that fails more often than this asks no more of a result."""

_SHOWN = ((2, 7), (3, 20), (4, 48))
"""Failures within so many samples. Strays at 1% get that far about once in 250 runs."""
_PER_FAILURE = 9  # Each failure earns so many samples more.
_NEVER_SHOWN = 24  # A failure at 15% stays away for this long 2 times in 100.
_MOST_SAMPLES = 48
_STRAYS = 0.06
_TO_REFUTE, _TO_TRUST = -3.4, 1.5  # Log likelihood ratios.
_FLAWLESS, _ENOUGH, _ENOUGH_FAILURES = 6, 12, 4
_CAUTION, _DOUBT = 0.5, 1.65
"""Standard errors. Too high a bar turns the true result away, at great cost."""
_SELDOM_PASSES = 0.87


class UnderTheBarError(Exception):
    """The original fails too seldom: for the bar that was given, or for any search."""


class Bar:
    """Follows the samples of `start`, unless a bar is `given`."""

    def __init__(self, samples: Samples, start: Cut, given: float | None = None) -> None:
        self._samples, self.start, self.given = samples, start, given

    @property
    def seen(self) -> Tally:
        return self._samples.tally(self.start)

    @property
    def rate(self) -> float:
        """The rate of `start`, by Jeffreys' prior, so that it is never 0 or 1."""
        return (self.seen.failures + 0.5) / (self.seen.samples + 1)

    @property
    def value(self) -> float:
        return self._at(_CAUTION)

    @property
    def lowest(self) -> float:
        """The bar if `start` only seemed to fail so often.

        One pass in a dozen samples lowers nothing, since a failure at 98% often has one.
        """
        is_open = self.seen.rate < _SELDOM_PASSES or self.seen.samples >= 2 * _ENOUGH
        return self._at(_DOUBT if is_open else _CAUTION)

    def _at(self, standard_errors: float) -> float:
        if self.given or not self.seen.passes:
            return self.given or HIGHEST
        rate = max(self.seen.rate, 1 / _MOST_SAMPLES)
        cautious = rate - standard_errors * math.sqrt(rate * (1 - rate) / self.seen.samples)
        return min(HIGHEST, scale_odds(max(cautious, rate / 2), 1 / 1.5))

    @property
    def band(self) -> Hypotheses:
        return Hypotheses.around(self.value)

    def shows(self, never_shown: int = _NEVER_SHOWN) -> bool | None:
        """Whether `start` fails more than strays would. None if errors leave nothing to judge."""
        seen = self.seen
        while seen.judgeable:
            if any(seen.failures >= least and seen.samples <= most for least, most in _SHOWN):
                return True
            most = min(never_shown + _PER_FAILURE * seen.failures, _MOST_SAMPLES)
            if seen.samples >= (most := REPEATS if self._samples.repeats else most):
                return seen.failures >= _ENOUGH_FAILURES
            batch = max(2 - seen.failures, 1, seen.samples // 4)
            self._samples.draw(self.start, min(batch, most - seen.samples))
        return None

    def settle(self) -> None:
        """Sample `start` until a certificate can rest on its rate.

        Raises UnderTheBarError if it only passed the gate by luck.
        """
        seen = self.seen
        if not self.given:
            self._measure()
        while self.given and not self._samples.repeats and seen.samples < _MOST_SAMPLES:
            is_open = _TO_REFUTE < self.band.evidence(seen) < _TO_TRUST
            if not (is_open and self._samples.fill(self.start, seen.samples + 3)):
                break
        if self.band.evidence(seen) < 0 if self.given else seen.rate < _STRAYS:
            raise UnderTheBarError

    def _measure(self) -> None:
        seen = self.seen
        while not (seen.samples >= _FLAWLESS and not seen.passes):
            wanted = (_ENOUGH if seen.passes else _FLAWLESS) - seen.samples
            if wanted <= 0 and seen.failures >= _ENOUGH_FAILURES:
                return
            if not self.refine(wanted if wanted > 0 else 3):
                return

    def refine(self, count: int, *, in_doubt: bool = False) -> bool:
        """Draw more samples of `start`. False if they could not change the bar.

        A dozen failures in a row settle it, unless there is reason to take them for luck.
        """
        seen = self.seen
        if self.given or self._samples.repeats or not seen.judgeable:
            return False
        if seen.samples >= (_MOST_SAMPLES if seen.passes else _ENOUGH * (1 + in_doubt)):
            return False
        self._samples.draw(self.start, count)
        return True
