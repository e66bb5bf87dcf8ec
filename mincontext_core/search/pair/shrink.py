"""Shrinking in the way that the settings name. It proposes candidates, and claims nothing."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal

from mincontext_core.search.certifier import Certifier
from mincontext_core.search.descent import Descent, WrongTurnError
from mincontext_core.search.inference.locator import Locator
from mincontext_core.search.oracles import AdaptiveOracle, FixedOracle
from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.strategies.bisect import shared_wording
from mincontext_core.search.strategies.chosen import run_strategy

_MOST_RETREATS, _RETREATS_WHEN_STUCK = 12, 2

Proposal = Cut | Literal["boosters", "length"]


class Shrink:
    """`bisect` with `adaptive` infers the causes. Any other setting judges one step at a time."""

    def __init__(
        self,
        ledgers: Sequence[Samples],
        bar: Bar,
        roots: Sequence[Piece],
        settings: SearchSettings,
        report: Callable[[Cut, bool], None],
        reply: str,
        likely: Collection[Piece],
    ) -> None:
        self._stepwise = partial(_Stepwise, ledgers[0], bar, roots, settings, report, reply)
        self._method: Locator | _Stepwise
        if (settings.strategy, settings.stats_mode) == ("bisect", "adaptive"):
            self._method = Locator(ledgers, roots, bar.start, report, reply, likely, bar.settle)
        else:
            self._method = self._stepwise(bar.start, _MOST_RETREATS)

    @property
    def best(self) -> Cut:
        return self._method.best

    def candidates(self) -> Iterator[Proposal]:
        """Asking for the next says that the last was turned away."""
        locator = self._method
        for found in locator.candidates():
            if found == "stuck":
                # A threshold or a quorum of pieces is no set of causes, but yields to plain steps.
                self._method = self._stepwise(locator.best, _RETREATS_WHEN_STUCK)
                yield from self._method.candidates()
                self._method = locator
            elif found != "slow":
                yield found


class _Stepwise:
    """A classic strategy, which judges one removal at a time."""

    def __init__(
        self,
        samples: Samples,
        bar: Bar,
        roots: Sequence[Piece],
        settings: SearchSettings,
        report: Callable[[Cut, bool], None],
        reply: str,
        start: Cut,
        retreats: int,
    ) -> None:
        self._roots, self._settings, self._suspicion = roots, settings, shared_wording(reply)
        self._retreats = retreats
        bar.settle()
        self._oracle = (
            AdaptiveOracle(samples, bar.value)
            if settings.stats_mode == "adaptive"
            else FixedOracle(samples, Certifier(samples, settings), settings)
        )
        self._descent = Descent(start, self._oracle, report)

    @property
    def best(self) -> Cut:
        return self._descent.steps[-1]

    def candidates(self) -> Iterator[Cut]:
        for tried in range(1, self._retreats + 1):
            try:
                if not self._descent.remove(self._roots):
                    run_strategy(self._settings, self._descent, self._roots, self._suspicion)
            except WrongTurnError:
                pass
            else:
                yield self.best
            if isinstance(self._oracle, FixedOracle) or tried == self._retreats:
                return
            self._descent.retreat(self._oracle)
