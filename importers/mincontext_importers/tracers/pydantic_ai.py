"""pydantic-ai records its own messages, which it rewrites for each API before it sends them."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, ClassVar

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects import loss
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.dialects.output_formats import with_schema
from mincontext_importers.dialects.parameters import without_sampling
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, as_text, first, without_nulls
from mincontext_importers.tracers.profile import ABOUT_TOOLS, Profile

_RETRY = "\n\nFix the errors and try again."


class PydanticAi(Profile):
    title = "pydantic-ai"
    remarks = "`json_object`"
    marks = ("model_request_parameters",)
    loses = ("stop", *ABOUT_TOOLS, "reasoning_effort")
    switches: ClassVar = {
        "capture": "Instrument pydantic-ai without include_content=False",
        "content": "Instrument pydantic-ai without include_content=False",
        "media": "Instrument pydantic-ai without include_binary_content=False",
        "history": "Remove include_message_history=False, or send the whole history,",
    }

    def prompt(self) -> RecordedPrompt:
        prompt, settings = super().prompt(), _settings(self.span)
        if prompt.may_lack_instructions and "instruction_parts" in settings:
            prompt.system = as_list(settings["instruction_parts"])
            prompt.may_lack_instructions = False
        return prompt

    def as_sent(
        self, prompt: RecordedPrompt, api: Api, lost: list[str]
    ) -> tuple[list[Any], str | None]:
        span = self.span
        leading = [*takewhile(_is_system, prompt.messages)]
        rest = [_with_results(message, span, api) for message in prompt.messages[len(leading) :]]
        if not any("parts" in each for each in prompt.messages):  # Releases with message events
            return [*leading, *_system([prompt.system] if prompt.system else []), *rest], None
        # Langfuse has already made messages of the instructions, which are those without parts.
        instructions = _texts(prompt.system) + [m["content"] for m in leading if "parts" not in m]
        prompts = [text for message in leading for text in _texts(message.get("parts"))]
        if api == "openai-responses":
            text = "\n\n".join(instructions)
            text = text.strip() if _is_recent(span) else text
            # JSON mode demands the word JSON in the input, so the instructions move there.
            if text and _settings(span).get("output_mode") == "prompted":
                prompts, text = [*prompts, text], ""
            return [*_system(prompts), *rest], text
        texts = prompts + instructions
        if prompts and instructions and _is_early(span):
            texts = instructions + prompts
            lost.append("the instructions come before the system prompts, as in pydantic-ai 1.30")
        if api == "anthropic-messages" and texts:
            joined = ["\n\n".join(prompts)] if prompts else []
            texts = joined + instructions if _is_recent(span) else ["\n\n".join(texts)]
        return [*_system(texts), *rest], None

    def own_tools(self) -> list[Any]:
        """This list has each tool's `strict` flag, which every other record loses."""
        settings = _settings(self.span)
        return as_list(settings.get("function_tools")) + as_list(settings.get("output_tools"))

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        given = without_sampling(super().parameters(fields, model, lost), model, lost)
        if native := self._native_output():
            about = without_nulls(
                {key: native.get(key) for key in ("name", "description", "strict")}
            )
            given["response_format"] = with_schema(as_dict(native.get("json_schema")), about)
        return given

    def restore(self, request: Json, api: Api) -> None:
        """A failed tool's result is marked on the wire, but recorded as its bare text."""
        failed = {
            span.attributes.get("gen_ai.tool.call.id"): span.attributes.get(
                "gen_ai.tool.call.result", span.output
            )
            for span in self.span.trace.values()
            if "pydantic_ai.tool.retry.cause" in span.attributes
        }
        for item in as_list(first(request, "messages", "input")) if failed else ():
            for block in as_list(item.get("content")) if api == "anthropic-messages" else ():
                if as_dict(block).get("tool_use_id", "") in failed:
                    block["is_error"] = True
            key = "output" if "output" in item else "content"
            text = failed.get(first(item, "tool_call_id", "call_id"))
            # An inner tracer records the result as it was sent.
            if text and item.get(key) == text:
                item[key] = as_text({"error": as_list(text) or text})

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        return [*self.loses, "system"] if self.prompt().may_lack_instructions else [*self.loses]

    def lacks_format(self, fields: Json) -> bool:
        return not self._native_output() and super().lacks_format(fields)

    def doubts(self, prompt: RecordedPrompt, request: Json, api: Api) -> Iterator[str]:
        if loss.is_unusable(self.span.attributes["model_request_parameters"]):
            yield "Its model_request_parameters is truncated or hidden, so tools may be missing."

    def _native_output(self) -> Json:
        settings = _settings(self.span)
        return (
            as_dict(settings.get("output_object"))
            if settings.get("output_mode") == "native"
            else {}
        )


def _settings(span: Span) -> Json:
    return as_dict(span.attributes["model_request_parameters"])


def _is_early(span: Span) -> bool:
    """Like release 1.30, and unlike 1.62."""
    return "gen_ai.provider.name" not in span.attributes


def _is_recent(span: Span) -> bool:
    """Like release 2.82, and unlike 1.62."""
    return "instruction_parts" in _settings(span)


def _is_system(message: Any) -> bool:
    return (unwrapped(message) or {}).get("role") == "system"


def _system(contents: list[Any]) -> list[Json]:
    return [{"role": "system", "content": content} for content in contents]


def _texts(parts: Any) -> list[Any]:
    if isinstance(parts, str):
        return [parts]
    if any("content" not in part for part in parts or ()):
        raise LossError("content")
    return [part["content"] for part in parts or ()]


def _with_results(message: Any, span: Span, api: Api) -> Any:
    if not as_dict(message).get("parts"):
        return message
    parts = [
        _result(part, span, api) if part.get("type") == "tool_call_response" else part
        for part in message["parts"]
    ]
    return {**message, "parts": parts}


def _result(part: Json, span: Span, api: Api) -> Json:
    """A tool's return value is data, even if it looks like content blocks. None is left out."""
    value, is_anthropic = part.get("result"), api == "anthropic-messages"
    is_retry = isinstance(value, str) and value.endswith(_RETRY)
    if api == "gemini" and not isinstance(value, dict):
        wrapped = {"error" if is_retry else "return_value": value}
        return {**part, "result": as_text(without_nulls(wrapped))}
    if value is None:
        return {**part, "result": "" if _is_recent(span) and not is_anthropic else "null"}
    if not isinstance(value, list):
        return {**part, "is_error": is_retry}
    if value and all(as_dict(item).keys() >= {"type", "loc", "msg"} for item in value):
        # Validation errors. Those of a function are marked later, from its own span.
        outputs = [tool.get("name") for tool in as_list(_settings(span).get("output_tools"))]
        is_output = part.get("name") in outputs
        value = {"error": value} if is_output and not is_anthropic else value
        return {**part, "result": as_text(value), "is_error": is_output}
    if _is_recent(span) and (is_anthropic or not value):
        return {**part, "result": [{"type": "text", "text": as_text(item)} for item in value] or ""}
    return {**part, "result": as_text(value)}
