"""Traces straight from a running program, so that a test or a notebook needs no platform."""

from collections import deque
from collections.abc import Iterable

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from mincontext_core.trace.loading import last_call
from mincontext_core.trace.trace import Trace
from mincontext_importers.formats.sdk import to_span
from mincontext_importers.rebuild.calls import build_run

__all__ = ["SpanRecorder", "trace_from_spans"]


def trace_from_spans(spans: Iterable[ReadableSpan], call: str | None = None) -> Trace:
    """The last model call among finished spans, or the one that a span or trace id names."""
    run = build_run(map(to_span, spans), "otel")
    return last_call(run, call)


class SpanRecorder(SpanProcessor):
    """A span processor that keeps the newest `max_spans` finished spans in memory."""

    def __init__(self, max_spans: int = 10_000) -> None:
        self._spans: deque[ReadableSpan] = deque(maxlen=max_spans)

    def on_end(self, span: ReadableSpan) -> None:
        self._spans.append(span)

    def trace(self, call: str | None = None) -> Trace:
        """The last model call so far, or the one that a span or trace id names."""
        return trace_from_spans(self._spans.copy(), call)

    def clear(self) -> None:
        self._spans.clear()
