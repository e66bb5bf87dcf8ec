"""LlamaIndex's messages as Python prints them. On Langfuse they are the only record."""

import ast
import re
import warnings
from typing import Any

from mincontext_core.base.records import Json
from mincontext_importers.spans.values import MAX_REPR_LENGTH, as_dict, as_list

_START = re.compile(r"ChatMessage\(role=<MessageRole\.\w+: ('\w+')>")


def printed_texts(recorded: Any) -> list[str]:
    given = as_dict(recorded)
    listed = as_list(given.get("messages") or as_dict(given.get("kwargs")).get("messages"))
    return [text for text in listed if isinstance(text, str) and text.startswith("ChatMessage(")]


def printed_messages(texts: list[str]) -> list[Json]:
    """Empty unless every message can be read. Nothing is evaluated."""
    try:
        return [_message(text) for text in texts]
    except (ValueError, SyntaxError, TypeError, LookupError, MemoryError):
        return []


def _message(text: str) -> Json:
    start = _START.match(text)
    if not start or len(text) > MAX_REPR_LENGTH:
        raise ValueError
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(f"ChatMessage(role={start[1]}{text[start.end() :]}", mode="eval")
    fields = _value(tree.body)
    extra = fields["additional_kwargs"]
    return {
        "role": fields["role"],
        "blocks": [*map(_block, fields["blocks"])],
        "tool_call_id": extra.get("tool_call_id"),
        "tool_calls": extra.get("tool_calls"),
    }


def _block(block: Json) -> Json:
    if block["block_type"] == "tool_call":
        call = {"id": block["tool_call_id"], "name": block["tool_name"]}
        return {"type": "tool_call", **call, "args": block["tool_kwargs"]}
    if block["block_type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["block_type"] == "thinking":
        return {"type": "reasoning"}
    if block["block_type"] == "image" and block["url"]:
        return {"type": "image", "url": block["url"]}
    raise ValueError


def _value(node: ast.expr) -> Any:
    """An object becomes its keyword arguments, or its one argument, as with `AnyUrl('...')`."""
    if isinstance(node, ast.Call):
        named = {keyword.arg: _value(keyword.value) for keyword in node.keywords}
        return _value(node.args[0]) if node.args else named
    if isinstance(node, ast.List):
        return [*map(_value, node.elts)]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {_value(key): _value(value) for key, value in pairs if key}
    return ast.literal_eval(node)
