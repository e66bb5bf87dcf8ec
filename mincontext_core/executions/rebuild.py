"""The bundle that a candidate stands for: the calls that the agent made, as it made them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mincontext_core.base.records import Json
from mincontext_core.executions.bundle import Bundle, BundleEvent
from mincontext_core.executions.protocol import Made, Raised, RecordedCall, Returned
from mincontext_core.executions.recording import CutRecording
from mincontext_core.executions.values import pointer

_REDACTED = "[REDACTED]"


def rebuild(original: Bundle, candidate: CutRecording, undone: RecordedCall | None) -> Bundle:
    """`undone` is the call that the agent diverged from. Without it, any code would diverge."""
    ending = candidate.report and candidate.report.ending
    assert isinstance(ending, Returned | Raised)
    kept: dict[str, Made | None] = {**candidate.made}
    if undone:
        kept.setdefault(undone.id, None)
    events = [original.start, *_call_events(original, candidate, kept), *_end(original, ending)]
    entries = [entry for event in events for entry in _redactions(original, event)]
    paths = defaultdict(list)
    for entry in entries:
        paths[entry["event_id"]].append(entry["path"])
    events = [
        event.model_copy(update={"step": step, "redactions": paths[event.id]})
        for step, event in enumerate(events)
    ]
    types = [event.type for event in events]
    totals = {
        "events": len(events),
        "llm_calls": types.count("llm_request"),
        "tool_calls": types.count("tool_call"),
    }
    outcome: Json = {"status": "completed", "failure": None}
    if isinstance(ending, Raised):
        failure = {"type": ending.type, "message": ending.message, "step": len(events) - 2}
        outcome = {"status": "failed", "failure": failure}
    update = outcome | {"totals": (original.manifest.totals or {}) | totals}
    return Bundle(original.manifest.model_copy(update=update), events, entries)


def _call_events(
    original: Bundle, candidate: CutRecording, kept: dict[str, Made | None]
) -> Iterator[BundleEvent]:
    events = {event.id: event for event in original.events}
    calls = {call.id: call for call in candidate.calls}
    nested = defaultdict(list)
    for call_id in kept:
        nested[calls[call_id].inside].append(calls[call_id])

    def emit(call: RecordedCall) -> Iterator[BundleEvent]:
        made = kept[call.id]
        request = made.request if made else call.request
        update = {"input": request.input, "parent_id": call.inside or original.start.id}
        yield events[call.id].model_copy(update=update)
        for inner in nested[call.id]:
            yield from emit(inner)
        if answer := original.answers.get(call.id):
            yield answer.model_copy(update={"parent_id": call.id} | _answer(answer, call, made))

    for call in nested[None]:
        yield from emit(call)


def _answer(event: BundleEvent, call: RecordedCall, made: Made | None) -> Json:
    if event.type == "error":
        return {}
    if made and made.answered_by == "derived":
        return {"output": made.derived, "status": "ok"}
    if call.error:
        # The result says all that its `error` event did, so that one goes.
        return {"output": {"error_type": call.error.type, "message": call.error.message}}
    return {"output": call.output}


def _end(original: Bundle, ending: Returned | Raised) -> Iterator[BundleEvent]:
    run_id = original.manifest.run_id

    def event(kind: str, **fields: Any) -> BundleEvent:
        name = hashlib.sha256(f"{run_id} {kind}".encode()).hexdigest()[:32]
        timestamp = original.events[-1].timestamp or original.manifest.created_at
        common = {"id": f"evt_{name}", "run_id": run_id, "type": kind, "timestamp": timestamp}
        return BundleEvent.model_validate(common | fields)

    if isinstance(ending, Returned):
        yield event("run_end", run_status="completed", output=ending.value)
    else:
        error = {"error_type": ending.type, "message": ending.message, "details": None}
        yield event("error", parent_id=original.start.id, status="error", **error)
        yield event("run_end", run_status="failed", output=None)


def _redactions(original: Bundle, event: BundleEvent) -> Iterator[dict[str, str]]:
    """Found anew, as a cut moves the values that the recorder's entries point at."""
    keys = {
        entry.get("path", "").rpartition("/")[2]
        for entry in original.redactions
        if entry.get("reason") == "sensitive_key"
    }
    for path in _redacted_paths(event.stored(), ""):
        reason = "sensitive_key" if path.rpartition("/")[2] in keys else "credential_pattern"
        yield {"event_id": event.id, "path": path, "reason": reason, "replacement": _REDACTED}


def _redacted_paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _redacted_paths(item, pointer(path, key))
    elif isinstance(value, str) and _REDACTED in value:
        yield path
