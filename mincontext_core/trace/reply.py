"""A model's reply, in one shape for all APIs."""

import json
from typing import Any

from pydantic import Field, field_validator

from mincontext_core.apis.wire import finish_reason
from mincontext_core.base.records import Record


class ToolCall(Record):
    id: str = ""
    name: str
    arguments: str = "{}"
    """JSON text as the model wrote it. It may not parse."""
    signature: str | None = None
    """Gemini's thought signature, which it wants back with the call."""

    @property
    def parsed_arguments(self) -> Any:
        """The arguments as a value, or the text itself where it is not JSON."""
        try:
            return json.loads(self.arguments)
        except (ValueError, RecursionError):
            return self.arguments


class Usage(Record):
    prompt_tokens: int = 0
    """All input tokens, the cached ones included."""
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    tier: str | None = Field(default=None, exclude=True)
    """The service tier that the response names. It is used only for the price."""
    web_searches: int = Field(default=0, exclude=True)
    file_searches: int = Field(default=0, exclude=True)
    """Uses of the provider's own tools. They too are only for the price."""


class Reply(Record):
    """What a predicate sees."""

    text: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    finish_reason: str | None = None
    """In Chat Completions' words: stop, length, tool_calls, content_filter."""
    refusal: str | None = None
    error: str | None = None
    """The API's error, when it rejected the request."""
    usage: Usage | None = None

    @field_validator("finish_reason")
    @classmethod
    def _in_common_words(cls, ending: str | None) -> str | None:
        """A plugin, a cassette or the cache may hold a vendor's own word."""
        return finish_reason(ending)

    def summary(self) -> str:
        """The reply as people read it."""
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        parts = [self.text, *calls, self.refusal, self.error]
        return "\n".join(part for part in parts if part) or "(empty reply)"
