"""Turns, written as the conversation of one API."""

import hashlib
import json
import re
from collections.abc import Iterator

from mincontext_core.apis.conversion.parts import convert_content
from mincontext_core.base.records import Api, Json

_SYSTEM_ROLES = ("system", "developer")


def from_turns(turns: list[Json], api: Api, lost: list[str]) -> Json:
    """The request's fields that hold the conversation."""
    turns = list(_results_after_calls(turns))
    if api != "anthropic-messages" and any(turn.get("is_error") for turn in turns):
        lost.append("the error flag of tool results was left out")
    if api != "openai-chat" and any(t.get("name") and t["role"] != "tool" for t in turns):
        lost.append("the names of speakers were left out")
    if api == "openai-chat":
        return {"messages": list(_chat_messages(turns, lost))}
    if api == "openai-responses":
        return {"input": [item for turn in turns for item in _responses_items(turn, lost)]}
    return _anthropic_fields(turns, lost)


def _results_after_calls(turns: list[Json]) -> Iterator[Json]:
    """Only the Responses API allows anything between a call and its result."""
    groups: list[list[Json]] = []
    callers: dict[str, list[Json]] = {}
    for turn in turns:
        if turn["role"] == "tool" and turn.get("tool_call_id") in callers:
            callers.pop(turn["tool_call_id"]).append(turn)
            continue
        groups.append([turn])
        callers.update({call["id"]: groups[-1] for call in turn.get("tool_calls") or ()})
    return (turn for group in groups for turn in group)


def _chat_messages(turns: list[Json], lost: list[str]) -> Iterator[Json]:
    attachments: list[Json] = []
    for turn, following in zip(turns, [*turns[1:], {}], strict=False):
        content = convert_content(turn.get("content"), "openai-chat", turn["role"], lost)
        if turn["role"] == "tool" and isinstance(content, list):
            attachments += [part for part in content if part["type"] != "text"]
            content = [part for part in content if part["type"] == "text"]
        message = {key: value for key, value in turn.items() if key != "is_error"}
        # Many local servers take a list of parts only from the user.
        if isinstance(content, list) and [part["type"] for part in content] == ["text"]:
            content = content[0]["text"]
        if turn.get("tool_calls"):
            yield {**message, "content": content or None}
        elif content != [] or turn["role"] == "tool":
            yield {**message, "content": content or ""}
        if attachments and following.get("role") != "tool":
            lost.append("images and files in tool results were moved to a user message")
            yield {"role": "user", "content": attachments}
            attachments = []


def _responses_items(turn: Json, lost: list[str]) -> Iterator[Json]:
    role = turn["role"]
    content = convert_content(turn.get("content"), "openai-responses", role, lost)
    if role == "tool":
        call_id = turn["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": content or ""}
    elif role == "assistant" and isinstance(content, list):
        # As parts, an assistant's text would need the id of a stored message.
        yield from ({"role": role, "content": part["text"]} for part in content if "text" in part)
    elif content or (content == "" and not turn.get("tool_calls")):
        yield {"role": "user" if role == "function" else role, "content": content}
    for call in turn.get("tool_calls") or ():
        function = {key: call["function"][key] for key in ("name", "arguments")}
        yield {"type": "function_call", "call_id": call["id"], **function}


def _anthropic_fields(turns: list[Json], lost: list[str]) -> Json:
    system: list[Json] = []
    messages: list[Json] = []
    after_result = False
    for turn in turns:
        role = turn["role"]
        content = convert_content(turn.get("content"), "anthropic-messages", role, lost)
        if role != "tool" and all(not b.get("text", "-").strip() for b in _blocks(content)):
            content = []
        if role in _SYSTEM_ROLES:
            if messages:
                lost.append("later system messages were moved to the system prompt")
            system += _blocks(content)
            continue
        if role == "tool":
            content = [_result_block(turn, content)]
        elif turn.get("tool_calls"):
            content = [*_blocks(content), *(_call_block(c, lost) for c in turn["tool_calls"])]
        role = "assistant" if role == "assistant" else "user"
        if after_result and role == "user":
            messages[-1]["content"] += _blocks(content)
        elif content:
            messages.append({"role": role, "content": content})
            after_result = turn["role"] == "tool"
    if len(system) == 1 and "cache_control" not in system[0] and "text" in system[0]:
        return {"system": system[0]["text"], "messages": messages}
    return {**({"system": system} if system else {}), "messages": messages}


def _blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content


def _result_block(turn: Json, content: str | list[Json]) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": _anthropic_id(turn["tool_call_id"]),
        **({"content": content} if content else {}),
        **({"is_error": True} if turn.get("is_error") else {}),
    }


def _call_block(call: Json, lost: list[str]) -> Json:
    name, text = call["function"]["name"], call["function"]["arguments"]
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        lost.append('tool arguments that are not a JSON object were put under the key "arguments"')
        arguments = {"arguments": text}
    return {"type": "tool_use", "id": _anthropic_id(call["id"]), "name": name, "input": arguments}


def _anthropic_id(call_id: str) -> str:
    if re.fullmatch("[A-Za-z0-9_-]+", call_id):
        return call_id
    return "toolu_" + hashlib.sha256(call_id.encode("utf-8", "replace")).hexdigest()[:24]
