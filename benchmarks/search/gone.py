"""How often is a failure called gone, at each true rate that is left? It was 90% before.

python -m benchmarks.search.gone
"""

import random
from statistics import mean

from mincontext_core.search.comparisons import Gone, is_gone
from mincontext_core.search.samples import Samples

RATES, RUNS = (0, 0.02, 0.05, 0.1, 0.15, 0.8), 2000


class Coin:
    """A source of samples with one request, which fails at a fixed rate."""

    repeats = False

    def __init__(self, rate: float, seed: int) -> None:
        self._rate, self._luck = rate, random.Random(seed)

    def key(self, candidate: str) -> str:
        return candidate

    def sample(self, draws):
        return [[self._luck.random() < self._rate for _ in range(draw.count)] for draw in draws]


def main() -> None:
    for rate in RATES:
        runs = [Samples(Coin(rate, seed)).series("request") for seed in range(RUNS)]
        gone = mean(is_gone(series, Gone(0.9)) is True for series in runs)
        samples = mean(series.counts.total for series in runs)
        print(f"rate {rate:4.0%}  gone {gone:6.1%}  samples {samples:4.0f}")


if __name__ == "__main__":
    main()
