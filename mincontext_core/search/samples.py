"""The ledger of samples: everything ever drawn for a request, however it was reached."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mincontext_core.search.problem import Cut, Draw, Outcome, Problem
from mincontext_core.search.rates import Rate
from mincontext_core.search.tree import share_left, weight

_ERRORS_PER_SAMPLE = 4


@dataclass(eq=False)
class Tally:
    """The samples of one request so far. It grows in place as more are drawn."""

    valid: bool = True
    outcomes: list[bool] = field(default_factory=list)
    failures: int = 0
    unresolved: int = 0

    @property
    def samples(self) -> int:
        return len(self.outcomes)

    @property
    def passes(self) -> int:
        return self.samples - self.failures

    @property
    def rate(self) -> float:
        return self.failures / self.samples if self.samples else 0.0

    @property
    def judgeable(self) -> bool:
        """False for an invalid request, and for one whose samples nearly all end in errors."""
        return self.valid and self.unresolved < _ERRORS_PER_SAMPLE * (self.samples + 1)

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes += [outcome for outcome in outcomes if outcome is not None]
        self.failures += outcomes.count(True)
        self.unresolved += outcomes.count(None)


class Samples:
    """Draws at consecutive repeat indexes from `first_index`, and forgets nothing."""

    def __init__(self, problem: Problem, first_index: int = 0) -> None:
        self._problem = problem
        self._first_index = first_index
        self._by_key: dict[Hashable, Tally] = {None: Tally(valid=False)}
        self._by_cut: dict[Cut, Tally] = {}  # A key costs a rendering of the request.

    @property
    def repeats(self) -> bool:
        return self._problem.repeats

    @property
    def candidates(self) -> int:
        return len(self._by_key) - 1

    @property
    def spent(self) -> float:
        """Roughly what all samples have cost, with one of the full context as the unit."""
        full = weight(self._problem.roots)
        return sum(seen.samples * share_left(full, cut) for seen, cut in self.cuts().items())

    def cuts(self) -> dict[Tally, Cut]:
        """Every request so far, with one of the cuts that give it."""
        return {seen: cut for cut, seen in self._by_cut.items()}

    def tally(self, cut: Cut) -> Tally:
        if cut not in self._by_cut:
            self._by_cut[cut] = self._by_key.setdefault(self._problem.key(cut), Tally())
        return self._by_cut[cut]

    def pooled(self, cuts: Iterable[Cut]) -> Tally:
        pool = Tally()
        for seen in dict.fromkeys(map(self.tally, cuts)):
            pool.add(seen.outcomes)
        return pool

    def rate(self, cut: Cut) -> Rate:
        seen = self.tally(cut)
        return Rate.of([*seen.outcomes, *[None] * seen.unresolved], repeats=self.repeats)

    def draw(self, cut: Cut, count: int) -> None:
        self.draw_each({cut: count})

    def draw_each(self, counts: Mapping[Cut, int]) -> None:
        """Side by side. Cuts that give one request are drawn once."""
        draws = {
            (seen := self.tally(cut)): Draw(
                cut, self._first_index + seen.samples + seen.unresolved, count
            )
            for cut, count in counts.items()
        }
        for seen, outcomes in zip(draws, self._problem.sample([*draws.values()]), strict=True):
            seen.add(outcomes)

    def catch_up(self, other: "Samples") -> None:
        """Judge the replies that `other` has drawn at the same indexes, which costs no sample."""
        behind = {
            cut: seen.samples + seen.unresolved - (own := self.tally(cut)).samples - own.unresolved
            for seen, cut in other.cuts().items()
        }
        self.draw_each({cut: count for cut, count in behind.items() if count > 0})

    def fill(self, cut: Cut, total: int) -> bool:
        """Draw until `cut` has `total` resolved samples. False if errors prevent that."""
        self.fill_each({cut: total})
        return self.tally(cut).samples >= total

    def fill_each(self, totals: Mapping[Cut, int]) -> None:
        while lacking := {
            cut: total - seen.samples
            for cut, total in totals.items()
            if (seen := self.tally(cut)).samples < total and seen.judgeable
        }:
            self.draw_each(lacking)
