"""How each API is addressed, and what its replies say."""

from __future__ import annotations

import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit, urlunsplit

ANTHROPIC = "anthropic-messages"
RESPONSES = "openai-responses"

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def vendor_defaults(api: str) -> tuple[str, str, str]:
    """The variables that hold the key and the base URL, and the vendor's own base URL."""
    if api == ANTHROPIC:
        return "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    return "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"


def endpoint_url(api: str, base_url: str) -> str:
    parts = urlsplit(base_url)
    route = {ANTHROPIC: "/messages", RESPONSES: "/responses"}.get(api, "/chat/completions")
    path = parts.path.rstrip("/").removesuffix(route)
    if api == ANTHROPIC and not path.endswith("/v1"):
        path += "/v1"
    return urlunsplit(parts._replace(path=path + route))


def request_headers(api: str, url: str, key: str, request: dict[str, Any]) -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if api == ANTHROPIC:
        # The newer version has no sampling parameters.
        samples = any(name in request for name in ("temperature", "top_p", "top_k"))
        headers["anthropic-version"] = "2023-06-01" if samples else "2026-10-21"
    if key and api == ANTHROPIC:
        headers["x-api-key"] = key
    elif key and (urlsplit(url).hostname or "").endswith(".azure.com"):
        headers["api-key"] = key
    elif key:
        headers["Authorization"] = f"Bearer {key}"
    return headers


def retry_after(headers: Any) -> float | None:
    """The seconds that a response asks to wait, given as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    try:
        date = parsedate_to_datetime(headers.get("retry-after", ""))
    except (TypeError, ValueError):
        return None
    return max(0.0, date.timestamp() - time.time())


def parse_replies(api: str, body: dict[str, Any]) -> list[dict[str, Any]]:
    """One reply for each choice. Raises LookupError, TypeError or AttributeError on other JSON."""
    if api == ANTHROPIC:
        return [_anthropic_reply(body)]
    if api == RESPONSES:
        return [_responses_reply(body)]
    return [_chat_reply(choice) for choice in body["choices"]]


def _chat_reply(choice: dict[str, Any]) -> dict[str, Any]:
    message = choice["message"]
    calls = [
        (call.get("id"), call.get("function") or call["custom"])
        for call in message.get("tool_calls") or ()
    ]
    if message.get("function_call"):
        calls.append(("", message["function_call"]))
    content = message.get("content") or ""
    text = content if isinstance(content, str) else _joined(content, "text")
    return _reply(text, calls, choice.get("finish_reason"), message.get("refusal"))


def _responses_reply(body: dict[str, Any]) -> dict[str, Any]:
    items = body["output"]
    if body.get("status") == "failed":
        raise LookupError("the response failed")
    blocks = [block for item in items if item["type"] == "message" for block in item["content"]]
    kinds = ("function_call", "custom_tool_call")
    calls = [(item.get("call_id"), item) for item in items if item["type"] in kinds]
    cut_short = (body.get("incomplete_details") or {}).get("reason")
    reason = cut_short or ("tool_calls" if calls else "stop")
    return _reply(_joined(blocks, "text"), calls, reason, _joined(blocks, "refusal"))


def _anthropic_reply(body: dict[str, Any]) -> dict[str, Any]:
    blocks = body["content"]
    calls = [(block.get("id"), block) for block in blocks if block["type"] == "tool_use"]
    return _reply(_joined(blocks, "text"), calls, body.get("stop_reason"), None)


def _joined(blocks: list[dict[str, Any]], key: str) -> str:
    return "".join(block.get(key) or "" for block in blocks)


def _reply(
    text: str, calls: list[tuple[Any, dict[str, Any]]], reason: str | None, refusal: str | None
) -> dict[str, Any]:
    tool_calls = []
    for call_id, call in calls:
        arguments = call.get("arguments", call.get("input", {}))
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        tool_calls.append({"id": str(call_id or ""), "name": call["name"], "arguments": arguments})
    return {
        "text": text,
        "tool_calls": tool_calls,
        "finish_reason": _FINISH_REASONS.get(reason or "", reason),
        "refusal": refusal or None,
    }


def question_request(api: str, model: str, text: str) -> dict[str, Any]:
    """The plainest request that asks `text`. It has no parameter that a model might refuse."""
    messages = [{"role": "user", "content": text}]
    if api == RESPONSES:
        return {"model": model, "input": messages, "store": False}
    limit = {"max_tokens": 1024} if api == ANTHROPIC else {}
    return {"model": model, "messages": messages, **limit}
