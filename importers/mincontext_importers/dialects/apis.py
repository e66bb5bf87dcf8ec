"""Which API a call went to: by the request's shape, then the tracer's word, then the model."""

import re
from typing import Any

from mincontext_core.apis.detection import api_of_model, are_items, evident_api, is_message
from mincontext_core.base.records import Api
from mincontext_importers.dialects.attributes import echoed_fields, invocation_parameters
from mincontext_importers.dialects.gemini import is_content
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.dialects.replies import (
    FAKE_RESPONSE_ID,
    framework_metadata,
    raw_output,
    response_id,
)
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, as_name, first

_PROVIDER_KEYS = (
    *("ai.model.provider", "gen_ai.provider.name", "gen_ai.system", "llm.system", "llm.provider"),
)
_CUT_RESPONSE = re.compile(r'\{\s*"id":\s*"resp_')
KEYED: tuple[Api, ...] = ("gemini", "bedrock-converse")
"""The APIs whose parts are named by their keys, and whose settings have an object of their own."""


def api_of(
    prompt: RecordedPrompt, spans: list[Span], model: str | None, told: list[Api | None]
) -> Api:
    """`told` has the API that each span's tracer implies."""
    if _is_responses(prompt, spans) or ("openai-responses" in told and not prompt.is_request):
        return "openai-responses"
    if "anthropic_version" in prompt.fields:
        return "anthropic-messages"
    if told[0] and told[0] != "openai-chat" and not prompt.is_request:
        return told[0]
    # A custom span may have a `system` argument whatever it calls.
    shape = {key: value for key, value in prompt.fields.items() if key != "system"}
    evident = evident_api({**(shape if prompt.is_request else {}), "messages": prompt.messages})
    # Frameworks record tools and calls in OpenAI's form for every provider.
    if evident and (prompt.is_request or evident == "anthropic-messages"):
        return evident
    is_completion = any("choices" in as_dict(raw_output(span)) for span in spans)
    is_chat = is_completion or "openai-chat" in told or str(model).startswith("gpt-")
    if provider := provider_of(spans):
        api = api_of_provider(provider, model, spans)
        # The clouds have routes for Chat Completions too.
        return "openai-chat" if api in KEYED and (is_chat or prompt.is_request) else api
    if evident and all(map(is_message, prompt.messages)):
        return evident
    if is_chat:
        return "openai-chat"
    if "contents" in prompt.fields or all(map(is_content, prompt.messages)):
        return "gemini"
    if evident == "bedrock-converse" and (not model or api_of_model(model) == evident):
        return evident
    has_own_system = prompt.fields.keys() >= {"system", "max_tokens"}
    is_anthropic = has_own_system or str(model).startswith("claude")
    return "anthropic-messages" if is_anthropic else "openai-chat"


def api_of_provider(provider: str, model: str | None, spans: list[Span]) -> Api:
    is_claude = "claude" in str(model)
    if "anthropic" in provider:
        return "anthropic-messages"
    if re.search("bedrock|aws", provider):
        routes = (
            s.attributes.get("rpc.method") or invocation_parameters(s).get("_type") for s in spans
        )
        invokes = any(re.match("InvokeModel|amazon_bedrock_chat", str(route)) for route in routes)
        return "anthropic-messages" if invokes and is_claude else "bedrock-converse"
    if re.search("google|gemini|gcp|vertex", provider):
        is_own = not model or re.search("gem(ini|ma)|endpoints/|tunedModels/", model)
        return "anthropic-messages" if is_claude else "gemini" if is_own else "openai-chat"
    return "openai-chat"


def _is_responses(prompt: RecordedPrompt, spans: list[Span]) -> bool:
    if prompt.is_request:
        return "messages" not in prompt.fields
    return (
        are_items(prompt.messages)
        or (prompt.fields.keys() >= {"input", "tools"})
        or any(map(_has_item_ids, prompt.messages))
        or any(map(used_responses, spans))
    )


def _has_item_ids(message: Any) -> bool:
    """LangChain keeps the items of a Responses reply as the parts of one message."""
    content = (unwrapped(message) or {}).get("content")
    parts = content if isinstance(content, list) else ()
    return any(str(as_dict(part).get("id")).startswith(("msg_", "rs_", "fc_")) for part in parts)


def provider_of(spans: list[Span]) -> str:
    names = (
        first(span.attributes, *_PROVIDER_KEYS)
        or span.metadata.get("ls_provider")
        or span.parameters.get("_type")
        for span in spans
    )
    return (as_name(next(filter(None, names), None)) or "").lower()


def used_responses(span: Span) -> bool:
    attributes, output = span.attributes, raw_output(span)
    if FAKE_RESPONSE_ID in (as_dict(output).get("id"), span.metadata.get("id")):
        return False
    settings = {**as_dict(span.metadata.get("ls_invocation_params")), **span.parameters}
    return bool(
        attributes.get("openai.api.type") == "responses"
        or str(attributes.get("ai.model.provider") or span.name).endswith(".responses")
        or settings.get("use_responses_api")
        or echoed_fields(span)
        or str(response_id(span)).startswith("resp_")
        or (isinstance(output, str) and _CUT_RESPONSE.match(output))
        or "response"
        in (as_dict(output).get("object"), framework_metadata(as_dict(output)).get("object"))
        or are_items(as_list(output) or [output])
        or _has_item_ids(output)
    )
