"""A request for one model API, written for another. Whatever cannot be carried over is named."""

from collections.abc import Iterator
from typing import Any

from mincontext_core.apis import APIS
from mincontext_core.apis.anthropic_messages.conversion import DEFAULT_MAX_TOKENS
from mincontext_core.apis.converter import TEXT_TYPES, Converter
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.apis.openai_responses.conversion import add_item
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api, Json

__all__ = ["DEFAULT_MAX_TOKENS", "TEXT_TYPES", "add_item", "tool_call"]

_CONVERSATION_FIELDS = {key for api in APIS.values() for key in (api.turns_key, api.system_key)}
_WITHOUT_EFFECT = {
    *("stream", "stream_options", "store", "metadata", "user", "include", "service_tier"),
    *("cache_control", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
}
_HIDDEN_CONTEXT = ("previous_response_id", "conversation", "prompt")
_SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
)
_EXTRAS = {"is_error": "the error flag of tool results was", "name": "the names of speakers were"}


def convert(request: Json, source: Api, target: Api) -> tuple[Json, list[str]]:
    """The request in the target API, and a warning for each thing that changed on the way."""
    if source == target:
        return request, []
    lost: list[str] = []
    given = {k: v for k, v in request.items() if k not in {*_CONVERSATION_FIELDS, *_WITHOUT_EFFECT}}
    converted = {"model": given.pop("model")} if "model" in given else {}
    try:
        converted |= from_turns(to_turns(request, source, lost), target, lost)
        settings = APIS[source].converter.read_settings(given)
        converted |= _convert_tools(settings, source, target, lost)
        for name, value in settings.items():
            if name in _HIDDEN_CONTEXT:
                lost.append(f"the context that the provider holds under {name} was left out")
            elif value is not None and not place_parameter(converted, name, value, target):
                lost.append(f"the parameter {name} was left out")
        converted = APIS[target].converter.finish(converted, lost)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"The request cannot be converted to {target}, because it is not a well-formed "
            f"{source} request ({type(error).__name__}: {error})."
        ) from None
    return converted, [f"Converted to {target}: {text}." for text in dict.fromkeys(lost)]


def to_turns(request: Json, api: Api, lost: list[str]) -> list[Json]:
    return APIS[api].converter.read(request, lost)


def from_turns(turns: list[Json], api: Api, lost: list[str]) -> Json:
    """The request's fields that hold the conversation."""
    converter = APIS[api].converter
    for key, what in _EXTRAS.items():
        having = (turn for turn in turns if key == "is_error" or turn["role"] != "tool")
        if key not in converter.keeps and any(turn.get(key) for turn in having):
            lost.append(f"{what} left out")
    ordered = _results_after_calls(turns)
    return converter.write([{**t, "content": _content(t, converter, lost)} for t in ordered], lost)


def _results_after_calls(turns: list[Json]) -> Iterator[Json]:
    """Most APIs allow nothing between a call and its result."""
    groups: list[list[Json]] = []
    callers: dict[str, list[Json]] = {}
    for turn in turns:
        if turn["role"] == "tool" and turn.get("tool_call_id") in callers:
            callers.pop(turn["tool_call_id"]).append(turn)
            continue
        groups.append([turn])
        callers.update({call["id"]: groups[-1] for call in turn.get("tool_calls") or ()})
    return (turn for group in groups for turn in group)


def _content(turn: Json, target: Converter, lost: list[str]) -> str | list[Json]:
    content = turn.get("content")
    if not isinstance(content, list):
        return "" if content is None else str(content)
    return list(filter(None, (_part(part, target, turn["role"], lost) for part in content)))


def _part(part: Json, target: Converter, role: str, lost: list[str]) -> Json | None:
    if part.get("type") in (*TEXT_TYPES, "refusal"):
        return target.write_text(part.get("text") or part.get("refusal") or "", part, role)
    if target.owns(part):
        return part
    source = next((api.converter for api in APIS.values() if api.converter.owns(part)), None)
    read = source.read_part(part, lost) if source else None
    if isinstance(read, str):
        return target.write_text(read, {}, role)
    written = target.write_media(read) if read else None
    if not written:
        lost.append(f"{part.get('type') or '/'.join(part)} parts were left out")
    return written


def place_parameter(request: Json, name: str, value: object, api: Api) -> bool:
    """Sets a parameter given in Chat Completions' words. False if the API has no such thing."""
    return APIS[api].converter.place(request, name, value)


def _convert_tools(settings: Json, source: Api, target: Api, lost: list[str]) -> Json:
    """Takes the tool fields out of `settings`. All go with the last tool, as servers demand."""
    choice, parallel = settings.pop("tool_choice", None), settings.pop("parallel_tool_calls", None)
    tools, names = [], set()
    for tool in settings.pop("tools", None) or ():
        if converted := function_tool(tool, target):
            tools.append(converted)
            names.add(tool.get("function", tool)["name"])
        else:
            lost.append(f"the {tool.get('type')} tool was left out, since only {source} has it")
    if not tools:
        return {}
    choice = choice if _chosen_name(choice) in {None, *names} else {}
    return APIS[target].converter.write_tools(tools, choice_fields(choice, parallel, target, lost))


def function_tool(tool: Json, api: Api) -> Json | None:
    """A function in any API's or framework's form, or None if it is a hosted tool."""
    function = next(
        (tool[k] for k in ("function", "toolSpec") if isinstance(tool.get(k), dict)), tool
    )
    schema = next((function[key] for key in _SCHEMA_KEYS if function.get(key) is not None), None)
    if "toolSpec" in tool and isinstance(schema, dict):
        schema = schema.get("json")
    is_function = schema is not None or tool.get("type") in (None, "function")
    if not is_function or not isinstance(function.get("name"), str):
        return None
    about = {key: function[key] for key in ("name", "description") if function.get(key) is not None}
    strict = function["strict"] if isinstance(function.get("strict"), bool) else None
    converter = APIS[api].converter
    return converter.write_tool(about, converter.write_schema(schema), strict)


def choice_fields(choice: Any, parallel: bool | None, api: Api, lost: list[str]) -> Json:
    """`tool_choice` and `parallel_tool_calls`, from any API's form."""
    # Converse names the mode by the only key.
    mode = choice.get("type", next(iter(choice), None)) if isinstance(choice, dict) else choice
    mode = "required" if mode == "any" else mode
    name = _chosen_name(choice)
    if isinstance(choice, dict) and choice.get("disable_parallel_tool_use"):
        parallel = False
    if choice is not None and not name and mode not in ("auto", "none", "required"):
        lost.append("tool_choice was left out")
        mode = None
    write = APIS[api].converter.write_choice
    if parallel is False and mode != "none" and write(mode, name, False) == write(mode, name, None):
        lost.append("the ban on parallel tool calls was left out")
    return write(mode, name, parallel)


def _chosen_name(choice: Any) -> str | None:
    if not isinstance(choice, dict):
        return None
    named = choice.get("function") or choice.get("tool") or choice
    name: str | None = named.get("name") or choice.get("toolName")
    return name
