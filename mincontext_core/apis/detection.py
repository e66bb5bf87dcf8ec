"""Which API a request body was written for."""

from typing import Any

from mincontext_core.base.records import Api, Json

_ANTHROPIC_FIELDS = {"system", "stop_sequences", "output_config", "anthropic_version"}
_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "redacted_thinking", "server_tool_use"}
_CHAT_FIELDS = {
    *("stop", "response_format", "max_completion_tokens", "seed", "n", "stream_options"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "functions", "logit_bias"),
}
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ITEM_ENDINGS = ("_call", "_output", "reasoning", "item_reference", "compaction", "_tools")
_TRACERS_KEYS = {
    *("parts", "blocks", "contents", "toolCalls", "event.name", "providerOptions"),
    *("additional_kwargs", "response_metadata", "invalid_tool_calls"),
}
_TRACERS_PARTS = {
    *("tool-call", "tool-result", "tool_call", "tool_call_response", "function_call"),
    *("reasoning", "blob", "uri"),
}
_KEY_OF_PART = {"text": "text", "image": "source", "file": "file"}


def is_message(value: Any) -> bool:
    """Whether this is a message or an item as one of the three APIs takes it."""
    if not isinstance(value, dict) or value.keys() & _TRACERS_KEYS:
        return False
    if "role" not in value:
        kind = str(value.get("type"))
        return kind.endswith(_ITEM_ENDINGS) or kind.startswith("mcp_")
    content, calls = value.get("content"), value.get("tool_calls") or []
    return (
        value["role"] in _ROLES
        and (value["role"] != "tool" or bool(value.get("tool_call_id")))
        and isinstance(content, str | list | None)
        and all(map(_is_part, content if isinstance(content, list) else ()))
        and isinstance(calls, list)
        and all(map(_is_call, calls))
    )


def _is_call(call: Any) -> bool:
    if not isinstance(call, dict) or not call.keys() & {"function", "custom"}:
        return False
    function = call.get("function")
    return not (isinstance(function, dict) and isinstance(function.get("arguments"), dict))


def _is_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    if not isinstance(kind, str) or part.keys() & {"index", "providerOptions"}:
        return False
    return kind not in _TRACERS_PARTS and _KEY_OF_PART.get(kind, "type") in part


def are_items(messages: list[Any]) -> bool:
    """Whether something in this conversation belongs only to the Responses API."""
    parts = (part for item in _objects(messages) for part in _objects(item.get("content")))
    return any("role" not in item and is_message(item) for item in _objects(messages)) or any(
        part.get("type") in ("input_text", "output_text", "input_image", "input_file")
        for part in parts
    )


def detect_api(body: Json) -> Api:
    """By shape. A body that fits both message APIs goes by its model's name."""
    if api := evident_api(body):
        return api
    has_system_turn = any(turn.get("role") == "system" for turn in _objects(body.get("messages")))
    fits_anthropic = "max_tokens" in body and not has_system_turn
    is_claude = str(body.get("model")).startswith("claude")
    return "anthropic-messages" if fits_anthropic and is_claude else "openai-chat"


def evident_api(body: Json) -> Api | None:
    """The API, if something in the body belongs to only one."""
    if "messages" not in body and body.keys() & {"input", "instructions", "previous_response_id"}:
        return "openai-responses"
    messages, tools = _objects(body.get("messages")), _objects(body.get("tools"))
    blocks = [block for message in messages for block in _objects(message.get("content"))]
    if (
        any(m.get("role") in ("tool", "developer") or m.get("tool_calls") for m in messages)
        or any("function" in tool for tool in tools)
        or any(block.get("type") == "image_url" for block in blocks)
    ):
        return "openai-chat"
    if (
        body.keys() & _ANTHROPIC_FIELDS
        or any("input_schema" in tool for tool in tools)
        or any(str(block.get("type")) in _ANTHROPIC_BLOCKS for block in blocks)
        or any("source" in block or "signature" in block for block in blocks)
    ):
        return "anthropic-messages"
    return "openai-chat" if body.keys() & _CHAT_FIELDS else None


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
