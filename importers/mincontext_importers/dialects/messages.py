"""Messages in any dialect, as turns (see `mincontext_core.apis.conversion`)."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from mincontext_core.apis.conversion import add_item
from mincontext_core.apis.detection import ROLES, is_message
from mincontext_core.base.jsontext import strings_in
from mincontext_core.base.records import Json
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.dialects.pairing import paired
from mincontext_importers.dialects.parts import Parts, is_result, read_call, result_content
from mincontext_importers.spans.values import as_dict, as_list, as_name, decoded, first

_ROLES = {
    **{role: role for role in ROLES},
    **{"human": "user", "ai": "assistant", "model": "assistant", "chatbot": "assistant"},
}
_READ = {
    *("content", "parts", "contents", "blocks", "name", "tool_calls", "toolCalls", "function_call"),
    *("invalid_tool_calls", "additional_kwargs", "response_metadata", "event.name"),
    "gen_ai.event.content",
}
_ATTACHED = ("files", "attachments", "experimental_attachments", "images", "media")


def unwrapped(message: Any) -> Json | None:
    """A message's fields with a `role`, or None if this is no message."""
    if isinstance(message, list) and len(message) == 2 and str(message[0]) in _ROLES:
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        return None
    # LangChain serialises an object as its class path and its constructor's arguments.
    path = message.get("id")
    kind = path[-1] if isinstance(path, list) and path else message.get("type")
    fields = next(
        (message[k] for k in ("kwargs", "data") if isinstance(message.get(k), dict)), message
    )
    if event := as_name(message.get("event.name")):
        kind = event.removeprefix("gen_ai.").removesuffix(".message")
    implied = _ROLES.get(str(kind).lower().removesuffix("chunk").removesuffix("message"))
    is_call = kind == "function" and "content" not in fields
    role = as_dict(fields.get("additional_kwargs")).get("__openai_role__") or fields.get("role")
    role = as_name(role) or (None if is_call else implied)
    return {**fields, "role": _ROLES.get(role.lower(), role)} if role else None


def is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(unwrapped(item) or is_message(item) for item in value)
    )


def unread_fields(messages: list[Any], only_media: bool) -> list[str]:
    """The names of those that hold media or text, and so may have been part of the prompt."""
    fields = (pair for item in messages for pair in (unwrapped(item) or {}).items())
    unread = (
        name
        for name, value in fields
        if name not in _READ
        for text in strings_in(value)
        if name in _ATTACHED or text.startswith("data:") or (" " in text and not only_media)
    )
    return [*dict.fromkeys(unread)]


def to_turns(messages: list[Any], lost: list[str]) -> list[Json]:
    turns: list[Json] = []
    for item in messages:
        if (message := unwrapped(item)) is None:
            add_item(turns, item, lost)
            continue
        for turn in (turn for step in _steps(message) for turn in _turns(step, lost)):
            # Tracers of the Responses API make each parallel call a message of its own.
            if turns and "tool_calls" in turns[-1] and "tool_calls" in turn and not turn["content"]:
                turns[-1]["tool_calls"] += turn["tool_calls"]
            else:
                turns.append(turn)
    turns = paired(turns, lost)
    if any(t["role"] == "function" for t in turns) and not any("function_call" in t for t in turns):
        lost.append("a function's result lacks its function_call, which was not recorded")
    return turns


def texts_of(turn: Json) -> list[str]:
    content = turn.get("content")
    texts = [part.get("text") for part in content] if isinstance(content, list) else [content]
    return [text for text in texts if isinstance(text, str)]


def _steps(message: Json) -> list[Json]:
    """Some frameworks keep a whole tool loop, with its results, in one assistant message."""
    key = "parts" if "parts" in message else "content"
    parts = message.get(key)
    if message["role"] != "assistant" or not isinstance(parts, list):
        return [message]
    runs = [[*run] for _, run in groupby(parts, is_result)]
    return [{**message, key: run} for run in runs] if len(runs) > 1 else [message]


