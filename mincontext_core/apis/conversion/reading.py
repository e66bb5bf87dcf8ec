"""Any API's conversation as turns.

Turns are Chat Completions messages, with two liberties that save them from losing anything:
a content part may be in any API's form, and a tool turn may have `is_error`.
"""

import json
from collections.abc import Iterator
from typing import Any

from mincontext_core.base.records import Api, Json


def to_turns(request: Json, api: Api, lost: list[str]) -> list[Json]:
    system = request.get("instructions" if api == "openai-responses" else "system")
    turns = [{"role": "system", "content": system}] if system else []
    items = request.get("input" if api == "openai-responses" else "messages") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if api == "openai-responses":
            add_item(turns, item, lost)
        else:
            turns.extend(split_blocks(item))
    return turns


def tool_call(call_id: str, name: str, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def split_blocks(message: Json) -> Iterator[Json]:
    """Anthropic's tool blocks become calls and tool turns. Other messages pass unchanged."""
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    rest = [block for block in blocks if block.get("type") not in ("tool_use", "tool_result")]
    if len(rest) == len(blocks):
        yield message
        return
    calls = []
    for block in blocks:
        if block.get("type") == "tool_use":
            calls.append(tool_call(block["id"], block["name"], block.get("input") or {}))
        elif block.get("type") == "tool_result":
            result = {"tool_call_id": block["tool_use_id"], "content": block.get("content") or ""}
            yield {
                "role": "tool",
                **result,
                **({"is_error": True} if block.get("is_error") else {}),
            }
    if calls:
        yield {"role": "assistant", "content": rest or None, "tool_calls": calls}
    elif rest:
        yield {"role": message["role"], "content": rest}


def add_item(turns: list[Json], item: Json, lost: list[str]) -> None:
    """Adds an item of the Responses API. A call joins the assistant turn before it."""
    kind = item.get("type") or "message"
    if kind == "message":
        turns.append({"role": item["role"], "content": item.get("content")})
    elif kind == "function_call":
        if not turns or turns[-1]["role"] != "assistant":
            turns.append({"role": "assistant", "content": None})
        call = tool_call(item["call_id"], item["name"], item.get("arguments") or "{}")
        turns[-1].setdefault("tool_calls", []).append(call)
    elif kind == "function_call_output":
        turns.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    else:
        lost.append(f"{kind} items were left out")
