"""Chat Completions on the wire."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from mincontext_core.apis.wire import Wire, call_of, dicts_in, joined, reply_of, routed
from mincontext_core.base.jsontext import Json


class OpenAIWire(Wire):
    """What OpenAI's two APIs share."""

    key_variable, url_variable = "OPENAI_API_KEY", "OPENAI_BASE_URL"
    vendor_url = "https://api.openai.com/v1"

    def headers(self, url: str, key: str, request: Json) -> dict[str, str]:
        if key and (urlsplit(url).hostname or "").endswith(".azure.com"):
            return {"api-key": key}
        return {"Authorization": f"Bearer {key}"} if key else {}

    def usage(self, body: Json) -> Json:
        used = body["usage"]
        details = used.get("prompt_tokens_details") or used.get("input_tokens_details") or {}
        read, written = used.get("cache_read_input_tokens"), used.get("cache_creation_input_tokens")
        return {
            "prompt_tokens": used.get("prompt_tokens") or used.get("input_tokens"),
            "completion_tokens": used.get("completion_tokens") or used.get("output_tokens"),
            "cache_read_tokens": read or details.get("cached_tokens"),
            "cache_write_tokens": written or details.get("cache_write_tokens"),
        }


class ChatWire(OpenAIWire):
    turns_key, choices_key = "messages", "n"
    prompt_keys = ("messages", "tools", "functions")
    limit_keys = ("max_tokens", "max_completion_tokens")

    def url(self, base_url: str, model: str) -> str:
        return routed(base_url, "/chat/completions")

    def is_response(self, body: Json) -> bool:
        return "choices" in body

    def replies(self, body: Json) -> list[Json]:
        return [self._reply(choice) for choice in body["choices"]]

    def _reply(self, choice: Json) -> Json:
        message, reason = choice["message"], choice.get("finish_reason")
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
        calls = map(self._call, [*(message.get("tool_calls") or ()), *legacy])
        return reply_of(joined(message.get("content")), calls, reason, message.get("refusal"))

    def _call(self, call: Json) -> Json:
        made = call.get("function") or call["custom"]
        return call_of(call.get("id"), made["name"], made.get("arguments", made.get("input", {})))

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "messages": [{"role": "user", "content": text}]}

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        if turn.get("tool_call_id"):
            yield turn["tool_call_id"], {"output": turn.get("content")}
        for call in dicts_in(turn.get("tool_calls")):
            if isinstance(call.get("function"), dict):
                yield call.get("id"), call["function"]

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        made = [tool_call(call["id"], call["name"], call["arguments"]) for call in calls]
        return [
            {"role": "assistant", "content": text or None, "tool_calls": made},
            *({"role": "tool", "tool_call_id": c["id"], "content": c["output"]} for c in calls),
        ]


def tool_call(call_id: str, name: str, arguments: Any) -> Json:
    function = {"name": name, "arguments": call_of(call_id, name, arguments)["arguments"]}
    return {"id": call_id, "type": "function", "function": function}
