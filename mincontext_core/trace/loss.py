"""What a tracer did not record: how it is told, and how the user supplies it."""

from pathlib import Path
from typing import Any

from mincontext_core.apis import APIS, ModelApi
from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.conversion import function_tool, to_turns
from mincontext_core.apis.wire import joined
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth, read_json
from mincontext_core.base.messages import Message, Setting
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.trace import Trace

_WARNINGS = {
    "tools": Message(
        "The tracer recorded no tool definitions, or not all in full. If the model had others, "
        "supply them all with ",
        Setting("tools", "FILE"),
        ".",
    ),
    "model": Message("The trace does not name the model. Supply it with ", Setting("model"), "."),
    "system": Message(
        "The tracer may have lost the call's instructions. If there were any, supply them with ",
        Setting("param", "instructions=TEXT"),
        ".",
    ),
}
_ALSO_SUPPLIES = {"model": "model", "instructions": "system", "system": "system"}


def loss_warnings(unrecorded: list[str]) -> list[str]:
    warnings: list[str] = [_WARNINGS[name] for name in unrecorded if name in _WARNINGS]
    if names := [name.removeprefix("param:") for name in unrecorded if name.startswith("param:")]:
        warnings.append(
            Message(
                f"Not recorded by this tracer, or only in part: {', '.join(names)}. If the "
                "application set any, supply it with ",
                Setting("param", "NAME=VALUE"),
                ".",
            )
        )
    return warnings


def supply(trace: Trace, tools: str | Path | list[Json] | None, params: Json | None) -> Trace:
    """The trace with these tools and parameters. A parameter of None is removed."""
    if tools is None and not params:
        return trace
    request, api = dict(trace.request), APIS[trace.api]
    supplied: set[str | None] = set()
    if tools is not None:
        request["tools"] = _read_tools(tools, trace.api)
        supplied.add("tools")
        if not request["tools"]:
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                request.pop(name, None)
    for name, value in (params or {}).items():
        if name in ("messages", "input"):
            raise InputError(f"{name} is the conversation, not a parameter. Edit the trace file.")
        if name == "instructions" != api.system_key and isinstance(value, str):
            request = _with_instructions(request, value, api)
        elif value is None:
            request.pop(name, None)
        else:
            request[name] = value
        supplied |= {f"param:{name}", _ALSO_SUPPLIES.get(name)}
    check_depth(request, "The request")
    unrecorded = [name for name in trace.unrecorded if name not in supplied]
    outdated = loss_warnings(trace.unrecorded)
    warnings = [text for text in trace.warnings if text not in outdated] + loss_warnings(unrecorded)
    changes = {"request": request, "unrecorded": unrecorded, "warnings": warnings}
    return trace.model_copy(update=changes)


def _with_instructions(request: Json, text: str, api: ModelApi) -> Json:
    """They go before any system prompt that was recorded."""
    turns = to_turns(request, api.name, [])
    recorded = [joined(turn["content"]) for turn in turns if turn["role"] in SYSTEM_ROLES]
    return api.with_system(request, "\n\n".join([text, *recorded]))


def _read_tools(source: str | Path | list[Json], api: Api) -> list[Json]:
    value: Any = source if isinstance(source, list) else read_json(source)
    origin = "tools" if isinstance(source, list) else str(source)
    tools = value.get("tools", [value]) if isinstance(value, dict) else value
    if not isinstance(tools, list):
        raise InputError(f"{origin} must hold a JSON array of tool definitions.")
    converted = []
    for number, tool in enumerate(tools, 1):
        function = function_tool(tool, api) if isinstance(tool, dict) else None
        is_hosted = isinstance(tool, dict) and tool.get("type") not in (None, "function")
        if not function and not is_hosted:
            raise InputError(f"{origin}: tool {number} is not an object with a name.")
        converted.append(function or tool)
    return converted
