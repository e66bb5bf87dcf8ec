"""A reduction from gate to package."""

from collections import Counter

from mincontext_core.artifacts.record import Point, Reduction
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import (
    EndpointError,
    InputError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.doubts import about_the_cache, about_the_limit, doubts
from mincontext_core.experiments.experiment import FULL, Experiment
from mincontext_core.predicates.checks import UNRECORDED_CALL, is_empty, is_whole, why_not_whole
from mincontext_core.search.driver import search
from mincontext_core.search.found import Found, Step
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.reduction.assembly import assemble

_REPLIES_SHOWN = 3


class Course:
    """Observes a search: keeps a point for each step, and passes the progress on."""

    def __init__(self, experiment: Experiment, listener: Listener) -> None:
        self._experiment, self._listener = experiment, listener
        self.points: list[Point] = []
        listener.progress(Progress("gate", experiment.size(FULL), experiment.size(FULL)))

    def __call__(self, step: Step) -> None:
        size = self._experiment.size
        self.points.append(
            Point(
                phase=step.phase,
                calls=self._experiment.ledger.account.drawn,
                tokens=size(step.cut),
                accepted=step.accepted,
                best_tokens=size(step.best),
            )
        )
        self._listener.progress(Progress(step.phase, size(step.best), size(FULL)))


def run_reduction(
    experiment: Experiment, settings: SearchSettings, listener: Listener
) -> Reduction:
    """Search, and package what was found. Nothing is written.

    A budget, an outage or Ctrl-C gives a reduction with the status `stopped`, or is raised if it
    comes before the first reply. Raises NotReproducedError if the full context does not fail.
    """
    course = Course(experiment, listener)
    found = search(experiment, settings, course)
    if found.status == "not_reproduced":
        raise NotReproducedError(_what_it_said_instead(experiment, found))
    cost = experiment.ledger.account.cost
    got_nowhere = isinstance(found.stopped_by, EndpointError) or not cost.calls + cost.cached_calls
    if found.stopped_by and got_nowhere and not found.gate.samples:
        raise _why_nothing_was_judged(experiment) or found.stopped_by
    return assemble(experiment, settings, found, course.points)


def _what_it_said_instead(experiment: Experiment, found: Found) -> str:
    replies = [trial.reply for trial in experiment.trials_of(FULL) if trial.outcome is False]
    said = Counter(one_line(reply.summary(), 300) for reply in replies)
    lines = [
        Message(f"The failure ({experiment.predicate}) did not reproduce. ", found.reason),
        "The model said instead:",
        *(f"  {count} x {text}" for text, count in said.most_common(_REPLIES_SHOWN)),
    ]
    looks_at_text = experiment.predicate.names <= {"contains", "regex", "exact"}
    if looks_at_text and any(reply.tool_calls for reply in replies):
        lines.append("This predicate reads only the text. For a tool call, use tool_called:NAME.")
    lines += doubts(experiment.trials_of(FULL), experiment.subject)
    lines += about_the_cache(experiment.ledger)
    spent = f"Spent: {experiment.ledger.account.cost}."
    return Message(*(Message(line, "\n") for line in lines), spent)


def _why_nothing_was_judged(experiment: Experiment) -> MincontextError | None:
    trials = experiment.trials_of(FULL)
    if len(trials) < 2:
        return None
    reply = trials[-1].reply
    if reply.error:
        return EndpointError(
            f"The endpoint refuses the full request: {reply.error}\nIf that error is the ",
            advice("failure to reduce, pass {predicate:error:SOME OF ITS WORDS}."),
        )
    fields, why, remedy = reply.model_dump(), "The predicate could not tell", ""
    error: type[MincontextError] = InputError
    if answers := experiment.ledger.judge_answers():
        why = f"The judge said neither YES nor NO, but: {one_line(answers[-1].summary(), 200)}"
    if reply.finish_reason == UNRECORDED_CALL:
        why = "The model made a tool call that was never recorded"
    elif reply.finish_reason == "length":
        why = "The reply hit the token limit, so what it lacks proves nothing"
        remedy = Message("\n", about_the_limit(experiment.subject))
    elif not is_whole(fields):
        error, why = (
            EndpointError,
            f"The endpoint gave {why_not_whole(fields)}",
        )
        if is_empty(fields):
            remedy = advice("\nIf an empty reply is the failure, pass {predicate:exact:}.")
    return error(
        f"None of {counted(len(trials), 'trial')} of the full context could be judged. {why}. "
        f"The last reply: {one_line(reply.summary(), 400)}",
        remedy,
    )
