"""Which step of a run to reduce: the first whose recorded reply shows the failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Json
from mincontext_core.context.speakers import is_farewell
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Ask, Predicate
from mincontext_core.predicates.calls import COMMAND, repeated_calls
from mincontext_core.predicates.default import SILENCE, why_unmet
from mincontext_core.trace.conversation import outline
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Run, Trace
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.load import Runs


def recorded_replies(run: Run) -> Iterator[tuple[int, Reply]]:
    """By step. A call that a tracer saw comes before those that only its history shows."""
    for number in sorted(run.meant, key=lambda number: run.calls[number - 1].is_inferred):
        if reply := run.reply(number):
            yield number, reply


def first_failing(
    runs: Runs, predicate: Predicate, listener: Listener, judge: Callable[[Run], Ask] | None = None
) -> tuple[Run, int]:
    """The run and the step. Without a `judge`, a predicate that needs one gets the last step.

    Raises NotReproducedError if there are steps to choose from, and the predicate fits none.
    """
    last_run, last = runs.last()
    recorded = [number for number in last_run.meant if not last_run.calls[number - 1].is_inferred]
    has_choice = len(runs) > 1 or len(recorded) > 1
    if predicate.asks_model and not (judge and has_choice):
        return last_run, last
    with suppress(InputError):
        if _is_a_lack(predicate, _request_for(predicate, last_run, last)):
            return last_run, last
    replies: list[Reply] = []
    for run in runs.likeliest_first():
        ask = judge(run) if judge and predicate.asks_model else None
        for number, reply in recorded_replies(run):
            # A script that was written for one step's reply may not cope with another's.
            with suppress(InputError):
                if predicate.holds(reply, ask, _request_for(predicate, run, number)):
                    return run, number
                replies.append(reply)
    if replies and (last_run.reply(last) or not runs.is_named):
        _about_no_match(runs, predicate, replies, has_choice, listener)
    return last_run, last


def shows_the_failure(trace: Trace, predicate: Predicate) -> bool:
    """Whether its recorded reply does, as far as that can be told without a model."""
    if predicate.asks_model or predicate.replays or trace.reply is None:
        return False
    with suppress(InputError):
        if not _is_a_lack(predicate, trace.request):
            return bool(predicate.holds(trace.reply, None, trace.request))
    return False


def with_the_repeated_call(subject: Subject, predicate: Predicate) -> Subject:
    """Without the earlier call the same reply would be no repeat, which would pass for a cure."""
    reply, tree = subject.trace.reply, subject.tree
    if not reply:
        return subject
    for name in predicate.arguments_of("repeats_call"):
        for tool, arguments in repeated_calls(name, reply.model_dump(), tree.request):
            tree.pin_call(None if tool == COMMAND else tool, arguments, "the call that is repeated")
    return subject


def _is_a_lack(predicate: Predicate, request: Json | None) -> bool:
    """Whether the failure is that something goes unsaid. Nearly any other step's reply has it."""
    return not predicate.asks_model and bool(predicate.holds(SILENCE, None, request))


def _request_for(predicate: Predicate, run: Run, step: int) -> Json | None:
    """Rebuilding a request is costly, so it is done only for a predicate that reads it."""
    return run.step(step).request if predicate.sees_context else None


def _about_no_match(
    runs: Runs, predicate: Predicate, replies: Sequence[Reply], has_choice: bool, listener: Listener
) -> None:
    run, last = runs.last()
    why = why_unmet(predicate, replies)
    which = "The recorded reply does not show" if len(replies) == 1 else "No recorded reply shows"
    notice = Notice(
        code="not_recorded",
        text=f"{which} the failure ({predicate}).{why}",
    )
    # A request that ends in a question may be one whose bad reply nobody saved.
    is_over = has_choice and (run.reply(last) is not None or _ends_in_farewell(run.step(last)))
    if runs.is_named or not (why or is_over):
        # Where the last step's reply was not saved, the earlier ones say nothing about it.
        if run.reply(last) is not None:
            listener.warn(notice)
        return
    notice.remedies.append(advice("To replay a step all the same, name it with {step:N}."))
    raise NotReproducedError(notice)


def _ends_in_farewell(trace: Trace) -> bool:
    last = max(outline(trace), key=lambda entry: entry.turn)
    return last.role == "user" and any(is_farewell(slot.text) for slot in last.slots)
