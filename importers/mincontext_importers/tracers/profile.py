"""What a profile can say of a producer. Its defaults describe a producer that has none."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from mincontext_core.base.messages import Message, Setting
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.reply import Reply
from mincontext_importers.dialects.inputs import Prompt
from mincontext_importers.dialects.loss import AGAIN, Cause
from mincontext_importers.dialects.output_formats import is_format_incomplete
from mincontext_importers.dialects.parameters import parameter_sources, recorded_parameters
from mincontext_importers.dialects.prompts import prompt_of
from mincontext_importers.dialects.replies import reply_of
from mincontext_importers.dialects.vercel import with_results
from mincontext_importers.spans.span import Span

ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")
_ANY_TRACER: dict[Cause, str] = {
    "capture": "Switch on the tracer's capture of prompts",
    "content": "Switch on the tracer's capture of prompts",
    "history": "The provider held the earlier turns (previous_response_id or a conversation), or "
    "the tracer left them out. Send the whole history",
}


@dataclass
class Profile:
    """Reads one span."""

    span: Span
    marks: ClassVar[tuple[str, ...]] = ()
    """Attributes, any of which tells this producer."""
    loses: ClassVar[tuple[str, ...]] = ("temperature", "max_tokens")
    """`tools`, `system`, and parameters in Chat Completions' words."""
    adds: ClassVar[tuple[str, ...]] = ()
    """Parameters that it has although another tracer of the same call loses them."""
    switches: ClassVar[dict[Cause, str]] = {}
    """What the user changes so that each kind of loss does not happen."""

    def matches(self) -> bool:
        return any(mark in self.span.attributes for mark in self.marks)

    def interpret(self) -> None:
        """Fills in or corrects the span's fields. It may be called more than once."""

    def prompt(self) -> Prompt:
        return prompt_of(self.span)

    def api(self, prompt: Prompt) -> Api | None:
        """Where the producer shows it otherwise than by the shape of what it records."""
        return None

    def as_sent(self, prompt: Prompt, api: Api, lost: list[str]) -> tuple[list[Any], str | None]:
        """The messages as the framework rewrote them, and any separate instructions."""
        opening = [{"role": "system", "content": prompt.system}] if prompt.system else []
        return [*opening, *(with_results(each, api) for each in prompt.messages)], None

    def own_tools(self) -> list[Any]:
        """Definitions that are better than those in any convention's place."""
        return []

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        """Those that were sent. `fields` is the object that held the messages."""
        return recorded_parameters(fields, *parameter_sources(self.span))

    def restore(self, request: Json, api: Api, spans: list[Span]) -> None:
        """Adds to the rebuilt request what only the trace's other spans have."""

    def reply(self) -> Reply | None:
        return reply_of(self.span)

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        """`loses`, for this span."""
        return [] if "llm.invocation_parameters" in self.span.attributes else [*self.loses]

    def lacks_format(self, fields: Json) -> bool:
        return is_format_incomplete(self.span, fields)

    def doubts(self, prompt: Prompt, request: Json, api: Api) -> Iterable[str]:
        """Warnings about what the record leaves open."""
        return ()

    def remedy(self, cause: Cause) -> str:
        switch = self.switches.get(cause)
        if cause == "capture" and not switch and self.span.remedy:
            return self.span.remedy
        switch = switch or _ANY_TRACER.get(cause, "Use a tracer that records the whole request")
        stored = " Prompts will then be stored in your trace backend." * (cause == "capture")
        return f"{switch} {AGAIN}.{stored}"


MAY_BE_RESPONSES = Message(
    "The call failed, so no reply shows which API it went to. It is rebuilt as openai-chat. If it "
    "went to Responses, pass ",
    Setting("api", "openai-responses"),
    "; any instructions may be missing.",
)
