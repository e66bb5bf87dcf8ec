"""What fetching a trace involves on every platform."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_importers.dialects.conventions import interpreted
from mincontext_importers.dialects.replies import response_id
from mincontext_importers.platforms import connection
from mincontext_importers.spans.span import Span

RECENT = timedelta(minutes=15)
"""A trace older than this is not on its way any more."""
_EARLIER_CALLS_SEARCHED = 500
_WAIT_VARIABLE = "MINCONTEXT_TRACE_WAIT"


def await_trace(
    load: Callable[[], list[Span]], platform: str, patience: float, selected: str | None = None
) -> list[Span]:
    """Ask again while a trace may still be arriving: platforms ingest through a queue."""
    try:
        patience = float(os.environ.get(_WAIT_VARIABLE) or patience)
    except ValueError:
        raise InputError(f"{_WAIT_VARIABLE} must be a number of seconds.") from None
    waited = 0.0
    while _may_be_arriving(spans := load(), selected) and waited < patience:
        if not waited:
            connection.log.warning(
                "%s does not have the call yet. Waiting up to %.0f s.", platform, patience
            )
        delay = min(max(waited, 0.5), 10.0, patience - waited)
        connection.pause(delay)
        waited += delay
    return spans


def _may_be_arriving(spans: list[Span], selected: str | None) -> bool:
    has_call = any(interpreted(span).kind == "model" for span in spans)
    if has_call and (selected is None or holds(spans, selected)):
        return False
    starts = [span.start for span in spans if span.start]
    return not starts or datetime.now(UTC) - max(starts) < RECENT


def holds(spans: list[Span], span_id: str) -> bool:
    return any(span_id == span.id or span_id in span.aliases for span in spans)


def find_response(wanted: str, newest_first: Iterable[Span]) -> list[Span]:
    """The call that returned a Responses API id. No platform can search for it, so we look."""
    calls = map(interpreted, islice(newest_first, _EARLIER_CALLS_SEARCHED))
    return list(islice((span for span in calls if response_id(span) == wanted), 1))


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Add `advice` to the message of a failure."""
    try:
        yield
    except (EndpointError, InputError) as error:
        error.args = (f"{error}{advice}",)
        raise
