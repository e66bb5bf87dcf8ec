"""Raw runs from either generation of LangSmith's read routes."""

import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_importers.platforms.connection import RefusedError, ServerConnection, Tolerate
from mincontext_importers.platforms.langsmith import links
from mincontext_importers.platforms.langsmith.client import (
    URL_ADVICE,
    LangSmithClient,
    download,
    route_url,
)
from mincontext_importers.spans.values import as_time, without_nulls

PLACE = ["ID", "TRACE_ID", "START_TIME", "DOTTED_ORDER", "PROJECT_ID"]
OUTLINE = [*PLACE, "NAME", "RUN_TYPE", "STATUS", "END_TIME", "ERROR", "EXTRA", "PARENT_RUN_IDS"]
CONTENT = [*OUTLINE, "INPUTS", "OUTPUTS", "MANIFEST", "PROMPT_TOKENS", "COMPLETION_TOKENS"]
_V1_NAMES = {"PROJECT_ID": "session_id", "MANIFEST": "serialized"}
_V1_CONTENT = [
    *(_V1_NAMES.get(field, field.lower()) for field in CONTENT),
    *("parent_run_id", "inputs_s3_urls", "outputs_s3_urls"),
]
ABSENT = (404, 405, 410, 501)
"""A missing run and a missing route look alike."""
# A v2 query covers at most 401 days, and by default only the last one.
LONGEST_RETENTION = timedelta(days=400)
_CLOCK_SKEW = timedelta(hours=12)
_LONGEST_CONVERSATION = timedelta(days=30)
_EXPERIMENT_SKEW = timedelta(minutes=5)
_PROJECTS_A_QUERY, _MOST_FORBIDDEN = 50, 10


class V2Reader:
    def __init__(self, client: LangSmithClient) -> None:
        self._client = client

    def locate(self, run_id: str, project_id: str | None) -> Json | None:
        """At least the run's trace, project and start. Without a project, all are searched."""
        if project_id is None:
            return self._anywhere(run_id)
        # The first v2 servers reject this route without the run's start time.
        with Tolerate(400, 422):
            with Tolerate(*ABSENT):
                params = {"project_id": project_id, "selects": PLACE}
                return dict(self._client.request("GET", f"/api/v2/runs/{run_id}", params))
            return None
        return self._search(run_id, [project_id])

    def trace(self, located: Json) -> Iterator[Json]:
        start = _trace_start(located)
        return self._pages(
            f"/api/v2/traces/{located['trace_id']}/runs",
            project_id=located["project_id"],
            selects=CONTENT,
            min_start_time=(start - _CLOCK_SKEW).isoformat(),
            max_start_time=(start + LONGEST_RETENTION).isoformat(),
        )

    def calls_before(self, project_id: str, time: datetime) -> Iterator[Json]:
        return self._query(
            time, _LONGEST_CONVERSATION, project_ids=[project_id], run_type="LLM", selects=CONTENT
        )

    def outline(
        self, project_id: str, start: datetime, end: datetime, failed: bool, ids: list[str] | None
    ) -> Iterator[Json]:
        """These runs, or else the failed ones, or else the roots. Newest first, without content."""
        chosen = {"ids": ids, "has_error": failed or None, "is_root": not (ids or failed) or None}
        selects = [*PLACE, "TAGS"]
        return self._query(end, end - start, project_ids=[project_id], selects=selects, **chosen)

    def _anywhere(self, run_id: str) -> Json | None:
        """Each experiment is a project too. Only those that began just before the run are tried."""
        traced = [row["id"] for row in self._client.listing("/sessions", reference_free=True)]
        if run := self._search(run_id, traced):
            return run
        latest = (links.time_of(run_id) or datetime.now(UTC)) + _EXPERIMENT_SKEW
        projects = self._client.listing("/sessions", sort_by="start_time", sort_by_desc=True)
        experiments = (
            row["id"]
            for row in projects
            if row.get("reference_dataset_id")
            and (as_time(row.get("start_time")) or latest) <= latest
        )
        return self._search(run_id, list(islice(experiments, _PROJECTS_A_QUERY)))

    def _search(self, run_id: str, project_ids: list[str]) -> Json | None:
        end, span = datetime.now(UTC) + _CLOCK_SKEW, LONGEST_RETENTION + _CLOCK_SKEW
        starts = range(0, len(project_ids), _PROJECTS_A_QUERY)
        batches = [project_ids[start : start + _PROJECTS_A_QUERY] for start in starts]
        forbidden = 0
        while batches:
            some = batches.pop(0)
            try:
                with Tolerate(*ABSENT):
                    runs = self._query(end, span, project_ids=some, ids=[run_id], selects=PLACE)
                    if run := next((each for each in runs if each.get("id") == run_id), None):
                        return run
            except RefusedError as error:
                # One project that the key may not read fails the query, so it is halved.
                forbidden += len(some) == 1
                if error.status != 403:
                    raise
                if forbidden > _MOST_FORBIDDEN:
                    raise EndpointError(error, advice(" Or name the run's {project}.")) from None
                if half := len(some) // 2:
                    batches += [some[:half], some[half:]]
        return None

    def _query(self, end: datetime, span: timedelta, **query: Any) -> Iterator[Json]:
        window = {"min_start_time": (end - span).isoformat(), "max_start_time": end.isoformat()}
        return self._pages("/api/v2/runs/query", **query, **window)

    def _pages(self, path: str, **query: Any) -> Iterator[Json]:
        def get_page(cursor: str | None) -> Any:
            page = without_nulls({**query, "page_size": 100, "cursor": cursor})
            if path.endswith("/query"):
                return self._client.request("POST", path, body=page)
            return self._client.request("GET", path, page)

        return self._client.connection.pages(get_page, "items")


