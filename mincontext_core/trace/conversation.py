"""The earlier model calls that a conversation shows: each of the model's turns answered one."""

from dataclasses import replace
from functools import partial
from itertools import groupby

from mincontext_core.apis import APIS
from mincontext_core.apis.outline import Entry
from mincontext_core.base.errors import InputError
from mincontext_core.trace.last_message import reply_in
from mincontext_core.trace.notices import GUESSED, INFERRED
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Call, RecordedResult, Run, Trace

_NOT_RECORDED = (
    "This call was not recorded by itself. It is taken to be the conversation up to one of the "
    "model's replies, with the last call's instructions, tools and parameters."
)


def unfolded(run: Run) -> Run:
    """Give a run of one call a step for each reply in its history. Other runs are unchanged."""
    if len(run) != 1:
        return run
    [last] = run.calls
    try:
        trace = last.load()
        replies = reply_turns(trace)
    except InputError:
        return run  # Whoever takes the call is told what is wrong with it.
    within = (last.id,) if last.is_conversation else ()
    earlier = [
        Call(
            id="",
            load=partial(_inferred, trace, turns, last.is_conversation),
            model=last.model,
            within=within,
            is_inferred=not last.is_conversation,
            read_reply=partial(_reply_at, trace, turns),
        )
        for turns in replies
    ]
    final = replace(last, load=lambda: trace, within=last.within + within, read_reply=None)
    return replace(run, calls=[*earlier, final])


def outline(trace: Trace) -> list[Entry]:
    api = APIS[trace.api]
    api.prepare(trace.request)  # This refuses a malformed request.
    return api.outline(trace.request)


def reply_turns(trace: Trace) -> list[slice]:
    """Where each of the model's replies stands in the conversation. A prefill is no reply."""
    api = APIS[trace.api]
    turns = trace.request.get(api.turns_key)
    if not isinstance(turns, list):
        return []
    own = [isinstance(turn, dict) and api.is_reply(turn) for turn in turns]
    asked = next((entry.turn for entry in outline(trace) if entry.role == "user"), len(own))
    stretches = groupby(range(asked + 1, len(own)), key=own.__getitem__)
    replies = [list(places) for is_own, places in stretches if is_own]
    return [slice(places[0], places[-1] + 1) for places in replies if places[-1] + 1 < len(own)]


def results_after(trace: Trace, turn: int) -> list[RecordedResult]:
    return [
        RecordedResult(
            name=entry.name,
            arguments=entry.arguments.text,
            output="".join(slot.text for slot in entry.slots),
        )
        for entry in outline(trace)
        if entry.turn > turn and entry.arguments
    ]


def before(trace: Trace, turn: int) -> Trace:
    """The call that was answered at `turn`, with the tool results that came after it."""
    key = APIS[trace.api].turns_key
    changes = {
        "request": {**trace.request, key: trace.request[key][:turn]},
        "later_results": results_after(trace, turn) + trace.later_results,
        "reply_turns": None,
    }
    return trace.model_copy(update=changes)


def _reply_at(trace: Trace, turns: slice) -> Reply | None:
    return reply_in(trace.request[APIS[trace.api].turns_key][turns], trace.api)


def _inferred(trace: Trace, turns: slice, is_conversation: bool) -> Trace:
    """Whoever saved a conversation knows that its earlier calls are not in it by themselves."""
    earlier = before(trace, turns.start).model_copy(update={"reply": _reply_at(trace, turns)})
    earlier = earlier.without_notices(GUESSED)
    return earlier if is_conversation else earlier.warned(_NOT_RECORDED, code=INFERRED)
