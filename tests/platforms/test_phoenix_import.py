import secrets

import pytest

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.trace.loading import fetch_run, fetch_trace
from mincontext_importers.platforms.phoenix.client import PhoenixClient
from tests.platforms import samples
from tests.platforms.samples import COMPLETION, REQUEST, asking
from tests.support.phoenix_server import call_span

pytestmark = pytest.mark.phoenix


@pytest.fixture(scope="module")
def stored(phoenix_server):
    """A root span with 120 calls below it, which is more than one page."""
    root = call_span({}, {}) | {"span_kind": "CHAIN", "name": "agent"}
    trace_id, root_id = root["context"]["trace_id"], root["context"]["span_id"]
    calls = [call_span(asking(str(n)), COMPLETION, trace_id, root_id) for n in range(120)]
    rows = phoenix_server.add_spans([root, *calls], "paged")
    first_id = calls[0]["context"]["span_id"]
    return {
        "trace": trace_id,
        "root": root_id,
        "span": first_id,
        "node": next(row["id"] for row in rows if row["context"]["span_id"] == first_id),
        "project": phoenix_server.get("/v1/projects/paged")["id"],
        "url": phoenix_server.url,
    }


@pytest.mark.parametrize(
    ("form", "question"),
    [
        ("phoenix:{span}", "0"),
        ("phoenix:{node}", "0"),
        ("phoenix:{trace}", "119"),
        ("phoenix:{root}", "119"),
        ("{url}/projects/{project}/spans/{trace}?selectedSpanNodeId={node}", "0"),
        ("{url}/projects/{project}/traces/{trace}", "119"),
        ("{url}/redirects/spans/{span}", "0"),
        ("{url}/playground/spans/{node}", "0"),
    ],
)
def test_every_id_and_link_finds_its_call_without_a_project(phoenix, stored, form, question):
    trace = fetch_trace(form.format(**stored))
    assert trace.request == asking(question)
    assert trace.source.url == f"{phoenix.url}/redirects/spans/{trace.source.call_id}"
    assert trace.source.project_id == stored["project"]


def test_without_graphql_the_projects_are_searched(phoenix, stored, monkeypatch):
    monkeypatch.setattr(PhoenixClient, "graphql", lambda *_, **__: None)
    assert len(fetch_run(stored["trace"], source="phoenix").calls) == 120
    assert fetch_trace(stored["span"], source="phoenix", project="paged").request == asking("0")


def test_annotations_and_notes_come_along(phoenix):
    context = phoenix.add_call(REQUEST, COMPLETION)["context"]
    span = {"span_id": context["span_id"]}
    verdict = {"annotator_kind": "HUMAN", "result": {"label": "bad", "explanation": "Cancelled!"}}
    phoenix.post("/v1/span_annotations?sync=true", {"data": [span | verdict | {"name": "review"}]})
    phoenix.post("/v1/span_notes", {"data": span | {"note": "See the returns page."}})
    whole = verdict | {"trace_id": context["trace_id"], "name": "overall"}
    phoenix.post("/v1/trace_annotations?sync=true", {"data": [whole]})
    feedback = fetch_trace(f"phoenix:{span['span_id']}").feedback
    assert {each.name: each.comment for each in feedback} == {
        "review": "Cancelled!",
        "note": "See the returns page.",
        "overall": "Cancelled!",
    }


def test_history_kept_by_the_provider_is_found_in_an_earlier_trace(phoenix):
    phoenix.add_call(samples.FIRST_TURN, samples.FIRST_RESPONSE, "chained")
    span = phoenix.add_call(samples.SECOND_TURN, samples.SECOND_RESPONSE, "chained")
    samples.assert_has_first_turn(span["context"]["span_id"], "phoenix")


def test_what_is_not_found_is_named(phoenix, stored, pauses):
    for ref, project, message in [
        (secrets.token_hex(8), None, "has no span"),
        (secrets.token_hex(16), None, "has no trace"),
        ("U3Bhbjo5OTk5OTk5", None, "has no span"),
        (stored["span"], "default", "in that project"),
        (stored["span"], "typo", "no project 'typo'. It has: .*paged"),
    ]:
        with pytest.raises(InputError, match=message):
            fetch_trace(ref, source="phoenix", project=project)


def test_a_row_number_from_another_server_is_not_looked_up_on_this_one(phoenix, stored):
    with pytest.raises(InputError, match=r"set PHOENIX_ENDPOINT=https://other\.example"):
        fetch_trace(f"https://other.example/playground/spans/{stored['node']}")


@pytest.mark.parametrize("key", ["", "wrong"])
def test_a_missing_or_wrong_key_is_named(phoenix, stored, monkeypatch, key):
    monkeypatch.setenv("PHOENIX_API_KEY", key)
    with pytest.raises(EndpointError, match=r"refused access \(401.*PHOENIX_API_KEY"):
        fetch_trace(f"phoenix:{stored['span']}")
