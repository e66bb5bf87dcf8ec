"""The models of a failure, and how likely each makes the samples.

With causes: a context that has them all fails at a high rate. Each booster that it lacks
multiplies that by a share, and without an essential cause it fails at a low rate.
With length: the rate grows with the share of the context that is there.
The rates are unknown, so the likelihood is summed over a grid of them.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import mul

MOST_LACKED = 4
"""Boosters. A context that lacks more of them is at the same level."""

# Each value has a prior chance.
_HIGH = {0.98: 0.41, 0.9: 0.16, 0.75: 0.1, 0.6: 0.1, 0.45: 0.08, 0.3: 0.08, 0.17: 0.05, 0.08: 0.02}
_BOOST = {0.4: 0.55, 0.63: 0.3, 0.8: 0.15}
_LOW = {0.015: 0.81, 0.1: 0.16, 0.4: 0.03}
_STRAY = 0.008  # No context is trusted never to fail.
_POWERS, _THRESHOLDS = (1, 2, 4), (0.25, 0.35, 0.45, 0.55, 0.65, 0.8)

Counts = tuple[int, ...]
"""The failures and the passes of each level: with all causes, without an essential one, and
then without one booster, two, and so on."""


def _grid(shares: Mapping[float, float], levels: int) -> list[list[tuple[float, list[float]]]]:
    """For each high rate and each share, the log prior and the rate of each level."""
    return [
        [
            (math.log(prior), [max(high * share ** (level + 1), _STRAY) for level in range(levels)])
            for share, prior in shares.items()
        ]
        for high in _HIGH
    ]


_LOG_HIGH = [math.log(prior) for prior in _HIGH.values()]
_GRIDS = (_grid({1: 1}, 1), _grid(_LOW, 1), _grid(_BOOST, MOST_LACKED))
_LOGS = [
    [
        [
            (prior, [log for r in rates for log in (math.log(r), math.log1p(-r))])
            for prior, rates in row
        ]
        for row in grid
    ]
    for grid in _GRIDS
]


@lru_cache(maxsize=1 << 16)
def log_likelihood(counts: Counts) -> float:
    return _log_sum(_by_high(counts))


@lru_cache(maxsize=1 << 12)
def expected_rates(counts: Counts) -> Sequence[float]:
    """The posterior mean of each level."""
    total, means = log_likelihood(counts), list[float]()
    chances = [math.exp(fit - total) for fit in _by_high(counts)]
    for part, own in enumerate((counts[:2], counts[2:4], counts[4:])):
        rows = zip(chances, _GRIDS[part], _by_share(part, own), _summed(part, own), strict=True)
        weighted = [
            [chance * math.exp(fit - of_all) * rate for rate in rates]
            for chance, row, fits, of_all in rows
            for (_, rates), fit in zip(row, fits, strict=True)
        ]
        means += map(sum, zip(*weighted, strict=True))
    return means


def log_likelihood_of_length(contexts: Sequence[tuple[float, int, int]]) -> float:
    """`contexts` are each one's share of the full context, its failures and its passes."""
    shapes = [[share**power for share, _, _ in contexts] for power in _POWERS]
    shapes += [[float(share > least) for share, _, _ in contexts] for least in _THRESHOLDS]
    return _log_sum(
        [
            math.log(prior / len(shapes))
            + sum(
                failures * math.log(rate := high * max(part, 0.02)) + passes * math.log1p(-rate)
                for part, (_, failures, passes) in zip(shape, contexts, strict=True)
            )
            for high, prior in _HIGH.items()
            for shape in shapes
        ]
    )


def _by_high(counts: Counts) -> list[float]:
    parts = _summed(0, counts[:2]), _summed(1, counts[2:4]), _summed(2, counts[4:])
    return list(map(sum, zip(_LOG_HIGH, *parts, strict=True)))


@lru_cache(maxsize=1 << 15)
def _summed(part: int, counts: Counts) -> list[float]:
    return list(map(_log_sum, _by_share(part, counts)))


def _by_share(part: int, counts: Counts) -> list[list[float]]:
    return [[prior + sum(map(mul, logs, counts)) for prior, logs in row] for row in _LOGS[part]]


def _log_sum(logs: Sequence[float]) -> float:
    best = max(logs)
    return best + math.log(sum([math.exp(log - best) for log in logs]))
