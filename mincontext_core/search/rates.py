"""Failure rates and their intervals."""

import math
from collections.abc import Iterable
from typing import ClassVar, Self

from pydantic import AliasChoices, Field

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


class _Share(Record):
    """How many of some samples were of one kind."""

    samples: int
    unresolved: int = 0
    """Samples that ended in an error. They are not among `samples`."""
    interval: tuple[float, float] | None = None
    """95% Wilson interval. Absent where replies repeat, as the samples are not independent."""

    _COUNTED: ClassVar[str]
    """The field that has the count."""

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], *, repeats: bool = False) -> Self:
        """Counts the outcomes that are True."""
        seen = list(outcomes)
        count, unresolved = seen.count(True), seen.count(None)
        samples = len(seen) - unresolved
        low, high = wilson_interval(count, samples)
        interval = (round(low, 4), round(high, 4)) if samples and not repeats else None
        fields = {"samples": samples, "unresolved": unresolved, "interval": interval}
        return cls.model_validate({cls._COUNTED: count, **fields})

    @classmethod
    def pooled(cls, parts: Iterable[Self | None]) -> Self:
        """With no interval, since each was sampled until it showed something."""
        given = [part for part in parts if part]
        count, samples = sum(p._count for p in given), sum(p.samples for p in given)
        return cls.model_validate({cls._COUNTED: count, "samples": samples})

    @property
    def _count(self) -> int:
        return int(getattr(self, self._COUNTED))

    @property
    def value(self) -> float:
        return self._count / self.samples if self.samples else 0.0

    @property
    def counts(self) -> str:
        return f"{self._count}/{self.samples}"

    def __str__(self) -> str:
        text = self.counts
        if self.interval:
            text += f" (95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%})"
        elif self.samples:
            text += " (replies repeat, so no interval)"
        return text + (f", {self.unresolved} unresolved" if self.unresolved else "")


class Rate(_Share):
    """How often the failure showed."""

    _COUNTED = "failures"
    failures: int


class GoodRate(_Share):
    """How often the reply was good."""

    _COUNTED = "successes"
    successes: int = Field(validation_alias=AliasChoices("successes", "failures"))
    """Earlier formats stored it as `failures`."""


pooled = Rate.pooled
