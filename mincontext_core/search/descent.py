"""The way down from the full context, one accepted removal at a time, and the way back."""

from collections.abc import Callable, Sequence

from mincontext_core.search.oracles import AdaptiveOracle, FixedOracle
from mincontext_core.search.problem import Cut, Piece

_DOUBT = {3: 2, 4: 3}
"""After a wrong step nothing more can go. So after this many refusals in a row, the last step is
tested again, for this multiple of the usual evidence."""


class WrongTurnError(Exception):
    """The last accepted step did not stand up to more samples."""


class Descent:
    """The candidate that a strategy works on, with every verdict that led to it.

    To backtrack is to forget the latest verdicts and run the strategy again: those that stand
    are replayed at no cost, so no strategy needs to know how to undo a step.
    """

    def __init__(
        self, start: Cut, oracle: AdaptiveOracle | FixedOracle, report: Callable[[Cut, bool], None]
    ) -> None:
        self.cut = start
        self.steps = [start]
        self._oracle = oracle
        self._report = report
        self._verdicts: dict[Cut, bool] = {}
        self._refusals = 0

    def remove(self, pieces: Sequence[Piece]) -> bool:
        cut = self.cut.union(pieces)
        if cut not in self._verdicts:
            self._judge(cut)
        if self._verdicts[cut]:
            self.cut = cut
        return self._verdicts[cut]

    def advance(self, cut: Cut) -> None:
        """Take a step that was judged elsewhere."""
        self._verdicts[cut] = True
        self.steps.append(cut)

    def retreat(self, oracle: AdaptiveOracle) -> bool:
        """Take back the last step, then ever more until one stands. False if not even the first."""
        oracle.learn_from_mistake(self.steps[-1])
        stride, stands = 1, False
        while len(self.steps) > 1 and not stands:
            del self.steps[max(1, len(self.steps) - stride) :]
            oracle.learn_from_steps(self._trusted)
            stands = bool(oracle.stands(self.steps[-1], doubt=1.5))
            stride *= 2
        while self._verdicts and next(reversed(self._verdicts)) != self.steps[-1]:
            self._verdicts.popitem()
        self.cut, self._refusals = self.steps[0], 0
        return stands

    @property
    def _trusted(self) -> list[Cut]:
        """The steps that set the high rate. A wrong last step must not lower its own test."""
        return self.steps[:-1] or self.steps

    def _judge(self, cut: Cut) -> None:
        accepted = self._verdicts[cut] = bool(self._oracle.fails(cut))
        self._refusals = 0 if accepted else self._refusals + 1
        if accepted:
            self.steps.append(cut)
        self._report(cut, accepted)
        if isinstance(self._oracle, AdaptiveOracle):
            self._oracle.learn_from_steps(self._trusted)
            doubt = _DOUBT.get(self._refusals)
            if doubt and not self._oracle.stands(self.cut, doubt):
                raise WrongTurnError
