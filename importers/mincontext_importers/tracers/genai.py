"""OpenTelemetry's own instrumentations, and tracers that follow its GenAI conventions."""

from dataclasses import replace
from typing import Any, ClassVar

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.apis import provider_of
from mincontext_importers.dialects.attributes import with_blocks
from mincontext_importers.dialects.conventions import has_content, is_message_event
from mincontext_importers.dialects.converse import is_block
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.loss import AGAIN, Cause
from mincontext_importers.dialects.parameters import without_sampling
from mincontext_importers.dialects.parts import is_result
from mincontext_importers.dialects.serialized import with_parts
from mincontext_importers.spans.values import as_dict, as_list, without_nulls
from mincontext_importers.tracers.profile import ABOUT_TOOLS, Profile

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


_OPENLLMETRY_CALLS = ("openai.chat", "openai.response", "anthropic.chat")
_LOST_ON_CLOUDS: dict[Api, list[str]] = {
    "gemini": ["thinking", "cachedContent"],
    "bedrock-converse": ["top_k", "thinking"],
}
_OFFICIAL = (
    *("opentelemetry.instrumentation.genai.", "opentelemetry.instrumentation.openai_v2"),
    *("opentelemetry.instrumentation.google_genai", "opentelemetry.util.genai"),
    "opentelemetry.instrumentation.botocore",
)


class GenAi(Profile):
    title = "OpenTelemetry's own instrumentations"
    remarks = (
        "The output schema, `strict`, image `detail`, thought signatures, Gemini's cached content, "
        "files given by URL on Responses, Anthropic's `search_result` blocks. With one event for "
        "each message: the tools and `max_completion_tokens`, and everything unless logs are "
        "exported"
    )
    marks: ClassVar[tuple[str, ...]] = (
        "gen_ai.request.model",
        "gen_ai.operation.name",
        "gen_ai.input.messages_ref",
    )
    loses = (*ABOUT_TOOLS, "reasoning_effort", "previous_response_id")
    switches: ClassVar[dict[Cause, str]] = {
        "capture": "Either content capture was off, or the content went to log records that are "
        f"not in this trace. Set {CAPTURE}=SPAN_ONLY (for the official instrumentations `true` "
        "means off)",
        "content": f"Set {CAPTURE}",
        "parts": "opentelemetry-instrumentation-openai-v2 does that to content that is a list of "
        "parts: move to its successor, -genai-openai,",
    }

    def is_known(self, prompt: RecordedPrompt) -> bool:
        return self.span.scope.startswith(_OFFICIAL)

    def switch(self, cause: Cause) -> str | None:
        # Without a scope, these are the likeliest of all that follow the conventions.
        may_be_official = not self.span.scope or self.span.scope.startswith(_OFFICIAL)
        return super().switch(cause) if may_be_official else None

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        # opentelemetry-instrumentation-openai-v2 misses max_completion_tokens.
        lost, is_old = [*self.loses], "gen_ai.system" in self.span.attributes
        if is_old and api == "openai-chat":
            lost.append("max_tokens")
        if any(is_message_event(event.name) for event in self.span.events):
            lost.append("tools")
        return lost + _LOST_ON_CLOUDS.get(api, [])

    def prompt(self) -> RecordedPrompt:
        prompt = super().prompt()
        # botocore's has an event for each tool result, and then the message that holds them all.
        if prompt.form == "events" and self.span.attributes.get("gen_ai.system") == "aws.bedrock":
            prompt.messages = [*map(with_parts, prompt.messages)]
            others = (m for m in prompt.messages if m["event.name"] != "gen_ai.tool.message")
            if any(map(is_result, (p for m in prompt.messages for p in as_list(m.get("content"))))):
                prompt.messages = [*others]
        return prompt

    def remedy(self, cause: Cause) -> str:
        if cause == "capture" and (file := self.span.attributes.get("gen_ai.input.messages_ref")):
            return (
                f"It was uploaded to {str(file)[:200]!r} and is not in the trace. Unset "
                f"OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK, set {CAPTURE}=SPAN_ONLY, {AGAIN}."
            )
        return super().remedy(cause)


class AnthropicSdk(Profile):
    title = "The Anthropic SDK's own spans"
    remarks = "Images, documents, search results, hosted tools' calls"
    marks = ("anthropic.message.stop_reason", "anthropic.content.truncated")
    loses = ("tools", *GenAi.loses)
    adds = ("thinking",)
    switches: ClassVar = {"capture": "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"}

    def prompt(self) -> RecordedPrompt:
        if str(self.span.attributes.get("anthropic.content.truncated")).lower() == "true":
            raise InputError(
                "The Anthropic SDK truncated its prompt, starting with the system prompt. Raise "
                f"ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES {AGAIN}."
            )
        return super().prompt()


