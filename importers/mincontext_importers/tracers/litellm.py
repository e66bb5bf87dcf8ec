"""LiteLLM records a request in Chat Completions' form, before it rewrites it for a provider."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.apis import api_of_provider, provider_of
from mincontext_importers.dialects.attributes import requested_model
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.parameters import parameter_sources, recorded_parameters
from mincontext_importers.dialects.serialized import printed_value
from mincontext_importers.spans.values import under
from mincontext_importers.tracers.profile import ABOUT_TOOLS, Profile

_ROUTES = (
    *("openai/responses", "bedrock/converse", "bedrock/invoke", "openai", "azure", "azure_ai"),
    *("anthropic", "gemini", "vertex_ai", "bedrock", "openrouter", "hosted_vllm", "ollama"),
    *("ollama_chat", "groq", "mistral", "deepseek", "together_ai", "fireworks_ai", "xai"),
    "litellm_proxy",
)


def without_route(model: str) -> str:
    """A name such as `openai/gpt-4.1` starts with the provider, which is not sent."""
    return next((model[len(r) + 1 :] for r in _ROUTES if model.startswith(f"{r}/")), model)


class LiteLlm(Profile):
    title = "LiteLLM"
    remarks = (
        "Those only with its own `otel` callback, where the span `raw_gen_ai_request` is missing. "
        "A request to another API than Chat Completions is rewritten by our rules, and not by its "
        "own"
    )
    marks = ("litellm.call_id", "litellm.trace_id")
    scopes = ("litellm", "openinference.instrumentation.litellm")
    loses = ("stop", "seed", *ABOUT_TOOLS, "response_format", "reasoning_effort", "thinking")
    switches: ClassVar = dict.fromkeys(
        ("capture", "masked"), "Unset LiteLLM's turn_off_message_logging"
    )

    def matches(self) -> bool:
        names = ["litellm_request"]
        if "llm.invocation_parameters" in self.span.attributes:  # OpenInference traces it.
            names += ["completion", "acompletion"]
        return super().matches() or self.span.name in names or self.span.name.startswith("litellm-")

    def model(self, recorded: str) -> str:
        return without_route(recorded)

    def api(self, prompt: RecordedPrompt) -> Api | None:
        spans = [self.span]
        return api_of_provider(provider_of(spans), requested_model(spans), spans)

    def gemini_response(self, text: str) -> Json:
        return super().gemini_response(text) or {"content": text}

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        return recorded_parameters(fields, *parameter_sources(self.span), self._raw_request())

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        is_whole = "llm.invocation_parameters" in self.span.attributes or self._raw_request()
        return [] if is_whole and api == "openai-chat" else [*self.loses]

    def doubts(self, prompt: RecordedPrompt, request: Json, api: Api) -> Iterator[str]:
        if api != "openai-chat":
            yield f"LiteLLM rewrote this request for {api}, which may differ in details from ours."

    def switch(self, cause: Any) -> str | None:
        is_openinference = self.span.scope.startswith("openinference")
        return None if is_openinference else super().switch(cause)

    def _raw_request(self) -> Json:
        """A child span has the body's fields as Python prints them, mixed with the reply's."""
        fields: Json = {}
        for child in self.span.children():
            raw = under(child.attributes, "llm") if child.name == "raw_gen_ai_request" else {}
            for key, value in raw.items():
                with suppress(ValueError):
                    value = printed_value(value) if isinstance(value, str) else value
                fields[key.partition(".")[2]] = value
        fields.pop("service_tier", None)
        return fields
