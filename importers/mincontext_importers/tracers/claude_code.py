"""Claude Code's spans have no prompt, but it can log each request's body."""

from typing import ClassVar

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.spans.span import Log, LoggedCall
from mincontext_importers.spans.values import as_name
from mincontext_importers.tracers.profile import Profile


def logged_request(log: Log) -> LoggedCall | None:
    """The call that this record holds. It has no span id, or that of the whole interaction."""
    [event] = log.events
    if event.name.removeprefix("claude_code.") != "api_request_body":
        return None
    time = int(log.start.timestamp() * 1000) if log.start else 0
    return LoggedCall(
        id=f"request-{event.fields.get('event.sequence', time)}",
        trace_id=log.trace_id or as_name(event.fields.get("session.id")),
        name="claude_code.api_request_body",
        kind="model",
        start=log.start,
        end=log.start,
        input=event.fields.get("body") or event.fields.get("body_ref"),
        model=as_name(event.fields.get("model")),
        attributes={"claude_code.body_ref": True} if "body_ref" in event.fields else {},
    )


class ClaudeCode(Profile):
    title = "Claude Code's logs"
    remarks = "The reply, and the text of thinking blocks. A body over 60 KB is cut, and is refused"
    switches: ClassVar = {
        "capture": "Set OTEL_LOG_RAW_API_BODIES=1, export the logs too,",
        "truncated": "Claude Code cuts a logged body at 60 KB. Set OTEL_LOG_RAW_API_BODIES="
        "file:DIR, which writes each request to a file that mincontext reads,",
    }

    def matches(self) -> bool:
        return self.span.name.startswith("claude_code.")

    def prompt(self) -> RecordedPrompt:
        if "claude_code.body_ref" in self.span.attributes:
            # A trace is untrusted, so the file that it names is not opened.
            file = str(self.span.input)[:200]
            raise InputError(f"Claude Code wrote its request to {file!r}. Pass that file.")
        return super().prompt()

    def api(self, prompt: RecordedPrompt) -> Api | None:
        return "anthropic-messages"
