"""Signs that a request was not recorded in full: its count of tokens, and what it refers to."""

import json
import string
from collections.abc import Iterator

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import to_turns
from mincontext_core.apis.wire import without
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import strings_in
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.trace.notices import UNRECORDED, loss_warnings
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Trace

# What a server adds by itself: a chat template, and a preamble about tools.
_OVERHEAD, _TOOL_OVERHEAD = 300, 700
_HELD_ELSEWHERE = {"previous_response_id", "conversation", "prompt", "web_search_options"}
_HELD_ELSEWHERE |= {"mcp_servers", "container", "cachedContent"}
_KEYED_MEDIA = {
    *("inlineData", "fileData", "thoughtSignature", "googleSearch", "urlContext"),
    *("image", "document", "video", "audio", "reasoningContent"),
}
_TEXT_ONLY = {
    *(None, "text", "input_text", "output_text", "message", "tool_use", "tool_result"),
    *("function", "function_call", "function_call_output"),
}


def with_signs_of_loss(trace: Trace) -> Trace:
    """For a request that was saved by hand or logged, and so may not be all that was sent."""
    if trace.request.keys() & _HELD_ELSEWHERE:
        return trace
    try:
        turns = to_turns(trace.request, trace.api, [])
        calls = [call for turn in turns for call in turn.get("tool_calls") or ()]
        called = {call["function"]["name"] for call in calls}
    except (AttributeError, LookupError, TypeError, ValueError):
        return trace  # A malformed request is refused, with its fault, when it is used.
    if not any(turn["role"] == "user" for turn in turns):
        trace = trace.warned("The request has no user turn. Check that it was saved in full.")
    called |= {call.name for call in trace.reply.tool_calls} if trace.reply else set()
    defined = set(strings_in(without(trace.request, APIS[trace.api].turns_key)))
    # After a handoff, the history of a complete request has calls to another agent's tools.
    if all(name in defined or str(name).startswith("transfer_to_") for name in called):
        return trace
    lacking = trace.model_copy(update={"unrecorded": ["tools"]})
    return lacking.warned(*loss_warnings(["tools"]), code=UNRECORDED)


def check_token_count(trace: Trace) -> None:
    """Refuse a request that lost much of its prompt, since nobody sent what is left of it."""
    if findings := loss_by_token_count(trace.request, trace.reply):
        raise InputError(
            f"{findings[0]} ",
            advice("Supply what is missing with {tools:FILE} or {param:instructions=TEXT}. "),
            "Or trace the model's own client. ",
            advice("To reduce what was recorded all the same, pass {allow_incomplete}."),
        )


def loss_by_token_count(request: Json, reply: Reply | None) -> list[str]:
    """A warning, if the provider counted more tokens than this request could have."""
    counted = reply.usage.prompt_tokens if reply and reply.usage else 0
    allowed = _OVERHEAD
    if request.keys() & {"tools", "toolConfig"}:
        allowed += _TOOL_OVERHEAD
    if counted <= allowed or request.keys() & _HELD_ELSEWHERE:
        return []
    # Media, reasoning and hosted tools cost tokens that their text does not show.
    items = [request.get(key) for key in ("messages", "input", "contents", "tools")]
    if not _TEXT_ONLY.issuperset(_kinds(items)) or counted <= allowed + _most_tokens(request):
        return []
    return [
        f"The provider counted {counted:,} input tokens, far more than the recorded request has. "
        "Part of the prompt is probably missing: tools, history or a prompt that the provider "
        "holds, or text that the tracer masked or left out."
    ]


def _kinds(value: object) -> Iterator[str | None]:
    if isinstance(value, list):
        for item in value:
            yield from _kinds(item)
    elif isinstance(value, dict):
        yield str(value["type"]) if value.get("type") else None
        yield from value.keys() & _KEYED_MEDIA
        yield from _kinds([value.get(key) for key in ("content", "output", "parts", "toolResult")])


def _most_tokens(request: Json) -> int:
    """A token for each byte, but only one for two small letters or spaces: twice that of prose."""
    data = json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    dense = len(data.translate(None, f"{string.ascii_lowercase} ".encode()))
    return (len(data) + dense) // 2
