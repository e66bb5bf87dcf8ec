"""Finished spans of the OpenTelemetry SDK, in this process."""

from collections.abc import Mapping

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from mincontext_core.base.records import Json
from mincontext_importers.spans.span import Event, Span, scope_attributes
from mincontext_importers.spans.values import as_time


def to_span(span: ReadableSpan) -> Span:
    failed = span.status.status_code is StatusCode.ERROR
    scope = span.instrumentation_scope
    made_by = {"name": scope.name, "version": scope.version} if scope else {}
    return Span(
        id=f"{span.context.span_id:016x}" if span.context else "",
        trace_id=f"{span.context.trace_id:032x}" if span.context else None,
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start=as_time(span.start_time),
        end=as_time(span.end_time),
        attributes={**_plain(span.attributes), **scope_attributes(made_by)},
        events=[Event(event.name, _plain(event.attributes)) for event in span.events],
        dropped_attributes=span.dropped_attributes,
        error=(span.status.description or "error") if failed else None,
    )


def _plain(attributes: Mapping[str, object] | None) -> Json:
    pairs = (attributes or {}).items()
    return {key: list(value) if isinstance(value, tuple) else value for key, value in pairs}
