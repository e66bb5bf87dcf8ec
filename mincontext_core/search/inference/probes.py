"""Which contexts to sample next: those that teach the most about the causes for their price."""

import math
import random
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import mul
from statistics import fmean

from mincontext_core.search.inference.atoms import Atoms
from mincontext_core.search.inference.posterior import PARTICLES, Posterior, lowered

PROMPT_PRICE = 3
"""A full-size prompt counts as this many samples more than an empty one."""

_CELL = 0.14  # The most causes that a run of atoms is expected to hold, unless it is one atom.
_ORDERS = 8
_STRATA = (0.55, 0.8)
_WORTH_WAITING = 0.6  # A probe that teaches less than this share of the batch's first is put off.
_EVERYONE = (1 << PARTICLES) - 1


@dataclass(eq=False)
class _Cell:
    """Neighbours that no sample has told apart. Sets of particles are bits of an integer."""

    atoms: int = 0
    share: float = 0.0
    needed_by: int = 0
    boosts: int = 0
    framed: int = 0
    """The atoms inside it, if it is a frame."""


@dataclass(frozen=True)
class Probe:
    kept: int
    share: float = field(compare=False)
    """Of the full context, by weight."""
    levels: tuple[int, ...]
    """The particles that put it at each level of the rate. The first have all causes in it."""


class Probes:
    def __init__(
        self, posterior: Posterior, atoms: Atoms, shares: Sequence[float], luck: random.Random
    ) -> None:
        # Particles that agree on the causes may still differ on the rates, and that too is taught.
        strata: defaultdict[int, dict[int, Sequence[float]]] = defaultdict(dict)
        for bit, rates in enumerate(posterior.rates):
            strata[bisect(_STRATA, rates[0])][1 << bit] = rates
        self._strata = [
            (
                sum(stratum),
                means := [*map(fmean, zip(*stratum.values(), strict=True))],
                [*map(_entropy, means)],
            )
            for stratum in strata.values()
        ]
        cells = _cells(posterior, atoms, shares)
        orders = (_shrinking(cells, order / 3, luck) for order in range(_ORDERS))
        self._options = list(dict.fromkeys(probe for order in orders for probe in order))

    def best(self) -> Iterator[Probe]:
        """Each teaches the most beyond those before it, so that they can run side by side."""
        groups, least = [_EVERYONE], 0.0
        while self._options:
            worths = [self._worth(probe, groups) for probe in self._options]
            if least and max(worths) < least:
                return
            yield (probe := self._options.pop(worths.index(max(worths))))
            least = least or max(_WORTH_WAITING * max(worths), 1e-9)
            split = (
                group & side for group in groups for side in (probe.levels[0], ~probe.levels[0])
            )
            groups = [group for group in split if group]

    def _worth(self, probe: Probe, groups: Sequence[int]) -> float:
        """The mutual information of the outcome and the particle, in nats for a unit of price."""
        taught = 0.0
        for group in groups:
            failures = 0.0
            for stratum, rates, noise in self._strata:
                if some := group & stratum:
                    counts = [(some & level).bit_count() for level in probe.levels]
                    failures += sum(map(mul, counts, rates))
                    taught -= sum(map(mul, counts, noise))
            taught += group.bit_count() * _entropy(failures / group.bit_count())
        return taught / PARTICLES / (1 + PROMPT_PRICE * probe.share)


def _cells(posterior: Posterior, numbered: Atoms, shares: Sequence[float]) -> list[_Cell]:
    """The atoms that are suspected. A class's particles vouch for all of its atoms alike."""
    suspected = Counter(
        posterior.lacking[atom] for particle in posterior.particles for atom, _ in particle
    )
    cells: defaultdict[tuple[int, int], _Cell] = defaultdict(_Cell)
    cell_of: dict[int, _Cell] = {}
    for key, count in suspected.items():
        atoms, prior = posterior.classes[key], posterior.prior
        runs = max(1, math.ceil(count / PARTICLES / _CELL))
        step, before = sum(prior[atom] for atom in atoms) / runs, 0.0
        for atom in atoms:
            cell = cell_of[atom] = cells[key, int((before + prior[atom] / 2) / step)]
            cell.atoms |= 1 << atom
            cell.share += shares[atom]
            before += prior[atom]
    for atom in sorted({atom for particle in posterior.particles for atom, _ in particle}):
        if framed := numbered.framed(atom):
            cell_of[atom].atoms &= ~(1 << atom)
            cells[-1, atom] = cell_of[atom] = _Cell(1 << atom, framed=framed)
    for bit, particle in enumerate(posterior.particles):
        for atom, is_booster in particle:
            cell_of[atom].boosts |= is_booster << bit
            cell_of[atom].needed_by |= (not is_booster) << bit
    return list(cells.values())


def _shrinking(cells: Sequence[_Cell], disorder: float, luck: random.Random) -> Iterator[Probe]:
    """Ever smaller contexts. What is least suspected for its size tends to go first."""

    def density(cell: _Cell) -> float:
        suspects = (cell.needed_by | cell.boosts).bit_count() + 0.5
        price = cell.share + 0.002
        return math.log(suspects / price) + disorder * luck.gauss()

    kept, share = sum(cell.atoms for cell in cells), sum(cell.share for cell in cells)
    low, boosted = 0, [_EVERYONE]
    frames: list[_Cell] = []  # They are dropped, but stay for what is kept inside them.
    yield Probe(kept, share, (_EVERYONE,))
    for cell in sorted(cells, key=density):
        kept, share = kept & ~cell.atoms, max(0, share - cell.share)
        dropped, frames = [*frames, cell], []
        for one in dropped:
            if one.framed & kept:
                frames.append(one)
            else:
                low |= one.needed_by
                boosted = lowered(boosted, one.boosts) if one.boosts else boosted
        if low.bit_count() > 0.95 * PARTICLES and kept:
            return
        high, *others = (level & ~low for level in boosted)
        yield Probe(kept, share, (high, low, *others))


def _entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)
