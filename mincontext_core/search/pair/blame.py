"""Checks on the original: which piece it gets better without, or whether its length is to blame.

Every sample here is a full-size prompt, so there are few, and a result shows their counts.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass

from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.pair.parts import alone, blocks, folds
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.rates import Rate
from mincontext_core.search.samples import Samples
from mincontext_core.search.suspects import MOST_CAUSES

_BY_LUCK = 0.05  # How often an original that is no better passes all samples of a check.
_FEWEST, _MOST = 2, 12
_FOLDS = 5
_TO_BE_SURE = 4  # Removing a fold lowers a failure of length too, so it takes longer to show.
_OF_EACH_FOLD = 4


@dataclass(frozen=True)
class Removal:
    """The original without `pieces`."""

    pieces: Cut
    cut: Cut
    """With every other copy of their text."""
    rate: Rate
    better: bool | None
    """None if it has too few samples to say."""


class Blame:
    def __init__(
        self,
        samples: Samples,
        bar: Bar,
        report: Callable[[Cut, bool], None],
        copies: Callable[[Piece], Sequence[Piece]],
    ) -> None:
        self._copies = copies
        self._samples, self._bar, self._report = samples, bar, report
        self._better: set[Cut] = set()
        self._looks = 0

    @property
    def _enough(self) -> int:
        if self._samples.repeats:
            return 2
        samples = math.ceil(math.log(_BY_LUCK) / math.log(1 - self._bar.rate))
        return min(max(samples, _FEWEST), _MOST)

    def with_copies(self, pieces: Iterable[Piece]) -> Cut:
        """Text that stands twice is one cause, and only gone once both are."""
        return Cut(each for piece in pieces for each in (piece, *self._copies(piece)))

    def check(self, pieces: Sequence[Piece], in_doubt: Container[Piece] = ()) -> list[Removal]:
        """Each piece's removal, and that of all if none helps. One that helps comes first.

        After that one, only those `in_doubt` are checked in full. A small context needed the rest.
        """
        if len(pieces) > MOST_CAUSES:
            lead = self.needed(pieces, times=1)
            return [self.removal(Cut([lead] if lead else pieces))]
        each = [Cut([piece]) for piece in pieces]
        first = math.ceil(self._enough / 3)
        cuts = {one: self.with_copies(one) for one in each}
        self._samples.fill_each(dict.fromkeys(cuts.values(), first))
        each.sort(key=lambda one: (one not in self._better, self._samples.tally(cuts[one]).rate))
        removals: list[Removal] = []
        for one in each:
            led = any(removal.better for removal in removals)
            if (
                led
                and not any(piece in in_doubt for piece in one)
                and not self._samples.tally(cuts[one]).failures
            ):
                removals.append(Removal(one, cuts[one], self._samples.rate(cuts[one]), None))
            else:
                removals.append(self.removal(one))
        if len(each) > 1 and not any(removal.better for removal in removals):
            removals.insert(0, self.removal(Cut(pieces)))
        return sorted(removals, key=lambda removal: not removal.better)

    def removal(self, pieces: Cut) -> Removal:
        cut = self.with_copies(pieces)
        seen, rate, enough = self._samples.tally(cut), self._bar.rate, self._enough
        better = None
        most = 2 * max(enough, 3)
        for total in (2 if seen.failures else enough, enough, max(enough + 1, 4), most):
            if not self._samples.fill(cut, total):
                break
            if seen.failures > 1 and seen.rate >= rate * 3 / 4:
                better = False
            elif seen.samples >= enough and (seen.rate <= rate / 4 or total == most):
                better = seen.rate <= rate / 2
            if better is not None:
                self._report(cut, not better)
                break
        if better:
            self._better.add(pieces)
        return Removal(pieces, cut, self._samples.rate(cut), better)

    def needed(self, pieces: Sequence[Piece], times: int = 2) -> Piece | None:
        """A smallest piece without which the original hardly fails, by bisection.

        No step removes more than a fold, as removing much also stops a failure of length.
        """
        runs = folds(blocks(pieces), _FOLDS)
        while run := next((run for run in runs if self._stops_without(run, times)), None):
            if len(run) == 1 and not run[0].parts():
                return run[0]
            inside = run if len(run) > 1 else run[0].parts()
            runs = folds(inside, 2)
            if len(runs) == 1 < len(inside):
                runs = [[piece] for piece in inside]
        return None

    def is_length(self, roots: Sequence[Piece]) -> bool:
        """Whether no fold of `roots` is enough for the failure, and none is needed for it."""
        runs = folds(pieces := blocks(roots), _FOLDS)
        singly = [alone(pieces, run) for run in runs]
        self._looks += 1
        self._samples.fill_each(dict.fromkeys(singly, self._looks * _OF_EACH_FOLD))
        if len(runs) < _FOLDS or self._samples.pooled(singly).rate > self._bar.rate / 5:
            return False
        return not any(self._stops_without(run, _TO_BE_SURE) for run in runs)

    def _stops_without(self, run: Sequence[Piece], times: int) -> bool:
        """`times` scales how many samples it takes to say so."""
        cut = Cut(run)
        seen, most = self._samples.tally(cut), times * (self._enough + 2)
        while seen.failures < 2 and seen.samples < most:
            if not self._samples.fill(cut, seen.samples + 2 - seen.failures):
                return False
        self._report(cut, seen.failures > 1)
        return seen.failures < 2
