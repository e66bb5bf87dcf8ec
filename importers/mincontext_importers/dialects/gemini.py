"""Gemini's request, as its SDK and the frameworks record it: in snake case, and with a `config`."""

from typing import Any

from mincontext_core.apis.gemini.wire import camel
from mincontext_core.base.records import Json
from mincontext_core.trace.fields import GEMINI_FIELDS, GEMINI_SETTINGS
from mincontext_importers.dialects.serialized import in_base64
from mincontext_importers.spans.values import as_dict, as_list, decoded, one_or_many, without_nulls

_THINKING = ("thinkingBudget", "thinkingLevel", "includeThoughts")
_SCHEMAS = ("responseSchema", "responseJsonSchema")


def conversation(messages: list[Any], system: Any) -> Json | None:
    """None unless the messages are Gemini's own contents."""
    if not all(map(is_content, messages)):
        return None
    contents = [{**each, "parts": [*map(_part, each["parts"])]} for each in messages]
    parts = one_or_many(system)
    parts = [{"text": part} if isinstance(part, str) else _part(part) for part in parts]
    if not all(part.keys() == {"text"} for part in parts):
        return None
    return {"contents": contents, **({"systemInstruction": {"parts": parts}} if parts else {})}


def is_content(message: Any) -> bool:
    parts = message.get("parts") if isinstance(message, dict) else None
    return (
        isinstance(parts, list)
        and message.keys() <= {"role", "parts"}
        and message.get("role") in ("user", "model")
        and all(isinstance(part, dict) and "type" not in part for part in parts)
        and bool(parts)
    )


def with_roles(contents: Any) -> Any:
    """The SDK takes a content without a role, and a list of texts, as the user's."""
    if not (isinstance(contents, list) and contents):
        return contents
    if all(isinstance(item, str) for item in contents):
        return [{"role": "user", "parts": [{"text": text} for text in contents]}]
    return [{"role": "user", **without_nulls(c)} if "parts" in as_dict(c) else c for c in contents]


def own_tools(tools: list[Any]) -> list[Json] | None:
    """None unless they are grouped as Gemini has them."""
    grouped = [_camel(tool) for tool in map(as_dict, tools)]
    if not all(tool and not tool.keys() & {"name", "type", "function"} for tool in grouped):
        return None
    for tool in grouped:
        if declared := as_list(tool.get("functionDeclarations")):
            tool["functionDeclarations"] = [_without_unset(each) for each in declared]
    return grouped


def add_settings(request: Json, recorded: Json) -> None:
    """Those that have no name in Chat Completions, and so were not placed already."""
    given = {name: value for name, value in _camel(recorded).items() if value not in ([], {}, "")}
    config = {name: decoded(given[name]) for name in GEMINI_SETTINGS if name in given}
    if count := given.get("candidateCount") or given.get("n"):
        config["candidateCount"] = count
    if thinking := {name: given[name] for name in _THINKING if name in given}:
        config.setdefault("thinkingConfig", thinking)
    # A pydantic class is recorded by its name.
    config = {k: v for k, v in config.items() if k not in _SCHEMAS or isinstance(v, dict)}
    if config := _without_unset(config):
        request["generationConfig"] = config | request.get("generationConfig", {})
    for name in (name for name in GEMINI_FIELDS if name in given):
        request.setdefault(name, _without_unset(decoded(given[name])))


def _part(part: Json) -> Json:
    """A call's arguments and its result are data, so their keys stay as they are."""
    part = {k: _camel(v) if isinstance(v, dict) else v for k, v in _camel(part).items()}
    # ADK 1 cannot write bytes. A replay then sends the placeholder that the API allows.
    if str(part.get("thoughtSignature")).startswith("<"):
        del part["thoughtSignature"]
    if "thoughtSignature" in part:
        part["thoughtSignature"] = in_base64(part["thoughtSignature"])
    if "data" in as_dict(part.get("inlineData")):
        part["inlineData"]["data"] = in_base64(part["inlineData"]["data"])
    return part


def _camel(fields: Json) -> Json:
    return {camel(name): value for name, value in without_nulls(fields).items()}


def _without_unset(value: Any) -> Any:
    """The SDK's objects are dumped with every field. In a JSON Schema, a null means something."""
    if isinstance(value, list):
        return [*map(_without_unset, value)]
    if not isinstance(value, dict):
        return value
    fields = without_nulls(value).items()
    return {k: v if camel(k).endswith("JsonSchema") else _without_unset(v) for k, v in fields}
