"""Spans as Python's console exporter prints them, and as Jaeger serves them."""

from datetime import timedelta
from typing import Any

from mincontext_core.base.records import Json
from mincontext_importers.formats.otlp import hex_id, log_event
from mincontext_importers.spans.span import Event, Log, Span
from mincontext_importers.spans.values import as_dict, as_list, as_name, as_number, as_time, first


def console_spans(record: Json) -> list[Span] | None:
    attributes = as_dict(record.get("attributes"))
    if record.keys() >= {"body", "span_id", "severity_number"}:
        event = log_event(record.get("event_name"), attributes, record["body"])
        time = as_time(first(record, "observed_timestamp", "timestamp"))
        span_id, trace_id = hex_id(record["span_id"]) or "", hex_id(record.get("trace_id"))
        return [Log(span_id, trace_id, start=time, events=[event])]
    context = as_dict(record.get("context"))
    if "span_id" not in context or "span_kind" in record:
        return None
    status = as_dict(record.get("status"))
    failed = status.get("status_code") == "ERROR"
    span = Span(
        id=hex_id(context["span_id"]) or "",
        trace_id=hex_id(context.get("trace_id")),
        parent_id=hex_id(record.get("parent_id")),
        name=as_name(record.get("name")) or "",
        start=as_time(record.get("start_time")),
        end=as_time(record.get("end_time")),
        attributes=attributes,
        events=plain_events(record.get("events")),
        error=(as_name(status.get("description")) or "error") if failed else None,
    )
    return [span]


def plain_events(events: Any) -> list[Event]:
    listed = map(as_dict, as_list(events))
    return [Event(str(event.get("name")), as_dict(event.get("attributes"))) for event in listed]


def jaeger_spans(record: Json) -> list[Span] | None:
    traces = record["data"] if isinstance(record.get("data"), list) else [record]
    if not traces or not all(
        isinstance(t, dict) and t.keys() >= {"traceID", "spans"} for t in traces
    ):
        return None
    return [_jaeger_span(span) for trace in traces for span in trace["spans"]]


def _jaeger_span(record: Json) -> Span:
    tags = _tags(record.get("tags"))
    parents = [ref for ref in as_list(record.get("references")) if ref.get("refType") == "CHILD_OF"]
    start = as_time(record.get("startTime"))
    logs = [_tags(log.get("fields")) for log in as_list(record.get("logs"))]
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return Span(
        id=hex_id(record.get("spanID")) or "",
        trace_id=hex_id(record.get("traceID")),
        parent_id=hex_id(parents[0].get("spanID") if parents else record.get("parentSpanID")),
        name=as_name(record.get("operationName")) or "",
        start=start,
        end=start and start + timedelta(microseconds=as_number(record.get("duration")) or 0),
        attributes=tags,
        events=[Event(str(first(fields, "event", "message")), fields) for fields in logs],
        dropped_attributes=int(as_number(tags.get("otel.dropped_attributes_count")) or 0),
        error=(as_name(tags.get("otel.status_description")) or "error") if failed else None,
    )


def _tags(tags: Any) -> Json:
    return {str(tag.get("key")): tag.get("value") for tag in as_list(tags)}