class V1Reader:
    def __init__(self, client: LangSmithClient) -> None:
        self._client = client

    def locate(self, run_id: str, project_id: str | None) -> Json | None:
        with Tolerate(*ABSENT, 400):
            return dict(self._client.request("GET", f"/runs/{run_id}"))
        return None

    def trace(self, located: Json) -> Iterator[Json]:
        # A query with a start time has a higher rate limit.
        start = _trace_start(located) - _CLOCK_SKEW
        return self._query(
            session=[located["session_id"]], trace=located["trace_id"], start_time=start.isoformat()
        )

    def calls_before(self, project_id: str, time: datetime) -> Iterator[Json]:
        start = (time - _LONGEST_CONVERSATION).isoformat()
        before = f'lt(start_time, "{time.isoformat()}")'
        return self._query(session=[project_id], run_type="llm", start_time=start, filter=before)

    def outline(
        self, project_id: str, start: datetime, end: datetime, failed: bool, ids: list[str] | None
    ) -> Iterator[Json]:
        return self._query(
            session=[project_id],
            start_time=start.isoformat(),
            filter=f'lt(start_time, "{end.isoformat()}")',
            id=ids,
            error=failed or None,
            is_root=not (ids or failed) or None,
            select=[*(_V1_NAMES.get(field, field.lower()) for field in PLACE), "tags"],
        )

    def _query(self, **query: Any) -> Iterator[Json]:
        query = {"select": _V1_CONTENT, "limit": 100, **query}
        post = partial(self._client.request, "POST", "/runs/query")
        return v1_runs(self._client.connection, post, query)


Reader = V2Reader | V1Reader


def locate(
    client: LangSmithClient, run_id: str, project_id: str | None
) -> tuple[Reader, Json] | None:
    """A run's place, and the reader that found it. v1 needs no project, but is being retired."""
    places: list[tuple[Reader, str | None]] = []
    if client.has_v2:
        name = os.environ.get("LANGSMITH_PROJECT") or os.environ.get("LANGCHAIN_PROJECT")
        if name and not project_id and (usual := client.find_project(name)):
            places.append((V2Reader(client), usual["id"]))
        places.append((V2Reader(client), project_id))
    for reader, project in [*places, (V1Reader(client), None)]:
        if run := reader.locate(run_id, project):
            return reader, run
    return None


def v1_runs(connection: ServerConnection, post: Callable[..., Any], query: Json) -> Iterator[Json]:
    """A query's runs, with the inputs and outputs that the server keeps in blob storage."""
    pages = connection.pages(lambda at: post(body=without_nulls({**query, "cursor": at})), "runs")
    for run in pages:
        # Only these runs go into a request. The chains around them repeat their text many times.
        is_needed = run.get("run_type") in ("llm", "retriever", "tool")
        for field in ("inputs", "outputs") if is_needed else ():
            stored = (run.get(f"{field}_s3_urls") or {}).get("ROOT") or {}
            if not run.get(field) and stored.get("presigned_url"):
                run[field] = connection.decode(download(connection, stored["presigned_url"]))
        yield run


def _trace_start(run: Json) -> datetime:
    """The first segment of `dotted_order` is the root's start, then Z, then its id."""
    start = datetime.fromisoformat((run.get("dotted_order") or "")[:15] or run["start_time"])
    return start if start.tzinfo else start.replace(tzinfo=UTC)


class SharedTrace:
    """A trace behind a public share link. No key is needed, so none is sent."""

    def __init__(self, endpoint: str, token: str) -> None:
        advice = "The trace may no longer be shared."
        self._v1 = ServerConnection("LangSmith", endpoint, URL_ADVICE, advice, (token,))
        self._v2 = ServerConnection(
            "LangSmith", route_url(self._v1.url, "/api/v2"), URL_ADVICE, advice, (token,)
        )
        self._path = f"/public/{token}"

    def runs(self) -> list[Json]:
        for read in (self._v2_runs, self._v1_runs):
            with Tolerate(*ABSENT):
                return read()
        raise InputError(
            f"LangSmith at {self._v1.shown_url} has no trace for this share link. "
            "It has expired, or is no longer shared."
        )

    def _v2_runs(self) -> list[Json]:
        """The listing cannot hold inputs or outputs, so they are read run by run."""
        reply = self._v2.request("POST", f"{self._path}/runs/query", {}, body={"selects": OUTLINE})
        runs = self._v2.rows(reply, "items")
        for run in runs:
            if run.get("run_type") in ("LLM", "RETRIEVER", "TOOL"):
                params = {"selects": CONTENT, "start_time": run["start_time"]}
                run |= self._v2.request("GET", f"{self._path}/run/{run['id']}", {}, params)
        return runs

    def _v1_runs(self) -> list[Json]:
        post = partial(self._v1.request, "POST", f"{self._path}/runs/query", {})
        return list(v1_runs(self._v1, post, {}))
