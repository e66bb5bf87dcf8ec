"""A closing assistant message: the recorded reply, or a prefill that the model goes on from."""

import re
from itertools import takewhile
from typing import Literal

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import to_turns
from mincontext_core.apis.wire import dicts_in, joined
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.notices import AS_PREFILL, AS_REPLY, GUESSED
from mincontext_core.trace.reply import Reply, ToolCall
from mincontext_core.trace.trace import Trace

LastMessage = Literal["reply", "prefill"]
_UNFINISHED = re.compile(
    r"([\[{(:,=]|[\[{:]\s*\"|<\w+>|\A\s*```\w*|\b(the|an|is|are|to|of|and|that|because))\s*\Z"
)
"""How the start of a reply ends, and a whole one does not."""


def with_likely_last_message(trace: Trace) -> Trace:
    """For a file that may be a saved conversation. A replayed reply would be named as the cause.

    It warns only where the file leaves the choice in doubt.
    """
    closing = _closing(trace)
    if not closing or not (said := reply_in(closing, trace.api)):
        return trace
    # An application may append the reply to its list of messages before it logs the call.
    is_reply = said.summary() == trace.reply.summary() if trace.reply else bool(said.tool_calls)
    if is_reply:
        return with_last_message(trace, "reply")
    # vLLM, Mistral, DeepSeek and Moonshot each have a flag for a prefill.
    last = closing[-1]
    if trace.request.get("continue_final_message") or last.get("prefix") or last.get("partial"):
        return trace
    is_claude = trace.api == "anthropic-messages" or "claude" in str(trace.request.get("model"))
    if trace.reply or is_claude:
        return trace.warned(AS_PREFILL, code=GUESSED)
    trace = with_last_message(trace, "reply")
    return trace.warned(AS_REPLY, code=GUESSED) if _UNFINISHED.search(said.text) else trace


def without_its_reply(trace: Trace, was_answered: bool) -> Trace:
    """A tracer may write the list of messages out only after the reply was appended to it.

    `was_answered` says that there was a reply, even if none is recorded apart from the messages.
    """
    said = reply_in(closing, trace.api) if (closing := _closing(trace)) else None
    is_repeated = said and trace.reply and said.summary() == trace.reply.summary()
    return (
        with_likely_last_message(trace)
        if is_repeated or (was_answered and not trace.reply)
        else trace
    )


def with_last_message(trace: Trace, choice: LastMessage | None) -> Trace:
    """The trace as the user says it is."""
    if choice is None:
        return trace
    key, closing = APIS[trace.api].turns_key, _closing(trace)
    if not (closing or trace.reply_turns):
        raise InputError(
            advice("The trace does not end in an assistant message. Leave out {last_message}.")
        )
    turns = trace.request[key]
    changes: Json = {}
    if choice == "reply" and closing:
        changes["request"] = {**trace.request, key: turns[: -len(closing)]}
        changes |= {"reply": trace.reply or reply_in(closing, trace.api), "reply_turns": closing}
    elif choice == "prefill" and trace.reply_turns:
        changes["request"] = {**trace.request, key: [*turns, *trace.reply_turns]}
        changes |= {"reply": None, "reply_turns": None}
    return trace.model_copy(update=changes).without_notices(GUESSED)


def reply_in(turns: list[Json], api: Api) -> Reply | None:
    """What the model says in these turns of its own. None if they are malformed."""
    try:
        read = to_turns({APIS[api].turns_key: turns}, api, [])
        calls = [call for turn in read for call in turn.get("tool_calls") or ()]
        return Reply(
            text="".join(joined(turn.get("content")) for turn in read),
            tool_calls=[ToolCall(id=call.get("id") or "", **call["function"]) for call in calls],
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _closing(trace: Trace) -> list[Json]:
    """The model's turns at the end, unless they are all that there is."""
    api = APIS[trace.api]
    turns = dicts_in(trace.request.get(api.turns_key))
    count = len([*takewhile(api.is_reply, reversed(turns))])
    return turns[-count:] if 0 < count < len(turns) else []
