"""Small made-up spans, for the cases that the corpus lacks."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from mincontext_core.trace.loading import last_call
from mincontext_importers.rebuild.calls import build_run
from mincontext_importers.spans.span import Span

_CLOCK = itertools.count()


def span(id, kind="model", **fields):
    """Each starts after the one that was made before it has ended."""
    start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_CLOCK))
    times = {"start": start, "end": start + timedelta(seconds=0.5)}
    return Span(id, kind=kind, **{"trace_id": "t", **times, **fields})


def user(text):
    return {"role": "user", "content": text}


def request(*messages, **parameters):
    return {"model": "m", "messages": list(messages), **parameters}


def genai(*messages, **attributes):
    marks = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    marks["otel.scope.name"] = "opentelemetry.instrumentation.genai.openai"
    return {**marks, "gen_ai.input.messages": json.dumps(messages), **attributes}


def trace_of(*spans, call=None, **options):
    run = build_run(spans, "otel", **options)
    return last_call(run, call)
