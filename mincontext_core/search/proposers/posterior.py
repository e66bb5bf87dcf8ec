"""Which passages an event needs, given all samples so far: noisy group testing.

The model: a few passages are needed. A context that has them all shows the event at a high rate.
Each one that it lacks takes a share of that rate away, down to a residue. The rate may also grow
with a power of the context's length. The passages, their shares, both rates and the power are
unknown. A population of hypotheses is resampled as outcomes come in, and moved by Gibbs sampling
(Gilks and Berzuini, 2001).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mincontext_core.search.comparisons import RESIDUES

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]

HYPOTHESES = 192
MOST_NEEDED = 8
"""Each hypothesis has so many places for a passage."""
FILLED, EMPTY = 1.6, 5.4
"""A beta prior on the share of places that are filled. One or two passages are the likeliest."""
SHARES = {1.0: 1.7, 0.45: 0.2, 0.18: 0.1}
"""The shares of the rate that may go with a passage, with a Dirichlet prior on how common each is.
Most take all of it, but passages that only add a little tend to come in numbers."""

_SHARES, _SHARE_PRIOR = np.array([*SHARES]), np.array([*SHARES.values()])


@dataclass(frozen=True)
class _Seen:
    """A row for the hits of each context, and one for its misses."""

    kept: Flags
    is_miss: Flags
    counts: Floats

    def log_likelihoods(self, rates: Floats) -> Floats:
        logs: Floats = self.counts * np.log(np.abs(rates - self.is_miss))
        return logs


class Posterior:
    """Arrays have a row for each hypothesis. An empty place has a share of 0, and so no effect.

    Contexts are the rows of `kept`, which has a column for each passage.
    """

    def __init__(
        self,
        prior: Floats,
        sizes: Floats,
        rates: Mapping[float, float],
        powers: Mapping[int, float],
        luck: np.random.Generator,
    ) -> None:
        """`prior` is each passage's chance of being a given one of those that are needed, and
        `sizes` its share of the length. `rates` and `powers` have prior weights."""
        self.prior, self._sizes, self._luck = prior, sizes, luck
        self._grids = [np.array([*grid.items()]).T for grid in (rates, RESIDUES, powers)]
        drawn = [luck.choice(values, HYPOTHESES, p=p / p.sum()) for values, p in self._grids]
        self._parameters: Floats = np.stack(drawn, axis=1)
        """The high rate, the residue and the power."""
        self.classes: Indexes = np.zeros(len(prior), np.intp)
        """Passages that no sample has told apart have the same number."""
        shape = HYPOTHESES, MOST_NEEDED
        self.needed = self._passages_of(np.zeros(shape, np.intp))
        common = luck.dirichlet(_SHARE_PRIOR, HYPOTHESES)
        shares = np.array([luck.choice(_SHARES, MOST_NEEDED, p=chances) for chances in common])
        is_filled = luck.random(shape) < luck.beta(FILLED, EMPTY, (HYPOTHESES, 1))
        self.shares: Floats = np.where(is_filled, shares, 0.0)
        self._fits: Floats = np.zeros(HYPOTHESES)

    @property
    def high(self) -> Floats:
        return self._parameters[:, 0]

    def rates(self, kept: Flags) -> Floats:
        """What each hypothesis expects of each context."""
        floor, rise = self._floor_and_rise(kept)
        return floor + rise * self.share_left(kept)

    def share_left(self, kept: Flags) -> Floats:
        """Of the high rate, for the passages that each context lacks."""
        return _left(self._lost_by_place(kept).sum(axis=1))

    def chances(self) -> Floats:
        """For each passage, the chance that it is needed. A class shares its hypotheses."""
        named = self.classes[self.needed[self.shares > 0]]
        mass = np.bincount(self.classes, self.prior)
        per_class = np.bincount(named, minlength=len(mass)) / HYPOTHESES
        return np.minimum(1, self.prior * (per_class / mass)[self.classes])

    def update(self, kept: Flags, hits: Floats, misses: Floats) -> None:
        """Take in all samples so far, as the counts of each context."""
        counts = np.concatenate([hits, misses])
        rows = np.flatnonzero(counts)
        seen = _Seen(kept[rows % len(kept)], rows >= len(kept), counts[rows])
        gains = seen.log_likelihoods(self.rates(seen.kept)).sum(axis=1) - self._fits
        survivors = self._choose(np.broadcast_to(gains, (HYPOTHESES, HYPOTHESES)))
        self.needed, self.shares = self.needed[survivors], self.shares[survivors]
        self._parameters = self._parameters[survivors]
        patterns = np.ascontiguousarray(np.packbits(kept, axis=0).T)
        names = patterns.view(f"V{patterns.shape[1]}").ravel()
        _, firsts, self.classes = np.unique(names, return_index=True, return_inverse=True)
        self._draw_places(seen, (~seen.kept[:, firsts]).astype(float))
        self._draw_parameters(seen)

    def _draw_places(self, seen: _Seen, class_lacks: Floats) -> None:
        """Each anew, given the others: empty, or a class of passages and a share."""
        mass, kept = np.bincount(self.classes, self.prior), seen.kept
        lost, (floor, rise) = self._lost_by_place(kept), self._floor_and_rise(kept)
        for place in range(MOST_NEEDED):
            lost[:, place] = 0
            by_others = lost.sum(axis=1)
            with_it, *without = (
                seen.log_likelihoods(floor + rise * _left(by_others + share))
                for share in (0, *_SHARES)
            )
            gains = (np.stack(without, axis=1) - with_it[:, None]) @ class_lacks
            alike = (np.delete(self.shares, place, axis=1)[:, :, None] == _SHARES).sum(axis=1)
            filled = alike.sum(axis=1, keepdims=True)
            of_share = (_SHARE_PRIOR + alike) / (_SHARE_PRIOR.sum() + filled)
            gains += np.log(of_share)[:, :, None] + np.log(mass)
            empty = np.log((EMPTY + MOST_NEEDED - 1 - filled) / (FILLED + filled))
            choice = self._choose(np.hstack([gains.reshape(HYPOTHESES, -1), empty]))
            self.shares[:, place] = np.append(_SHARES, 0)[choice // len(mass)]
            self.needed[:, place] = self._passages_of(choice % len(mass))
            lost[:, place] = ~kept.T[self.needed[:, place]] * self.shares[:, place, None]

    def _draw_parameters(self, seen: _Seen) -> None:
        share = self.share_left(seen.kept)
        for column, (values, chances) in enumerate(self._grids):
            fits = np.empty((HYPOTHESES, len(values)))
            for number, value in enumerate(values):
                self._parameters[:, column] = value
                floor, rise = self._floor_and_rise(seen.kept)
                fits[:, number] = seen.log_likelihoods(floor + rise * share).sum(axis=1)
            chosen = self._choose(fits + np.log(chances))
            self._parameters[:, column] = values[chosen]
            self._fits = fits[np.arange(HYPOTHESES), chosen]

    def _lost_by_place(self, kept: Flags) -> Floats:
        return ~kept.T[self.needed] * self.shares[:, :, None]

    def _floor_and_rise(self, kept: Flags) -> tuple[Floats, Floats]:
        """The rate of a context is the floor, and the rise times the share that is left."""
        high, residue, power = self._parameters.T[:, :, None]
        rise = high * (1 - residue)
        if power.any():
            rise = rise * np.einsum("kp,p->k", kept, self._sizes) ** power
        return high * residue, rise

    def _choose(self, log_chances: Floats) -> Indexes:
        """One draw for each row."""
        ends = np.exp(log_chances - log_chances.max(axis=1, keepdims=True)).cumsum(axis=1)
        chosen: Indexes = (ends < self._luck.random((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
        return chosen

    def _passages_of(self, chosen: Indexes) -> Indexes:
        """A passage of each chosen class, drawn by the prior."""
        order, mass = np.argsort(self.classes, kind="stable"), np.bincount(self.classes, self.prior)
        points = (mass.cumsum() - mass)[chosen] + self._luck.random(chosen.shape) * mass[chosen]
        places = np.searchsorted(self.prior[order].cumsum(), points)
        passages: Indexes = order.take(places, mode="clip")
        return passages


def _left(lost: Floats) -> Floats:
    return np.maximum(0, 1 - lost)
