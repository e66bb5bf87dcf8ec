"""OpenInference's instrumentations, and the frameworks that have no more than a quirk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.attributes import invocation_parameters
from mincontext_importers.dialects.gemini import with_roles
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.loss import AGAIN, Cause
from mincontext_importers.dialects.replies import raw_output
from mincontext_importers.spans.values import as_dict, as_list
from mincontext_importers.tracers.profile import ABOUT_TOOLS, MAY_BE_RESPONSES, USUAL, Profile

_CLIENT_CALLS = ("ChatCompletion", "Response", "Messages", "GenerateContent", "bedrock.")
_SWITCHES: dict[Cause, str] = {
    "capture": "Unset the OPENINFERENCE_HIDE_* variables",
    "media": "Raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH",
}
_AGENTS = "openinference.instrumentation.openai_agents"
_BEDROCK = ("top_p", "top_k", "thinking")
_CLIENTS = tuple(
    f"openinference.instrumentation.{name}"
    for name in ("openai", "anthropic", "google_genai", "bedrock")
)


class OpenInference(Profile):
    title = "OpenInference for OpenAI, Anthropic, Gemini and Bedrock"
    remarks = (
        "`extra_body`, images over 32,000 characters, Bedrock's `toolChoice` and cache points in "
        "the system prompt"
    )
    marks: ClassVar[tuple[str, ...]] = ("llm.invocation_parameters",)

    def is_known(self, prompt: RecordedPrompt) -> bool:
        if type(self) is not OpenInference:
            return True
        if self.span.scope:
            return self.span.scope in _CLIENTS
        # Phoenix keeps no scope. Only a client's instrumentation has the whole request.
        return prompt.is_request or self.span.name.startswith(_CLIENT_CALLS)

    def prompt(self) -> RecordedPrompt:
        # Gemini's SDK can run a whole tool loop in one call, and returns the last request's turns.
        turns = as_dict(raw_output(self.span)).get("automatic_function_calling_history")
        if not as_list(turns):
            return super().prompt()
        warning = "This span covers a whole tool loop, of which the last request is taken."
        prompt = super().prompt()
        return replace(
            prompt,
            messages=with_roles(as_list(turns)),
            is_last_of_loop=True,
            warnings=[*prompt.warnings, warning],
        )

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        if api != "bedrock-converse":
            return [*self.loses]
        # The system prompt is only among the numbered messages, which Langfuse does not keep.
        is_numbered = "llm.input_messages.0.message.role" in self.span.attributes
        lost = [*self.loses, "tool_choice"]
        return lost if is_numbered else [*lost, "system"]

    def switch(self, cause: Cause) -> str | None:
        # The frameworks that derive from this class are traced in other ways too.
        is_own = "llm.invocation_parameters" in self.span.attributes
        return super().switch(cause) or (_SWITCHES.get(cause) if is_own else None)


class LangChain(OpenInference):
    title = "LangChain and LangGraph"
    remarks = (
        "Those only on Langfuse, with `n` and `instructions`, and there the tools in JavaScript; "
        "with its SDK 3, speakers' names and calls whose arguments do not parse. Elsewhere "
        "`ChatAnthropic(stop=...)`, the strict form of an output schema, and the tools in "
        "LangSmith's CLI export"
    )
    loses = ("seed", "top_k", *ABOUT_TOOLS, "response_format", "reasoning_effort", "thinking")
    switches: ClassVar = dict.fromkeys(
        ("history", "calls"),
        "The provider held the earlier turns, or Langfuse's SDK 3 dropped a call whose arguments "
        "do not parse. Send the whole history, or upgrade that SDK,",
    )

    def matches(self) -> bool:
        # LangSmith's wrappers and its Agents SDK processor borrow LangChain's metadata.
        metadata = self.span.metadata
        is_borrowed = metadata.get("ls_method") == "traceable" or "openai_span_id" in metadata
        has_metadata = bool(metadata.get("ls_model_type")) and not is_borrowed
        return has_metadata or "_type" in invocation_parameters(self.span)

    def is_known(self, prompt: RecordedPrompt) -> bool:
        # Other exporters to LangSmith write its metadata too, but not its parameters.
        return bool(self.span.attributes or "_type" in self.span.parameters)

    def prompt(self) -> RecordedPrompt:
        # On Langfuse its messages can look like an API's, with fields that it never sends.
        return replace(super().prompt(), may_be_verbatim=False)

    def gemini_response(self, text: str) -> Json:
        return as_dict(text) or {"output": text}

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        kind = invocation_parameters(self.span).get("_type")
        if not kind:
            return [*self.loses]
        # An integration that does not even record its model here records none of its settings.
        if invocation_parameters(self.span).keys() <= {"_type", "stop", "tools"}:
            return [*USUAL, *self.loses]
        # Of its settings, ChatBedrockConverse records only the temperature, the limit and `stop`.
        if "bedrock" in str(kind):
            return [*_BEDROCK]
        return ["stop"] if kind == "anthropic-chat" else []

    def doubts(self, prompt: RecordedPrompt, request: Json, api: Api) -> Iterator[str]:
        # Only LangSmith, whose runs have no attributes, keeps how the model was set up.
        is_openai = self.span.metadata.get("ls_provider") in ("openai", "azure")
        if self.span.error and api == "openai-chat" and is_openai and self.span.attributes:
            yield MAY_BE_RESPONSES


class OpenAiAgents(OpenInference):
    title = "OpenAI Agents SDK"
    remarks = (
        "The requested model name, and parameters that the reply does not echo. On Chat, the tools "
        "and the output schema"
    )

    def matches(self) -> bool:
        is_marked = self.span.scope == _AGENTS or "openai_span_id" in self.span.metadata
        return is_marked or self._is_chat() or self._is_responses() or self._failed()

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        lost = ["tools"] if self._is_chat() else []
        if "openai_span_id" in self.span.metadata:  # LangSmith's processor traces it.
            lost.append("response_format")
        elif "llm.invocation_parameters" not in self.span.attributes:
            lost += USUAL
        return lost

    def remedy(self, cause: Cause) -> str:
        if cause == "capture" and self._failed():
            return (
                "The call failed, and the OpenAI Agents SDK then records no prompt. Trace the "
                f"OpenAI client as well {AGAIN}."
            )
        return super().remedy(cause)

    def _is_chat(self) -> bool:
        given = invocation_parameters(self.span) if self.span.name.lower() == "generation" else {}
        return "base_url" in (as_dict(given.get("model_config")) or given)

    def _is_responses(self) -> bool:
        """Phoenix keeps no scope. Only this tracer gives the response's echo as the parameters."""
        return self.span.name == "response" and "created_at" in invocation_parameters(self.span)

    def _failed(self) -> bool:
        return bool(self.span.error) and self.span.name.lower() in ("response", "span response")
