"""OpenInference's instrumentations, and the frameworks that have no more than a quirk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.attributes import invocation_parameters
from mincontext_importers.dialects.inputs import Prompt
from mincontext_importers.dialects.loss import AGAIN, Cause
from mincontext_importers.spans.values import as_dict
from mincontext_importers.tracers.profile import ABOUT_TOOLS, MAY_BE_RESPONSES, Profile


class OpenInference(Profile):
    marks = ("llm.invocation_parameters",)

    def remedy(self, cause: Cause) -> str:
        # The frameworks that derive from this class are traced in other ways too.
        if cause == "capture" and "llm.invocation_parameters" in self.span.attributes:
            return f"Unset the OPENINFERENCE_HIDE_* variables {AGAIN}."
        return super().remedy(cause)


class LangChain(OpenInference):
    """On LangSmith and through OpenInference it records all parameters, and on Langfuse a few."""

    loses = ("seed", "top_k", *ABOUT_TOOLS, "response_format", "reasoning_effort", "thinking")
    switches: ClassVar = {
        "history": "The provider held the earlier turns, or Langfuse's SDK 3 dropped a call whose "
        "arguments do not parse. Send the whole history, or upgrade that SDK,"
    }

    def matches(self) -> bool:
        # LangSmith's wrappers and its Agents SDK processor borrow LangChain's metadata.
        metadata = self.span.metadata
        is_borrowed = metadata.get("ls_method") == "traceable" or "openai_span_id" in metadata
        has_metadata = bool(metadata.get("ls_model_type")) and not is_borrowed
        return has_metadata or "_type" in invocation_parameters(self.span)

    def prompt(self) -> Prompt:
        # On Langfuse its messages can look like an API's, with fields that it never sends.
        return replace(super().prompt(), may_be_verbatim=False)

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        kind = invocation_parameters(self.span).get("_type")
        return ["stop"] * (kind == "anthropic-chat") if kind else super().unrecorded(request, api)

    def doubts(self, prompt: Prompt, request: Json, api: Api) -> Iterator[str]:
        # Only LangSmith, whose runs have no attributes, keeps how the model was set up.
        is_openai = self.span.metadata.get("ls_provider") in ("openai", "azure")
        if self.span.error and api == "openai-chat" and is_openai and self.span.attributes:
            yield MAY_BE_RESPONSES


class OpenAiAgents(OpenInference):
    """The OpenAI Agents SDK."""

    def matches(self) -> bool:
        return "openai_span_id" in self.span.metadata or self._is_chat() or self._failed()

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        lost = super().unrecorded(request, api)
        on_langsmith = "openai_span_id" in self.span.metadata
        return ["tools"] * self._is_chat() + (["response_format"] if on_langsmith else lost)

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

    def _failed(self) -> bool:
        return bool(self.span.error) and self.span.name.lower() in ("response", "span response")
