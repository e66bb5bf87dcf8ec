"""How many samples it takes to call a failure gone, or rarer than it was."""

import math
from dataclasses import dataclass
from typing import Self

from mincontext_core.artifacts.result import Result
from mincontext_core.search.comparisons import scale_odds
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.usecases.verification.verdicts import Verdict

USUAL_SAMPLES = 30
_MOST_SAMPLES = 3000
_BAD_LUCK = 0.001
_SHARE_OF_PASSING, _LEAST_GOOD = 0.7, 0.3


@dataclass(frozen=True)
class Standard:
    floor: float
    """The lowest true rate at which the package could have been made."""
    least_good: float
    """The share of good replies that a fix must reach, where the good reply is known."""

    @classmethod
    def of(cls, result: Result) -> Self:
        measured = result.rate.value if result.rate and result.rate.value > 0 else 1
        shown = result.passing.good.value if result.passing and result.passing.good else None
        # No fix is asked to do better than the passing side, which may be far from always good.
        least_good = max(_SHARE_OF_PASSING * shown, _LEAST_GOOD) if shown else 0.5
        return cls(scale_odds(min(result.held_to, measured), 0.6), least_good)

    @property
    def least_for_a_fix(self) -> int:
        """So many clean samples come from an unchanged failure less than once in 1,000 runs."""
        return math.ceil(math.log(_BAD_LUCK) / math.log1p(-max(self.floor, 1e-9)))

    @property
    def most_samples(self) -> int:
        """Samples beyond the usual are not drawn where even the most could show no fix."""
        needed = self.least_for_a_fix
        return needed if USUAL_SAMPLES < needed <= _MOST_SAMPLES else USUAL_SAMPLES

    def judge(self, rate: Rate, good: GoodRate | None = None) -> Verdict:
        if rate.failures:
            return "lowered" if self._chance_of_so_few(rate) < _BAD_LUCK else "fails"
        enough = rate.samples >= self.least_for_a_fix
        if not enough or rate.unresolved or (good and good.unresolved):
            return "unclear"
        return "not_good" if good and good.value < self.least_good else "fixed"

    def _chance_of_so_few(self, rate: Rate) -> float:
        """The binomial tail, summed in logarithms so that large counts do not overflow."""
        n, fail, behave = rate.samples, math.log(self.floor), math.log1p(-self.floor)
        return sum(
            math.exp(math.log(math.comb(n, k)) + k * fail + (n - k) * behave)
            for k in range(rate.failures + 1)
        )
