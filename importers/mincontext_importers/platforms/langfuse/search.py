"""The traces of a Langfuse project that meet a query."""

import json
from collections.abc import Iterator
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.query import FeedbackCondition, Query
from mincontext_core.trace.trace import Call
from mincontext_importers.platforms.connection import Tolerate
from mincontext_importers.platforms.fetching import found_call, tell_of_conversations
from mincontext_importers.platforms.langfuse.client import LangfuseClient
from mincontext_importers.platforms.langfuse.fetch import TraceFetch
from mincontext_importers.platforms.langfuse.links import Target

_Found = tuple[str, str | None, str]
"""A trace, the observation in it if one is meant, and a time."""


def find(query: Query) -> Iterator[Call]:
    client = LangfuseClient()
    client.check_project(query.project)
    with Tolerate(404, 405, 501):
        for trace_id, span_id, time in _found(client, query):
            fetch = TraceFetch(client, Target(trace_id, span_id))
            yield found_call(query, fetch, span_id or trace_id, trace_id, time)
        return
    raise InputError(
        "This server lacks the routes of Langfuse 4, which a search needs. Export the "
        "observations table, and pass that file."
    )


def _found(client: LangfuseClient, query: Query) -> Iterator[_Found]:
    observed = (
        (row["traceId"], row["id"] if query.has_error else None, row["startTime"])
        for row in _observations(client, query)
    )
    if not query.feedback:
        return observed
    scored = sorted(_scored(client, query), key=lambda found: found[2], reverse=True)
    if not (query.tag or query.has_error):
        return iter(scored)
    traces = {trace_id for trace_id, _, _ in observed}
    return (found for found in scored if found[0] in traces)


def _observations(client: LangfuseClient, query: Query) -> Iterator[Json]:
    """All conditions go into the filter, since it takes the place of the other parameters."""
    conditions = [
        ("string", "level", "=", "ERROR")
        if query.has_error
        else ("string", "type", "=", "GENERATION"),
        ("datetime", "startTime", ">=", query.since and query.since.isoformat()),
        ("datetime", "startTime", "<", query.until and query.until.isoformat()),
        ("arrayOptions", "traceTags", "any of", query.tag and [query.tag]),
    ]
    keys = ("type", "column", "operator", "value")
    given = json.dumps([dict(zip(keys, each, strict=True)) for each in conditions if each[-1]])

    def get_page(cursor: str | None) -> Any:
        return client.call(
            lambda api: api.observations.get_many(
                filter=given, fields="core", limit=1000, cursor=cursor
            )
        )

    yield from client.connection.pages(get_page, "data")


def _scored(client: LangfuseClient, query: Query) -> Iterator[_Found]:
    """A score does not say when its trace began, so its own time stands for that."""
    condition = FeedbackCondition.parse(query.feedback or "")
    window = {"from_timestamp": query.since, "to_timestamp": query.until}
    of_sessions = 0
    for score in client.scores_where(name=condition.name, **window):
        subject = score.get("subject") or {}
        if not condition.holds(score.get("value")):
            continue
        if subject.get("kind") == "trace":
            yield subject["id"], None, score["timestamp"]
        elif subject.get("kind") == "observation" and subject.get("traceId"):
            yield subject["traceId"], subject["id"], score["timestamp"]
        elif subject.get("kind") == "session":
            of_sessions += 1
    tell_of_conversations(of_sessions, "session")
