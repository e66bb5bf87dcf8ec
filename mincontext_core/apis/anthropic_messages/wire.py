"""Anthropic Messages on the wire."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from mincontext_core.apis.wire import Wire, call_of, dicts_in, joined, reply_of, routed
from mincontext_core.base.jsontext import Json, decoded


class MessagesWire(Wire):
    key_variable, url_variable = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    vendor_url = "https://api.anthropic.com"
    turns_key, cache_key = "messages", "cache_control"
    prompt_keys = ("system", "messages", "tools")
    limit_keys = ("max_tokens",)

    def url(self, base_url: str, model: str) -> str:
        parts = urlsplit(base_url)
        path = parts.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        return routed(urlunsplit(parts._replace(path=path)), "/v1/messages")

    def headers(self, url: str, key: str, request: Json) -> dict[str, str]:
        # The newer version has no sampling parameters.
        samples = any(name in request for name in ("temperature", "top_p", "top_k"))
        version = {"anthropic-version": "2023-06-01" if samples else "2026-10-21"}
        return {**version, "x-api-key": key} if key else version

    def is_response(self, body: Json) -> bool:
        return "stop_reason" in body

    def replies(self, body: Json) -> list[Json]:
        blocks, reason = body["content"], body.get("stop_reason")
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = [call_of(use.get("id"), use["name"], use.get("input", {})) for use in uses]
        return [reply_of(joined(blocks), calls, reason)]

    def usage(self, body: Json) -> Json:
        used = body["usage"]
        read, written = (used.get(f"cache_{n}_input_tokens") or 0 for n in ("read", "creation"))
        return {
            "prompt_tokens": (used.get("input_tokens") or 0) + read + written,
            "completion_tokens": used.get("output_tokens"),
            "cache_read_tokens": read,
            "cache_write_tokens": written,
        }

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 1024}

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        for block in dicts_in(turn.get("content")):
            if block.get("type") == "tool_use":
                yield block.get("id"), call_of("", block.get("name", ""), block.get("input"))
            elif block.get("tool_use_id"):
                yield block["tool_use_id"], {"output": block.get("content")}

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        said: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
        uses = [
            {"type": "tool_use", "id": c["id"], "name": c["name"], "input": decoded(c["arguments"])}
            for c in calls
        ]
        results = [
            {"type": "tool_result", "tool_use_id": c["id"]}
            | ({"content": c["output"]} if c["output"] else {})
            for c in calls
        ]
        return [{"role": "assistant", "content": said + uses}, {"role": "user", "content": results}]
