import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.trace.loading import fetch_run, fetch_trace
from mincontext_importers.platforms import connection
from tests.platforms import samples
from tests.platforms.samples import COMPLETION, REQUEST, asking
from tests.support.fake_langsmith import KEY, WORKSPACE


@pytest.fixture(params=["v2", "v1"])
def server(request, langsmith, pauses):
    if request.param == "v1":
        langsmith.become_old()
    return langsmith


def test_a_bare_run_id_is_found_among_many_projects_and_months(server, cli):
    for number in range(120):
        server.add_project(f"project {number}")
    run = server.add_call(REQUEST, COMPLETION, start=datetime.now(UTC) - timedelta(days=200))
    result = cli("import", "langsmith", run, "-o", "trace.json")
    assert result.exit_code == 0, result.stderr
    trace = json.loads(Path("trace.json").read_bytes())
    assert trace["request"] == REQUEST
    assert trace["source"]["url"].startswith(server.link(run))


def test_a_bare_id_costs_few_queries_among_many_experiments(langsmith):
    for days in range(300):
        start = datetime.now(UTC) - timedelta(days=days)
        about = {"reference_dataset_id": WORKSPACE, "start_time": start.isoformat()}
        langsmith.add_project(f"experiment {days}", **about)
    traced = langsmith.add_call(REQUEST, COMPLETION)
    start = datetime.now(UTC) - timedelta(days=200, hours=-1)
    tried = langsmith.add_call(REQUEST, COMPLETION, project="experiment 200", start=start)
    for run, queries in ((traced, 1), (tried, 2)):
        langsmith.requests.clear()
        assert fetch_trace(run, source="langsmith").source.call_id == run
        assert len(langsmith.seen("POST")) == queries


def test_a_project_that_the_key_may_not_read_does_not_end_the_search(langsmith):
    projects = [langsmith.add_project(f"project {number}") for number in range(30)]
    run = langsmith.add_call(REQUEST, COMPLETION)
    langsmith.forbidden_projects = {projects[7]}
    assert fetch_trace(run, source="langsmith").request == REQUEST
    langsmith.forbidden_projects = set(langsmith.projects)
    with pytest.raises(EndpointError, match=r"refused access.*--project"):
        fetch_trace(run, source="langsmith")


def test_the_configured_project_spares_the_search(langsmith, monkeypatch):
    run = langsmith.add_call(REQUEST, COMPLETION, project="shop")
    other = langsmith.add_call(REQUEST, COMPLETION, project="elsewhere")
    monkeypatch.setenv("LANGSMITH_PROJECT", "shop")
    assert fetch_trace(f"langsmith:{run}").request == REQUEST
    assert not langsmith.seen("POST")
    assert fetch_trace(f"langsmith:{other}").source.call_id == other


def test_a_new_server_is_asked_nothing_through_the_retired_routes(langsmith):
    langsmith.v1_reads = True
    fetch_trace(langsmith.link(langsmith.add_call(REQUEST, COMPLETION)))
    assert not langsmith.seen("/api/v1/runs")


def test_a_link_selects_its_run_and_a_root_the_last_call_over_several_pages(server):
    first = server.add_call(asking("0"), COMPLETION)
    root = server.runs[first]["trace_id"]
    for number in range(1, 5):
        server.add_call(asking(str(number)), COMPLETION, parent=root)
    server.page_size = 2
    assert len(fetch_run(server.link(root)).calls) == 5
    assert fetch_trace(server.link(root)).request == asking("4")
    assert fetch_trace(server.link(first)).request == asking("0")
    assert server.requests[-1].headers["X-Tenant-Id"] == WORKSPACE


def test_reviewers_feedback_comes_along_but_not_our_own(server):
    run = server.add_call(REQUEST, COMPLETION)
    server.add_feedback(server.runs[run]["trace_id"], "correct", score=0, comment="It cancelled!")
    server.add_feedback(run, "mincontext_result", value="reduced")
    feedback = fetch_trace(server.link(run)).feedback
    assert [(each.name, each.comment) for each in feedback] == [("correct", "It cancelled!")]


def test_inputs_stored_out_of_line_are_downloaded_without_the_key(langsmith):
    langsmith.become_old()
    langsmith.out_of_line = True
    trace = fetch_trace(langsmith.link(langsmith.add_call(REQUEST, COMPLETION)))
    assert (trace.request, trace.reply.text) == (REQUEST, "I have cancelled it.")
    assert [r.headers.get("x-api-key") for r in langsmith.seen("download")] == [None, None]


def test_history_kept_by_the_provider_is_found_in_an_earlier_trace(server):
    earlier = datetime.now(UTC) - timedelta(days=2)
    server.add_call(samples.FIRST_TURN, samples.FIRST_RESPONSE, start=earlier)
    server.add_call(REQUEST, COMPLETION)
    run = server.add_call(samples.SECOND_TURN, samples.SECOND_RESPONSE)
    samples.assert_has_first_turn(run, "langsmith")


def test_a_share_link_needs_no_key_and_its_token_is_kept_nowhere(server):
    link = server.share(server.add_call(REQUEST, COMPLETION))
    token, trace = link.split("/")[-2], fetch_trace(link)
    assert trace.request == REQUEST
    assert token not in trace.model_dump_json()
    assert all(KEY not in str(request.headers) for request in server.requests)
    server.shared.clear()
    with pytest.raises(InputError, match="no longer shared") as caught:
        fetch_trace(link)
    assert token not in str(caught.value)


def test_a_run_that_is_still_being_ingested_is_waited_for(server, monkeypatch):
    run = server.add_call(REQUEST, COMPLETION)
    arriving, server.runs = server.runs, {}
    monkeypatch.setattr(connection, "pause", lambda _: server.runs.update([arriving.popitem()]))
    assert fetch_trace(run, source="langsmith").request == REQUEST


def test_an_old_run_is_called_expired_at_once(server, pauses):
    run = server.add_call(REQUEST, COMPLETION, start=datetime.now(UTC) - timedelta(days=20))
    server.runs.clear()
    with pytest.raises(InputError, match="20 days old, so it has probably expired"):
        fetch_trace(run, source="langsmith")
    assert not pauses


@pytest.mark.parametrize(
    ("ref", "project", "message"),
    [
        (str(uuid.UUID(int=1)), None, "in any project of this workspace"),
        (str(uuid.UUID(int=1)), "typo", "no project 'typo'"),
        ("../datasets", None, "not a LangSmith run id"),
    ],
)
def test_what_is_not_found_is_named(server, ref, project, message):
    server.add_project("demo")
    with pytest.raises(InputError, match=message):
        fetch_trace(ref, source="langsmith", project=project)


def test_a_link_from_another_region_names_the_endpoint_to_set(langsmith):
    link = langsmith.link(langsmith.add_call(REQUEST, COMPLETION))
    langsmith.runs.clear()
    with pytest.raises(InputError, match=r"LANGSMITH_ENDPOINT=https://eu\.api\.smith\."):
        fetch_trace(link.replace(langsmith.url, "https://eu.smith.langchain.com"))


def test_a_profile_configures_us_as_it_does_the_sdk(langsmith, monkeypatch, tmp_path):
    profile = {"api_url": f"{langsmith.url}/api/v1", "api_key": KEY}
    (tmp_path / "config.json").write_text(json.dumps({"profiles": {"default": profile}}))
    monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(tmp_path / "config.json"))
    monkeypatch.delenv("LANGSMITH_API_KEY")
    run = langsmith.add_call(REQUEST, COMPLETION)
    assert fetch_trace(run, source="langsmith").request == REQUEST
