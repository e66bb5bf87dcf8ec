"""Loading one model call of a trace, and listing the calls that it has."""

from pydantic import SkipValidation

from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.records import Json
from mincontext_core.trace.last_message import LastMessage, with_last_message
from mincontext_core.trace.loading import Ref, Tools, choose_call, load_call, load_run
from mincontext_core.trace.loss import supply
from mincontext_core.trace.trace import Call, Run, Trace
from mincontext_core.usecases.interface import QUIET, Listener, UseCaseRequest

FIRST_BAD = "first-bad"


class LoadRequest(UseCaseRequest):
    trace: SkipValidation[Ref]
    source: str | None = None
    call: str | None = None
    project: str | None = None
    tools: SkipValidation[Tools] = None
    params: Json | None = None
    last_message: LastMessage | None = None


def load(request: LoadRequest, listener: Listener = QUIET) -> Trace:
    """Also tells which call was taken, and what the tracer did not record."""
    if request.call == FIRST_BAD:
        raise InputError(
            advice("{call:first-bad} replays the run, so it goes with `reduce`, "),
            "or with `import --reduce` without -o.",
        )
    run, call = _choose(request)
    if len(run.calls) > 1 or call.name:
        listener.remark(_describe(run, call, chosen_by_user=bool(request.call or run.selected)))
    trace = with_last_message(load_call(run, call), request.last_message)
    trace = supply(trace, request.tools, request.params)
    for warning in trace.warnings:
        listener.warn(warning)
    return trace


def list_calls(request: LoadRequest, listener: Listener = QUIET) -> tuple[list[Call], Call]:
    """All model calls, and the one that `load` would take."""
    run, call = _choose(request)
    for note in run.notes:
        listener.warn(note)
    return run.calls, call


def _choose(request: LoadRequest) -> tuple[Run, Call]:
    run = load_run(request.trace, source=request.source, project=request.project, call=request.call)
    return run, choose_call(run, request.call)


def _describe(run: Run, call: Call, chosen_by_user: bool) -> str:
    about = ", ".join(one_line(fact, 50) for fact in (call.name, call.model) if fact)
    text = f"Taking model call {call.id}" + (f" ({about})" if about else "")
    if len(run.calls) == 1:
        return f"{text}."
    position = run.calls.index(call) + 1
    text += f", number {position:,} of {len(run.calls):,}."
    if not chosen_by_user and (skipped := len(run.calls) - position):
        text += f" No prompt was recorded for the {counted(skipped, 'call')} after it."
    return Message(
        text, advice(" `mincontext import --list` shows them all, and {call} picks one.")
    )
