"""The one record that every platform's runs, observations and spans are mapped to."""

from collections.abc import Iterator, Mapping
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
    is_whole: bool = False
    """Whether `input` is known to be all that the application gave to the model's client."""
    trace: Mapping[str, "Span"] = field(default_factory=dict, repr=False, compare=False)
    """The spans of its trace, by id. `build_run` fills it in."""

    @property
    def scope(self) -> str:
        """The name of the instrumentation. Empty where the file form does not keep it."""
        return str(self.attributes.get("otel.scope.name") or "")

    def ancestors(self) -> Iterator["Span"]:
        span, seen = self, {self.id}
        while span.parent_id and span.parent_id in self.trace and span.parent_id not in seen:
            span = self.trace[span.parent_id]
            seen.add(span.id)
            yield span

    def children(self) -> list["Span"]:
        return [span for span in self.trace.values() if span.parent_id == self.id]


def scope_attributes(scope: Json) -> Json:
    """The instrumentation scope, under the names that OpenTelemetry gives it outside OTLP."""
    return {f"otel.scope.{key}": scope[key] for key in ("name", "version") if scope.get(key)}


class LoggedCall(Span):
    """A whole model call from a log record, which does not say which span it belongs to."""


class Log(Span):
    """A log record, as a span of one event. It is joined to the span whose id it has."""
