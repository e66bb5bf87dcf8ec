"""Langfuse's observations: from every generation of its API, its downloads and its exports."""

from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback
from mincontext_importers.platforms.feedback import feedback
from mincontext_importers.spans.span import Span, scope_attributes
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    as_name,
    as_time,
    decoded,
    first,
    under,
    without_nulls,
)
from mincontext_importers.tracers import interpreted

_REMEDY = (
    "The trace page's download has none in the old UI, or from 350 observations up: import the "
    "trace by its id or link, or export the observations table. If it has none there either, "
    "switch on the capture of inputs and trace the call again."
)
_NOT_IN_LOG_VIEW = (
    *("param:temperature", "param:top_p", "param:max_tokens", "param:seed", "param:stop"),
    *("param:frequency_penalty", "param:presence_penalty"),
)


def spans_of(record: Json) -> list[Span] | None:
    if _is_observation(record):
        return [to_span(record)]
    listed = as_list(first(record, "observations", "data"))
    if not listed or not all(map(_is_observation, listed)):
        if _is_trace(record) or (listed and _is_trace(listed[0])):
            raise InputError(
                "This is an export of Langfuse's traces table, which holds no model calls. Export "
                "the observations table, or import the trace by its id or link."
            )
        return None
    spans = [to_span(observation) for observation in listed]
    scores = as_list(record.get("scores")) or as_list(as_dict(record.get("trace")).get("scores"))
    for score in scores:
        target, verdict = first(score, "observationId", "observation_id"), to_feedback(score)
        for span in spans:
            if verdict and (span.id == target if target else span.kind == "model"):
                span.feedback.append(verdict)
    return spans


def _is_observation(record: Any) -> bool:
    if not isinstance(record, dict) or not record.keys() >= {"id", "type"}:
        return False
    return "run_type" not in record and bool(
        record.keys() & {"startTime", "start_time", "traceId", "trace_id"}
    )


def _is_trace(record: Any) -> bool:
    marks = {"bookmarked", "userId", "user_id", "sessionId", "session_id", "environment"}
    keys = as_dict(record).keys()
    return keys >= {"id", "timestamp"} and bool(keys & marks) and not keys & {"traceId", "trace_id"}


def to_span(record: Json) -> Span:
    # In Parquet, each row's metadata has the keys of all rows.
    metadata = without_nulls(as_dict(record.get("metadata")))
    own = {
        key: decoded(value)
        for key, value in metadata.items()
        if not key.startswith(("attributes", "resourceAttributes", "scope"))
    }
    kind = str(record.get("type")).lower()
    attributes = {
        **without_nulls(as_dict(metadata.get("attributes"))),
        **under(metadata, "attributes"),
        **{
            f"langfuse.observation.prompt.{name}": value
            for name in ("name", "version")
            if (value := first(record, f"prompt{name.title()}", f"prompt_{name}"))
        },
        **scope_attributes(as_dict(metadata.get("scope")) or under(metadata, "scope")),
    }
    message = as_name(first(record, "statusMessage", "status_message"))
    comments = (to_feedback(as_dict(comment)) for comment in as_list(record.get("comments")))
    span = Span(
        id=as_name(record.get("id")) or "",
        trace_id=as_name(first(record, "traceId", "trace_id")),
        parent_id=as_name(first(record, "parentObservationId", "parent_observation_id")),
        name=as_name(record.get("name")) or "",
        start=as_time(first(record, "startTime", "start_time")),
        end=as_time(first(record, "endTime", "end_time")),
        input=record.get("input"),
        output=record.get("output"),
        model=as_name(first(record, "model", "providedModelName", "provided_model_name")),
        parameters=as_dict(first(record, "modelParameters", "model_parameters")),
        metadata=own,
        usage=as_dict(first(record, "usageDetails", "usage_details")),
        attributes={"langfuse.observation.type": kind, **attributes},
        error=(message or "error") if record.get("level") == "ERROR" else None,
        feedback=list(filter(None, comments)),
        project_id=as_name(first(record, "projectId", "project_id")),
        remedy=_REMEDY,
        unrecorded=_NOT_IN_LOG_VIEW
        if "depth" in record and "modelParameters" not in record
        else (),
    )
    return interpreted(span)


def to_feedback(record: Json) -> Feedback | None:
    """From a score or a comment."""
    comment = first(record, "comment", "content")
    if "name" not in record and "mincontext_result" in str(comment):
        return None
    value = first(record, "stringValue", "string_value", "value")
    return feedback(record.get("name"), value, comment, record.get("source") == "EVAL")
