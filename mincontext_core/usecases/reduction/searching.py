"""A reduction from gate to package."""

from collections import Counter
from functools import partial

from mincontext_core.artifacts.record import Reduction
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import (
    EndpointError,
    InputError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.doubts import about_the_cache, about_the_limit, doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.pair_experiment import PairExperiment
from mincontext_core.predicates.checks import UNRECORDED_CALL, is_empty, is_whole, why_not_whole
from mincontext_core.search.driver import search
from mincontext_core.search.found import Found
from mincontext_core.search.pair.cost import forecast_pair
from mincontext_core.search.pair.search import PairSearch
from mincontext_core.search.problem import FULL
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.reduction.assembly import assemble
from mincontext_core.usecases.reduction.course import Course

_REPLIES_SHOWN = 3


class RefusedRequestError(EndpointError):
    """The endpoint works, but not for this request. Asking again would change nothing."""


def run_reduction(
    experiment: PairExperiment,
    settings: SearchSettings,
    listener: Listener,
    one_sided: bool = False,
) -> Reduction:
    """Search, and package what was found. Nothing is written.

    A budget, an outage or Ctrl-C gives a reduction with the status `stopped`, or is raised if it
    comes before the first reply. Raises NotReproducedError if the full context does not fail.
    """
    pair, good = None, []
    if one_sided:
        course = Course(experiment, listener)
        found = search(experiment, settings, course)
    else:
        course = Course(experiment, listener, partial(_calls_at, experiment))
        found, pair = PairSearch(experiment, settings, course).finish()
        # Without a cause the two sides are one request, which may get both replies.
        is_both = found.status == "no_cause" and pair.fair and experiment.knows_good
        side = found.cut if is_both else pair.passing if pair.passing_good else None
        if side is not None and pair.diagnosis != "missing":
            good = [trial.reply for trial in experiment.good_trials(side)]
    if found.status == "not_reproduced":
        raise NotReproducedError(_what_it_said_instead(experiment, found))
    cost = experiment.ledger.account.cost
    got_nowhere = isinstance(found.stopped_by, EndpointError) or not cost.calls + cost.cached_calls
    if found.stopped_by and got_nowhere and not found.gate.samples:
        raise _why_nothing_was_judged(experiment) or found.stopped_by
    return assemble(experiment, settings, found, course.points, pair, good)


def _calls_at(experiment: Experiment, rate: float) -> int:
    calls_each = experiment.subject.turns + experiment.predicate.asks_model
    return forecast_pair(experiment, rate).samples.expected * calls_each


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
        return RefusedRequestError(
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
            remedy = advice("\nPass {predicate:exact:} if an empty reply is the failure.")
    return error(
        f"None of {counted(len(trials), 'trial')} of the full context could be judged. {why}. "
        f"The last reply: {one_line(reply.summary(), 400)}",
        remedy,
    )
