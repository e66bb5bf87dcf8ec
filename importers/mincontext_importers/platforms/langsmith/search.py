"""The runs of a LangSmith project that meet a query."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.trace.query import FeedbackCondition, Query
from mincontext_core.trace.trace import Call
from mincontext_importers.platforms.fetching import found_call, tell_of_conversations
from mincontext_importers.platforms.langsmith.client import LangSmithClient
from mincontext_importers.platforms.langsmith.fetch import RunFetch
from mincontext_importers.platforms.langsmith.reading import (
    LONGEST_RETENTION,
    Reader,
    V1Reader,
    V2Reader,
)

_IDS_A_QUERY = 100


def find(query: Query) -> Iterator[Call]:
    name = query.project or os.environ.get("LANGSMITH_PROJECT")
    if not name:
        raise InputError(advice("Name the LangSmith project with {project:NAME}."))
    client = LangSmithClient()
    project_id = client.project(name)["id"]
    end = query.until or datetime.now(UTC)
    start = max(query.since or end - LONGEST_RETENTION, end - LONGEST_RETENTION)
    reader: Reader = V2Reader(client) if client.has_v2 else V1Reader(client)
    outline = partial(reader.outline, project_id, start, end, query.has_error)
    if query.feedback:
        ids = _judged(client, project_id, FeedbackCondition.parse(query.feedback), start)
        batches = (ids[at : at + _IDS_A_QUERY] for at in range(0, len(ids), _IDS_A_QUERY))
        found = [run for batch in batches for run in outline(batch)]
        runs: Iterator[Json] = iter(sorted(found, key=lambda run: run["start_time"], reverse=True))
    else:
        runs = outline(None)
    for run in runs:
        # The filter language gets a 501 from some servers, so tags are compared here.
        if query.tag is None or query.tag in (run.get("tags") or ()):
            fetch = RunFetch(client, run["id"], project_id, (reader, run))
            yield found_call(query, fetch, run["id"], run["trace_id"], run["start_time"])


def _judged(
    client: LangSmithClient, project_id: str, condition: FeedbackCondition, start: datetime
) -> list[str]:
    """Feedback is never older than its run."""
    rows = client.listing(
        "/feedback", key=condition.name, session=project_id, min_created_at=start.isoformat()
    )
    met = [row for row in rows if condition.holds(row.get("score"), row.get("value"))]
    tell_of_conversations(sum(not row.get("run_id") for row in met), "thread or project")
    return list(dict.fromkeys(row["run_id"] for row in met if row.get("run_id")))
