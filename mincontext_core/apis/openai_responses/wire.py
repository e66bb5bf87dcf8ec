"""Responses on the wire."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mincontext_core.apis.openai_chat.wire import OpenAIWire
from mincontext_core.apis.wire import call_of, joined, reply_of, routed


class ResponsesWire(OpenAIWire):
    turns_key = "input"
    prompt_keys = ("instructions", "input", "tools")
    limit_keys = ("max_output_tokens",)

    def url(self, base_url: str, model: str) -> str:
        return routed(base_url, "/responses")

    def is_response(self, body: dict[str, Any]) -> bool:
        return body.get("object") == "response"

    def replies(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        items = body["output"]
        if body.get("status") == "failed":
            raise LookupError("the response failed")
        blocks = [block for item in items if item["type"] == "message" for block in item["content"]]
        calls = [
            call_of(item.get("call_id"), item["name"], item.get("arguments", item.get("input", {})))
            for item in items
            if item["type"] in ("function_call", "custom_tool_call")
        ]
        cut_short = (body.get("incomplete_details") or {}).get("reason")
        ending = "length" if cut_short in ("max_output_tokens", "max_tokens") else cut_short
        ending = ending or ("tool_calls" if calls else "stop")
        return [reply_of(joined(blocks), calls, ending, joined(blocks, "refusal"))]

    def question(self, model: str, text: str) -> dict[str, Any]:
        return {"model": model, "input": [{"role": "user", "content": text}], "store": False}

    def turns(self, request: dict[str, Any]) -> list[dict[str, Any]]:
        text = request.get("input")
        return (
            [{"role": "user", "content": text}] if isinstance(text, str) else super().turns(request)
        )

    def tool_items(self, turn: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        if turn.get("type") in ("function_call", "function_call_output"):
            yield turn.get("call_id"), turn

    def exchange(self, text: str, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
        def items(kind: str, *keys: str) -> list[dict[str, Any]]:
            return [{"type": kind, "call_id": c["id"], **{k: c[k] for k in keys}} for c in calls]

        said = [{"type": "message", "role": "assistant", "content": text}] if text else []
        made = items("function_call", "name", "arguments")
        return [*said, *made, *items("function_call_output", "output")]
