"""The trigger on the real Phoenix server."""

import secrets

import pytest

from mincontext_importers.platforms.phoenix.trigger import PhoenixTrigger
from tests.service.world import PREDICATE, World, completion, quick_request
from tests.support.reducing import CAUSE
from tests.support.running_service import until

pytestmark = pytest.mark.phoenix


def annotate(phoenix, span_id, name, **result):
    annotation = {"span_id": span_id, "name": name, "annotator_kind": "HUMAN", "result": result}
    phoenix.post("/v1/span_annotations?sync=true", {"data": [annotation]})


def answer(phoenix, span_id, project):
    annotations = phoenix.annotations(span_id, project)
    return next((a["result"] for a in annotations if a["name"] == "mincontext_result"), None)


@pytest.mark.browser
def test_choosing_the_annotation_leads_to_the_item_and_the_answer(phoenix, page, cli, tmp_path):
    project = dataset = f"click-{secrets.token_hex(4)}"
    span_id = phoenix.add_call(quick_request(), completion(), project)["context"]["span_id"]
    for _ in range(2):
        assert cli("setup", "phoenix", "--project", project).exit_code == 0
    config = f"""poll_seconds = 0.5
        [[projects]]
        platform = "phoenix"
        name = "{project}"
        dataset = "{dataset}"
        predicate = "{PREDICATE}"
    """
    with World() as world, world.service(tmp_path, config=config, environment=phoenix.environment):
        phoenix.log_in(page)
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": 1500, "height": 900})
        page.goto(f"{phoenix.url}/redirects/spans/{span_id}")
        page.get_by_role("button", name="Edit Annotations").last.wait_for()
        page.keyboard.press("e")
        page.get_by_role("button", name="Select an item mincontext").click()
        page.get_by_role("option", name="minimize").click()

        result = until(lambda: answer(phoenix, span_id, project))
    [example] = phoenix.examples(dataset)
    assert example["metadata"]["cause"] == [CAUSE] and example["source"]["span_id"] == span_id
    assert result["label"] == "reduced" and CAUSE in result["explanation"]


def test_a_request_is_open_until_it_is_answered_and_an_edit_is_a_new_one(phoenix):
    project = f"watch-{secrets.token_hex(4)}"
    asked, named, other = (
        phoenix.add_call(quick_request(), completion(), project)["context"]["span_id"]
        for _ in "abc"
    )
    annotate(phoenix, asked, "mincontext", label="minimize")
    annotate(phoenix, named, "minimize", score=1)
    annotate(phoenix, other, "quality", label="minimize")
    trigger = PhoenixTrigger()

    def poll(trigger=trigger):
        clicks = [c for c in trigger.poll() if c.place.call_id in (asked, named, other)]
        return {click.place.call_id: click.comment for click in clicks}

    assert poll() == {}
    assert poll() == poll() == {asked: None, named: None}

    annotate(phoenix, asked, "mincontext", label="minimize", explanation=PREDICATE)
    for span_id in (asked, named):
        annotate(phoenix, span_id, "mincontext_result", label="needs_predicate")
    poll()
    assert poll() == {asked: PREDICATE}
    assert poll() == {}
    restarted = PhoenixTrigger()
    assert poll(restarted) == poll(restarted) == {}


def test_doctor_checks_the_version_and_the_key(phoenix, cli, monkeypatch):
    checked = cli("doctor")
    assert checked.exit_code == 0 and "Version 20." in checked.stdout
    monkeypatch.setenv("PHOENIX_API_KEY", "not-the-key")
    checked = cli("doctor")
    assert checked.exit_code == 4 and "PHOENIX_API_KEY" in checked.stdout
