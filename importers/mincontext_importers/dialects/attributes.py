"""Messages and tools that are spread over a span's attributes or events."""

import re
from typing import Any

from mincontext_core.base.records import Json
from mincontext_importers.dialects.conventions import is_message_event
from mincontext_importers.dialects.parts import are_blocks
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    as_name,
    as_text,
    decoded,
    first,
    nested,
    numbered,
    one_or_many,
    under,
    without_nulls,
)


def openinference_messages(attributes: Json, prefix: str) -> dict[int, Json]:
    groups = numbered(attributes, prefix)
    return {
        number: {**_beside(group), **_openinference(under(group, "message"))}
        for number, group in groups.items()
    }


def _beside(group: Json) -> Json:
    """What a tracer added outside the convention, so that it can be named or read."""
    return {key: value for key, value in group.items() if not key.startswith("message.")}


def _openinference(flat: Json) -> Json:
    parts = [_part(under(part, "message_content")) for part in numbered(flat, "contents").values()]
    parts = [part for part in parts if part]
    message = {key: flat.get(key) for key in ("role", "name", "tool_call_id")}
    calls = [under(call, "tool_call") for call in numbered(flat, "tool_calls").values()]
    if "function_call_name" in flat:
        arguments = flat.get("function_call_arguments_json", "{}")
        message["function_call"] = {"name": flat["function_call_name"], "arguments": arguments}
    if flat.get("tool_call_id") and message["role"] == "user":
        message["role"] = "tool"
    return {
        **message,
        "content": parts or (as_text(flat["content"]) if "content" in flat else None),
        "tool_calls": [{**call, **under(call, "function")} for call in calls],
    }


def _part(flat: Json) -> Json | None:
    if url := first(flat, "image.image.url", "image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    if flat.get("type") in ("reasoning", "thinking"):
        return {"type": "reasoning"}
    # A call is repeated here as a part, and is complete only under `tool_calls`.
    return {"type": "text", "text": flat["text"]} if "text" in flat else None


def openllmetry_messages(attributes: Json, prefix: str) -> dict[int, Json]:
    return {
        number: with_blocks(
            {**flat, "tool_calls": [*map(_call, numbered(flat, "tool_calls").values())]}
        )
        for number, flat in numbered(attributes, prefix).items()
    }


def _call(flat: Json) -> Json:
    return {**flat, **under(flat, "function")}


def with_blocks(message: Json) -> Json:
    """OpenLLMetry writes a message's content blocks as JSON text."""
    content = decoded(message.get("content"))
    return {**message, "content": content} if are_blocks(content) else message


def message_events(span: Span) -> list[Json]:
    """One event for each message, as in the first GenAI conventions. Replies are left out."""
    return [e for e in _events(span) if is_message_event(str(e.get("event.name")))]


def choice_events(span: Span) -> list[Json]:
    return [event for event in _events(span) if event.get("event.name") == "gen_ai.choice"]


def _events(span: Span) -> list[Json]:
    events = [
        {
            **event.fields,
            **as_dict(event.fields.get("gen_ai.event.content")),
            "event.name": event.name,
        }
        for event in span.events
        if not event.name.startswith("gen_ai.content.")
    ]
    # Early pydantic-ai lists them in an attribute.
    return events + [as_dict(event) for event in as_list(span.attributes.get("events"))]


def event_field(span: Span, key: str) -> Any:
    return next((event.fields[key] for event in span.events if key in event.fields), None)


def invocation_parameters(span: Span) -> Json:
    """The settings that a framework or an SDK was called with, junk included."""
    return {**as_dict(span.attributes.get("llm.invocation_parameters")), **span.parameters}


def echoed_fields(span: Span) -> Json:
    """A Responses reply repeats its request's settings, and some tracers keep it as metadata."""
    metadata = span.metadata
    has_status = metadata.get("status") in ("completed", "incomplete")
    is_echo = has_status and metadata.keys() & {"instructions", "reasoning", "tools"}
    if metadata.get("object") != "response" and not is_echo:
        return {}
    spread = {key: nested(under(metadata, key)) for key in ("text", "reasoning")}
    return {**spread, **metadata}


def recorded_tools(span: Span) -> list[Any]:
    """Tool definitions, from the first place that has any. Each may still be JSON text."""
    attributes = span.attributes
    openllmetry = [
        {
            key: decoded(value) if key in ("parameters", "input_schema") else value
            for key, value in tool.items()
        }
        for tool in numbered(attributes, "llm.request.functions").values()
    ]
    places = (
        _listed(attributes.get("gen_ai.tool.definitions")),
        _listed(attributes.get("ai.prompt.tools")),
        as_list(invocation_parameters(span).get("tools")),
        [_numbered_tool(tool) for tool in numbered(attributes, "llm.tools").values()],
        openllmetry,
        as_list(span.metadata.get("tools")),
    )
    # A list of definitions without their schemas is the last resort.
    lists = [*filter(None, places)]
    return min(lists, key=lambda tools: (any(map(lacks_schema, tools)), -len(tools)), default=[])


def tool_name(tool: Any) -> str | None:
    fields = as_dict(tool)
    return as_name(as_dict(first(fields, "function", "toolSpec") or fields).get("name"))


def lacks_schema(tool: Any) -> bool:
    fields = as_dict(tool)
    is_function = "name" in fields and fields.get("type") in (None, "function")
    return is_function and not any(
        re.search("(?i)schema|parameters", key) for key in without_nulls(fields)
    )


def _numbered_tool(flat: Json) -> Any:
    return flat.get("tool.json_schema") or {**flat, "parameters": decoded(flat.get("parameters"))}


def _listed(value: Any) -> list[Any]:
    """Text that does not parse is passed on, to be refused as cut off."""
    listed = one_or_many(decoded(value))
    # Some frameworks list only the tools' names here.
    return (
        []
        if all(isinstance(t, str) and re.fullmatch(r"[^\W_][\w.:-]*", t) for t in listed)
        else listed
    )


def requested_model(spans: list[Span]) -> str | None:
    """The name that was asked for. Only failing that, the dated name in the reply."""
    requested = (
        first(span.attributes, "gen_ai.request.model", "ai.model.id", "llm.request.model_name")
        or span.metadata.get("ls_model_name")
        or first(invocation_parameters(span), "model", "model_name")
        for span in spans
    )
    answered = (
        span.model or first(span.attributes, "llm.model_name", "gen_ai.response.model")
        for span in spans
    )
    return next(filter(None, map(as_name, (*requested, *answered))), None)
