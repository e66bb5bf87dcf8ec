"""Langfuse's OpenAI wrapper, and OpenLIT. Both record defaults that were never sent."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mincontext_core.apis.detection import evident_api, is_message
from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects import loss
from mincontext_importers.dialects.apis import used_responses
from mincontext_importers.dialects.attributes import echoed_fields
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.dialects.parameters import (
    SAMPLING,
    parameter_sources,
    recorded_parameters,
    without_defaults,
)
from mincontext_importers.dialects.prompts import with_system
from mincontext_importers.spans.values import is_blank, structure, under
from mincontext_importers.tracers.genai import GenAi
from mincontext_importers.tracers.profile import ABOUT_TOOLS, MAY_BE_RESPONSES, Profile

# The oldest releases of the wrapper that were seen to record each of a Responses call.
_SINCE = {"system": (4, 7), "tools": (4, 10), "max_tokens": (4, 18), "reasoning_effort": (4, 18)}


class LangfuseOpenAi(Profile):
    title = "`langfuse.openai`"
    remarks = (
        "`text`, `previous_response_id`, the requested model name; media, in files. The defaults "
        "that it invents are dropped. Before SDK 4.18: reasoning effort. On Responses, unless "
        "streamed: instructions before 4.7, tools before 4.10, the token limit before 4.18. A "
        "trace that does not name its SDK's version gets the warnings of an old one"
    )
    loses = ("stop", *ABOUT_TOOLS)

    def matches(self) -> bool:
        span = self.span
        others = span.attributes.keys() & {"gen_ai.request.model", "llm.invocation_parameters"}
        is_other_tracer = others or "ls_model_type" in span.metadata
        return span.parameters.keys() >= set(SAMPLING) and not is_other_tracer

    def prompt(self) -> RecordedPrompt:
        if self._is_bare_text():
            return with_system(
                RecordedPrompt([{"role": "user", "content": self.span.input}], "text"), self.span
            )
        # Where instructions are never recorded, a system message is just that.
        return replace(
            super().prompt(), may_open_with_instructions=self._records("system") is not False
        )

    def api(self, prompt: RecordedPrompt) -> Api | None:
        # A failed call has no reply to show the API, but Chat Completions takes no bare text.
        is_responses = self._used_responses() or (prompt.form == "text" and self.span.error)
        return "openai-responses" if is_responses else "openai-chat"

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        given = self.span.parameters
        # The wrapper invents whole numbers, so a 1.0 is the application's own.
        own = {name: value for name, value in given.items() if isinstance(value, float)}
        rest = parameter_sources(replace(self.span, parameters={}))
        return recorded_parameters(fields, {**without_defaults(given), **own}, *rest)

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        if api != "openai-responses":
            names = [*self.loses, "reasoning_effort"]
        elif echoed_fields(self.span):  # A streamed reply's copy of the settings lacks `text`.
            names = ["response_format", "reasoning_effort"]
        else:
            names = [] if "tools" in request else ["system", "tools"]
            names += ["previous_response_id", "response_format", "max_tokens", "reasoning_effort"]
        return [name for name in names if not (name in _SINCE and self._records(name))]

    def doubts(self, prompt: RecordedPrompt, request: Json, api: Api) -> Iterator[str]:
        is_unsure = self._records("system") is None and not echoed_fields(self.span)
        if is_unsure and "instructions" in request and not prompt.tools:
            yield (
                "Its first message is taken for the instructions. Langfuse's SDK before 4.7 does "
                "not record those, so if you use one, check that no system prompt is missing."
            )
        is_evident = prompt.tools or evident_api({"messages": prompt.messages})
        if self.span.error and api == "openai-chat" and not is_evident:
            yield MAY_BE_RESPONSES

    def _records(self, name: str) -> bool | None:
        """None if the trace does not name the release."""
        scope = under(self.span.attributes, "otel.scope")
        release = re.match(r"(\d{1,4})\.(\d{1,4})", str(scope.get("version")))
        if release and scope.get("name") == "langfuse-sdk":
            return (int(release[1]), int(release[2])) >= _SINCE[name]
        return True if "max_output_tokens" in self.span.parameters else None

    def _used_responses(self) -> bool:
        return "max_output_tokens" in self.span.parameters or used_responses(self.span)

    def _is_bare_text(self) -> bool:
        """The wrapper records a Responses call's text as it is, even if that is JSON."""
        text = self.span.input
        if not isinstance(text, str) or is_blank(text) or loss.is_unusable(text):
            return False
        if not self._used_responses():
            return False
        value = structure(text)
        if isinstance(value, dict):
            return not value.keys() & {"input", "messages", "tools"}
        if isinstance(value, list):
            return not any(unwrapped(item) or is_message(item) for item in value)
        # Some exports put any text in quotes.
        return bool(value == text)


class OpenLit(GenAi):
    title = "OpenLIT"
    remarks = (
        "`stop`, and on Chat the history's tool calls. The defaults that it invents are dropped"
    )
    scopes = ("openlit.",)

    def matches(self) -> bool:
        span = self.span
        is_named = span.attributes.get("telemetry.sdk.name") == "openlit"
        return span.scope.startswith(self.scopes) or is_named or span.parameters.get("seed") == ""

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        return ["stop", *super().unrecorded(request, api)]

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        given = recorded_parameters(fields, *map(without_defaults, parameter_sources(self.span)))
        return {name: value for name, value in given.items() if (name, value) != ("top_k", 1)}
