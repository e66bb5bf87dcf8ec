"""Watching a search: its points for the report, its progress, and its cost against the quote."""

from collections.abc import Callable

from mincontext_core.artifacts.record import Point
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.search.found import Step
from mincontext_core.search.problem import FULL
from mincontext_core.search.rates import Rate
from mincontext_core.usecases.interface import Listener, Progress


class Course:
    def __init__(
        self,
        experiment: Experiment,
        listener: Listener,
        calls_at: Callable[[float], int] | None = None,
    ) -> None:
        """`calls_at` quotes the calls for a failure of a given rate."""
        self._experiment, self._listener, self._calls_at = experiment, listener, calls_at
        self._quoted = self._warn_at = 0
        self.points: list[Point] = []
        listener.progress(Progress("gate", experiment.size(FULL), experiment.size(FULL)))

    def __call__(self, step: Step) -> None:
        size, calls = self._experiment.size, self._experiment.ledger.account.drawn
        self.points.append(
            Point(
                phase=step.phase,
                calls=calls,
                tokens=size(step.cut),
                accepted=step.accepted,
                best_tokens=size(step.best),
            )
        )
        if step.phase == "gate" and step.accepted and self._calls_at:
            self._quote(self._calls_at, calls)
        if 0 < self._warn_at < calls:
            self._warn_at *= 2
            self._listener.warn(
                Message(
                    f"{calls:,} calls so far, where about {self._quoted:,} were expected. The ",
                    "failure is rarer than it seemed, or its cause is spread over many pieces. ",
                    advice("{max_calls} sets a limit, and a stopped run keeps its best result."),
                )
            )
        self._listener.progress(
            Progress(step.phase, size(step.best), size(FULL), calls, self._quoted)
        )

    def _quote(self, calls_at: Callable[[float], int], spent: int) -> None:
        seen = Rate.of(trial.outcome for trial in self._experiment.trials_of(FULL))
        self._quoted = spent + calls_at((seen.failures + 0.5) / (seen.samples + 1))
        self._warn_at = 2 * self._quoted
        self._listener.remark(
            f"The full context failed in {seen.failures} of {seen.samples} samples. "
            f"At that rate, expect about {self._quoted:,} calls."
        )
