"""A reviewer corrects a predicate with a later comment, in whatever order a platform lists them."""

import secrets

import pytest

from mincontext_core.frontends.service.job import JobRequest
from mincontext_core.frontends.service.places import choose_failure
from mincontext_core.trace.loading import fetch_trace
from tests.service.world import BAD_MESSAGE, completion, quick_request

OLD, NEW = "contains:old", "contains:new"


def chosen_for(ref):
    return str(choose_failure(JobRequest(via="api", ref=ref), fetch_trace(ref), None))


def test_on_langfuse(langfuse):
    observation = langfuse.add_call(quick_request(), BAD_MESSAGE)
    langfuse.add_comment("TRACE", langfuse.observations[observation]["traceId"], OLD)
    langfuse.add_comment("OBSERVATION", observation, NEW)
    assert chosen_for(langfuse.link(observation)) == NEW


def test_on_langsmith(langsmith):
    run = langsmith.add_call(quick_request(), completion())
    for comment, year in [(NEW, 2025), (OLD, 2024)]:
        times = dict.fromkeys(("created_at", "modified_at"), f"{year}-01-01T00:00:00")
        langsmith.add_feedback(run, "note", comment=comment, **times)
    assert chosen_for(langsmith.link(run)) == NEW


@pytest.mark.phoenix
def test_on_phoenix(phoenix):
    project = f"notes-{secrets.token_hex(4)}"
    span_id = phoenix.add_call(quick_request(), completion(), project)["context"]["span_id"]
    for note in (OLD, NEW):
        phoenix.post("/v1/span_notes", {"data": {"span_id": span_id, "note": note}})
    assert chosen_for(f"phoenix:{span_id}") == NEW
