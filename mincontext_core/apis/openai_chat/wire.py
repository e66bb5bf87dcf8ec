"""Chat Completions on the wire."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mincontext_core.apis.clouds import cloud_keys, is_entra_token, is_on_azure, variable
from mincontext_core.apis.wire import (
    CLAUDE_MARK,
    Place,
    Wire,
    bearer,
    call_of,
    dicts_in,
    joined,
    reply_of,
    routed,
    without_marks,
)
from mincontext_core.base.jsontext import Json

_REFUSES_MAX_TOKENS = re.compile(r"(ft:)?(o\d|gpt-([5-9]|[12]\d)\b)")
_GPT_NUMBER = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_AZURE_URL = "AZURE_OPENAI_ENDPOINT"
_AZURE_KEYS = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")


class OpenAIWire(Wire):
    """What OpenAI's two APIs share."""

    key_variables, url_variable = ("OPENAI_API_KEY",), "OPENAI_BASE_URL"
    vendor_url = "https://api.openai.com/v1"

    def cloud_urls(self) -> dict[str, str | None]:
        azure = variable(_AZURE_URL)
        return {
            _AZURE_URL: azure and routed(azure, "/openai/v1", "/openai"),
            "AWS_BEDROCK_BASE_URL": variable("AWS_BEDROCK_BASE_URL"),
        }

    def keys_for(self, base_url: str) -> tuple[str, ...]:
        keys = _AZURE_KEYS if is_on_azure(base_url, _AZURE_URL) else cloud_keys(base_url)
        # The clouds' guides put their key in OpenAI's variable, beside a URL that the user names.
        is_a_clouds_own = keys and base_url in self.cloud_urls().values()
        return keys if is_a_clouds_own else (*keys, *self.key_variables)

    def headers(self, base_url: str, key: str, request: Json) -> dict[str, str]:
        if key and is_on_azure(base_url, _AZURE_URL) and not is_entra_token(key):
            return {"api-key": key}
        return bearer(key)

    def cache_mark(self, request: Json) -> Json | None:
        return _BREAKPOINT if charges_for_writes(str(request.get("model"))) else None

    def unmarked(self, request: Json) -> Json:
        return without_marks(request, *_BREAKPOINT, *CLAUDE_MARK, "prompt_cache_options")

    def with_marks(self, request: Json, mark: Json, places: Iterable[Place]) -> Json:
        marked = super().with_marks(request, mark, places)
        # Otherwise a prompt that is sent only once would pay for a write too.
        explicit = {"prompt_cache_options": {"mode": "explicit"}}
        return {**marked, **explicit} if mark == _BREAKPOINT else marked

    def usage(self, body: Json) -> Json:
        used = body["usage"]
        details = used.get("prompt_tokens_details") or used.get("input_tokens_details") or {}
        read, written = used.get("cache_read_input_tokens"), used.get("cache_creation_input_tokens")
        prompt = used.get("prompt_tokens") or used.get("input_tokens") or 0
        said = used.get("completion_tokens") or used.get("output_tokens") or 0
        return {
            "prompt_tokens": prompt,
            # Gemini and xAI count thinking only in the total, and bill it as output.
            "completion_tokens": max(said, (used.get("total_tokens") or 0) - prompt),
            "tier": body.get("service_tier"),
            "cache_read_tokens": read or details.get("cached_tokens"),
            "cache_write_tokens": written or details.get("cache_write_tokens"),
        }


class ChatWire(OpenAIWire):
    turns_key, choices_key = "messages", "n"
    prompt_keys = ("messages", "tools", "functions")
    limit_keys = ("max_tokens", "max_completion_tokens")

    def url(self, base_url: str, model: str) -> str:
        return routed(base_url, "/chat/completions")

    def body(self, base_url: str, request: Json) -> Json:
        return with_accepted_limit(request)

    def cache_mark(self, request: Json) -> Json | None:
        """Gateways pass Claude's mark on. The application's own shows it behind any name."""
        had_marks = without_marks(request, *CLAUDE_MARK) != request
        is_claude = had_marks or "claude" in str(request.get("model")).lower()
        return super().cache_mark(request) or (CLAUDE_MARK if is_claude else None)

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
        arguments = made.get("arguments", made.get("input", {}))
        return {**call_of(call.get("id"), made["name"], arguments), "signature": signature_of(call)}

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "messages": [{"role": "user", "content": text}]}

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        if turn.get("tool_call_id"):
            yield turn["tool_call_id"], {"output": turn.get("content")}
        for call in dicts_in(turn.get("tool_calls")):
            if isinstance(call.get("function"), dict):
                yield call.get("id"), call["function"]

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        made = [tool_call(c["id"], c["name"], c["arguments"], c.get("signature")) for c in calls]
        return [
            {"role": "assistant", "content": text or None, "tool_calls": made},
            *({"role": "tool", "tool_call_id": c["id"], "content": c["output"]} for c in calls),
        ]


def tool_call(call_id: str, name: str, arguments: Any, signature: str | None = None) -> Json:
    function = {"name": name, "arguments": call_of(call_id, name, arguments)["arguments"]}
    call = {"id": call_id, "type": "function", "function": function}
    return with_signature(call, signature) if signature else call


def signature_of(call: Json) -> str | None:
    """Gemini's thought signature, where its compatible route has it."""
    try:
        return str(call["extra_content"]["google"]["thought_signature"] or "") or None
    except (LookupError, TypeError):
        return None


def with_signature(call: Json, signature: str) -> Json:
    return {**call, "extra_content": {"google": {"thought_signature": signature}}}


def charges_for_writes(model: str) -> bool:
    """GPT models from 5.6 on do, and cache only up to a mark. Earlier ones cache any prefix."""
    number = _GPT_NUMBER.search(model)
    return bool(number and (int(number[1]), int(number[2] or 0)) >= (5, 6))


def with_accepted_limit(request: Json) -> Json:
    """OpenAI's reasoning models take the token limit only as max_completion_tokens."""
    if "max_tokens" not in request or not _REFUSES_MAX_TOKENS.match(str(request.get("model"))):
        return request
    return with_new_limit_name(request)


def with_new_limit_name(request: Json) -> Json:
    return {re.sub("^max_tokens$", "max_completion_tokens", k): v for k, v in request.items()}
