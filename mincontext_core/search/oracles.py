"""How a step of the search is judged: one oracle for each stats mode."""

import math
from collections.abc import Sequence

from mincontext_core.search.certifier import Certifier
from mincontext_core.search.evidence import Hypotheses, scale_odds
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.settings import SearchSettings

_TO_DECIDE = 2.0  # Odds of 7 to 1. A wrong step costs a detour, never a wrong result.
_CAUTION = 0.15  # Each mistake raises the evidence that it takes to accept a step by this.
_TO_RETRACT = -1.0  # Weak evidence takes a step back, as it is cheaper to try another.
_HIGHEST = 0.98  # Any higher, and one stray pass would outweigh any run of failures.
_MIDDLING = 0.75  # A share of the floor. Under it, steps are cheap to judge one by one.
_PRIOR_SAMPLES = 8


class FixedOracle:
    """M rounds of N trials (Groce and Holmes, 2020). K-of-N is the case of one round."""

    def __init__(self, samples: Samples, certifier: Certifier, settings: SearchSettings) -> None:
        self._samples = samples
        self._certifier = certifier
        self._settings = settings

    def fails(self, cut: Cut) -> bool | None:
        settings, seen = self._settings, self._samples.tally(cut)
        if self._samples.repeats:
            return seen.outcomes[0] if self._samples.fill(cut, 1) else None
        if settings.min_rate:
            return self._certifier.certify(cut)
        rounds = settings.rounds if settings.stats_mode == "mxn" else 1
        to_lose = settings.trials - settings.threshold + 1
        for start in range(0, rounds * settings.trials, settings.trials):
            end, passes = start, 0
            while end < start + settings.trials:
                # The largest batch that cannot go on past the trial that loses the round.
                end = min(end + to_lose - passes, start + settings.trials)
                if not self._samples.fill(cut, end):
                    return None
                if (passes := seen.outcomes[start:end].count(False)) >= to_lose:
                    return False
        return True


class AdaptiveOracle:
    """A sequential probability ratio test between two rates that it learns.

    The high rate is that of the accepted steps. The low rate starts near zero, so that one sample
    decides, and rises to the rate of the steps that had to be taken back.
    """

    def __init__(self, samples: Samples, bar: float) -> None:
        self._samples = samples
        self._band = Hypotheses.around(bar)
        self._mistakes: list[Tally] = []
        self._expected = scale_odds(bar, 2 if bar < 0.5 else 4)
        self._high = self._expected
        self._low = bar / 10

    def fails(self, cut: Cut) -> bool | None:
        if self._samples.tally(cut) in self._mistakes:
            return False
        return self._test(cut, self._to_accept, -_TO_DECIDE)

    def stands(self, step: Cut, doubt: float) -> bool | None:
        """Whether an accepted step holds when `doubt` times the evidence is asked of it."""
        return self._test(step, self._to_accept * doubt, _TO_RETRACT)

    def learn_from_steps(self, steps: Sequence[Cut]) -> None:
        tallies = [self._samples.tally(step) for step in steps]
        failures = sum(seen.failures for seen in tallies) + _PRIOR_SAMPLES * self._expected
        rate = failures / (sum(seen.samples for seen in tallies) + _PRIOR_SAMPLES)
        self._high = max(min(rate, _HIGHEST), self._band.high)

    def learn_from_mistake(self, step: Cut) -> None:
        self._mistakes.append(self._samples.tally(step))
        # Each was selected for having failed, so one failure of each counts only half.
        luck = len(self._mistakes) / 2
        failures = sum(seen.failures for seen in self._mistakes) - luck
        rate = failures / (sum(seen.samples for seen in self._mistakes) - luck)
        self._low = max(self._low, rate)

    @property
    def middling(self) -> bool:
        """Whether several steps were taken back, and had kept much of the failure."""
        return len(self._mistakes) >= 2 and self._low >= _MIDDLING * self._band.low

    @property
    def _to_accept(self) -> float:
        return _TO_DECIDE + _CAUTION * len(self._mistakes)

    @property
    def _rates(self) -> Hypotheses:
        # Close rates take many samples to tell apart, so the low one is kept at a distance.
        closest = max(scale_odds(self._high, 1 / 6), self._band.low)
        return Hypotheses(self._high, min(self._low, closest))

    def _test(self, cut: Cut, to_accept: float, to_reject: float) -> bool | None:
        seen, rates = self._samples.tally(cut), self._rates
        most_samples = 3 * rates.samples_to_expect(to_accept) + 5
        while seen.judgeable:
            if self._samples.repeats and seen.samples:
                return seen.outcomes[0]
            evidence = rates.evidence(seen)
            if not to_reject < evidence < to_accept or seen.samples >= most_samples:
                return evidence > 0
            # The largest batch that cannot overshoot either verdict.
            passes = math.ceil((to_reject - evidence) / rates.per_pass)
            self._samples.draw(cut, min(rates.failures_to_reach(to_accept, seen), passes))
        return None
