"""LangSmith's wrappers of the vendors' clients."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.spans.values import as_dict, as_list, snake_case, without_nulls
from mincontext_importers.tracers.profile import Profile


class LangSmithWrapper(Profile):
    title = "LangSmith's `wrap_openai` and `wrap_anthropic`"
    remarks = "The schema of a pydantic class given to `parse`"

    def matches(self) -> bool:
        metadata = self.span.metadata
        is_named = self.span.name in ("ChatOpenAI", "AzureChatOpenAI", "ChatAnthropic")
        is_wrapper = "ls_provider" in metadata and (is_named or "ls_invocation_params" in metadata)
        return is_wrapper and "model" in as_dict(self.span.input)

    def is_known(self, prompt: RecordedPrompt) -> bool:
        return prompt.is_request


class WrapGemini(Profile):
    title = "LangSmith's `wrap_gemini`"
    remarks = (
        "Given `types.Content` or `Part` objects: calls, results and media, so these are refused"
    )
    switches: ClassVar = {
        "parts": "wrap_gemini does that to calls, results and Part objects. Pass the contents as "
        "dicts, with each result under the key functionResponse,"
    }

    def matches(self) -> bool:
        is_google = self.span.metadata.get("ls_provider") == "google"
        return is_google and as_dict(self.span.input).keys() >= {"messages", "model", "config"}

    def prompt(self) -> RecordedPrompt:
        prompt = super().prompt()
        if not all(
            as_dict(each).get("content") or "tool_calls" in each for each in prompt.messages
        ):
            raise LossError("parts")
        config = without_nulls(as_dict(prompt.fields["config"]))
        config = {snake_case(name): value for name, value in config.items()}
        return replace(
            prompt,
            system=config.get("system_instruction"),
            tools=as_list(config.get("tools")),
            fields={"model": prompt.fields["model"], **config},
            is_arguments=True,
        )

    def doubts(self, prompt: RecordedPrompt, request: Json, api: Api) -> Iterator[str]:
        shows_thoughts = as_dict(prompt.fields.get("thinking_config")).get("include_thoughts")
        if shows_thoughts and len(prompt.messages) > 1:
            yield "wrap_gemini records the model's earlier thoughts as part of its text."
