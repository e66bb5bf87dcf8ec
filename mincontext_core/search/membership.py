"""Whether a known cause is behind another failure, in few samples. Holding its text shows nothing.

The cause must be enough with this failure's own question, and the full context must fail and get
better without it. The failures that were checked before lend their evidence, as prior odds.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mincontext_core.search.comparisons import (
    ALPHA,
    DOUBT,
    Band,
    exceeds,
    reproduces,
    stays_under,
)
from mincontext_core.search.problem import FULL, Cut
from mincontext_core.search.samples import Samples

Finding = Literal["explains", "not_enough", "persists", "not_reproduced"]

NEVER_SHOWN = 16
"""Samples after which one of many traces is said not to reproduce. They are full-size prompts."""
_RESIDUE = 0.1
_RARE = 0.3
"""A failure at this rate is waited for, even if all that are known come more often."""


@dataclass(frozen=True)
class History:
    """Of one cause."""

    small_rate: float
    """The rate of its small prompts."""
    full_rate: float
    explained: int = 0
    persisted: int = 0
    """The failures for which it was enough, but which did not get better without it."""


def check_membership(samples: Samples[Cut], small: Cut, without: Cut, history: History) -> Finding:
    if not exceeds(samples.series(small), _band(history.small_rate), DOUBT**2, DOUBT):
        return "not_enough"
    if not reproduces(samples.series(FULL), NEVER_SHOWN, failures=1):
        return "not_reproduced"
    # By Laplace's rule, so that a cause which has always explained its traces needs less.
    prior_odds = (history.explained + 1) / (history.persisted + 1)
    odds = max(2, 2 / ALPHA / prior_odds)
    is_better = stays_under(samples.series(without), _band(history.full_rate), odds, DOUBT)
    return "explains" if is_better else "persists"


def patience(histories: Iterable[History]) -> int:
    """Samples in which a failure as rare as the rarest known one shows, at the odds of DOUBT."""
    if not (rates := [history.full_rate for history in histories]):
        return NEVER_SHOWN
    rate = max(min(_RARE, *rates), 0.05)
    return min(math.ceil(math.log(DOUBT) / -math.log1p(-rate)), NEVER_SHOWN)


def _band(rate: float) -> Band:
    rate = min(max(rate, 0.05), 0.95)
    return Band(rate, rate * _RESIDUE)
