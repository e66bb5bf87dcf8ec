"""The trigger on the real Phoenix server."""

import secrets

import pytest

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.trigger import STATUS_KEY
from mincontext_importers.platforms.phoenix.trigger import PhoenixTrigger
from tests.service.world import Watching, World, completion
from tests.support.returns import BAD, COMPLAINT, STALE, behave, returns_request
from tests.support.running_service import until

pytestmark = pytest.mark.phoenix


def annotate(phoenix, span_id, name, **result):
    annotation = {"span_id": span_id, "name": name, "annotator_kind": "HUMAN", "result": result}
    phoenix.post("/v1/span_annotations?sync=true", {"data": [annotation]})


def answer(phoenix, span_id, project, name=RESULT_KEY):
    annotations = phoenix.annotations(span_id, project)
    return next((a["result"] for a in annotations if a["name"] == name), None)


def add_call(phoenix, project):
    reply = completion({"role": "assistant", "content": BAD})
    return phoenix.add_call(returns_request(), reply, project)["context"]


@pytest.mark.browser
def test_a_complaint_that_is_typed_slowly_gives_one_job_the_answer_and_the_item(
    phoenix, page, cli, tmp_path
):
    project = dataset = f"click-{secrets.token_hex(4)}"
    span_id = add_call(phoenix, project)["span_id"]
    for _ in range(2):
        assert cli("setup", "phoenix", "--project", project).exit_code == 0
    config = f"""poll_seconds = 0.2
        typing_seconds = 600
        [[projects]]
        platform = "phoenix"
        name = "{project}"
        dataset = "{dataset}"
    """
    with (
        World() as world,
        world.service(tmp_path, config=config, environment=phoenix.environment) as service,
    ):
        world.model.behave = behave
        phoenix.log_in(page)
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": 1500, "height": 900})
        page.goto(f"{phoenix.url}/redirects/spans/{span_id}")
        page.get_by_role("button", name="Edit Annotations").last.wait_for()
        page.keyboard.press("e")
        page.get_by_role("button", name="Select an item mincontext").click()
        page.get_by_role("option", name="minimize").click()
        page.get_by_role("button", name="explain").click()
        page.keyboard.type(COMPLAINT[:10], delay=50)

        # The reviewer pauses until the service has taken the click.
        status = until(lambda: answer(phoenix, span_id, project, STATUS_KEY))
        assert status["label"] == "waiting" and not answer(phoenix, span_id, project)
        page.keyboard.type(COMPLAINT[10:], delay=50)
        page.keyboard.press("Enter")
        job = service.finished(status["explanation"].rpartition("/")[2])
        assert service.http.get("/", params={"q": span_id}).text.count('href="/jobs/') == 1

    result, [example] = answer(phoenix, span_id, project), phoenix.examples(dataset)
    assert example["metadata"]["cause"] == [STALE] and example["source"]["span_id"] == span_id
    assert result["label"] == job["outcome"] == "reduced"
    assert result["explanation"].startswith(
        f"Cause, in system prompt, your application's text: {STALE} ·\nDataset: {dataset}"
    )
    for said in (
        COMPLAINT,
        "words:14 days",
        "words:60 days",
        "drafted by fake",
        f"{job['id']}/report",
    ):
        assert said in result["explanation"]
    assert answer(phoenix, span_id, project, STATUS_KEY)["label"] == "finished"


def test_a_note_restarts_the_job_that_waits_for_it_and_no_other(phoenix, store, wait):
    project = f"note-{secrets.token_hex(4)}"
    span_id = add_call(phoenix, project)["span_id"]
    annotate(phoenix, span_id, "mincontext", label="minimize")
    with Watching(store, PhoenixTrigger(), span_id) as service:
        [job] = service.work()
        wait(61)
        assert [(job.id, "needs_predicate")] == [(j.id, j.outcome) for j in service.work()]
        assert "add a note" in answer(phoenix, span_id, project)["explanation"]
        assert service.work() == []

        phoenix.post(
            "/v1/span_notes", {"data": {"span_id": span_id, "note": f"mincontext: {COMPLAINT}"}}
        )
        assert [(job.id, "reduced")] == [(j.id, j.outcome) for j in service.work()]
        phoenix.post("/v1/span_notes", {"data": {"span_id": span_id, "note": "Thanks!"}})
        assert service.work() == []

        annotate(phoenix, span_id, "mincontext", label="minimize", explanation="regex:(")
        phoenix.post("/v1/span_notes", {"data": {"span_id": span_id, "note": "contians:14"}})
        assert [later.outcome for later in service.work()] == ["needs_predicate"]
    assert answer(phoenix, span_id, project)["label"] == "reduced"
    assert "contians" in answer(phoenix, span_id, project, STATUS_KEY)["explanation"]


def test_an_annotation_on_a_trace_is_answered_there(phoenix, store):
    project = f"trace-{secrets.token_hex(4)}"
    ids = add_call(phoenix, project)
    asked = {"trace_id": ids["trace_id"], "name": "mincontext", "annotator_kind": "HUMAN"}
    result = {"label": "minimize", "explanation": COMPLAINT}
    phoenix.post("/v1/trace_annotations?sync=true", {"data": [asked | {"result": result}]})
    with Watching(store, PhoenixTrigger(), ids["trace_id"]) as service:
        assert [job.outcome for job in service.work()] == ["reduced"]
    on_trace = phoenix.get(f"/v1/projects/{project}/trace_annotations", trace_ids=ids["trace_id"])
    assert {each["name"]: each["result"]["label"] for each in on_trace}[RESULT_KEY] == "reduced"
    assert answer(phoenix, ids["span_id"], project)["label"] == "reduced"


def test_a_request_is_open_until_it_is_answered_and_an_edit_is_a_new_one(phoenix):
    project = f"watch-{secrets.token_hex(4)}"
    asked, named, other = (add_call(phoenix, project)["span_id"] for _ in "abc")
    annotate(phoenix, asked, "mincontext", label="minimize")
    annotate(phoenix, named, "minimize", score=1)
    annotate(phoenix, other, "quality", label="minimize")
    trigger = PhoenixTrigger()

    def poll(trigger=trigger):
        clicks = [c for c in trigger.poll() if c.place.call_id in (asked, named, other)]
        return {click.place.call_id: click.comment for click in clicks if not click.is_answered}

    assert poll() == poll() == {asked: None, named: None}
    annotate(phoenix, asked, "mincontext", label="minimize", explanation=COMPLAINT)
    for span_id in (asked, named):
        annotate(phoenix, span_id, "mincontext_result", label="needs_predicate")
    assert poll() == {asked: COMPLAINT}
    assert poll() == poll(PhoenixTrigger()) == {}


def test_doctor_checks_the_version_and_the_key(phoenix, cli, monkeypatch):
    checked = cli("doctor")
    assert checked.exit_code == 0 and "Version 20." in checked.stdout
    monkeypatch.setenv("PHOENIX_API_KEY", "not-the-key")
    checked = cli("doctor")
    assert checked.exit_code == 4 and "PHOENIX_API_KEY" in checked.stdout