def _turns(message: Json, lost: list[str]) -> Iterator[Json]:
    role = message["role"]
    content = first(message, "parts", "contents", "blocks") or message.get("content")
    if message.get("parts") == [] and content is None and role in ("system", "developer", "user"):
        raise LossError("parts")
    if message.get("parts") == [] and role == "assistant" and not message.get("tool_calls"):
        lost.append("an assistant message is empty, which may stand for a refusal or a call")
    if role == "tool" and not _holds_results(message, content):
        yield _tool_turn(message, content, lost)
        return
    if (
        role == "assistant"
        and "parts" in message
        and isinstance(content, list)
        and len(content) > 1
    ):
        content = [*map(_block_in, content)]
    if role == "user" and isinstance(content, list):
        content = [*map(_with_empty_result, content)]
    read = Parts(lost)
    for part in _as_parts(content):
        read.add(part)
    yield from read.results
    turn = {"role": role, "content": read.content()}
    if role != "tool" and (name := as_name(message.get("name"))):
        turn["name"] = name
    extra = as_dict(message.get("additional_kwargs"))
    calls = _calls(message, read.calls)
    # For Gemini, LangChain repeats the last of a message's calls in the old form.
    if not calls and (legacy_call := message.get("function_call") or extra.get("function_call")):
        turn["function_call"] = legacy_call
    if calls:
        yield {**turn, "role": "assistant", "tool_calls": calls}
    elif read.parts or not read.results:
        yield turn


def _block_in(part: Any) -> Any:
    """OpenLLMetry for LangChain writes a provider's block as the JSON in a text part."""
    block = as_dict(part.get("content")) if _is_part(part) else {}
    is_block = block.get("type") in ("thinking", "tool_use", "reasoning", "function_call")
    return block if is_block and block.keys() & {"id", "signature", "thinking"} else part


def _with_empty_result(part: Any) -> Any:
    """Anthropic's tracers write a result that had no content as null or as an empty list."""
    is_empty = isinstance(part, dict) and part.get("response", "") in (None, [])
    return {**part, "response": ""} if is_empty else part


def _as_parts(content: Any) -> list[Any]:
    if content is None:
        return []
    if isinstance(content, list):
        return content
    return [content if _is_part(content) else {"text": content}]


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "text"


def _holds_results(message: Json, content: Any) -> bool:
    kinds = (
        {str(part.get("type")) for part in content or () if isinstance(part, dict)}
        if isinstance(content, list)
        else set()
    )
    return not message.get("tool_call_id") and bool(
        kinds & {"tool_call_response", "tool-result", "tool_result"}
        or (isinstance(content, list) and any("toolResult" in as_dict(part) for part in content))
        or (message.get("parts") and "text" not in kinds)
    )


def _tool_turn(message: Json, content: Any, lost: list[str]) -> Json:
    call_id = as_name(first(message, "tool_call_id", "toolCallId", "id"))
    # Koog records the model's calls as JSON text in a tool message.
    calls = [] if call_id else as_list(content)
    if calls and all(as_dict(call).keys() >= {"id", "function"} for call in calls):
        return {"role": "assistant", "content": None, "tool_calls": [*map(read_call, calls)]}
    if message.get("parts"):
        content = [{"type": "text", "text": part.get("content")} for part in content]
    return {
        "role": "tool",
        "tool_call_id": call_id or "",
        "name": message.get("name"),
        "content": result_content("" if content is None else content, lost),
        "is_error": message.get("status") == "error",
    }


def _calls(message: Json, in_content: list[Json]) -> list[Json]:
    """A call may be recorded twice. After streaming, the copy in the content has no arguments."""
    listed = first(message, "tool_calls", "toolCalls")
    listed = list(listed.values()) if isinstance(listed, dict) else as_list(listed)
    listed = [*map(decoded, [*listed, *as_list(message.get("invalid_tool_calls"))])]
    extra = as_dict(message.get("additional_kwargs"))
    raw = as_list(extra.get("tool_calls"))
    # LangChain keeps thought signatures apart from the calls that it has parsed.
    signed = {call.get("id"): {"extra_content": call.get("extra_content")} for call in raw}
    signatures = as_dict(extra.get("__gemini_function_call_thought_signatures__"))
    signed |= {key: {"thought_signature": value} for key, value in signatures.items()}
    calls = [read_call({**signed.get(call.get("id"), {}), **call}) for call in listed or raw]
    ids = {call["id"] for call in calls}
    for call in in_content:
        if call["id"] not in ids:
            calls.append(call)
        ids |= {call["id"]} - {""}
    if not all(call["function"]["name"] for call in calls):
        raise LossError("names")
    return calls