class OpenLlmetry(Profile):
    title = "OpenLLMetry"
    remarks = (
        "`n`, the output schema's name and `strict`, speakers' names, custom tools and their "
        "calls, reasoning items. On Responses also `temperature` and `previous_response_id`, and "
        "in 0.46 tool calls. Its instrumentations of other clients than OpenAI's and Anthropic's "
        "lose more, and are read as if they had no profile"
    )
    scopes: ClassVar[tuple[str, ...]] = tuple(
        f"opentelemetry.instrumentation.{name}"
        for name in (
            "openai.",
            "anthropic",
            "langchain",
            "bedrock",
            "google_generativeai",
            "vertexai",
        )
    )
    marks = ("llm.request.type", "gen_ai.is_streaming")
    loses = ("seed", "stop", "max_tokens", "top_k", "thinking", *ABOUT_TOOLS)
    switches: ClassVar = {
        "capture": "Remove TRACELOOP_TRACE_CONTENT=false",
        "tool_turns": "OpenLLMetry before 0.55 loses them on the Responses API. Upgrade it",
    }

    def matches(self) -> bool:
        return self.span.name in _OPENLLMETRY_CALLS or super().matches()

    def is_known(self, prompt: RecordedPrompt) -> bool:
        if self.span.scope:
            return self.span.scope.startswith(self.scopes[:3])
        return self.span.name in _OPENLLMETRY_CALLS

    def switch(self, cause: Cause) -> str | None:
        # Other tracers have copied its attributes.
        is_own = not self.span.scope or self.span.scope.startswith("opentelemetry.instrumentation.")
        return super().switch(cause) if is_own else None

    def prompt(self) -> RecordedPrompt:
        prompt = super().prompt()
        if self.span.attributes.get("gen_ai.provider.name") == "aws.bedrock":
            return _with_converse_blocks(prompt)
        is_indexed = "gen_ai.operation.name" not in self.span.attributes
        if is_indexed and prompt.form == "value" and not prompt.is_request:
            # Langfuse gathers the numbered attributes into one value, holes included.
            messages = [with_blocks(as_dict(message)) for message in prompt.messages]
            return replace(prompt, messages=messages, form="indexed")
        return prompt

    def api(self, prompt: RecordedPrompt) -> Api | None:
        apis: dict[str, Api] = {"openai.response": "openai-responses", "openai.chat": "openai-chat"}
        return apis.get(self.span.name)

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        lost = super().unrecorded(request, api)
        if api == "openai-responses":
            lost += ["temperature", "response_format", "previous_response_id"]
        return lost

    def remedy(self, cause: Cause) -> str:
        if cause == "capture" and has_content(self.span):
            return (
                "Its reply was, as happens with OpenLLMetry when a prompt has an inline image: "
                f"instrument it with upload_base64_image=None {AGAIN}."
            )
        return super().remedy(cause)


def _with_converse_blocks(prompt: RecordedPrompt) -> RecordedPrompt:
    """It writes a cache point as a text of null, and any block that is no text as JSON text."""

    def parts(recorded: list[Json]) -> list[Json]:
        kept = (part for part in recorded if part != {"type": "text", "content": None})
        return [
            b if is_block(b := as_dict(p.get("content"))) and "text" not in b else p for p in kept
        ]

    messages = [{**m, "parts": parts(m["parts"])} if "parts" in m else m for m in prompt.messages]
    system = parts(prompt.system) if isinstance(prompt.system, list) else prompt.system
    return replace(prompt, messages=messages, system=system)


class VercelAi(Profile):
    title = "Vercel AI SDK"
    remarks = "Provider options, such as `instructions`. Version 7 follows the GenAI conventions"
    marks = ("ai.operationId",)
    loses = ("parallel_tool_calls", "reasoning_effort", "thinking", "previous_response_id")
    switches: ClassVar = {"capture": "Remove `recordInputs: false` from the telemetry settings"}

    def matches(self) -> bool:
        # Version 7 calls its scope gen_ai.
        return super().matches() or self.span.scope == "gen_ai" or self._is_on_langsmith()

    def is_known(self, prompt: RecordedPrompt) -> bool:
        return not self._is_on_langsmith()

    def _is_on_langsmith(self) -> bool:
        return self.span.metadata.get("ls_integration") == "vercel-ai-sdk-telemetry"

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        is_genai = "ai.operationId" not in self.span.attributes
        return [*self.loses, "tool_choice"] if is_genai else [*self.loses]

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        given = super().parameters(fields, model, lost)
        if not (provider_of([self.span]) or self.span.name).startswith(("openai", "azure")):
            return given
        return without_sampling(without_nulls({**given, "top_k": None}), model, lost)
