"""The inputs that need no importer: a trace file, a labelled context, a request, messages."""

from typing import Any

from mincontext_core.apis import APIS
from mincontext_core.apis.detection import are_items, is_message
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth
from mincontext_core.trace.labelled import compile_labelled, is_labelled
from mincontext_core.trace.last_message import with_likely_last_message
from mincontext_core.trace.logged import logged_calls
from mincontext_core.trace.trace import Trace


def own_traces(value: Any, origin: str, was_sent: bool = False) -> list[Trace]:
    """Empty if `value` is in some tracer's form. `was_sent` holds for a package's request."""
    if isinstance(value, dict) and value.get("format") == "mincontext.trace":
        return [_checked(Trace.parse(value, origin), origin)]
    if is_labelled(value):
        return [_checked(compile_labelled(value, origin), origin)]
    if isinstance(value, list) and all(map(is_message, value)):
        value = {"input" if are_items(value) else "messages": value}
    traces = [_checked(trace, origin) for trace in logged_calls(value)]
    if not all(trace.request.get(APIS[trace.api].turns_key) for trace in traces):
        raise InputError(f"{origin} has no messages.")
    return traces if was_sent else [*map(with_likely_last_message, traces)]


def _checked(trace: Trace, origin: str) -> Trace:
    check_depth(trace.request, origin)
    return trace
