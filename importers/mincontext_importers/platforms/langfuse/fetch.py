"""From a Langfuse id or link to the model calls of its trace."""

from collections.abc import Iterator
from datetime import datetime

from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback, Run
from mincontext_importers.platforms import urls
from mincontext_importers.platforms.connection import Tolerate
from mincontext_importers.platforms.feedback import oldest_first
from mincontext_importers.platforms.fetching import Fetch, advising
from mincontext_importers.platforms.langfuse import links
from mincontext_importers.platforms.langfuse.client import LangfuseClient
from mincontext_importers.platforms.langfuse.reading import LegacyReader, V2Reader
from mincontext_importers.platforms.langfuse.records import to_feedback, to_span
from mincontext_importers.spans.span import Span

_USUAL_INGESTION_SECONDS = 30


def fetch(ref: str, project: str | None) -> Run:
    target, client = links.parse(ref), LangfuseClient()
    advice = urls.host_advice(ref, client.ui_url, "LANGFUSE_BASE_URL")
    with advising(advice):
        client.check_project(target.project_id or project)
        notes = []
        if target.session_id:
            notes.append("The link is to a session, so its last trace was taken.")
        return TraceFetch(client, target).run(0 if advice else _USUAL_INGESTION_SECONDS, notes)


class TraceFetch(Fetch):
    platform = "Langfuse"

    def __init__(self, client: LangfuseClient, target: links.Target) -> None:
        self._client, self._target = client, target
        self._reader: V2Reader | LegacyReader = V2Reader(client)
        self.selected = target.observation_id

    def not_found(self, has_trace: bool) -> str:
        target = self._target
        name = self.selected if has_trace else target.trace_id or self.selected or target.session_id
        return (
            f"The Langfuse project {self._client.project.get('name')!r} has nothing with the "
            f"id {name!r}. Check the id and the keys' project. The trace may have passed the "
            "project's retention; a new one can take minutes to arrive from an older SDK."
        )

    def media(self, media_id: str) -> bytes | None:
        return self._client.media(media_id)

    def spans(self) -> list[Span]:
        # The v2 route answers an unknown id with an empty list, so 404 means an older server.
        if isinstance(self._reader, V2Reader):
            with Tolerate(404, 405, 501):
                return self._read()
            self._reader = LegacyReader(self._client)
        return self._read()

    def _read(self) -> list[Span]:
        target, reader = self._target, self._reader
        rows = reader.trace(target.trace_id) if target.trace_id else []
        ids = {row["id"] for row in rows}
        if ids and self.selected == target.trace_id and self.selected not in ids:
            self.selected = None  # The bare id was the trace's.
        if not rows and (trace_id := self._find_trace()):
            rows = reader.trace(trace_id)
        return [self._to_span(row) for row in rows]

    def _find_trace(self) -> str | None:
        if self._target.observation_id:
            return self._reader.trace_of_observation(self._target.observation_id)
        if self._target.session_id:
            return self._reader.last_trace_of_session(self._target.session_id)
        return None

    def _to_span(self, row: Json) -> Span:
        return to_span({"projectId": self._client.project.get("id"), **row})

    def link(self, span: Span) -> str | None:
        if not (span.project_id and span.trace_id):
            return None
        return links.observation_url(self._client.ui_url, span.project_id, span.trace_id, span.id)

    def feedback(self, spans: list[Span]) -> list[Feedback]:
        trace_id, clicked = spans[0].trace_id or "", self._target.observation_id
        relevant = {None, clicked, *(span.id for span in spans)}
        rows = [row for row in self._reader.scores(trace_id) if _scored(row) in relevant]
        # Each object's comments cost a request, and the smallest plan allows 30 a minute.
        for observation_id in dict.fromkeys([spans[0].id, clicked, spans[-1].id]):
            if observation_id and observation_id != trace_id:
                rows += self._client.comments("OBSERVATION", observation_id)
        rows += self._client.comments("TRACE", trace_id)
        return oldest_first(rows, to_feedback)

    def calls_before(self, project_id: str, time: datetime) -> Iterator[Span]:
        return map(self._to_span, self._reader.calls_before(time))


def _scored(score: Json) -> str | None:
    """The observation that a score is about, or None if it is about the whole trace."""
    subject = score.get("subject") or {}
    return subject.get("id") if subject.get("kind") == "observation" else score.get("observationId")
