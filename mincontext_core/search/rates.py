"""Failure rates and their intervals."""

import math
from collections.abc import Iterable
from typing import Self

from mincontext_core.base.records import Record
from mincontext_core.search.problem import Outcome

_Z_95 = 1.959964
_POISSON_BOUNDS = {1: 0.0513, 2: 0.3554}
_WIDENED_FROM = 10


def wilson_interval(failures: int, samples: int) -> tuple[float, float]:
    """The 95% score interval (Wilson, 1927).

    With one or two of either outcome it is too narrow, and takes the Poisson bound on that side
    (Brown, Cai and DasGupta, 2001).
    """
    if not samples:
        return 0.0, 1.0
    rate, widening = failures / samples, _Z_95**2 / samples
    centre = (rate + widening / 2) / (1 + widening)
    margin = math.sqrt(rate * (1 - rate) * widening + widening**2 / 4) / (1 + widening)
    low, high = max(0.0, centre - margin), min(1.0, centre + margin)
    if samples >= _WIDENED_FROM:
        low = min(low, _POISSON_BOUNDS.get(failures, samples) / samples)
        high = max(high, 1 - _POISSON_BOUNDS.get(samples - failures, samples) / samples)
    return low, high


class Rate(Record):
    """How often the failure showed."""

    failures: int
    samples: int
    unresolved: int = 0
    """Samples that ended in an error. They are not among `samples`."""
    interval: tuple[float, float] | None = None
    """95% Wilson interval. Absent where replies repeat, as the samples are not independent."""

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], *, repeats: bool = False) -> Self:
        seen = list(outcomes)
        failures, unresolved = seen.count(True), seen.count(None)
        samples = len(seen) - unresolved
        low, high = wilson_interval(failures, samples)
        interval = (round(low, 4), round(high, 4)) if samples and not repeats else None
        return cls(failures=failures, samples=samples, unresolved=unresolved, interval=interval)

    @property
    def value(self) -> float:
        return self.failures / self.samples if self.samples else 0.0

    def __str__(self) -> str:
        counts = f"{self.failures}/{self.samples}"
        if self.interval:
            counts += f" (95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%})"
        elif self.samples:
            counts += " (replies repeat, so no interval)"
        return counts + (f", {self.unresolved} unresolved" if self.unresolved else "")


def pooled(rates: Iterable[Rate | None]) -> Rate:
    """With no interval, since each was sampled until it showed something."""
    given = [rate for rate in rates if rate]
    return Rate(
        failures=sum(rate.failures for rate in given), samples=sum(rate.samples for rate in given)
    )
