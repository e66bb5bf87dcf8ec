"""Which atoms the failure needs, given all samples: a particle filter with Metropolis moves.

Sets of samples are integers with a bit for each sample, which makes counting them cheap.
"""

import math
import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from mincontext_core.search.inference.likelihood import (
    MOST_LACKED,
    Counts,
    expected_rates,
    log_likelihood,
)

PARTICLES = 100
_MOVES = 10
_CAUSES = (0.15, 0.36, 0.27, 0.1, 0.05, 0.03, 0.015, 0.008, 0.004, 0.002, 0.001)
"""The prior chance of each number of causes."""
_BOOSTERS, _ESSENTIALS = 0.3, 2.0
"""A beta prior on the share of causes that are only boosters. They tend to come in numbers."""
_REFUTED = -8.0  # The log likelihood that a context which was turned away holds every cause.

Particle = tuple[tuple[int, bool], ...]
"""One hypothesis: the atoms that are causes, each with whether it is only a booster."""


def lowered(levels: Sequence[int], lacking: int) -> list[int]:
    """Sets by the number of boosters lacked, after those in `lacking` have lost one more."""
    moved = [
        level & ~lacking | above & lacking
        for level, above in zip([*levels, 0], [0, *levels], strict=True)
    ]
    if len(moved) > MOST_LACKED + 1:
        last = moved.pop()
        moved[-1] |= last
    return moved


def _chance_of_kind(others: Particle, is_booster: bool) -> float:
    alike = sum([kind == is_booster for _, kind in others])
    prior = _BOOSTERS if is_booster else _ESSENTIALS
    return (alike + prior) / (len(others) + _BOOSTERS + _ESSENTIALS)


