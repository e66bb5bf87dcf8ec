"""The spans of a Phoenix project that meet a query."""

import heapq
import json
import math
import os
import string
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice

from mincontext_core.base.records import Json
from mincontext_core.trace.query import FeedbackCondition, Query
from mincontext_core.trace.trace import Call
from mincontext_importers.platforms.connection import UnansweredError
from mincontext_importers.platforms.fetching import found_call
from mincontext_importers.platforms.phoenix.client import PhoenixClient
from mincontext_importers.platforms.phoenix.fetch import SpanFetch
from mincontext_importers.platforms.phoenix.links import Target

# The REST route can neither filter on an annotation nor leave the prompts out.
_SPANS = """query($project:ID!,$where:String,$time:TimeRange,$after:String){
node(id:$project){... on Project{spans(first:200,after:$after,filterCondition:$where,
timeRange:$time,sort:{col:startTime,dir:desc}){pageInfo{hasNextPage endCursor}
edges{node{spanId startTime spanAnnotations{name label score}
trace{traceId traceAnnotations{name label score}}}}}}}}"""


def find(query: Query) -> Iterator[Call]:
    client = PhoenixClient()
    name = query.project or os.environ.get("PHOENIX_PROJECT_NAME") or "default"
    search = _Search(client, client.project(name)["id"], query)
    for node, span_id in search.found():
        trace_id = node["trace"]["traceId"]
        fetch = SpanFetch(client, Target(trace_id, span_id), search.project_id)
        yield found_call(query, fetch, span_id or trace_id, trace_id, node["startTime"])


class _Search:
    def __init__(self, client: PhoenixClient, project_id: str, query: Query) -> None:
        self._client, self.project_id, self._query = client, project_id, query

    def found(self) -> Iterator[tuple[Json, str | None]]:
        """Each with its span's id, or None where its whole trace is meant."""
        query = self._query
        if query.feedback:
            found = self._annotated(FeedbackCondition.parse(query.feedback))
        elif query.has_error:
            found = ((node, node["spanId"]) for node in self._spans("status_code == 'ERROR'"))
        else:
            found = ((node, None) for node in self._spans("span_kind == 'LLM'"))
        # The span that has the tag or the error need not be the one that was annotated.
        conditions = []
        if query.has_error and query.feedback:
            conditions.append("status_code == 'ERROR'")
        if query.tag:
            conditions.append(f"{json.dumps(query.tag)!r} in str(tag.tags)")
        allowed = [{node["trace"]["traceId"] for node in self._spans(each)} for each in conditions]
        return (each for each in found if all(each[0]["trace"]["traceId"] in s for s in allowed))

    def _annotated(self, condition: FeedbackCondition) -> Iterator[tuple[Json, str | None]]:
        def holds(annotations: list[Json]) -> bool:
            named = (each for each in annotations if each["name"] == condition.name)
            return any(condition.holds(each["label"], each["score"]) for each in named)

        roots = self._spans(f"parent_id is None and {_may_meet(condition, 'trace_annotations')}")
        spans = self._spans(_may_meet(condition, "annotations"))
        try:
            roots = chain(list(islice(roots, 1)), roots)
        except UnansweredError:
            # An older Phoenix cannot filter on a trace's annotations, and may mind a label's case.
            roots = self._spans("parent_id is None")
            spans = self._spans(_may_meet(FeedbackCondition(condition.name), "annotations"))
        return heapq.merge(
            ((node, node["spanId"]) for node in spans if holds(node["spanAnnotations"])),
            ((node, None) for node in roots if holds(node["trace"]["traceAnnotations"])),
            key=lambda each: each[0]["startTime"],
            reverse=True,
        )

    def _spans(self, where: str) -> Iterator[Json]:
        start = self._query.since or datetime.fromtimestamp(0, UTC)
        end = self._query.until and self._query.until.isoformat()
        time = {"start": start.isoformat(), "end": end}
        return self._client.graphql_spans(_SPANS, project=self.project_id, where=where, time=time)


def _may_meet(condition: FeedbackCondition, accessor: str) -> str:
    """A filter that lets through all that meets the condition, and little else."""
    named, number = f"{accessor}[{condition.name!r}]", condition.number
    if number is not None and math.isfinite(number):
        sign = "==" if condition.sign == "=" else condition.sign
        # A label may be a number too, which the server cannot compare.
        labels = (f"{text!r} in {named}.label" for text in (*string.digits, "true", "false"))
        return f"({named}.score {sign} {number} or {' or '.join(labels)})"
    if condition.sign and number is None and condition.value.isascii():
        return f"{condition.value!r} in {named}.label"
    return f"({named}.label is not None or {named}.score is not None)"
