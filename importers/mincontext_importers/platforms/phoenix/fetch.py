"""From a Phoenix id or link to the model calls of its trace."""

from collections.abc import Iterator
from dataclasses import replace

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback, Run
from mincontext_importers.platforms import urls
from mincontext_importers.platforms.feedback import oldest_first
from mincontext_importers.platforms.fetching import advising, await_trace, find_response, holds
from mincontext_importers.platforms.phoenix import links
from mincontext_importers.platforms.phoenix.client import PhoenixClient
from mincontext_importers.platforms.phoenix.records import to_feedback, to_span
from mincontext_importers.rebuild.calls import Server, build_run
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
        return _Fetch(client, target, project_id).run(patient=not advice)


class _Fetch:
    def __init__(self, client: PhoenixClient, target: links.Target, project_id: str | None) -> None:
        self._client, self._target, self._project_id = client, target, project_id
        self._selected = target.span_id or target.span_node
        self._selected_id: str | None = None

    def run(self, patient: bool) -> Run:
        selected = self._selected
        spans = await_trace(self._spans, "Phoenix", _INGESTION_SECONDS * patient, selected)
        if not spans or (selected and not holds(spans, selected)):
            trace_id = None if spans else self._target.trace_id
            missing = f"trace {trace_id}" if trace_id else f"span {selected}"
            raise InputError(
                f"Phoenix at {self._client.ui_url} has no {missing}"
                f"{' in that project' if self._project_id else ''}. Check the id. "
                "A retention policy may have deleted the trace."
            )
        self._selected_id = next((s.id for s in spans if selected and holds([s], selected)), None)
        server = Server(link=self._link, feedback=self._feedback, earlier=self._earlier)
        return build_run(spans, "phoenix", selected=selected, server=server)

    def _spans(self) -> list[Span]:
        for project_id, trace_id in self._places():
            rows = self._matching(project_id, "trace_id", trace_id)
            if spans := [_to_span(row, project_id) for row in rows]:
                return spans
        return []

    def _places(self) -> Iterator[tuple[str, str]]:
        """Pairs of project and trace to try. GraphQL knows the project; REST has to be told."""
        target = self._target
        query = _BY_TRACE if target.trace_id else _BY_SPAN if target.span_id else _BY_NODE
        answer = self._client.graphql(query, id=target.trace_id or self._selected)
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

    def _link(self, span: Span) -> str:
        return links.span_url(self._client.ui_url, span.id)

    def _feedback(self, spans: list[Span]) -> list[Feedback]:
        project_id, trace_id = spans[0].project_id or "", spans[0].trace_id or ""
        span_ids = dict.fromkeys(filter(None, [*(span.id for span in spans), self._selected_id]))
        rows = self._client.annotations(project_id, list(span_ids))
        rows += self._client.trace_annotations(project_id, trace_id)
        # Times can be whole seconds, so a tie is settled by the listing, which is newest first.
        return list(filter(None, map(to_feedback, oldest_first(rows[::-1]))))

    def _earlier(self, response_id: str, span: Span) -> list[Span]:
        project_id = span.project_id
        if not (project_id and span.start):
            return []
        rows = self._client.spans(project_id, span_kind="LLM", end_time=span.start.isoformat())
        return find_response(response_id, (_to_span(row, project_id) for row in rows))


def _to_span(row: Json, project_id: str) -> Span:
    return replace(to_span(row), project_id=project_id)