class Posterior:
    def __init__(self, prior: Sequence[float]) -> None:
        self.prior = prior
        self.lacking = [0] * len(prior)
        """For each atom, the samples whose context lacked it."""
        self._all = self._failed = self._refuted = 0
        self._random = random.Random(0)  # The same outcomes must lead to the same draws.
        draw, luck = self._random.choices, self._random.random
        atoms, ends = range(len(prior)), list(accumulate(prior))
        self.particles: list[Particle] = [
            tuple(
                (atom, luck() < _chance_of_kind((), True))
                for atom in set(draw(atoms, cum_weights=ends, k=k))
            )
            for k in draw(range(len(_CAUSES)), _CAUSES, k=PARTICLES)
        ]
        self._fits = [0.0] * PARTICLES
        self.log_evidence = 0.0
        """The log likelihood of all samples, averaged over the hypotheses."""

    @property
    def rates(self) -> list[Sequence[float]]:
        """What each particle expects."""
        return [expected_rates(self._counts(particle)[0]) for particle in self.particles]

    def add(self, kept: Sequence[bool], outcomes: Sequence[bool], refuted: bool = False) -> None:
        """Note samples of one context. `update` takes them into account."""
        first = self._all.bit_length()
        batch = ((1 << len(outcomes)) - 1) << first
        self._all |= batch
        self._failed |= sum(failed << bit for bit, failed in enumerate(outcomes, first))
        self._refuted |= batch * refuted
        pairs = zip(self.lacking, kept, strict=True)
        self.lacking = [lacking if has else lacking | batch for lacking, has in pairs]

    def update(self) -> None:
        """Resample by the new samples' likelihood, then move each particle."""
        fits = [self._fit(particle) for particle in self.particles]
        gains = [new - old for new, old in zip(fits, self._fits, strict=True)]
        best = max(gains)
        weights = [math.exp(gain - best) for gain in gains]
        self.log_evidence += best + math.log(sum(weights) / PARTICLES)
        chosen = self._random.choices(range(PARTICLES), weights, k=PARTICLES)
        self._classify(self.particles[chosen[0]])
        # After a surprise few particles are left, and they need longer to spread out again.
        surprise = min(4, 1 + int(PARTICLES / sum(weights) / 4) + int(max(0, -best) / 5))
        moved = [self._walk(self.particles[i], fits[i], _MOVES * surprise) for i in chosen]
        self.particles, self._fits = [one for one, _ in moved], [fit for _, fit in moved]

    def _classify(self, guide: Particle) -> None:
        """Group the atoms that no sample tells apart, and weigh each group as a proposal.

        An essential cause is one that few failures lacked. A booster is tried beside the
        causes of `guide`. Every group keeps some chance, in case these mislead.
        """
        alike: defaultdict[int, list[int]] = defaultdict(list)
        for atom, lacking in enumerate(self.lacking):
            if self.prior[atom]:
                alike[lacking].append(atom)
        self.classes = dict(alike)
        self._ends = {key: list(accumulate(self.prior[a] for a in alike[key])) for key in alike}
        guide = guide[:-1] if guide and guide[-1][1] else guide
        as_essential = {key: -1.2 * (key & self._failed).bit_count() for key in alike}
        as_booster = {
            key: self._fit((*guide, (atoms[0], True))) + math.log(self._ends[key][-1])
            for key, atoms in alike.items()
        }
        chances: dict[tuple[int, bool], float] = {}
        self._bias: dict[tuple[int, bool], float] = {}
        for is_booster, scores in ((False, as_essential), (True, as_booster)):
            best = max(scores.values())
            total = sum(math.exp(score - best) for score in scores.values())
            for key, score in scores.items():
                mass = self._ends[key][-1]
                chance = 0.7 * math.exp(score - best) / total + 0.15 * mass + 0.15 / len(alike)
                chances[key, is_booster] = chance = chance * (0.3 if is_booster else 0.7)
                self._bias[key, is_booster] = mass / chance
        self._keys, self._key_ends = list(chances), list(accumulate(chances.values()))

    def _counts(self, particle: Particle) -> tuple[Counts, int]:
        """The counts of each level, and the samples that had every cause."""
        low, levels = 0, [self._all]
        for atom, is_booster in particle:
            if is_booster:
                levels = lowered(levels, self.lacking[atom])
            else:
                low |= self.lacking[atom]
        high, counts = levels[0] & ~low, list[int]()
        for level in (high, low, *(level & ~low for level in levels[1:])):
            counts += (failures := (level & self._failed).bit_count()), level.bit_count() - failures
        return tuple(counts), high

    def _fit(self, particle: Particle) -> float:
        counts, high = self._counts(particle)
        return log_likelihood(counts) + (_REFUTED if high & self._refuted else 0)

    def _walk(self, particle: Particle, fit: float, moves: int) -> tuple[Particle, float]:
        """Add a cause, drop one, or both. The odds are corrected for the proposal (Hastings)."""
        luck, bias, lacking = self._random.random, self._bias, self.lacking
        for _ in range(moves):
            move, count, proposed = luck(), len(particle), particle
            adds, drops = move >= 0.25, move < 0.75
            after = count + adds - drops
            if (drops and not count) or after >= len(_CAUSES):
                continue
            odds = _CAUSES[after] / _CAUSES[count]
            if drops:
                at = int(luck() * count)
                (atom, is_booster), proposed = particle[at], particle[:at] + particle[at + 1 :]
                odds /= bias[lacking[atom], is_booster] * _chance_of_kind(proposed, is_booster)
            if adds:
                key, is_booster = self._keys[bisect(self._key_ends, luck() * self._key_ends[-1])]
                atom = self.classes[key][bisect(ends := self._ends[key], luck() * ends[-1])]
                if (atom, True) in proposed or (atom, False) in proposed:
                    continue
                odds *= bias[key, is_booster] * _chance_of_kind(proposed, is_booster)
                proposed += ((atom, is_booster),)
            new = self._fit(proposed)
            if new - fit > math.log((1 - luck()) / odds):
                particle, fit = proposed, new
        return particle, fit
