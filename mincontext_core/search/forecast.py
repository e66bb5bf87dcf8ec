"""What a search will cost, estimated by running it against planted causes in the real tree."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from mincontext_core.search.evidence import scale_odds
from mincontext_core.search.one_sided import OneSidedSearch
from mincontext_core.search.planted import Planted
from mincontext_core.search.problem import Cut, Piece, Problem
from mincontext_core.search.settings import SearchSettings

_CAUSES = (1, 1, 2, 2, 2, 2, 3, 3, 4)  # In each simulated run.


@dataclass(frozen=True)
class Estimate:
    expected: int
    low: int
    high: int

    @classmethod
    def of(cls, values: Sequence[int]) -> Self:
        # The median, as one unlucky run among so few would distort the mean.
        return cls(round(median(values)), min(values), max(values))

    def __str__(self) -> str:
        return f"about {self.expected:,} ({self.low:,} to {self.high:,})"


@dataclass(frozen=True)
class Forecast:
    """For one to four pieces that cause the failure together. A diffuse cause costs more."""

    samples: Estimate
    prompt_tokens: Estimate


def forecast(problem: Problem, settings: SearchSettings) -> Forecast:
    """The cost of a search, with gate, certificate and measurement. It draws no sample."""
    sizes = problem.size(frozenset(problem.roots)), problem.size(frozenset())
    runs = [_simulate(problem.roots, settings, seed, sizes) for seed in range(len(_CAUSES))]
    return Forecast(
        samples=Estimate.of([run.samples for run in runs]),
        prompt_tokens=Estimate.of([run.tokens for run in runs]),
    )


def _simulate(
    roots: Sequence[Piece], settings: SearchSettings, seed: int, sizes: tuple[int, int]
) -> Planted:
    rng = random.Random(f"causes/{seed}")
    needed: set[Piece] = set()
    for _ in range(_CAUSES[seed]):
        pieces = roots
        while pieces:
            [piece] = rng.choices(pieces, [piece.weight for piece in pieces])
            needed.add(piece)
            pieces = piece.parts()
    high = scale_odds(settings.min_rate, 2) if settings.min_rate else 0.98

    def rate(cut: Cut) -> float:
        return high if needed.isdisjoint(cut) else high / 50

    planted = Planted(roots, rate, seed, sizes)
    if interrupt := OneSidedSearch(planted, settings, None, frozenset()).finish().stopped_by:
        raise interrupt
    return planted
