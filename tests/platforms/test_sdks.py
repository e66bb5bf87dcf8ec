"""The platforms' own SDKs against the fakes, and the fakes against the specs."""

import json

import pytest
from langfuse.api import LangfuseAPI
from langsmith import Client, Langsmith

from mincontext_core.trace.loading import fetch_trace, load_trace
from tests.platforms.samples import COMPLETION, MESSAGE, REQUEST
from tests.platforms.targets import Langfuse, LangSmith, edited
from tests.support import fake_langfuse, fake_langsmith
from tests.support.fake_platform import Request, Response
from tests.support.programs import ROOT

SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="The specs and corpus are absent")


def test_the_langsmith_sdk_sends_the_v2_requests_that_we_send(langsmith):
    run = langsmith.runs[langsmith.add_call(REQUEST, COMPLETION)]
    for ref in (langsmith.link(run["id"]), run["id"], langsmith.share(run["id"])):
        fetch_trace(ref, source="langsmith")
    ours, (token,) = langsmith.seen("/api/v2/"), langsmith.shared
    langsmith.requests.clear()

    sdk = Langsmith(base_url=langsmith.url, api_key=fake_langsmith.KEY, tenant_id="")
    sdk = sdk.with_options(default_headers={"X-Tenant-Id": fake_langsmith.WORKSPACE})
    public = sdk.with_options(default_headers={"X-API-Key": ""}).public.runs
    for request in ours:
        arguments = request.json if request.body else request.params
        arguments = {k: v if request.body or k == "selects" else v[0] for k, v in arguments.items()}
        if f"{token}/run/" in request.path:
            assert public.retrieve(run["id"], share_token=token, **arguments).inputs == REQUEST
        elif token in request.path:
            assert len(public.query(token, **arguments).items) == 2
        elif request.path.endswith("/query"):
            assert [found.id for found in sdk.runs.query(**arguments)] == [run["id"]]
        elif "/traces/" in request.path:
            assert sdk.traces.list_runs(run["trace_id"], **arguments).items[1].inputs == REQUEST
        else:
            assert sdk.runs.retrieve(run["id"], **arguments).trace_id == run["trace_id"]

    def shape(request):
        return str(request), request.params, request.body and request.json

    assert len(ours) == 6
    assert [shape(request) for request in langsmith.requests] == [shape(each) for each in ours]


@pytest.mark.filterwarnings("ignore")
def test_the_langsmith_sdk_reads_v1_runs_and_what_we_export(langsmith, demo_package):
    langsmith.become_old()
    target = LangSmith(langsmith)
    package = edited(demo_package, source=target.source)
    exported, sdk = target.export(package), Client(auto_batch_tracing=False)

    assert sdk.read_run(target.source.call_id).inputs == REQUEST
    (example,) = sdk.list_examples(dataset_name=target.dataset, include_attachments=True)
    assert example.attachments["reproducer"]["reader"].read() == package.to_zip()
    assert exported.location.endswith(f"/datasets/{example.dataset_id}/e/{example.id}")
    assert [row.value for row in sdk.list_feedback(run_ids=[target.source.call_id])] == ["reduced"]


def test_the_langfuse_sdk_accepts_the_replies_of_the_fake(langfuse, demo_package):
    target = Langfuse(langfuse)
    source = target.source
    target.export(edited(demo_package, source=source))
    api = LangfuseAPI(
        base_url=langfuse.url, username=fake_langfuse.PUBLIC_KEY, password=fake_langfuse.SECRET_KEY
    )
    (observation,) = api.observations.get_many(trace_id=source.trace_id, fields="io,model").data
    assert (json.loads(observation.output), observation.model) == (MESSAGE, REQUEST["model"])
    (item,) = api.dataset_items.list(dataset_name=target.dataset).data
    assert item.source_observation_id == source.call_id
    assert api.media.get(*langfuse.media).content_type == "application/zip"
    (score,) = api.scores.get_many(trace_id=source.trace_id, fields="details,subject").data
    assert (score.value, score.subject.id) == ("reduced", source.call_id)
    project = api.projects.get().data[0].id
    about = {"object_type": "TRACE", "object_id": source.trace_id}
    api.comments.create(project_id=project, content="Hm.", **about)
    assert api.comments.get(**about).data[0].content == "Hm."


@needs_shared
def test_the_spec_check_catches_a_wrong_request_and_a_wrong_reply():
    spec = fake_langfuse.FakeLangfuse.spec
    request = Request("POST", "/api/public/scores", {"x": ["1"]}, {}, b'{"name": 1, "trace": ""}')
    problems = " ".join(spec.violations(request, Response({})))
    for expected in ("parameter x", "$.name", "'value' is", "field trace", "'id' is a required"):
        assert expected in problems


def records_of(file):
    text = file.read_text()
    value = [*map(json.loads, text.splitlines())] if file.suffix == ".jsonl" else json.loads(text)
    if isinstance(value, list):
        return value
    return next(
        (value[k] for k in ("runs", "items", "data", "observations") if k in value), [value]
    )


API_CASES = [
    file
    for pattern in ("langsmith/*", "langfuse/*-v2", "langfuse/*-legacy-trace", "phoenix/*-rest")
    for file in sorted(SHARED.glob(f"corpus/{pattern}/export.json*"))
    if "cli-export" not in file.parent.name
    and "expect_error" not in file.with_name("case.json").read_text()
]


@pytest.mark.parametrize(
    "file",
    [pytest.param(f, marks=[pytest.mark.phoenix] * ("phoenix" in f.parts)) for f in API_CASES],
    ids=lambda file: file.parent.name,
)
def test_a_recorded_trace_gives_the_same_call_from_a_server_as_from_its_file(file, request):
    platform = file.parents[1].name
    server, expected = request.getfixturevalue(platform), load_trace(file)
    records, ref = records_of(file), expected.source.trace_id

    def assert_same():
        fetched = fetch_trace(ref, source=platform)
        fields = {"api", "request", "labels", "reply", "unrecorded"}
        assert fetched.model_dump(include=fields) == expected.model_dump(include=fields)

    if platform == "phoenix":
        server.add_spans(records, "recorded")
        return assert_same()
    if platform == "langsmith":
        server.add_runs(records)
        ref = server.link(ref)
    else:
        server.add_observations(records)
    assert_same()
    if platform == "langsmith":
        server.become_old()
    else:
        server.legacy = True
    return assert_same()
