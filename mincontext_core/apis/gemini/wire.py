"""Gemini on the wire."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from mincontext_core.apis.clouds import VERTEX_KEYS, cloud_of, is_on, variable, vertex_url
from mincontext_core.apis.wire import (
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


class GeminiWire(Wire):
    key_variables, url_variable = ("GOOGLE_API_KEY", "GEMINI_API_KEY"), "GOOGLE_GEMINI_BASE_URL"
    vendor_url = "https://generativelanguage.googleapis.com"
    turns_key = "contents"
    prompt_keys = ("systemInstruction", "system_instruction", "contents", "tools")
    limit_keys = ("maxOutputTokens", "max_output_tokens")

    def configured_url(self, key_variable: str | None = None) -> str | None:
        if not is_on("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"):
            return super().configured_url(key_variable)
        root, project = variable("GOOGLE_VERTEX_BASE_URL"), variable("GOOGLE_CLOUD_PROJECT")
        if not project:  # Vertex's express mode takes a key.
            return routed(root or "https://aiplatform.googleapis.com", "/v1beta1/publishers/google")
        return vertex_url(project, variable("GOOGLE_CLOUD_LOCATION") or "global", "v1beta1", root)

    def keys_for(self, base_url: str) -> tuple[str, ...]:
        return VERTEX_KEYS if cloud_of(base_url) == "vertex" else self.key_variables

    def url(self, base_url: str, model: str) -> str:
        # A trace names the model, so only its last two steps may reach the path.
        *steps, name = model.split("/")
        folder = steps[-1] if steps[-1:] in (["tunedModels"], ["endpoints"]) else "models"
        route = f"/{folder}/{quote(name, '@')}:generateContent"
        if cloud_of(base_url) == "vertex":
            owner = "" if folder == "endpoints" else "/publishers/google"
            return routed(base_url, owner + route, "/publishers/google")
        if re.search(r"/v\d\w*(/|$)", urlsplit(base_url).path):
            return routed(base_url, route)
        version = variable("GOOGLE_GENAI_API_VERSION") or "v1"
        return routed(base_url, f"/{'v1beta' if version == 'beta' else version}{route}")

    def headers(self, base_url: str, key: str, request: Json) -> dict[str, str]:
        return {"x-goog-api-key": key} if key and cloud_of(base_url) != "vertex" else bearer(key)

    def body(self, base_url: str, request: Json) -> Json:
        return without(request, "model")

    def is_response(self, body: Json) -> bool:
        return "candidates" in body or bool(field_of(body, "promptFeedback"))

    def replies(self, body: Json) -> list[Json]:
        if not body.get("candidates"):
            reason = field_of(field_of(body, "promptFeedback"), "blockReason")
            if not reason:
                raise LookupError("there is no candidate")
            return [reply_of("", [], "content_filter", f"The prompt was blocked: {reason}")]
        return [self._reply(candidate) for candidate in body["candidates"]]

    def _reply(self, candidate: Json) -> Json:
        parts = dicts_in(field_of(candidate.get("content"), "parts"))
        calls = [
            {
                **call_of(call.get("id"), call["name"], call.get("args") or {}),
                "signature": signature if isinstance(signature, str) else None,
            }
            for part in parts
            for call, signature in [
                (field_of(part, "functionCall"), field_of(part, "thoughtSignature"))
            ]
            if call
        ]
        # The API says that a candidate with no finish reason has not stopped.
        reason = field_of(candidate, "finishReason") or "unfinished"
        ending = "tool_calls" if calls and reason == "STOP" else getattr(reason, "value", reason)
        reply = reply_of(joined([part for part in parts if not part.get("thought")]), calls, ending)
        if reason == "CONTINUATION" and (token := field_of(candidate, "continuationToken")):
            reply["goes_on_with"] = {"continuationToken": token}
        return reply

    def usage(self, body: Json) -> Json:
        def count(*kinds: str) -> int:
            return sum(body["usageMetadata"].get(f"{kind}TokenCount") or 0 for kind in kinds)

        used = body["usageMetadata"]
        tier = str(used.get("serviceTier") or used.get("trafficType") or "").lower()
        grounds = (each.get("groundingMetadata") or {} for each in dicts_in(body.get("candidates")))
        queries = [len(each.get("webSearchQueries") or ()) for each in grounds]
        # Before Gemini 3, the fee is for a reply that searched, however often it did.
        is_per_reply = str(body.get("modelVersion")).startswith("gemini-2")
        return {
            "web_searches": sum(map(bool, queries)) if is_per_reply else sum(queries),
            "prompt_tokens": count("prompt", "toolUsePrompt"),
            "completion_tokens": count("candidates", "thoughts"),
            "cache_read_tokens": count("cachedContent"),
            "tier": tier.removeprefix("on_demand").strip("_") or None,
        }

    def question(self, model: str, text: str) -> Json:
        return {"model": model, "contents": [{"role": "user", "parts": [{"text": text}]}]}

    def settings_key(self, request: Json) -> str:
        return spelt(request, "generationConfig")

    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        for part in dicts_in(turn.get("parts")):
            if call := field_of(part, "functionCall"):
                yield pairing(call), call_of("", call.get("name", ""), call.get("args") or {})
            elif result := field_of(part, "functionResponse"):
                yield pairing(result), {"output": to_bytes(result.get("response")).decode()}

    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        said: list[Json] = [{"text": text}] if text else []
        results = []
        for call in calls:
            named = {**({"id": call["own_id"]} if call.get("own_id") else {}), "name": call["name"]}
            signed = {"thoughtSignature": call["signature"]} if call.get("signature") else {}
            said.append({"functionCall": {**named, "args": decoded(call["arguments"])}, **signed})
            results.append({"functionResponse": {**named, "response": as_response(call["output"])}})
        return [{"role": "model", "parts": said}, {"role": "user", "parts": results}]


def camel(name: str) -> str:
    return re.sub("_([a-z])", lambda letter: letter[1].upper(), name)


def spelt(holder: Any, name: str) -> str:
    """The API takes its keys in camel or snake case, and its SDK sends both."""
    keys = holder if isinstance(holder, dict) and name not in holder else ()
    return next((key for key in keys if camel(key) == name), name)


def field_of(holder: Any, name: str) -> Any:
    return holder.get(spelt(holder, name)) if isinstance(holder, dict) else None


def pairing(call_or_result: Json) -> Any:
    """Without ids, calls of one function are answered in their order."""
    return call_or_result.get("id") or call_or_result.get("name")


def as_response(output: str) -> Json:
    value = decoded(output) if output.lstrip().startswith("{") else None
    return value if isinstance(value, dict) else {"output": output}


def gemini_number(model: str) -> float:
    """Such as 2.5, and 0 for another model. An alias stands for the latest."""
    if number := re.search(r"gemini-(\d+(?:\.\d+)?)", model):
        return float(number[1])
    return float("inf") if re.search("gemini-.*latest", model) else 0


def ignores_temperature(model: str) -> bool:
    return gemini_number(model) >= 3.6 or "gemini-3.5-flash-lite" in model
