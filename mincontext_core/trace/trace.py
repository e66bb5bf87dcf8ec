"""A trace: one model call as it was sent, and what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from mincontext_core.base.records import Api, Json, Record, Text
from mincontext_core.trace.reply import Reply


class Origin(Record):
    """Where a document or memory lives, so that a result can name the thing to fix."""

    id: str | None = None
    title: str | None = None
    score: float | None = None


class Label(Origin):
    """Types a stretch of the prompt. It is found by its text, so it survives `--api`."""

    kind: Literal["document", "memory"]
    text: str


class Source(Record):
    """The call on its platform. It is copied into packages, so it never holds a secret."""

    platform: str
    trace_id: str | None = None
    call_id: str | None = None
    project_id: str | None = None
    start_time: str | None = None
    """ISO 8601."""
    url: str | None = None
    response_id: str | None = None


class ManagedPrompt(Record):
    """The prompt that a platform keeps, and from which the request was made."""

    name: str
    version: str | None = None

    def __str__(self) -> str:
        return f"prompt {self.name}" + (f", version {self.version}" if self.version else "")


class Feedback(Record):
    """A reviewer's score, annotation or comment."""

    name: str
    value: str | float | bool | None = None
    comment: str | None = None
    automatic: bool = False
    """The platform says that an evaluator wrote it, and no person."""


class RecordedResult(Record):
    """A tool's answer, which `--turns` gives back to the model in place of running the tool."""

    name: str
    arguments: str
    """JSON text."""
    output: str


class Trace(Record):
    """One model call: the request body as it was sent, with labels and provenance."""

    format: Literal["mincontext.trace"] = "mincontext.trace"
    version: Literal[1] = 1
    api: Api
    request: Json
    labels: list[Label] = Field(default_factory=list)
    question: str | None = None
    """The user's question where it is known, such as a retriever's query. It guides pinning."""
    reply: Reply | None = None
    """The recorded reply, or the recorded error."""
    reply_turns: list[Json] | None = None
    """The closing assistant message of a saved conversation, if that was taken as the reply."""
    feedback: list[Feedback] = Field(default_factory=list)
    later_results: list[RecordedResult] = Field(default_factory=list)
    """Tool results that the run received after this call."""
    source: Source | None = None
    prompt: ManagedPrompt | None = None
    unrecorded: list[str] = Field(default_factory=list)
    """What the tracer lost: `tools`, `model`, `system` or `param:NAME`."""
    warnings: list[Text] = Field(default_factory=list)
    """Shown on import and before a replay, and copied into packages: no prompt text."""


@dataclass(frozen=True)
class Call:
    """One model call of a run. Its request is rebuilt only on demand."""

    id: str
    load: Callable[[], Trace]
    """Raises InputError, with the cause and the remedy, if the record is damaged."""
    name: str = ""
    model: str | None = None
    start_time: str | None = None
    trace_id: str | None = None
    has_content: bool = True
    aliases: tuple[str, ...] = ()
    """Other span ids that mean this call."""


@dataclass(frozen=True)
class Run:
    """The model calls that an importer found, oldest first."""

    calls: list[Call]
    selected: str | None = None
    """The call that the link or id pointed at, if it pointed at one."""
    notes: list[str] = field(default_factory=list)
