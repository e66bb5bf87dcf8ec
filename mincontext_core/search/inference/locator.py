"""Sampling where it teaches the most, until one set of causes stands out."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import compress
from statistics import fmean
from typing import Literal

from mincontext_core.search.inference.atoms import Atoms
from mincontext_core.search.inference.effort import Effort
from mincontext_core.search.inference.likelihood import log_likelihood_of_length
from mincontext_core.search.inference.posterior import PARTICLES, Particle, Posterior
from mincontext_core.search.inference.probes import Probes
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.suspects import MOST_CAUSES

# The shares of particles that must agree on the causes, and on each. A missed cause shows in the
# first samples of a certificate, but a needless one wastes all of them.
_SURE_OF_ALL, _SURE_OF_EACH = 0.7, 0.95
_LIKELY = 0.5
_MIDDLING = 0.66
_FAILURES_OF_EMPTY, _MOST_OF_EMPTY = 3, 30
_SIDE_BY_SIDE = 3
_SMALL = 0.2  # A larger probe goes alone, since its outcome may make the next one smaller.
_FOR_LENGTH = 4.0  # The log Bayes factor at which length is worth a test of its own.
_WORN = 12  # Failures of one small context, after which more of them would teach little.
_MIXED = 0.08  # The share of repeated samples that may differ while outcomes count as clear.

Hint = Literal["boosters", "length", "slow", "stuck"]
"""
boosters: `best` is small, and telling which of its pieces add a little would take long.
length: the length of a context explains the samples better than any causes do.
slow: outcomes are mixed, and nothing stands out yet. There may be nothing to find.
stuck: outcomes are clear, and yet nothing stands out. The model may not fit this failure.
"""


class Locator:
    """Removes from `roots`, less `start`. Every sample in `ledgers` counts, whoever drew it."""

    def __init__(
        self,
        ledgers: Sequence[Samples],
        roots: Sequence[Piece],
        start: Cut,
        report: Callable[[Cut, bool], None],
        reply: str = "",
        likely: Collection[Piece] = (),
        measure_start: Callable[[], None] | None = None,
    ) -> None:
        """`measure_start` samples the start. It is called if small contexts fail at a middling
        rate, since only the start's own rate says whether they have lost a booster.
        """
        self._measure_start = measure_start
        self._ledgers, self._samples, self._report = ledgers, ledgers[0], report
        self._roots, self._reply, self._likely = roots, reply, likely
        self._unusable: set[Cut] = set()
        self._begin(start)

    def _begin(self, start: Cut) -> None:
        self._atoms = atoms = Atoms(self._roots, start)
        self._allowed = atoms.kept(start) or 0
        self._prior = atoms.prior(self._allowed, self._reply, self._likely)
        total = sum(compress(atoms.weights, atoms.flags(self._allowed))) or 1
        self._shares = [weight / total for weight in atoms.weights]
        self._read: Counter[Tally] = Counter()
        self._sizes: dict[int, tuple[float, int, int]] = {}
        """The share, failures and passes of each context."""
        self._steps = [(start, self._allowed)]
        self._fell_short = 0
        """The atoms of every candidate that was turned away."""
        self._sure_of_boosters = _LIKELY

    @property
    def best(self) -> Cut:
        """The smallest context so far that failed, and that is believed to hold every cause."""
        return self._steps[-1][0]

    def candidates(self) -> Iterator[Cut | Hint]:
        """Asking for the next says that the last was turned away."""
        if not self._allowed:
            yield self.best
            return
        posterior, luck = Posterior(self._prior), random.Random(0)
        effort = Effort(self._allowed.bit_count())
        batch = {0: 1}  # The empty context is the cheapest of all.
        while not effort.is_spent:
            self._sample(posterior, batch)
            effort.rate = fmean(rates[0] for rates in posterior.rates)
            if self._measure_start and effort.rate < _MIDDLING:
                self._measure_start()
                self._measure_start = None
                self._sample(posterior, {})
            agreed = self._agreed(posterior)
            agreed = self._worn(posterior, batch) if agreed is None else agreed
            if agreed == 0 and self._needs_more(self._atoms.cut(0)):
                batch = {0: 2}
                continue
            if agreed and self._atoms.can_split(agreed):
                self._begin(self._atoms.cut(agreed))
                yield from self.candidates()
                return
            if agreed is not None:
                yield self._atoms.cut(agreed)
                self._turn_away(posterior, effort, agreed)
            yield from self._hints(posterior, effort)
            few = self._with_boosters(posterior)
            if few and effort.is_time_to_settle():
                yield from self._settle(effort, few)
            batch = self._next_batch(Probes(posterior, self._atoms, self._shares, luck), effort)
            effort.among_boosters += sum(batch.values()) if few else 0

    def _turn_away(self, posterior: Posterior, effort: Effort, kept: int) -> None:
        self._unusable.add(cut := self._atoms.cut(kept))
        self._fell_short |= kept
        self._read_samples(posterior)
        posterior.add(self._atoms.flags(kept), [False], refuted=True)
        posterior.update()
        spent = self._to_refute(cut)
        effort.samples += spent
        effort.among_boosters += spent

    def _hints(self, posterior: Posterior, effort: Effort) -> Iterator[Hint]:
        if effort.is_time_for_length and self._seems_length(posterior):
            effort.look_for_length_later()
            self._sample(posterior, self._against_length())
            if self._seems_length(posterior):
                yield "length"
        if effort.is_stuck(self._steps[-1][1].bit_count()) and self._is_clear:
            yield "stuck"
        if effort.is_slow():
            yield "slow"

    def _settle(self, effort: Effort, few: int) -> Iterator[Hint]:
        """What fell short was chosen for some reason, so it stays in beside the likeliest `few`."""
        self._fell_short |= few
        self._steps.append((cut := self._atoms.cut(self._fell_short), self._fell_short))
        yield "boosters"
        self._sure_of_boosters = _SURE_OF_EACH
        effort.samples += self._to_refute(cut)

    @staticmethod
    def _next_batch(probes: Probes, effort: Effort) -> dict[int, int]:
        batch, count = {}, 1 if effort.rate > 0.5 else 2
        for probe in probes.best():
            batch[probe.kept] = count
            effort.samples += count
            effort.prompts += count * probe.share
            if probe.share > _SMALL or len(batch) == _SIDE_BY_SIDE:
                break
        return batch

    def _sample(self, posterior: Posterior, batch: dict[int, int]) -> None:
        cuts = {kept: self._atoms.cut(kept) for kept in batch}
        tallies = {kept: self._samples.tally(cut) for kept, cut in cuts.items()}
        wanted = {cuts[kept]: batch[kept] for kept, seen in tallies.items() if seen.judgeable}
        if self._samples.repeats:
            wanted = {cut: 1 for cut in wanted if not self._samples.tally(cut).samples}
        if wanted:
            self._samples.draw_each(wanted)
        for kept, seen in tallies.items():
            if cuts[kept] not in wanted:
                # It repeats itself, or cannot be judged and so could be no result either.
                posterior.add(self._atoms.flags(kept), seen.outcomes[:1] or [False])
        self._read_samples(posterior)
        posterior.update()
        while len(self._steps) > 1 and self._holds(posterior, self._steps[-1][1]) < 0.5:
            self._steps.pop()
        for kept, seen in tallies.items():
            is_smaller = kept.bit_count() < self._steps[-1][1].bit_count()
            if seen.failures and is_smaller and self._holds(posterior, kept) > 0.7:
                self._steps.append((cuts[kept], kept))
            self._report(cuts[kept], bool(seen.failures) and seen.rate >= 0.5)

    def _read_samples(self, posterior: Posterior) -> None:
        for ledger in self._ledgers:
            for seen, cut in ledger.cuts().items():
                if new := seen.outcomes[self._read[seen] :]:
                    self._read[seen] = seen.samples
                    kept = self._atoms.kept(cut)
                    if kept is not None and not kept & ~self._allowed:
                        posterior.add(flags := self._atoms.flags(kept), new)
                        share = sum(compress(self._shares, flags))
                        _, failures, passes = self._sizes.get(kept, (0, 0, 0))
                        self._sizes[kept] = share, failures + sum(new), passes + new.count(False)

    def _to_refute(self, cut: Cut) -> int:
        """The samples that others drew to turn `cut` away."""
        return sum(ledger.tally(cut).samples for ledger in self._ledgers[1:])

    @property
    def _is_clear(self) -> bool:
        """Whether a context that is sampled again nearly always gets the same outcome."""
        counts = [(failures, passes) for _, failures, passes in self._sizes.values()]
        if any(min(one) > 2 and min(one) > sum(one) / 5 for one in counts):
            return False
        return sum(map(min, counts)) <= _MIXED * sum(max(0, sum(one) - 1) for one in counts) + 1

    def _seems_length(self, posterior: Posterior) -> bool:
        of_length = log_likelihood_of_length(list(self._sizes.values()))
        return of_length > posterior.log_evidence + _FOR_LENGTH

    def _against_length(self) -> dict[int, int]:
        """The smallest contexts that failed and the largest that passed, to be sampled again.

        If length is to blame, they were luck. If any 3 of 6 pieces are, say, they repeat.
        """
        by_size = sorted(self._sizes, key=self._sizes.__getitem__)
        failed = [kept for kept in by_size if self._sizes[kept][1] > self._sizes[kept][2]]
        passed = [kept for kept in by_size if not self._sizes[kept][1]]
        return dict.fromkeys([*failed[:2], *passed[-2:]], 3)

    def _needs_more(self, empty: Cut) -> bool:
        """That nothing is needed changes the whole search, so one stray failure must not say it."""
        seen = self._samples.tally(empty)
        is_open = seen.judgeable and not self._samples.repeats and seen.samples < _MOST_OF_EMPTY
        return is_open and seen.failures < _FAILURES_OF_EMPTY

    def _agreed(self, posterior: Posterior) -> int | None:
        """The causes that most particles name."""
        named = Counter(map(self._without_implied, posterior.particles))
        [(kept, count)] = named.most_common(1)
        each = Counter(atom for one in posterior.particles for atom, _ in one if kept >> atom & 1)
        least = min(each.values(), default=PARTICLES)
        is_sure = count >= _SURE_OF_ALL * PARTICLES and least >= _SURE_OF_EACH * PARTICLES
        return kept if is_sure and self._atoms.cut(kept) not in self._unusable else None

    def _worn(self, posterior: Posterior, probed: Iterable[int]) -> int | None:
        """A small context that keeps failing, while the particles differ on slight pieces."""
        for kept in probed:
            cut = self._atoms.cut(kept)
            is_worn = self._samples.tally(cut).failures >= _WORN and cut not in self._unusable
            if (
                is_worn
                and kept.bit_count() <= MOST_CAUSES
                and self._holds(posterior, kept) >= _SURE_OF_ALL
            ):
                return kept
        return None

    def _with_boosters(self, posterior: Posterior) -> int | None:
        """The few likeliest atoms, if they probably hold every cause and some are boosters."""
        boosted = sum(any(is_booster for _, is_booster in one) for one in posterior.particles)
        if boosted < _LIKELY * PARTICLES:
            return None
        named, kept = Counter(atom for one in posterior.particles for atom, _ in one), 0
        for atom, _ in named.most_common(MOST_CAUSES):
            if self._holds(posterior, kept) >= self._sure_of_boosters:
                break
            kept |= 1 << atom
        return kept if self._holds(posterior, kept) >= _LIKELY else None

    def _without_implied(self, particle: Particle) -> int:
        """A frame goes without saying beside a cause that is inside it."""
        causes = sum(1 << atom for atom, _ in particle)
        return sum(1 << atom for atom, _ in particle if not self._atoms.framed(atom) & causes)

    @staticmethod
    def _holds(posterior: Posterior, kept: int) -> float:
        """The chance that a context holds every cause."""
        holding = (all(kept >> atom & 1 for atom, _ in one) for one in posterior.particles)
        return sum(holding) / PARTICLES
