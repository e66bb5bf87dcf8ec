"""The inputs that need no importer: a trace file, a labelled context, a request, messages."""

from typing import Any

from mincontext_core.apis.detection import are_items, detect_api, is_message
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth
from mincontext_core.trace.labelled import compile_labelled, is_labelled
from mincontext_core.trace.trace import Trace

_NEVER_SENT = {
    *("id", "run_id", "traceId", "trace_id", "startTime", "start_time", "output"),
    *("extra_body", "extra_headers", "extra_query", "timeout"),
}
"""Fields of a span, and options of an SDK's client."""


def own_trace(value: Any, origin: str) -> Trace | None:
    """The trace that `value` stands for, or None if it is in some tracer's form."""
    if isinstance(value, dict) and value.get("format") == "mincontext.trace":
        trace = Trace.parse(value, origin)
    elif is_labelled(value):
        trace = compile_labelled(value, origin)
    else:
        request = _as_request(value) if isinstance(value, list) else value
        if not _is_request(request):
            return None
        if request.get("messages") == [] or request.get("input") in ([], ""):
            raise InputError(f"{origin} has no messages.")
        trace = Trace(api=detect_api(request), request=request)
    check_depth(trace.request, origin)
    return trace


def _as_request(items: list[Any]) -> Any:
    if not all(map(is_message, items)):
        return None
    return {"input" if are_items(items) else "messages": items}


def _is_request(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() & _NEVER_SENT:
        return False
    if "messages" in value:
        return isinstance(value["messages"], list) and all(map(is_message, value["messages"]))
    items = value.get("input")
    return isinstance(items, str) or (
        isinstance(items, list) and all(isinstance(item, dict) for item in items)
    )
