"""Converse on the wire."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from mincontext_core.apis.clouds import BEDROCK_KEYS, aws_region, bedrock_url
from mincontext_core.apis.openai_chat.wire import charges_for_writes
from mincontext_core.apis.wire import (
    FILLER,
    Wire,
    bearer,
    call_of,
    dicts_in,
    joined,
    reply_of,
    routed,
    without,
)
from mincontext_core.base.jsontext import Json, decoded, to_bytes

_NO_TOOL = {"toolSpec": {"name": "unused", "inputSchema": {"json": {"type": "object"}}}}
"""It stands in for the tools, since a tool kept only for the API's sake would pass for a cause."""


class ConverseWire(Wire):
    key_variables, url_variable = BEDROCK_KEYS, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
    vendor_url = None
    turns_key = "messages"
    prompt_keys = ("system", "messages", "toolConfig")
    limit_keys = ("maxTokens",)
    marked_keys, question_limit = ("system",), 4096

    def configured_url(self, key_variable: str | None = None) -> str | None:
        return bedrock_url(aws_region())

    def url(self, base_url: str, model: str) -> str:
        return routed(base_url, f"/model/{quote(model, '')}/converse", "/model")

    def headers(self, base_url: str, key: str, request: Json) -> dict[str, str]:
        return bearer(key)

    def body(self, base_url: str, request: Json) -> Json:
        return with_a_tool(without(request, "model"))  # A replayed loop may have added calls.

    def cache_mark(self, request: Json) -> Json | None:
        """A profile's name does not tell its model, so the mark is tried."""
        model = str(request.get("model"))
        may_cache = re.search("claude|nova|application-inference-profile|prompt-router", model)
        return (
            {"cachePoint": {"type": "default"}} if may_cache or charges_for_writes(model) else None
        )

    def _takes_mark(self, turn: Json, block: Json) -> bool:
        document = block.get("document")
        return not isinstance(document, dict) or document.get("format") == "pdf"

    def _marked(self, block: Json, mark: Json) -> list[Json]:
        return [block, mark]

    def is_response(self, body: Json) -> bool:
        return "stopReason" in body and "output" in body

    def replies(self, body: Json) -> list[Json]:
        blocks = body["output"]["message"]["content"]
        cited = [block.get("citationsContent", {}).get("content") or [block] for block in blocks]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = [call_of(use.get("toolUseId"), use["name"], use.get("input", {})) for use in uses]
        return [reply_of("".join(map(joined, cited)), calls, body["stopReason"])]

    def usage(self, body: Json) -> Json:
        used = body["usage"]
        read, written = (used.get(f"cache{n}InputTokens") or 0 for n in ("Read", "Write"))
        return {
            "prompt_tokens": (used.get("inputTokens") or 0) + read + written,
            "completion_tokens": used.get("outputTokens"),
            "cache_read_tokens": read,
            "cache_write_tokens": written,
            "tier": (body.get("serviceTier") or {}).get("type"),
        }

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "messages": [{"role": "user", "content": [{"text": text}]}]}

    def settings_key(self, request: Json) -> str:
        return "inferenceConfig"

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        for block in dicts_in(turn.get("content")):
            if use := block.get("toolUse"):
                yield use.get("toolUseId"), call_of("", use.get("name", ""), use.get("input"))
            elif result := block.get("toolResult"):
                texts = (
                    to_bytes(each["json"]).decode() if "json" in each else each.get("text", "")
                    for each in dicts_in(result.get("content"))
                )
                yield result.get("toolUseId"), {"output": "".join(texts)}

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        said: list[Json] = [{"text": text}] if text.strip() else []
        results = []
        for call in calls:
            named, output = {"toolUseId": call["id"]}, call["output"]
            use = {**named, "name": call["name"], "input": decoded(call["arguments"])}
            said.append({"toolUse": use})
            content = [{"text": output if output.strip() else FILLER}]
            results.append({"toolResult": {**named, "content": content}})
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]


def with_a_tool(request: Json) -> Json:
    """A conversation with tool calls is refused unless some tool is defined."""
    has_calls = any("toolUse" in block for turn in request["messages"] for block in turn["content"])
    if request.get("toolConfig") or not has_calls:
        return request
    return request | {"toolConfig": {"tools": [_NO_TOOL]}}
