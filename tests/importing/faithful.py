"""Whether a rebuilt request is the one that was sent, in OpenAI's or Anthropic's form."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

Json = dict[str, Any]
Event = tuple[Any, ...]

SAME_PARAMETER = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
}
NOT_COMPARED = {
    *("messages", "input", "system", "instructions", "tools", "model", "stream", "stream_options"),
    *("store", "include", "metadata", "user", "previous_response_id", "anthropic_version"),
}
# Some tracers record an API's defaults, so these may appear although they were never sent.
HARMLESS_DEFAULTS = {
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "parallel_tool_calls"),
    *("tool_choice", "max_tokens", "text", "truncation"),
}


def parsed(value: Any) -> Any:
    """Tracers re-serialise JSON, so it is compared by value."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def content_events(role: str, content: Any) -> Iterator[Event]:
    role = "system" if role == "developer" else role
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
        kind = part.get("type", "")
        if kind == "tool_use":
            yield "call", part["id"], part["name"], part["input"]
        elif kind == "tool_result":
            yield "result", part["tool_use_id"], parsed(text_of(part.get("content")))
        elif "image" in kind:
            yield "image", role
        elif part.get("text"):
            yield "text", role, part["text"]


def raw_events(request: Json) -> Iterator[Event]:
    yield from content_events("system", request.get("system") or request.get("instructions"))
    items = request.get("messages") or request.get("input") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            yield "call", item["call_id"], item["name"], parsed(item["arguments"])
        elif item.get("type") == "function_call_output":
            yield "result", item["call_id"], parsed(text_of(item["output"]))
        elif item.get("role") == "tool":
            yield "result", item.get("tool_call_id"), parsed(text_of(item.get("content")))
        elif "role" in item:
            yield from content_events(item["role"], item.get("content"))
            for call in item.get("tool_calls") or ():
                function = call["function"]
                yield "call", call["id"], function["name"], parsed(function["arguments"])


def events(request: Json) -> list[Event]:
    """The conversation in one form for all three APIs: no reasoning, ids replaced by order."""
    numbers: dict[str, int] = {}
    result: list[Event] = []
    for event in raw_events(request):
        if event[0] == "call":
            result.append(("call", numbers.setdefault(event[1], len(numbers)), *event[2:]))
        elif event[0] == "result":
            result.append(("result", numbers.get(event[1]), event[2]))
        elif event[0] == "text" and result and result[-1][:2] == event[:2]:
            result[-1] = (*event[:2], result[-1][2].rstrip() + event[2].lstrip())
        else:
            result.append(event)
    return result


def tools(request: Json) -> list[Event]:
    functions = [tool.get("function", tool) for tool in request.get("tools") or ()]
    return [
        (f.get("name"), f.get("description") or "", f.get("parameters") or f.get("input_schema"))
        for f in functions
    ]


def parameters(request: Json) -> Json:
    return {
        SAME_PARAMETER.get(name, name): value
        for name, value in request.items()
        if name not in NOT_COMPARED and value is not None
    }


def differences(wire: Json, ours: Json, unrecorded: list[str]) -> Iterator[str]:
    sent, rebuilt = events(wire), events(ours)
    if "system" in unrecorded or wire.get("previous_response_id"):
        sent, rebuilt = ([e for e in s if e[:2] != ("text", "system")] for s in (sent, rebuilt))
    if wire.get("previous_response_id"):  # the importer may put the earlier turns back in front
        sent, rebuilt = ([e[:1] + e[2:] for e in side[-len(sent) :]] for side in (sent, rebuilt))
    pairs = list(zip_longest(sent, rebuilt))
    if "tools" not in unrecorded:
        pairs += zip_longest(tools(wire), tools(ours))
    for expected, got in pairs:
        if expected != got:
            yield f"sent {str(expected)[:150]}, rebuilt {str(got)[:150]}"
    if "model" not in unrecorded and not str(ours.get("model")).startswith(wire.get("model", "")):
        yield f"model: sent {wire['model']}, rebuilt {ours.get('model')}"
    lost = {SAME_PARAMETER.get(name[6:], name[6:]) for name in unrecorded if name[:6] == "param:"}
    if "tools" in unrecorded:
        lost |= {"tool_choice", "parallel_tool_calls"}
    want, have = parameters(wire), parameters(ours)
    for name in sorted(want.keys() - lost):
        if have.get(name) != want[name]:
            yield f"{name}: sent {str(want[name])[:100]}, rebuilt {str(have.get(name))[:100]}"
    for name in sorted(have.keys() - want.keys() - HARMLESS_DEFAULTS):
        yield f"{name} was never sent"
