"""A reduction from gate to package."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from mincontext_core.artifacts.record import Point, Reduction
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import (
    EndpointError,
    InputError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.experiments.experiment import FULL, Experiment
from mincontext_core.predicates.checks import UNRECORDED_CALL
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.driver import search
from mincontext_core.search.found import Found, Phase, Step
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.reduction.cautions import about_unanswered
from mincontext_core.usecases.reduction.finding import assemble

_REPLIES_SHOWN = 3


@dataclass(frozen=True)
class Progress:
    phase: Phase
    tokens: int
    """Estimated, of the best candidate so far."""
    original_tokens: int
    cost: Cost


OnProgress = Callable[[Progress], None]


class Plot:
    """A search's observer, which keeps its course and passes on its progress."""

    def __init__(self, experiment: Experiment, on_progress: OnProgress | None = None) -> None:
        self._experiment, self._on_progress = experiment, on_progress
        self.points: list[Point] = []

    def __call__(self, step: Step) -> None:
        size, cost = self._experiment.size, self._experiment.session.budget.cost
        self.points.append(
            Point(
                phase=step.phase,
                calls=cost.calls + cost.cached_calls,
                tokens=size(step.cut),
                accepted=step.accepted,
                best_tokens=size(step.best),
            )
        )
        if self._on_progress:
            self._on_progress(Progress(step.phase, size(step.best), size(FULL), cost))


def run_reduction(
    experiment: Experiment, settings: SearchSettings, on_progress: OnProgress | None = None
) -> Reduction:
    """Search, and package what was found. Nothing is written.

    A budget, an outage or Ctrl-C gives a reduction with the status `stopped`, or is raised if it
    comes before the first reply. Raises NotReproducedError if the full context does not fail.
    """
    plot = Plot(experiment, on_progress)
    found = search(experiment, settings, plot)
    if found.status == "not_reproduced":
        raise NotReproducedError(_what_it_said_instead(experiment, found))
    cost = experiment.session.budget.cost
    got_nowhere = isinstance(found.stopped_by, EndpointError) or not cost.calls + cost.cached_calls
    if found.stopped_by and got_nowhere and not found.gate.samples:
        raise _why_nothing_was_judged(experiment) or found.stopped_by
    return assemble(experiment, settings, found, plot.points)


def _what_it_said_instead(experiment: Experiment, found: Found) -> str:
    replies = [trial.reply for trial in experiment.trials_of(FULL) if trial.outcome is False]
    said = Counter(one_line(reply.summary(), 300) for reply in replies)
    lines = [
        f"The failure ({experiment.predicate}) did not reproduce. {found.reason}",
        "The model said instead:",
        *(f"  {count} x {text}" for text, count in said.most_common(_REPLIES_SHOWN)),
    ]
    looks_at_text = experiment.predicate.names <= {"contains", "regex", "exact"}
    if looks_at_text and any(reply.tool_calls for reply in replies):
        lines.append("This predicate reads only the text. For a tool call, use tool_called:NAME.")
    lines += about_unanswered(experiment)
    return "\n".join([*lines, f"Spent: {experiment.session.budget.cost}."])


def _why_nothing_was_judged(experiment: Experiment) -> MincontextError | None:
    trials = experiment.trials_of(FULL)
    if len(trials) < 2:
        return None
    reply = trials[-1].reply
    if reply.error:
        return EndpointError(
            f"The endpoint refuses the full request: {reply.error}\n"
            "If that error is the failure to reduce, pass --predicate 'error:SOME OF ITS WORDS'."
        )
    why = "The predicate could not tell"
    if answers := experiment.session.judge_answers():
        why = f"The judge said neither YES nor NO, but: {one_line(answers[-1].summary(), 200)}"
    if reply.finish_reason == UNRECORDED_CALL:
        why = "The model made a tool call that was never recorded"
    elif reply.finish_reason == "length":
        why = "The reply hit the token limit, so what it lacks proves nothing"
    return InputError(
        f"None of {counted(len(trials), 'trial')} of the full context could be judged. {why}. "
        f"The last reply: {one_line(reply.summary(), 400)}"
    )
