"""The one record that every platform's runs, observations and spans are mapped to."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback

Kind = Literal["model", "retriever", "memory", "tool", "other"]


@dataclass
class Event:
    """A span event or a log record. A log record's body is merged into `fields`."""

    name: str
    fields: Json


@dataclass
class Span:
    """Values are as the tracer left them: their dialect is found later, by shape."""

    id: str
    trace_id: str | None = None
    parent_id: str | None = None
    name: str = ""
    kind: Kind = "other"
    start: datetime | None = None
    """Always with a time zone."""
    end: datetime | None = None
    input: Any = None
    """A value, or JSON text."""
    output: Any = None
    model: str | None = None
    parameters: Json = field(default_factory=dict)
    """Model settings that the platform keeps apart from the input."""
    metadata: Json = field(default_factory=dict)
    usage: Json = field(default_factory=dict)
    attributes: Json = field(default_factory=dict)
    """OpenTelemetry attributes, under flat dotted keys."""
    events: list[Event] = field(default_factory=list)
    dropped_attributes: int = 0
    error: str | None = None
    feedback: list[Feedback] = field(default_factory=list)
    project_id: str | None = None
    aliases: tuple[str, ...] = ()
    """Other ids of this span, such as Phoenix's node id."""
    remedy: str | None = None
    """What to do if this record lacks its input, where its platform or file form explains that."""
    unrecorded: tuple[str, ...] = ()
    """What this file form is known to leave out, named as in `Trace.unrecorded`."""


def scope_attributes(scope: Json) -> Json:
    """The instrumentation scope, under the names that OpenTelemetry gives it outside OTLP."""
    return {f"otel.scope.{key}": scope[key] for key in ("name", "version") if scope.get(key)}


class Log(Span):
    """A log record, as a span of one event. It is joined to the span whose id it has."""
