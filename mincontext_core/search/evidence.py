"""The statistics: weighing one rate against another, and comparing two sets of samples."""

import math
from dataclasses import dataclass
from typing import Self

from mincontext_core.search.samples import Tally


def scale_odds(rate: float, factor: float) -> float:
    return rate * factor / (rate * factor + 1 - rate)


@dataclass(frozen=True)
class Hypotheses:
    """Two failure rates to tell apart by a sequential probability ratio test (Wald, 1945)."""

    high: float
    low: float

    @classmethod
    def around(cls, bar: float) -> Self:
        """The indifference zone of a bar: for 0.8, a rate of 0.86 should pass and 0.71 must not."""
        return cls(high=scale_odds(bar, 1.5), low=scale_odds(bar, 0.6))

    @property
    def per_failure(self) -> float:
        return math.log(self.high / self.low)

    @property
    def per_pass(self) -> float:
        return math.log((1 - self.high) / (1 - self.low))

    def evidence(self, seen: Tally) -> float:
        """The log likelihood ratio: f ln(high/low) + p ln((1-high)/(1-low))."""
        return seen.failures * self.per_failure + seen.passes * self.per_pass

    def failures_to_reach(self, evidence: float, seen: Tally) -> int:
        return max(0, math.ceil((evidence - self.evidence(seen)) / self.per_failure))

    def samples_to_expect(self, evidence: float) -> int:
        """How many samples at the high rate it takes, on average, to gather `evidence`."""
        drift = self.high * self.per_failure + (1 - self.high) * self.per_pass
        return math.ceil(evidence / drift)


def p_value(lower: Tally, higher: Tally) -> float:
    """Fisher's exact test, one-sided, of whether `lower` has a lower rate than `higher`."""
    failures = lower.failures + higher.failures
    as_few = sum(
        math.comb(lower.samples, share) * math.comb(higher.samples, failures - share)
        for share in range(lower.failures + 1)
    )
    return as_few / math.comb(lower.samples + higher.samples, failures)
