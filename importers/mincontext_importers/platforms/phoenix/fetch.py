"""From a Phoenix id or link to the model calls of its trace."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from mincontext_core.base.errors import EndpointError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback, Run
from mincontext_importers.platforms import urls
from mincontext_importers.platforms.feedback import oldest_first
from mincontext_importers.platforms.fetching import Fetch, advising
from mincontext_importers.platforms.phoenix import links
from mincontext_importers.platforms.phoenix.client import PhoenixClient
from mincontext_importers.platforms.phoenix.records import to_feedback, to_span
from mincontext_importers.spans.span import Span

_INGESTION_SECONDS = 5
_BY_TRACE = "query($id:String!){found:getTraceByOtelId(traceId:$id){traceId project{id}}}"
_BY_SPAN = "query($id:String!){found:getSpanByOtelId(spanId:$id){trace{traceId project{id}}}}"
_BY_NODE = "query($id:ID!){found:node(id:$id){... on Span{trace{traceId project{id}}}}}"


def fetch(ref: str, project: str | None) -> Run:
    target, client = links.parse(ref), PhoenixClient()
    advice = urls.host_advice(ref, client.ui_url, "PHOENIX_ENDPOINT")
    if not (target.trace_id or target.span_id):
        links.refuse_if_elsewhere(ref, client.ui_url)
    with advising(advice):
        project_id = client.project(project)["id"] if project else None
        return SpanFetch(client, target, project_id).run(0 if advice else _INGESTION_SECONDS)


class SpanFetch(Fetch):
    platform = "Phoenix"

    def __init__(self, client: PhoenixClient, target: links.Target, project_id: str | None) -> None:
        self._client, self._target, self._project_id = client, target, project_id
        self.selected = target.span_id or target.span_node

    def not_found(self, has_trace: bool) -> str:
        trace_id = None if has_trace else self._target.trace_id
        missing = f"trace {trace_id}" if trace_id else f"span {self.selected}"
        return (
            f"Phoenix at {self._client.ui_url} has no {missing}"
            f"{' in that project' if self._project_id else ''}. Check the id. "
            "A retention policy may have deleted the trace."
        )

    def spans(self) -> list[Span]:
        for project_id, trace_id in self._places():
            rows = self._matching(project_id, "trace_id", trace_id)
            if spans := [_to_span(row, project_id) for row in rows]:
                # A link names a span by its node id, which the annotation routes do not take.
                named = (span.id for span in spans if self.selected in span.aliases)
                self.selected = next(named, self.selected)
                return spans
        return []

    def _places(self) -> Iterator[tuple[str, str]]:
        """Pairs of project and trace to try. GraphQL knows the project; REST has to be told."""
        target = self._target
        query = _BY_TRACE if target.trace_id else _BY_SPAN if target.span_id else _BY_NODE
        answer = self._client.graphql(
            query, id=target.trace_id or target.span_id or target.span_node
        )
        if answer is not None:
            found = answer.get("found") or {}
            trace = found.get("trace", found)
            if trace and self._project_id in (None, trace["project"]["id"]):
                yield trace["project"]["id"], trace["traceId"]
            return
        known = self._project_id
        for project_id in [known] if known else [row["id"] for row in self._client.projects()]:
            if target.trace_id:
                yield project_id, target.trace_id
            elif target.span_id:
                for row in self._matching(project_id, "span_id", target.span_id):
                    yield project_id, row["context"]["trace_id"]

    def _matching(self, project_id: str, key: str, value: str) -> Iterator[Json]:
        for row in self._client.spans(project_id, **{key: value}):
            # An older server ignores a filter that it does not know, and sends every span.
            if row["context"][key] != value:
                raise EndpointError(
                    f"Phoenix at {self._client.ui_url} is too old to find spans by {key}. "
                    "Upgrade it, or download the trace in its UI and import the file."
                )
            yield row

    def link(self, span: Span) -> str:
        return links.span_url(self._client.ui_url, span.id)

    def feedback(self, spans: list[Span]) -> list[Feedback]:
        project_id, trace_id = spans[0].project_id or "", spans[0].trace_id or ""
        span_ids = dict.fromkeys(filter(None, [*(span.id for span in spans), self.selected]))
        rows = self._client.annotations(project_id, "span", list(span_ids))
        rows += self._client.annotations(project_id, "trace", [trace_id])
        # Times can be whole seconds, so a tie is settled by the listing, which is newest first.
        return oldest_first(rows[::-1], to_feedback)

    def calls_before(self, project_id: str, time: datetime) -> Iterator[Span]:
        rows = self._client.spans(project_id, span_kind="LLM", end_time=time.isoformat())
        return (_to_span(row, project_id) for row in rows)


def _to_span(row: Json, project_id: str) -> Span:
    return replace(to_span(row), project_id=project_id)
