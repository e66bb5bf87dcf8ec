"""Which pieces hold the rate up, inferred from all samples at once. It only proposes candidates.

The model: a few leaves are causes, and a request's rate depends on how many of them it lacks.
Sets of samples are integers with a bit for each sample, which makes counting them cheap.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

from mincontext_core.search.evidence import scale_odds
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.tree import keep_only, smallest_left

MOST_CAUSES = 10
_LEFT_OUT = math.log(2)  # Expected causes that a candidate loses, so it keeps all half the time.
_WARM_UP = 4
_HIGH_ODDS = (1, 2, 4, 8)  # With every cause, the odds of failing are one of these times `high`'s.
_DECAY = 0.7  # The share of the rate that is expected to outlast each lost cause.
_PRIOR_SAMPLES = 3


class Suspects:
    """A Gibbs sampler over the set of causes. `high` is the least rate with all of them."""

    def __init__(self, samples: Samples, roots: Sequence[Piece], start: Cut, high: float) -> None:
        self._samples = samples
        self._roots = roots
        self._start = start
        self._high = high
        self._lacking = dict.fromkeys(smallest_left(roots, start), 0)  # The samples without it.
        self._failed = 0
        self._read: Counter[Tally] = Counter()
        self._causes: list[Piece] = []
        self._chances = dict.fromkeys(self._lacking, 0.0)
        self._random = random.Random(0)  # The same outcomes must lead to the same draws.
        self._level_fit = cache(self._uncached_level_fit)

    def candidates(self) -> Iterator[Cut]:
        """Each leaves out the least likely leaves, given all samples drawn until it is asked for.

        They close in on the causes, and end if those seem to be too many for the model.
        """
        for _ in range(_WARM_UP):
            self._update()
        while len(self._causes) < MOST_CAUSES:
            self._update()
            ranked = sorted(self._chances, key=self._chances.__getitem__)
            chances = [self._chances[leaf] for leaf in ranked]
            kept = {
                leaf
                for leaf, chance, lost in zip(ranked, chances, accumulate(chances), strict=True)
                if lost > _LEFT_OUT or chance > 0.5
            }
            yield keep_only(self._roots, self._start, kept)

    def _update(self) -> None:
        """Draw each cause anew given the others, and one more. Any draw may come up empty."""
        self._read_samples()
        alike: defaultdict[int, list[Piece]] = defaultdict(list)  # No sample tells them apart.
        for leaf, lacking in self._lacking.items():
            alike[lacking].append(leaf)
        chances: defaultdict[int, float] = defaultdict(float)
        for redrawn in [*self._causes, None]:
            if redrawn is not None:
                self._causes.remove(redrawn)
            levels = self._levels()
            fits = {lacking: self._fit(levels, lacking) for lacking in [0, *alike]}
            best = max(fits.values())
            # The prior gives even odds to there being no further cause.
            empty = max(1, len(self._lacking)) * math.exp(fits[0] - best)
            odds = {lacking: math.exp(fits[lacking] - best) for lacking in alike}
            weights = [odds[lacking] * len(leaves) for lacking, leaves in alike.items()]
            total = sum(weights) + empty
            for lacking in alike:
                chances[lacking] += odds[lacking] / total
            if drawn := self._random.choices([*alike.values(), []], [*weights, empty])[0]:
                self._causes.append(self._random.choice(drawn))
        for leaf, lacking in self._lacking.items():  # One pass alone is too erratic.
            self._chances[leaf] = (self._chances[leaf] + chances[lacking]) / 2

    def _read_samples(self) -> None:
        for seen, cut in self._samples.cuts().items():
            if new := seen.outcomes[self._read[seen] :]:
                first = self._read.total()
                self._read[seen] = seen.samples
                self._failed |= sum(failed << bit for bit, failed in enumerate(new, first))
                batch = ((1 << len(new)) - 1) << first
                for leaf in self._lacking.keys() - smallest_left(self._roots, cut):
                    self._lacking[leaf] |= batch

    def _levels(self) -> list[tuple[int, int]]:
        """The samples that lack none of the causes, one, two and so on; and those that failed."""
        levels = [(1 << self._read.total()) - 1]
        for cause in self._causes:
            lacking = self._lacking[cause]
            pairs = zip([*levels, 0], [0, *levels], strict=True)
            levels = [level & ~lacking | above & lacking for level, above in pairs]
        return [(level, level & self._failed) for level in [*levels, 0]]

    def _fit(self, levels: Sequence[tuple[int, int]], lacking: int) -> float:
        """The log likelihood with one more cause, which moves `lacking` down by a level."""
        fit, having = 0.0, ~lacking
        above = failed_above = 0
        for lost, (level, failed) in enumerate(levels):
            samples = (level & having | above & lacking).bit_count()
            failures = (failed & having | failed_above & lacking).bit_count()
            fit += self._level_fit(lost, failures, samples - failures)
            above, failed_above = level, failed
        return fit

    def _uncached_level_fit(self, lost: int, failures: int, passes: int) -> float:
        """The log likelihood of a level's samples, averaged over the rates that it may have."""
        if lost:
            prior = _PRIOR_SAMPLES * self._high * _DECAY**lost
            rest = _PRIOR_SAMPLES - prior
            return _log_beta(prior + failures, rest + passes) - _log_beta(prior, rest)
        rates = [scale_odds(self._high, factor) for factor in _HIGH_ODDS]
        fits = [failures * math.log(rate) + passes * math.log(1 - rate) for rate in rates]
        best = max(fits)
        return best + math.log(sum(math.exp(fit - best) for fit in fits) / len(fits))


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
