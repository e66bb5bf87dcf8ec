"""Whether a known cause is behind another failure, in few samples. Holding its text shows nothing.

The cause must be enough with this failure's own question, and the full context must fail and get
better without it. The failures that were checked before say how many samples that takes.
"""

import math
from dataclasses import dataclass
from typing import Literal

from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Samples

Finding = Literal["explains", "not_enough", "persists", "not_reproduced"]

NEVER_SHOWN = 16
"""Samples after which one of many traces is said not to reproduce. They are full-size prompts."""
_MISSED = 0.03  # How often a cause that is enough may go unnoticed at one look.
_MISPLACED = 0.02  # How often a full context that is no better may be taken for better.
_ENOUGH_FAILURES = 3
_HIGHEST_RATE = 0.97
_MOST_SAMPLES = 20


@dataclass(frozen=True)
class History:
    """Of one cause."""

    small_rate: float
    """The rate of its small prompts."""
    full_rate: float
    explained: int = 0
    persisted: int = 0
    """The failures for which it was enough, but which did not get better without it."""

    @property
    def samples_without(self) -> int:
        """The least n with P(persists) * (1 - rate)^n under the bound, by Laplace's rule."""
        persists = (self.persisted + 1) / (self.explained + self.persisted + 2)
        return _samples(_MISPLACED / persists, self.full_rate)


def check_membership(samples: Samples, small: Cut, without: Cut, history: History) -> Finding:
    if not _is_enough(samples, small, history.small_rate):
        return "not_enough"
    original = samples.tally(Cut())
    while not original.failures and original.samples < 1 / history.full_rate:
        if not samples.fill(Cut(), original.samples + 1):
            break
    if not original.failures and not Bar(samples, Cut()).shows(NEVER_SHOWN):
        return "not_reproduced"
    needed, seen = history.samples_without, samples.tally(without)
    if not samples.fill(without, needed):
        return "persists"
    if seen.failures and not samples.repeats:  # It may be a stray.
        more = 2 * _samples(_MISPLACED, history.full_rate) + 1
        while seen.samples < more and seen.failures <= more * history.full_rate / 4:
            if not samples.fill(without, seen.samples + 1):
                return "persists"
    return "explains" if seen.rate <= history.full_rate / 4 else "persists"


def _is_enough(samples: Samples, small: Cut, rate: float) -> bool:
    seen = samples.tally(small)
    patience = _samples(_MISSED, rate)
    while seen.failures < _ENOUGH_FAILURES and not (samples.repeats and seen.samples):
        # Each failure earns as many samples again.
        if seen.samples >= patience * (1 + seen.failures):
            return False
        batch = _ENOUGH_FAILURES - seen.failures if seen.failures else patience // 2
        if not samples.fill(small, seen.samples + max(1, batch)):
            return False
    return seen.failures > 0


def _samples(chance: float, rate: float) -> int:
    """After so many, a failure at `rate` has stayed away with at most this chance."""
    needed = math.log(chance) / math.log1p(-min(max(rate, 0.01), _HIGHEST_RATE))
    return min(max(1, math.ceil(needed)), _MOST_SAMPLES)
