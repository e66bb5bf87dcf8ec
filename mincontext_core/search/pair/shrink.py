"""Shrinking in the way that the settings name. It proposes candidates, and claims nothing."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol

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

_MOST_RETREATS = 10


class Shrink(Protocol):
    @property
    def best(self) -> Cut: ...

    def candidates(self) -> Iterator[Cut | None]:
        """Asking for the next says that the last was turned away. None hints at length."""


def shrink(
    ledgers: Sequence[Samples],
    bar: Bar,
    roots: Sequence[Piece],
    settings: SearchSettings,
    report: Callable[[Cut, bool], None],
    reply: str,
    likely: Collection[Piece],
) -> Shrink:
    if (settings.strategy, settings.stats_mode) == ("bisect", "adaptive"):
        return Locator(ledgers, roots, bar.start, report, reply, likely, bar.settle)
    return _Stepwise(ledgers[0], bar, roots, settings, report, reply)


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
    ) -> None:
        self._roots, self._settings, self._suspicion = roots, settings, shared_wording(reply)
        bar.settle()
        self._oracle = (
            AdaptiveOracle(samples, bar.value)
            if settings.stats_mode == "adaptive"
            else FixedOracle(samples, Certifier(samples, settings), settings)
        )
        self._descent = Descent(bar.start, self._oracle, report)

    @property
    def best(self) -> Cut:
        return self._descent.steps[-1]

    def candidates(self) -> Iterator[Cut | None]:
        for _ in range(_MOST_RETREATS):
            try:
                if not self._descent.remove(self._roots):
                    run_strategy(self._settings, self._descent, self._roots, self._suspicion)
            except WrongTurnError:
                pass
            else:
                yield self.best
            if isinstance(self._oracle, FixedOracle):
                return
            self._descent.retreat(self._oracle)
