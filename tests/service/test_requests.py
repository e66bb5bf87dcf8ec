"""What the routes accept, and what they turn away."""

import hmac
import json
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.service.world import PREDICATE, completion, quick_request
from tests.support.fake_langfuse import PROJECT
from tests.support.model_server import FAILURE
from tests.support.programs import ROOT
from tests.support.running_service import TOKEN

CORPUS = ROOT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not here")


def job_count(service):
    statuses = ("queued", "running", "done", "failed", "cancelled")
    text = service.http.get("/metrics").text
    lines = [line for line in text.splitlines() if line.startswith("mincontext_jobs{")]
    assert len(lines) == len(statuses)
    return sum(float(line.split()[-1]) for line in lines)


def signed(service, body, secret="lf-whsec_example", age=0, sent=None):
    content, now = json.dumps(body).encode(), int(time.time()) - age
    digest = hmac.new(secret.encode(), f"{now}.".encode() + content, "sha256").hexdigest()
    headers = {"x-langfuse-signature": f"t={now},v1={digest}"}
    return httpx.post(f"{service.url}/webhooks/langfuse", content=sent or content, headers=headers)


def experiment(payload, dataset="inbox"):
    return {"projectId": PROJECT, "datasetId": "d", "datasetName": dataset, "payload": payload}


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}"])
def test_only_health_is_open_without_the_token(world, service, authorization):
    before, body = job_count(service), world.callout(world.generation())
    headers = {"Authorization": authorization} if authorization else {}
    with httpx.Client(base_url=service.url, headers=headers, params={"token": TOKEN}) as client:
        for path in ("/webhooks/langfuse", "/webhooks/langsmith", "/api/jobs", "/new"):
            assert client.post(path, json=body).status_code == 401
        for path in ("/", "/metrics", "/api/jobs/X", "/jobs/X", "/jobs/X/report"):
            assert client.get(path).status_code == 401
        assert client.get("/healthz").status_code == 200
    assert job_count(service) == before


def test_a_signature_must_be_valid_and_fresh(world, service):
    ids = world.callout(world.generation(None))["items"][0]
    body = experiment(json.dumps(ids | {"predicate": PREDICATE}))
    for wrong in ({"secret": "other"}, {"age": 600}, {"age": -600}, {"sent": b"{}"}):
        assert signed(service, body, **wrong).status_code == 401
    assert service.finished(signed(service, body).json()["id"])["status"] == "done"


def test_an_experiment_without_a_payload_reduces_each_item_once(world, service):
    ids = world.callout(world.generation())["items"][0]
    fake = world.langfuse
    with httpx.Client(base_url=f"{fake.url}/api/public") as api:
        api.auth = fake.environment["LANGFUSE_PUBLIC_KEY"], fake.environment["LANGFUSE_SECRET_KEY"]
        api.post("/v2/datasets", json={"name": "inbox"}).raise_for_status()
        item = {"datasetName": "inbox", "id": "to-reduce", "sourceTraceId": ids["traceId"]}
        api.post("/dataset-items", json=item).raise_for_status()
    [job_id] = signed(service, experiment("")).json()["ids"]
    assert service.finished(job_id)["status"] == "done"
    assert signed(service, experiment("{}")).json()["ids"] == [job_id]


@pytest.mark.parametrize("fields", [("id", "start_time", "session_id"), ("trace_id",)])
def test_a_thread_rule_reduces_the_last_turn(world, service, fields):
    starts = [datetime.now(UTC) - timedelta(minutes=age) for age in (2, 1)]
    runs = [world.langsmith.add_call(quick_request(), completion(), start=at) for at in starts]
    turns = [{name: world.langsmith.runs[run][name] for name in fields} for run in runs]
    [job_id] = service.webhook("langsmith", {"threads": [{"runs": turns[::-1]}]})
    assert service.finished(job_id)["source"]["call_id"] == runs[-1]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "either `ref`"),
        ({"ref": "langfuse:a", "trace": {}}, "either `ref`"),
        ({"ref": "service.toml"}, "reads no files"),
        ({"ref": "otel:service.toml"}, "reads no files"),
        ({"ref": "file:///service.toml"}, "reads no files"),
        ({"ref": "http://localhost/project/p/traces"}, "names no trace"),
        ({"ref": "http://localhost/projects/UHJvamVjdDoy/spans"}, "names no trace"),
        ({"ref": "http://localhost:6006/projects"}, "names no trace"),
        ({"ref": "langsmith:run-7"}, "not a LangSmith run id"),
        ({"ref": "langfuse:a", "tools": "service.toml"}, "tools"),
        ({"ref": 7}, "ref"),
        ({"trace": "service.toml"}, "object or array"),
        ({"trace": {"hello": 1}}, "is not a trace"),
        ({"ref": "langfuse:a", "predicat": "x"}, "predicat"),
        ({"ref": "langfuse:a", "predicate": "script:check.py"}, "runs code"),
        ({"ref": "langfuse:a", "predicate": {"not": {"any": ["exit_code:true"]}}}, "runs code"),
        ({"ref": "langfuse:a", "predicate": "regex:("}, "Bad regex"),
        ({"ref": "langfuse:a", "predicate": "contains:" + "x" * 20_000}, "longer than"),
        ({"ref": "langfuse:a", "predicate": json.loads("[" * 500 + "]" * 500)}, "predicate"),
        ([], "JSON object"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause(service, body, words):
    response = service.http.post("/api/jobs", json=body)
    assert response.status_code == 400 and words in response.json()["error"]


@pytest.mark.parametrize("path", ["/api/jobs", "/webhooks/langfuse", "/webhooks/langsmith"])
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff",
        b"[" * 100_000,
        b'{"ref": NaN}',
        b'{"items": [7, null, {"traceId": {}}], "runs": [[], {"id": "../x"}], "threads": [1]}',
        b'{"datasetName": "x", "payload": "{", "\\ud800": 1}',
    ],
    ids=["empty", "binary", "deep", "nan", "shapes", "payload"],
)
def test_a_damaged_body_gets_one_message(service, path, content):
    response = service.http.post(path, content=content)
    assert response.status_code == 400 and response.json()["error"]


