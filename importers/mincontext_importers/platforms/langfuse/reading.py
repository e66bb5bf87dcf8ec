"""Raw observations from either generation of Langfuse's read routes."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_importers.dialects.loss import is_cut_metadata
from mincontext_importers.platforms.connection import Tolerate, segment
from mincontext_importers.platforms.langfuse.client import LangfuseClient

_CONTENT = "core,basic,io,metadata,model,usage,prompt"
# The cloud refuses a response above 5 MB, and a single prompt can be a tenth of that.
_PAGE_SIZES = (50, 10, 1)
_TOO_LARGE = (400, 413, 422, 500)


class V2Reader:
    def __init__(self, client: LangfuseClient) -> None:
        self._client = client
        self._page_sizes = list(_PAGE_SIZES)

    def trace(self, trace_id: str) -> list[Json]:
        def read(whole: list[str]) -> list[Json]:
            expand = ",".join(["response_format", *whole])
            return list(self._rows(trace_id=trace_id, fields=_CONTENT, expand_metadata=expand))

        rows = read([])
        cut = _cut_metadata_keys(rows)
        return read(cut) if cut else rows

    def trace_of_observation(self, observation_id: str) -> str | None:
        same_id = {"type": "string", "column": "id", "operator": "=", "value": observation_id}
        row = next(self._rows(filter=json.dumps([same_id]), fields="core"), None)
        return row["traceId"] if row and row["id"] == observation_id else None

    def last_trace_of_session(self, session_id: str) -> str | None:
        row = next(self._rows(session_id=session_id, type="GENERATION", fields="core"), None)
        return row["traceId"] if row else None

    def scores(self, trace_id: str) -> list[Json]:
        return self._client.scores(trace_id)

    def calls_before(self, time: datetime) -> Iterator[Json]:
        return self._rows(type="GENERATION", to_start_time=time, fields=_CONTENT)

    def _rows(self, **query: Any) -> Iterator[Json]:
        def request(cursor: str | None) -> Any:
            limit = self._page_sizes[0]
            return self._client.call(
                lambda api: api.observations.get_many(**query, limit=limit, cursor=cursor)
            )

        def get_page(cursor: str | None) -> Any:
            while query["fields"] == _CONTENT and len(self._page_sizes) > 1:
                with Tolerate(*_TOO_LARGE):
                    return request(cursor)
                self._page_sizes.pop(0)
            return request(cursor)

        return self._client.connection.pages(get_page, "data")


class LegacyReader:
    """For self-hosted Langfuse 3."""

    def __init__(self, client: LangfuseClient) -> None:
        self._client = client
        self._scores: dict[str, list[Json]] = {}

    def trace(self, trace_id: str) -> list[Json]:
        with Tolerate(404):
            trace = self._client.get(f"/traces/{segment(trace_id)}")
            observations = self._client.connection.rows(trace, "observations")
            self._scores[trace_id] = trace.get("scores") or []
            return observations
        return []

    def trace_of_observation(self, observation_id: str) -> str | None:
        with Tolerate(404):
            return str(self._client.get(f"/observations/{segment(observation_id)}")["traceId"])
        return None

    def last_trace_of_session(self, session_id: str) -> str | None:
        raise InputError("This link is to a session. Open one of its traces and copy that link.")

    def scores(self, trace_id: str) -> list[Json]:
        return self._scores.get(trace_id, [])

    def calls_before(self, time: datetime) -> Iterator[Json]:
        page, query = 1, {"type": "GENERATION", "toStartTime": time.isoformat(), "limit": 50}
        while rows := self._client.get("/observations", **query, page=page).get("data"):
            yield from rows
            page += 1


def _cut_metadata_keys(rows: list[Json]) -> list[str]:
    """Long metadata values, such as tool definitions, come cut short unless they are named."""
    keys = {
        key
        for row in rows
        if row.get("type") == "GENERATION" and isinstance(row.get("metadata"), dict)
        for key, value in row["metadata"].items()
        if isinstance(value, str) and is_cut_metadata(value)
    }
    return sorted(keys)
