"""What a reduction is asked to do, and all of it that is settled before the first sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from mincontext_core.artifacts.exporter import export_target
from mincontext_core.artifacts.result import Complaint
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Ask, Predicate, parse_predicate, read_predicate
from mincontext_core.predicates.default import same_tool_call, what_differs
from mincontext_core.predicates.drafting import Case, Draft, draft
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Ledger
from mincontext_core.trace.loss import check_token_count
from mincontext_core.trace.notices import INFERRED
from mincontext_core.trace.trace import Run, Trace
from mincontext_core.usecases.against import counterpart, good_runs
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.load import FIRST_BAD, Runs
from mincontext_core.usecases.reduction.agent_runs import calls_of, start_of_loop
from mincontext_core.usecases.reduction.steps import (
    first_failing,
    recorded_replies,
    with_the_repeated_call,
)
from mincontext_core.usecases.requests import ReduceRequest

_PINS_SHOWN = 5


@dataclass(frozen=True)
class Plan:
    subjects: Iterator[Subject]
    """The calls to try, oldest first. Each tree is built when it is reached."""
    count: int
    predicate: Predicate
    complaint: Complaint | None
    one_sided: bool
    run: Run
    """All steps, with the user's tools and parameters. A subject's trace has its own number."""
    good: Runs | None = None
    """What the bad call is compared with."""


def make_plan(
    request: ReduceRequest, connection: Connection, listener: Listener, ledger: Ledger | None = None
) -> Plan:
    """With a `ledger`, a complaint costs one model call. A quote has none."""
    runs = Runs(request, connection.model)
    run, step = runs.last()
    request, complaint, drafted_for = _with_drafts(request, run, ledger, listener)
    good = good_runs(request, run.step(step), listener) if request.against is not None else None
    if good and not (request.predicate or request.predicate_file or request.good):
        request = _with_a_suggestion(request, run.step(step), good, listener)
    predicate = _predicate(request, run, listener)
    if request.call == FIRST_BAD:
        traces, warnings = calls_of(run)
        for warning in warnings:
            listener.warn(warning)
    else:
        # A loop's failure is in no single reply, and a quote's complaint has no predicate yet.
        is_said = request.predicate is not None or request.predicate_file
        if drafted_for:
            step = drafted_for
        elif is_said and request.turns == 1 and (ledger or not request.complaint):
            judge = partial(_judge_of, ledger, predicate) if ledger else None
            run, step = first_failing(runs, predicate, listener, judge)
        traces = [_start(request, runs.take(run, step, listener), listener)]
    if not request.allow_incomplete:
        # A step that only the last call's history shows lacks what that call lacks.
        check_token_count(run.step(len(run)) if traces[-1].has_notice(INFERRED) else traces[-1])
    export_target(request.export, traces[-1].source)  # Refuse a bad target before any call.
    subjects = (
        with_the_repeated_call(s, predicate) for s in _subjects(request, traces, connection)
    )
    return Plan(subjects, len(traces), predicate, complaint, request.one_sided, run, good)


def announce(subject: Subject, listener: Listener) -> None:
    """Tell what differs from the recorded request, and what will not be cut."""
    for warning in subject.warnings:
        listener.warn(warning)
    pins = list(subject.tree.pins.items())
    for node, reason in pins[:_PINS_SHOWN]:
        listener.remark(Message(f"Pinned {node.id} (", reason, f"): {one_line(node.text)}"))
    if len(pins) > _PINS_SHOWN:
        listener.remark(f"Pinned {len(pins) - _PINS_SHOWN} more.")


def _start(request: ReduceRequest, trace: Trace, listener: Listener) -> Trace:
    was_chosen = request.call_was_chosen or bool(request.call or request.step)
    start, remark = start_of_loop(trace, request.turns, was_chosen)
    if remark:
        listener.remark(remark)
    return start


def _with_drafts(
    request: ReduceRequest, run: Run, ledger: Ledger | None, listener: Listener
) -> tuple[ReduceRequest, Complaint | None, int | None]:
    """The request with predicates for its complaint, and the step that they were drafted for."""
    if not request.complaint:
        return request, None, None
    if request.predicate is not None or request.predicate_file:
        raise InputError(advice("Say what is wrong with {complaint} or {predicate}, not both."))
    if ledger is None:
        listener.remark("If the complaint turns out to need a judge, the calls double.")
        return request.model_copy(update={"predicate": {"contains": request.complaint}}), None, None
    export_target(request.export, run.last_step().source)  # Before the draft is paid for.
    (bad, good, step), complaint = _draft_predicates(request.complaint.strip(), run, ledger)
    listener.drafted(bad, good, complaint)
    good = good if request.good is None else request.good
    return request.model_copy(update={"predicate": bad, "good": good}), complaint, step


def _with_a_suggestion(
    request: ReduceRequest, bad: Trace, runs: Runs, listener: Listener
) -> ReduceRequest:
    """The replies to two different questions would differ anyway."""
    good = counterpart(runs, bad)
    is_comparable = Subject(bad).question == Subject(good).question
    if not (bad.reply and good.reply and is_comparable):
        return request
    if not (failure := what_differs(bad.reply, good.reply)):
        return request
    listener.warn(
        Message(
            f"The failure ({failure}) is a guess from the recorded replies, and is not confirmed.",
            advice(" If it is wrong, pass {predicate}."),
        )
    )
    return request.model_copy(update={"predicate": failure})


def _predicate(request: ReduceRequest, run: Run, listener: Listener) -> Predicate:
    if request.good is None:
        return _failure(request, run, listener)
    good = parse_predicate(request.good, allow_script=True)
    if request.predicate is None and not request.predicate_file:
        return good.absence()
    return _failure(request, run, listener).with_good(good)


def _failure(request: ReduceRequest, run: Run, listener: Listener) -> Predicate:
    if request.predicate is not None and request.predicate_file:
        raise InputError(advice("Give {predicate} or {predicate_file}, not both."))
    if request.predicate_file:
        return read_predicate(request.predicate_file, allow_script=request.allow_script)
    if request.predicate is not None:
        return parse_predicate(request.predicate, allow_script=True)
    trace = run.last_step()
    if request.turns > 1 and not trace.reply:
        raise InputError(advice("Say what the failure of these turns is, with {predicate}."))
    failure = same_tool_call(trace.reply)
    listener.remark(f"No predicate was given, so the failure is the recorded tool call: {failure}")
    return failure


def _subjects(request: ReduceRequest, traces: list[Trace], to: Connection) -> Iterator[Subject]:
    """`keep` and `free` must match in the last call. An earlier one may not have that text yet."""
    depth, selectors = request.settings.depth, (request.keep, request.free)
    subject_of = partial(Subject, api=to.api, model=to.model, depth=depth, turns=request.turns)
    last = subject_of(traces[-1], keep=request.keep, free=request.free)
    for trace in traces[:-1]:
        subject = subject_of(trace)
        keep, free = (list(filter(subject.tree.matching, given)) for given in selectors)
        yield subject_of(trace, keep=keep, free=free) if keep or free else subject
    yield last


def _draft_predicates(text: str, run: Run, ledger: Ledger) -> tuple[Draft, Complaint]:
    """The bad and the good predicate, of which one may be missing, and where they came from."""
    subject = _last_subject(run, ledger)
    model = ledger.connection.judge_model or subject.model
    if not model and not ledger.connection.cassette:
        raise InputError(advice("The trace does not name a model. Pass {model}."))
    replies = {n: reply for n, reply in recorded_replies(run) if not run.calls[n - 1].is_inferred}
    # Without a recorded reply, there is nothing to check a draft against.
    if replies:
        units = subject.tree.units
        tools = [unit.home.name for unit in units if unit.kind == "tool_schema"]
        tools += [call.name for reply in replies.values() for call in reply.tool_calls]
        context = "\n".join(unit.text for unit in units)
        case = Case(text, subject.question, replies, list(dict.fromkeys(tools)), context)
        try:
            drafted = draft(case, ledger.judge(subject.api, model))
        except EndpointError as error:
            raise EndpointError("No predicate could be drafted. ", error) from None
        if drafted.bad or drafted.good:
            return drafted, Complaint(text=text, drafted_by=model)
    return Draft(parse_predicate({"judge": text}), None, None), Complaint(text=text)


def _judge_of(ledger: Ledger, predicate: Predicate, run: Run) -> Ask:
    """The judge that reads the run's recorded replies."""
    subject = _last_subject(run, ledger)
    return ledger.judge(subject.api, ledger.judge_model(predicate) or subject.model)


def _last_subject(run: Run, ledger: Ledger) -> Subject:
    return Subject(run.last_step(), api=ledger.connection.api, model=ledger.connection.model)