def test_a_large_body_is_refused_with_or_without_its_length(service):
    for content in (b" " * 2**21, iter([b" " * 2**16] * 32)):
        assert service.http.post("/api/jobs", content=content).status_code == 413


def test_unknown_things_are_404(service):
    assert service.http.post("/webhooks/phoenix", json={}).status_code == 404
    for path in ("/api/jobs/none", "/api/jobs/%00", "/jobs/none", "/docs", "/openapi.json"):
        assert service.http.get(path).status_code == 404


def test_a_ref_that_is_also_a_file_is_taken_as_an_id(service):
    (service.folder / "mine.json").write_text(json.dumps(quick_request()))
    job = service.finished(service.submit(ref="langfuse:mine.json", predicate=PREDICATE))
    assert job["outcome"] == "error" and "has nothing with the id" in job["message"]


@needs_corpus
@pytest.mark.parametrize("name", ["callout-session", "monitor-alert", "prompt-version"])
def test_corpus_bodies_that_name_no_trace_are_turned_away(service, name):
    content = (CORPUS / "webhooks" / f"langfuse-{name}.json").read_bytes()
    response = service.http.post("/webhooks/langfuse", content=content)
    assert response.status_code == 400 and "names no trace" in response.json()["error"]


ANY_REPLY = "not_contains:never said"
"""It holds for the corpus's recorded replies as for the fake model's."""


def corpus_records(case):
    [export] = (CORPUS / case).glob("export.*")
    text = export.read_text()
    value = (
        list(map(json.loads, text.splitlines())) if export.suffix == ".jsonl" else json.loads(text)
    )
    return value if isinstance(value, list) else value.get("data", [value])


@needs_corpus
@pytest.mark.parametrize("name", ["callout-observation", "callout-trace", "remote-experiment"])
def test_corpus_bodies_of_langfuse_end_as_an_item_and_an_answer(world, service, name):
    world.model.behave = lambda request, draw: FAILURE
    records = corpus_records("langfuse/openai-chat-tools-v2")
    world.langfuse.add_observations(records)
    world.langfuse.add_comment("TRACE", records[0]["traceId"], ANY_REPLY)
    world.langfuse.scores.clear()
    world.langfuse.items.clear()
    body = json.loads((CORPUS / "webhooks" / f"langfuse-{name}.json").read_bytes())
    job = service.finished(signed(service, body).json()["id"])
    call = job["source"]["call_id"]
    assert job["status"] == "done", job["message"]
    assert len(world.items(call)) == len(world.scores(call)) == 1


@needs_corpus
@pytest.mark.parametrize("name", ["rule-root-run", "rule-batch"])
def test_corpus_bodies_of_langsmith_end_as_items_and_answers(world, service, name):
    world.model.behave = lambda request, draw: FAILURE
    for case in (
        "wrap-openai-support-refund",
        "wrap-anthropic-coding-agent",
        "langgraph-agent-oncall",
    ):
        world.langsmith.add_runs(corpus_records(f"langsmith/{case}"), "corpus")
    body = json.loads((CORPUS / "webhooks" / f"langsmith-{name}.json").read_bytes())
    for run in body["runs"]:
        world.langsmith.add_feedback(run["id"], "minimize", score=1, comment=ANY_REPLY)
    before = len(world.langsmith.examples)
    jobs = [service.finished(job_id) for job_id in service.webhook("langsmith", body)]
    assert [job["status"] for job in jobs] == ["done"] * len(body["runs"])
    assert len(world.langsmith.examples) - before == len(jobs)
    assert all(len(world.feedback(run["id"])) == 1 for run in body["runs"])


def test_a_reviewer_can_say_that_a_closing_message_is_the_bad_reply(world, service):
    request = quick_request() | {"model": "claude-haiku-4-5"}
    request["messages"] = [*request["messages"], {"role": "assistant", "content": "Said before."}]
    sent = world.model.requests

    def page_of(**form):
        sent.clear()
        form |= {"trace": json.dumps(request), "predicate": "contains:never said"}
        path = service.http.post("/new", data=form).headers["location"]
        assert service.finished(path.rpartition("/")[2])["outcome"] == "not_reproduced"
        return service.http.get(path).text

    advised = "`reply` under “Closing message”"
    assert advised in page_of() and "Said before." in str(sent)
    assert advised not in page_of(last_message="reply") and sent and "Said before." not in str(sent)
