"""What a tracer did not record: how the count of tokens shows it, and how the user supplies it."""

import json
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mincontext_core.apis import APIS, ModelApi
from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.conversion import choice_fields, function_tool, place_parameter, to_turns
from mincontext_core.apis.gemini.wire import camel, field_of, spelt
from mincontext_core.apis.wire import joined, without
from mincontext_core.apis.wires import COMPATIBLE
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth, read_json
from mincontext_core.base.jsontext import strings_in
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.trace.fields import KEYED_FIELDS
from mincontext_core.trace.notices import UNRECORDED, loss_warnings
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Trace

_ALSO_SUPPLIES = {"model": "model", "instructions": "system", "system": "system"}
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


def supply(trace: Trace, tools: str | Path | list[Json] | None, params: Json | None) -> Trace:
    """The trace with these tools and parameters. A parameter of None is removed."""
    if tools is None and not params:
        return trace
    request, api = dict(trace.request), APIS[trace.api]
    supplied: set[str | None] = set()
    if tools is not None:
        converted = [function_tool(tool, trace.api) or tool for tool in read_tools(tools)]
        request = api.with_tools(request, converted)
        supplied.add("tools")
    for name, value in (params or {}).items():
        if name in ("messages", "input", "contents"):
            raise InputError(f"{name} is the conversation, not a parameter. Edit the trace file.")
        if name == "instructions" != api.system_key and isinstance(value, str):
            request = _with_instructions(request, value, api)
        elif api.wire.settings_key(request) and name != "model" and _is_setting(name):
            request = _with_setting(request, name, value, api)
        elif value is None:
            request.pop(name, None)
        else:
            request[name] = value
        supplied |= {f"param:{name}", _ALSO_SUPPLIES.get(name)}
    check_depth(request, "The request")
    unrecorded = [name for name in trace.unrecorded if name not in supplied]
    trace = trace.model_copy(update={"request": request, "unrecorded": unrecorded})
    return trace.without_notices(UNRECORDED).warned(*loss_warnings(unrecorded), code=UNRECORDED)


def _with_instructions(request: Json, text: str, api: ModelApi) -> Json:
    """They go before any system prompt that was recorded."""
    turns = to_turns(request, api.name, [])
    recorded = [joined(turn["content"]) for turn in turns if turn["role"] in SYSTEM_ROLES]
    return api.with_system(request, "\n\n".join([text, *recorded]))


def _is_setting(name: str) -> bool:
    return camel(name) not in {*KEYED_FIELDS, "system", "tools"}


def _with_setting(request: Json, name: str, value: object, api: ModelApi) -> Json:
    """Gemini and Converse keep these in an object. Their own name will do, or that of Chat."""
    placed: Json = {"model": request.get("model")}
    if name == "tool_choice":
        placed = choice_fields(value or "auto", None, api.name, [])
        placed = placed if "toolConfig" in placed else {"toolConfig": placed}
    elif name == "thinking":
        placed = {"additionalModelRequestFields": {name: value}}
    elif not place_parameter(placed, name, value, api.name):
        placed = {str(api.wire.settings_key(placed)): {camel(name): value}}
    changed = dict(request)
    for key, fields in without(placed, "model").items():
        held = dict(changed.get(key := spelt(changed, key)) or {})
        held |= {spelt(held, field): each for field, each in fields.items()}
        changed[key] = {field: each for field, each in held.items() if each is not None}
    return changed


def read_tools(source: str | Path | list[Json]) -> list[Json]:
    """Tool definitions in the form of any API. A file may also hold one, or a whole request."""
    value: Any = source if isinstance(source, list) else read_json(source)
    origin = "tools" if isinstance(source, list) else str(source)
    tools = value.get("tools", [value]) if isinstance(value, dict) else value
    if not isinstance(tools, list):
        raise InputError(f"{origin} must hold a JSON array of tool definitions.")
    tools = [each for tool in tools for each in field_of(tool, "functionDeclarations") or [tool]]
    for number, tool in enumerate(tools, 1):
        is_hosted = isinstance(tool, dict) and tool.get("type") not in (None, "function")
        if not (is_hosted or (isinstance(tool, dict) and function_tool(tool, COMPATIBLE))):
            raise InputError(f"{origin}: tool {number} is not an object with a name.")
    return tools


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
    """A cause that was found in what is left would be one of a request that nobody sent."""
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
