"""The tools and parameters that the user supplies where a tracer did not record them."""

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
from mincontext_core.base.records import Json
from mincontext_core.trace.fields import KEYED_FIELDS
from mincontext_core.trace.notices import UNRECORDED, loss_warnings
from mincontext_core.trace.trace import Trace

_ALSO_SUPPLIES = {"model": "model", "instructions": "system", "system": "system"}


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
