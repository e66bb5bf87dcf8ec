"""Anthropic Messages on the wire."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from mincontext_core.apis.clouds import (
    BEDROCK_KEYS,
    CLAUDE_ON_AWS,
    aws_region,
    bedrock_url,
    claude_on_aws_url,
    claude_on_google_url,
    cloud_keys,
    cloud_of,
    is_entra_token,
    is_on,
    is_on_azure,
    variable,
    vertex_url,
)
from mincontext_core.apis.wire import (
    CLAUDE_MARK,
    Wire,
    bearer,
    call_of,
    dicts_in,
    joined,
    reply_of,
    routed,
    without,
)
from mincontext_core.base.jsontext import Json, decoded

_VERSION = "2026-10-21"
_IN_HEADERS = {
    "betas": "anthropic-beta",
    "workspace_id": "anthropic-workspace-id",
    "user_profile_id": "anthropic-user-profile-id",
}
_FOUNDRY_URL = "ANTHROPIC_FOUNDRY_BASE_URL"
_CLAUDE_NUMBER = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:-(\d\d?))?(?!\d)")


class MessagesWire(Wire):
    key_variables, url_variable = (
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
    )
    vendor_url = "https://api.anthropic.com"
    turns_key = "messages"
    prompt_keys = ("system", "messages", "tools")
    limit_keys = ("max_tokens",)
    marked_keys, question_limit = ("tools", "system"), 4096

    def configured_url(self, key_variable: str | None = None) -> str | None:
        # Bedrock's token serves other APIs too, so it counts only if nothing else is set.
        bedrock = bedrock_url(aws_region()) if variable(*BEDROCK_KEYS) else None
        bedrock = bedrock and routed(bedrock, "/model")
        is_named = key_variable in BEDROCK_KEYS and not any(self.cloud_urls().values())
        return (bedrock if is_named else super().configured_url(key_variable)) or bedrock

    def cloud_urls(self) -> dict[str, str | None]:
        project, region = variable("ANTHROPIC_VERTEX_PROJECT_ID"), variable("CLOUD_ML_REGION")
        vertex_root, resource = map(
            variable, ("ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE")
        )
        bedrock, bedrock_name = variable("ANTHROPIC_BEDROCK_BASE_URL"), "ANTHROPIC_BEDROCK_BASE_URL"
        if not bedrock and is_on("CLAUDE_CODE_USE_BEDROCK"):
            bedrock, bedrock_name = bedrock_url(aws_region()), "CLAUDE_CODE_USE_BEDROCK"
        return {
            "ANTHROPIC_VERTEX_PROJECT_ID": project
            and region
            and vertex_url(project, region, "v1", vertex_root),
            bedrock_name: bedrock and routed(bedrock, "/model"),
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": variable("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
            "ANTHROPIC_FOUNDRY_RESOURCE": resource
            and f"https://{resource}.services.ai.azure.com/anthropic",
            _FOUNDRY_URL: variable(_FOUNDRY_URL),
            "ANTHROPIC_AWS_WORKSPACE_ID": claude_on_aws_url(),
            "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": claude_on_google_url(),
        }

    def keys_for(self, base_url: str) -> tuple[str, ...]:
        if is_on_azure(base_url, _FOUNDRY_URL):
            return ("ANTHROPIC_FOUNDRY_API_KEY",)
        return cloud_keys(base_url) or self.key_variables

    def url(self, base_url: str, model: str) -> str:
        cloud = cloud_of(base_url)
        if cloud == "bedrock":
            return routed(base_url, f"/model/{quote(model, ':')}/invoke", "/model")
        if cloud == "vertex":
            return routed(base_url, f"/publishers/anthropic/models/{quote(model, '@')}:rawPredict")
        return routed(base_url, "/v1/messages", "/messages", "/v1")

    def headers(self, base_url: str, key: str, request: Json) -> dict[str, str]:
        cloud, headers = cloud_of(base_url), bearer(key)
        if cloud == "bedrock":
            return headers
        for field, name in _IN_HEADERS.items():
            if value := request.get(field):
                text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
                headers[name] = quote(text, ",")
        if cloud != "vertex":
            headers["anthropic-version"] = "2023-06-01" if _samples(request) else _VERSION
        if cloud == CLAUDE_ON_AWS and (workspace := variable("ANTHROPIC_AWS_WORKSPACE_ID")):
            headers["anthropic-workspace-id"] = workspace
        if not key or key == variable("ANTHROPIC_AUTH_TOKEN") or is_entra_token(key):
            return headers
        if cloud == CLAUDE_ON_AWS or is_on_azure(base_url, _FOUNDRY_URL):
            return {**without(headers, "Authorization"), "x-api-key": key}
        # Some compatible servers read only this header, and others, such as vLLM, only the first.
        if not cloud and not base_url.startswith(self.vendor_url):
            headers["x-api-key"] = key
        return headers

    def body(self, base_url: str, request: Json) -> Json:
        cloud, body = cloud_of(base_url), without(request, "anthropic_version", *_IN_HEADERS)
        if cloud not in ("bedrock", "vertex"):
            return body
        earlier = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}[cloud]
        is_earlier = _samples(request) or request.get("anthropic_version") == earlier
        if cloud == "bedrock":
            number = _CLAUDE_NUMBER.search(str(request.get("model")))
            is_earlier |= not number or (int(number[1]), int(number[2] or 0)) < (4, 7)
            moved = {"betas": "anthropic_beta", "user_profile_id": "user_profile_id"}
            body |= {name: request[field] for field, name in moved.items() if request.get(field)}
        return {**without(body, "model"), "anthropic_version": earlier if is_earlier else _VERSION}

    def cache_mark(self, request: Json) -> Json:
        return CLAUDE_MARK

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
            "tier": used.get("speed"),
            "cache_read_tokens": read,
            "cache_write_tokens": written,
            "web_searches": (used.get("server_tool_use") or {}).get("web_search_requests"),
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


def _samples(request: Json) -> bool:
    """The newer version of the API has no sampling parameters."""
    return any(name in request for name in ("temperature", "top_p", "top_k"))
