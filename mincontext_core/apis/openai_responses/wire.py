"""Responses on the wire."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
from collections.abc import Iterator
from typing import Any

from mincontext_core.apis.openai_chat.wire import OpenAIWire
from mincontext_core.apis.wire import call_of, joined, reply_of, routed
from mincontext_core.base.jsontext import Json


class ResponsesWire(OpenAIWire):
    turns_key = "input"
    prompt_keys = ("instructions", "input", "tools")
    limit_keys = ("max_output_tokens",)

    def url(self, base_url: str, model: str) -> str:
        return routed(base_url, "/responses")

    def is_response(self, body: Json) -> bool:
        return body.get("object") == "response"

    def replies(self, body: Json) -> list[Json]:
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
        status = body.get("status")
        cut_short = cut_short or (None if status == "completed" else status)
        ending = cut_short or ("tool_calls" if calls else "stop")
        return [reply_of(joined(blocks), calls, ending, joined(blocks, "refusal"))]

    def usage(self, body: Json) -> Json:
        kinds = [item["type"] for item in body["output"]]
        searches = {f"{of}_searches": kinds.count(f"{of}_search_call") for of in ("web", "file")}
        return super().usage(body) | searches

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "input": [{"role": "user", "content": text}], "store": False}

    def turns(self, request: Json) -> list[Json]:
        text = request.get("input")
        return (
            [{"role": "user", "content": text}] if isinstance(text, str) else super().turns(request)
        )

    def _listed(self, content: Any) -> list[Json]:
        is_text = isinstance(content, str)
        return [{"type": "input_text", "text": content}] if is_text else super()._listed(content)

    def _takes_mark(self, turn: Json, block: Json) -> bool:
        is_said = turn.get("role") not in (None, "assistant")
        is_input = is_said or turn.get("type") == "function_call_output"
        return is_input and super()._takes_mark(turn, block)

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        if turn.get("type") in ("function_call", "function_call_output"):
            yield turn.get("call_id"), turn

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        def items(kind: str, *keys: str) -> list[Json]:
            return [{"type": kind, "call_id": c["id"], **{k: c[k] for k in keys}} for c in calls]

        said = [{"type": "message", "role": "assistant", "content": text}] if text else []
        made = items("function_call", "name", "arguments")
        return [*said, *made, *items("function_call_output", "output")]
