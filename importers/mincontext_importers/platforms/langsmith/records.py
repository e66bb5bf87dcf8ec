"""LangSmith's runs: from both generations of its API, its SDK, its CLI and its bulk export."""

from collections.abc import Iterator
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback
from mincontext_importers.dialects.conventions import KINDS
from mincontext_importers.platforms.feedback import feedback
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, as_name, as_time, first

_HIDDEN = (
    "Either it was hidden before upload (LANGSMITH_HIDE_INPUTS, hide_inputs or an anonymiser), and "
    "the call must be traced again without that, or this export left it out: select INPUTS, or "
    "pass --full to the CLI."
)
_OUT_OF_LINE = "It is stored out of line (inputs_s3_urls). Import the run by its id or link."


def spans_of(record: Json) -> list[Span] | None:
    listed = [record] if _is_run(record) else as_list(first(record, "runs", "items"))
    is_v2_page = listed and record.keys() >= {"items", "next_cursor"}
    if is_v2_page and not any(_is_run(run) and run["run_type"] for run in listed):
        raise InputError(
            "These LangSmith runs have no type, since its v2 routes return only the fields in "
            "`selects`. Add RUN_TYPE, START_TIME, INPUTS, OUTPUTS and EXTRA, or import by id."
        )
    if not listed or not all(map(_is_run, listed)):
        return None
    return [span for run in listed for span in _with_children(run)]


def _is_run(record: Any) -> bool:
    return isinstance(record, dict) and "run_type" in record and bool(first(record, "id", "run_id"))


def _with_children(run: Json, parent: Span | None = None) -> Iterator[Span]:
    span = to_span(run)
    if parent:
        span.parent_id, span.trace_id = parent.id, parent.trace_id
    yield span
    for child in as_list(run.get("child_runs")):
        yield from _with_children(child, span)


def to_span(record: Json) -> Span:
    extra = as_dict(record.get("extra"))
    metadata = as_dict(extra.get("metadata") or first(record, "custom_metadata", "metadata"))
    parameters = as_dict(extra.get("invocation_params"))
    # The CLI drops `extra`. LangChain repeats its parameters, but not its tools, in the metadata.
    lacks_tools = not parameters and "_type" in metadata
    settings = as_dict(as_dict(first(record, "serialized", "manifest")).get("kwargs"))
    unlisted: Json = {
        key: settings[key] for key in ("use_responses_api", "stop_sequences") if key in settings
    }
    parents = as_list(record.get("parent_run_ids"))
    verdicts = (_from_stats(*entry) for entry in as_dict(record.get("feedback_stats")).items())
    return Span(
        id=as_name(first(record, "id", "run_id")) or "",
        trace_id=as_name(record.get("trace_id")),
        parent_id=as_name(record.get("parent_run_id") or (parents[-1] if parents else None)),
        name=as_name(record.get("name")) or "",
        kind=KINDS.get(str(record.get("run_type")).lower(), "other"),
        start=as_time(record.get("start_time")),
        end=as_time(record.get("end_time")),
        input=record.get("inputs"),
        output=record.get("outputs"),
        parameters={**(metadata if lacks_tools else parameters), **unlisted},
        metadata={**as_dict(extra.get("options")), **metadata},
        usage={key: record.get(key) for key in ("prompt_tokens", "completion_tokens")},
        error=as_name(record.get("error")),
        feedback=list(filter(None, verdicts)),
        project_id=as_name(first(record, "session_id", "project_id")),
        remedy=_OUT_OF_LINE if record.get("inputs_s3_urls") else _HIDDEN,
        unrecorded=("tools",) if lacks_tools else (),
    )


def _from_stats(key: str, recorded: Any) -> Feedback | None:
    stats = as_dict(recorded)
    value = next(iter(as_dict(stats.get("values"))), stats.get("avg"))
    return feedback(
        key, value, "\n".join(filter(None, map(as_name, as_list(stats.get("comments")))))
    )


def to_feedback(record: Json) -> Feedback | None:
    value = first(record, "value", "score")
    automatic = as_dict(record.get("feedback_source")).get("type") in ("model", "auto_eval")
    return feedback(record.get("key"), value, record.get("comment"), automatic)
