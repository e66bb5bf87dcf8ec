"""What the search for a pair will cost, by a formula fitted to the simulations in benchmarks/."""

import math

from mincontext_core.search.forecast import Estimate, Forecast
from mincontext_core.search.inference.atoms import Atoms
from mincontext_core.search.problem import Problem

_PIECES = (3, 1, 5)  # Of cause and support together: expected, fewest and most.
_RATES = (0.8, 0.98, 0.3)  # Likewise, until the gate has seen the rate.
_SAMPLES, _PER_BIT, _PROMPTS, _PER_PIECE = 42, 1.9, 4, 4


def forecast_pair(problem: Problem, rate: float | None = None) -> Forecast:
    """With the check on the original. `rate` is the failure's, where it is known. It is free."""
    bits = math.log2(2 + len(Atoms(problem.roots).pieces))
    empty, full = problem.size(frozenset(problem.roots)), problem.size(frozenset())
    samples, tokens = [], []
    for pieces, assumed in zip(_PIECES, _RATES, strict=True):
        slowness = (rate or assumed) ** -0.8
        samples.append(round((_SAMPLES + _PER_BIT * pieces * bits) * slowness))
        prompts = (_PROMPTS + _PER_PIECE * pieces) * slowness
        tokens.append(round(prompts * (full - empty) + samples[-1] * empty))
    return Forecast(Estimate(*samples), Estimate(*tokens))
