"""A reduction from the baseline to the package."""

from collections import Counter
from contextlib import suppress
from itertools import islice

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.result import Link, Result
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import (
    EndpointError,
    InputError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.notices import Notice
from mincontext_core.experiments.doubts import about_the_cache, about_the_limit, doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates.checks import UNRECORDED_CALL, is_complete, is_empty, why_incomplete
from mincontext_core.search.engine import find_cause
from mincontext_core.search.found import Found
from mincontext_core.search.problem import FULL
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.loss import check_token_count
from mincontext_core.trace.trace import Run, Trace
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.reduction.assembly import assemble
from mincontext_core.usecases.reduction.cautions import reason_for
from mincontext_core.usecases.reduction.course import Course
from mincontext_core.usecases.reduction.following import StepBack, step_back
from mincontext_core.usecases.reduction.steps import with_the_repeated_call

_REPLIES_SHOWN = 3
_LATER_STEPS = 5
"""The most later steps that are kept for `fix`. Each is a whole prompt to store and to pay for."""


class RefusedRequestError(EndpointError):
    """The endpoint works, but not for this request. Asking again would change nothing."""


def run_reduction(
    experiment: Experiment,
    settings: SearchSettings,
    listener: Listener,
    one_sided: bool = False,
    run: Run | None = None,
) -> Reduction:
    """Search, and package what was found. Nothing is written.

    With the `run` that the call is a step of, text that a model wrote is followed back.
    """
    course, chain, notices = Course(experiment, listener, settings), list[Link](), list[Notice]()
    found = search(course, one_sided)
    while run and (back := step_back(course.experiment, found, run)):
        step = f"step {back.trace.step}" if back.trace.step else "an earlier turn"
        listener.remark(f"A model wrote the text to blame. Following it back to {step}.")
        try:
            earlier = Course(_experiment_at(back, course.experiment), listener, settings)
            if found.cause:
                # The support of the later step is likely the fact that the earlier one overlooked.
                earlier.experiment.suggest_support(each.text.strip() for each in found.support)
            origin = search(earlier, one_sided)
        except (InputError, NotReproducedError, RefusedRequestError) as error:
            notices.append(_not_followed(step, error))
            break
        if origin.status == "inconclusive":
            notices.append(_not_followed(step, reason_for(origin)))
            break
        course, found, chain = earlier, origin, [*chain, back.link]
    reduction = assemble(course.experiment, settings, found, course.points, one_sided, chain)
    reduction.record.warnings += notices
    if run:
        reduction.record.later = _later_steps(run, reduction.result)
        reduction.record.later_predicate = experiment.predicate.file()
    return reduction


def _experiment_at(back: StepBack, later: Experiment) -> Experiment:
    check_token_count(back.trace)
    to = later.ledger.connection
    subject = Subject(back.trace, api=to.api, model=to.model, depth=later.subject.depth)
    return Experiment(with_the_repeated_call(subject, back.predicate), later.ledger, back.predicate)


def _not_followed(step: str, why: object) -> Notice:
    text = f"A model wrote the text to blame in {step}, and no cause was established there. "
    return Notice(code="not_followed", text=Message(text, why))


def _later_steps(run: Run, result: Result) -> list[Trace]:
    chain = [link.step for link in result.chain if link.step]
    numbers = dict.fromkeys([*chain, *range((result.step or len(run)) + 1, len(run) + 1)])
    steps = []
    for number in sorted(islice(numbers, _LATER_STEPS)):
        with suppress(InputError):
            steps.append(run.step(number))
    return steps


def search(course: Course, one_sided: bool) -> Found:
    """A budget, an outage or Ctrl-C gives the status `stopped`, or is raised if it comes before
    the first reply. Raises NotReproducedError if the full context does not fail."""
    experiment = course.experiment
    _refuse_a_forced_call(experiment)
    found = find_cause(experiment, course.settings, course, one_sided=one_sided)
    if found.status == "not_reproduced":
        raise NotReproducedError(_what_it_said_instead(experiment, found))
    cost = experiment.ledger.account.cost
    got_nowhere = isinstance(found.stopped_by, EndpointError) or not cost.calls + cost.cached_calls
    if found.stopped_by and got_nowhere and not found.original.samples:
        raise _why_nothing_was_judged(experiment) or found.stopped_by
    return found


def _refuse_a_forced_call(experiment: Experiment) -> None:
    """No context can change a call that the request leaves no choice about."""
    forced = experiment.forced_tools
    if len(forced) == 1 and experiment.predicate.file().test == {"tool_called": forced[0]}:
        raise InputError(
            f"The request's tool choice forces the call to {one_line(forced[0])}, so no context ",
            "is the cause. If the call is the bug, leave the model a choice in your application. ",
            advice("If its arguments are, test them with {predicate:arguments:PATTERN}."),
        )


def _what_it_said_instead(experiment: Experiment, found: Found) -> str:
    replies = [trial.reply for trial in experiment.trials_of(FULL) if trial.outcome is False]
    said = Counter(one_line(reply.summary(), 300) for reply in replies)
    lines = [
        Message(
            f"The failure ({experiment.predicate}) did not reproduce. ",
            f"The full context failed in {found.original}. ",
            advice("Check that {predicate} describes the replies that it gets."),
            "" if experiment.repeats else advice(" If the failure is rare, set a low {min_rate}."),
        ),
        "The model said instead:",
        *(f"  {count} x {text}" for text, count in said.most_common(_REPLIES_SHOWN)),
    ]
    looks_at_text = experiment.predicate.names <= {"contains", "words", "regex", "exact"}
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
    elif not is_complete(fields):
        error, why = EndpointError, f"The endpoint gave {why_incomplete(fields)}"
        if is_empty(fields):
            remedy = advice("\nPass {predicate:exact:} if an empty reply is the failure.")
    return error(
        f"None of {counted(len(trials), 'trial')} of the full context could be judged. {why}. "
        f"The last reply: {one_line(reply.summary(), 400)}",
        remedy,
    )
