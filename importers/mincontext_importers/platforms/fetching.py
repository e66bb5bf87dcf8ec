"""What fetching a trace involves on every platform."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import ClassVar

from mincontext_core.base.display import counted
from mincontext_core.base.errors import EndpointError, InputError, MincontextError
from mincontext_core.trace.loading import last_call
from mincontext_core.trace.query import Query
from mincontext_core.trace.trace import Call, Run
from mincontext_importers.dialects.replies import response_id
from mincontext_importers.platforms import connection
from mincontext_importers.rebuild.calls import Server, build_run
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_time
from mincontext_importers.tracers import interpreted

RECENT = timedelta(minutes=15)
"""A trace older than this is not on its way any more."""
_EARLIER_CALLS_SEARCHED = 500
_WAIT_VARIABLE = "MINCONTEXT_TRACE_WAIT"


class Fetch(Server, ABC):
    """One trace on a platform's server."""

    platform: ClassVar[str]
    selected: str | None
    """The span that the link or id names."""

    @abstractmethod
    def spans(self) -> list[Span]:
        """Empty if the trace is unknown."""

    @abstractmethod
    def not_found(self, has_trace: bool) -> str: ...

    @abstractmethod
    def calls_before(self, project_id: str, time: datetime) -> Iterable[Span]:
        """Newest first."""

    def run(self, patience: float, notes: Sequence[str] = ()) -> Run:
        """Asks again while the trace may still be arriving: platforms ingest through a queue."""
        try:
            patience = float(os.environ.get(_WAIT_VARIABLE) or patience)
        except ValueError:
            raise InputError(f"{_WAIT_VARIABLE} must be a number of seconds.") from None
        waited = 0.0
        while self._may_be_arriving(spans := self.spans()) and waited < patience:
            if not waited:
                waiting = "%s does not have the call yet. Waiting up to %.0f s."
                connection.log.warning(waiting, self.platform, patience)
            delay = min(max(waited, 0.5), 10.0, patience - waited)
            connection.pause(delay)
            waited += delay
        if not self._has_selected(spans):
            raise InputError(self.not_found(bool(spans)))
        platform = self.platform.lower()
        return build_run(spans, platform, selected=self.selected, server=self, notes=notes)

    def earlier(self, response: str, span: Span) -> list[Span]:
        """No platform can search for the id of a Responses reply, so the calls are read."""
        calls = self.calls_before(span.project_id or "", span.start) if span.start else ()
        recent = map(interpreted, islice(calls, _EARLIER_CALLS_SEARCHED))
        return list(islice((each for each in recent if response_id(each) == response), 1))

    def _has_selected(self, spans: list[Span]) -> bool:
        return any(self.selected in (None, span.id, *span.aliases) for span in spans)

    def _may_be_arriving(self, spans: list[Span]) -> bool:
        if self._has_selected(spans) and any(interpreted(span).kind == "model" for span in spans):
            return False
        starts = [span.start for span in spans if span.start]
        return not starts or datetime.now(UTC) - max(starts) < RECENT


def found_call(query: Query, fetch: Fetch, found_id: str, trace_id: str, start: object) -> Call:
    """The call that a span or trace stands for, which a search has shown to be there."""
    fetch.wants_feedback = query.wants_feedback
    load_run, time = partial(fetch.run, patience=0), as_time(start)
    return Call(
        found_id,
        lambda: last_call(load_run()),
        start_time=time.isoformat() if time else None,
        trace_id=trace_id,
        load_run=load_run,
    )


def tell_of_conversations(count: int, name: str) -> None:
    """Feedback on a whole conversation does not say which of its traces went wrong."""
    if count:
        connection.log.warning(
            "Passed over %s on a whole %s. Put the feedback on the trace that went wrong.",
            counted(count, "matching score"),
            name,
        )


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Add `advice` to the message of a failure."""
    try:
        yield
    except (EndpointError, InputError) as error:
        MincontextError.__init__(error, error, advice)
        raise
