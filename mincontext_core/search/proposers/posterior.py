"""Which passages an event needs, given all samples so far: noisy group testing.

The model: a few passages are needed. A context that has them all shows the event at a high rate.
Each one that it lacks leaves only a share of that rate, down to a residue. The passages, their
shares and both rates are unknown. A population of hypotheses is resampled as outcomes come in, and
moved by Gibbs sampling (Gilks and Berzuini, 2001).
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from mincontext_core.search.comparisons import RATES, RESIDUES

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]

HYPOTHESES = 128
MOST_NEEDED = 8
"""Each hypothesis has so many places for a passage."""
FILLED, EMPTY = 1.6, 5.4
"""A beta prior on the share of places that are filled. One or two passages are the likeliest."""
SHARES = {0.0: 0.85, 0.5: 0.1, 0.8: 0.05}
"""What is left of the rate without a passage, with its prior chance. Most leave nothing."""

_SHARES, _SHARE_PRIOR = np.array([*SHARES]), np.array([*SHARES.values()])
_PAIRS = list(product(RATES, RESIDUES))
_HIGH, _RESIDUE = np.array(_PAIRS).T
_PAIR_PRIOR = np.array([RATES[rate] * RESIDUES[residue] for rate, residue in _PAIRS])


class Posterior:
    """Arrays have a row for each hypothesis. An empty place has a share of 1, and so no effect."""

    def __init__(self, prior: Floats, luck: np.random.Generator) -> None:
        """`prior` is each passage's chance of being a given one of those that are needed."""
        self.prior, self._luck = prior, luck
        shape = HYPOTHESES, MOST_NEEDED
        self.needed = self._passages_of(np.zeros(len(prior), np.intp), np.zeros(shape, np.intp))
        shares = _SHARES[self._choose(np.broadcast_to(np.log(_SHARE_PRIOR), (*shape, len(SHARES))))]
        is_filled = luck.random(shape) < luck.beta(FILLED, EMPTY, (HYPOTHESES, 1))
        self.shares: Floats = np.where(is_filled, shares, 1.0)
        self._pair = self._choose(np.broadcast_to(np.log(_PAIR_PRIOR), (HYPOTHESES, len(_PAIRS))))
        self.classes: Indexes = np.zeros(len(prior), np.intp)
        """Passages that no sample has told apart have the same number."""
        self._fits: Floats = np.zeros(HYPOTHESES)

    @property
    def high(self) -> Floats:
        high: Floats = _HIGH[self._pair]
        return high

    def rates(self, kept: Flags) -> Floats:
        """What each hypothesis expects of each context, which is a row of `kept`."""
        return self._rate(self._left(kept).prod(axis=1))

    def chances(self) -> Floats:
        """For each passage, the chance that it is needed. A class shares its hypotheses."""
        named = self.classes[self.needed[self.shares < 1]]
        mass = np.bincount(self.classes, self.prior)
        per_class = np.bincount(named, minlength=len(mass)) / HYPOTHESES
        return np.minimum(1, self.prior * (per_class / mass)[self.classes])

    def update(self, kept: Flags, hits: Floats, misses: Floats) -> None:
        """Take in all samples so far: a row of `kept` for each context, with its counts."""
        gains = _fit(self.rates(kept), hits, misses) - self._fits
        survivors = self._choose(np.broadcast_to(gains, (HYPOTHESES, HYPOTHESES)))
        self.needed, self.shares = self.needed[survivors], self.shares[survivors]
        self._pair = self._pair[survivors]
        patterns = np.ascontiguousarray(np.packbits(kept, axis=0).T)
        names = patterns.view(f"V{patterns.shape[1]}").ravel()
        _, firsts, self.classes = np.unique(names, return_index=True, return_inverse=True)
        self._sweep(kept, ~kept[:, firsts], hits, misses)
        self._fits = _fit(self.rates(kept), hits, misses)

    def _sweep(self, kept: Flags, class_lacks: Flags, hits: Floats, misses: Floats) -> None:
        """Draw each place anew, given the others, and then the two rates."""
        mass = np.bincount(self.classes, self.prior)
        log_prior = np.log(np.outer(_SHARE_PRIOR, mass)).ravel()
        left, lacks = self._left(kept), class_lacks.astype(float)
        for place in range(MOST_NEEDED):
            left[:, place] = 1
            others = left.prod(axis=1)
            with_it = _log_terms(self._rate(others), hits, misses)
            without = [_log_terms(self._rate(others * share), hits, misses) for share in _SHARES]
            gains = ((np.stack(without, axis=1) - with_it[:, None]) @ lacks).reshape(HYPOTHESES, -1)
            filled = (np.delete(self.shares, place, axis=1) < 1).sum(axis=1, keepdims=True)
            empty = np.log((EMPTY + MOST_NEEDED - 1 - filled) / (FILLED + filled))
            choice = self._choose(np.concatenate([gains + log_prior, empty], axis=1))
            self.shares[:, place] = np.append(_SHARES, 1)[choice // len(mass)]
            self.needed[:, place] = self._passages_of(self.classes, choice % len(mass))
            left[:, place] = np.where(kept.T[self.needed[:, place]], 1, self.shares[:, place, None])
        share = left.prod(axis=1)[:, None]
        rates = _HIGH[:, None] * (_RESIDUE[:, None] + (1 - _RESIDUE[:, None]) * share)
        self._pair = self._choose(_fit(rates, hits, misses) + np.log(_PAIR_PRIOR))

    def _left(self, kept: Flags) -> Floats:
        """The share of the rate that each place of each hypothesis leaves in each context."""
        return np.where(kept.T[self.needed], 1.0, self.shares[:, :, None])

    def _rate(self, share: Floats) -> Floats:
        residue = _RESIDUE[self._pair, None]
        rate: Floats = self.high[:, None] * (residue + (1 - residue) * share)
        return rate

    def _choose(self, log_chances: Floats) -> Indexes:
        """One draw for each row, along the last axis."""
        ends = np.exp(log_chances - log_chances.max(axis=-1, keepdims=True)).cumsum(axis=-1)
        points = self._luck.random((*ends.shape[:-1], 1)) * ends[..., -1:]
        chosen: Indexes = (ends < points).sum(axis=-1)
        return chosen

    def _passages_of(self, classes: Indexes, chosen: Indexes) -> Indexes:
        """A passage of each chosen class, drawn by the prior."""
        order, mass = np.argsort(classes, kind="stable"), np.bincount(classes, self.prior)
        points = (mass.cumsum() - mass)[chosen] + self._luck.random(chosen.shape) * mass[chosen]
        places = np.searchsorted(self.prior[order].cumsum(), points)
        passages: Indexes = order.take(places, mode="clip")
        return passages


def _log_terms(rates: Floats, hits: Floats, misses: Floats) -> Floats:
    return hits * np.log(rates) + misses * np.log1p(-rates)


def _fit(rates: Floats, hits: Floats, misses: Floats) -> Floats:
    fit: Floats = _log_terms(rates, hits, misses).sum(axis=-1)
    return fit
