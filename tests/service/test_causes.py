"""A project's known causes, and its scheduled triage."""

import secrets
import time
from datetime import UTC, datetime

import pytest

from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.base.errors import InputError
from mincontext_core.frontends.service.causes import listed_causes
from mincontext_core.frontends.service.config import Config, Project
from mincontext_core.frontends.service.database import days, jobs
from mincontext_core.frontends.service.job import JobRequest, Submission
from mincontext_core.frontends.service.worker import submit_triage
from mincontext_core.sampling.connection import Connection
from tests.service.world import (
    BAD_MESSAGE,
    PREDICATE,
    World,
    completion,
    new_request,
    run_due,
    run_steps,
)
from tests.support.model_server import FAILURE, SUCCESS, Call, ModelServer, fails_with, prompt_of
from tests.support.phoenix_server import call_span
from tests.support.postgres_server import running_postgres
from tests.support.reducing import CAUSE
from tests.support.running_service import TOKEN, until

CAUSES = ["Late parcels are void.", "Heavy parcels are <b>void</b>."]
CALLING = {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "cancel", {})]}
TRIAGE = """
jobs_at_once = 3
poll = []

[[projects]]
platform = "langfuse"
name = "demo"
predicate = "contains:cancelled"
triage = { feedback = "thumbs=down" }
"""


def behave(request, draw):
    """The first sentence is harmless with a question about a gift."""
    prompt = prompt_of(request)
    fails = CAUSES[1] in prompt or (CAUSES[0] in prompt and "gift" not in prompt)
    return FAILURE if fails and draw < 0.95 else SUCCESS


def add_trace(world, *causes, about=""):
    request = new_request()
    request["messages"][0]["content"] += "\n\n" + " ".join(causes)
    request["messages"][1]["content"] += about
    call = world.langfuse.add_call(request, BAD_MESSAGE)
    trace = world.langfuse.observations[call]["traceId"]
    now = datetime.now(UTC).isoformat()
    thumbs = {"name": "thumbs", "value": "down", "dataType": "CATEGORICAL", "timestamp": now}
    world.langfuse.add_score(traceId=trace, **thumbs)
    return call


@pytest.fixture
def shop(monkeypatch):
    with World() as world:
        world.model.behave = behave
        world.langfuse.configure(monkeypatch)
        yield world


@pytest.fixture
def click(shop, store):
    def run(call, steps=("fetch", "reduce", "answer"), **asked):
        request = JobRequest(
            via="api", ref=shop.langfuse.link(call), **{"predicate": PREDICATE} | asked
        )
        [job_id] = store.submit([Submission(request)])
        return run_steps(store, job_id, steps, Connection(base_url=shop.model.base_url))

    return run


def test_a_click_on_a_known_cause_takes_a_few_calls_and_makes_no_item(shop, store, click):
    calls = [add_trace(shop, CAUSES[0]) for _ in range(4)]
    first, *later = map(click, calls)
    assert [(job.outcome, job.cause) for job in later] == [("reduced", first.id)] * 3
    assert max(job.cost.calls for job in later) <= 15 < first.cost.calls
    assert (len(shop.langfuse.items), {job.item_url for job in later}) == (1, {first.item_url})
    for call in calls[1:]:
        [answer] = shop.scores(call)
        for text in (CAUSES[0], "A known", PREDICATE, first.item_url):
            assert text in answer["comment"]
    click(calls[0])
    click(calls[1])
    [cause] = listed_causes(store)
    assert (len(cause.members), len(shop.langfuse.items), cause.finder.project) == (4, 1, "demo")


def test_holding_a_causes_text_proves_nothing(shop, store, click):
    first = click(add_trace(shop, CAUSES[0]))
    other = click(add_trace(shop, *CAUSES, about=" It is a gift."))
    assert (other.tried, other.causes) == ({first.id: "not_enough"}, [CAUSES[1]])
    assert len(listed_causes(store)) == len(shop.langfuse.items) == 2


def test_an_item_that_was_deleted_is_made_again(shop, store, click):
    first = click(add_trace(shop, CAUSES[0]))
    shop.langfuse.items.clear()
    later = click(add_trace(shop, CAUSES[0]))
    [item_id] = shop.langfuse.items
    assert later.is_recognised and later.item_url.endswith(item_id)
    assert store.get(first.id).item_url == later.item_url


def test_the_same_text_with_another_failure_is_another_cause(shop, store, click):
    def rudely(request, draw):
        reply = behave(request, draw)
        return "Go away." if reply == FAILURE and "angry" in prompt_of(request) else reply

    shop.model.behave = rudely
    first = click(add_trace(shop, CAUSES[0]))
    rude = click(add_trace(shop, CAUSES[0], about=" I am angry."), predicate="contains:away")
    reworded = click(add_trace(shop, CAUSES[0]), predicate="contains:have cancel")
    assert (rude.cause, reworded.cause, len(shop.langfuse.items)) == (rude.id, first.id, 2)


def test_a_corrected_finding_replaces_the_earlier_one(shop, store, click):
    call = add_trace(shop, CAUSES[0])
    first, member = click(call), click(add_trace(shop, CAUSES[0]))
    corrected = click(call, predicate="contains:have cancel")
    [cause] = listed_causes(store)
    assert {job.id for job in cause.members} == {corrected.id, member.id}
    assert click(add_trace(shop, CAUSES[0])).item_url == corrected.item_url != first.item_url


def test_a_trace_is_told_of_the_causes_that_it_holds_and_no_other(shop, store, click):
    both = click(add_trace(shop, *CAUSES))
    again = click(add_trace(shop, *CAUSES))
    assert again.is_recognised and sorted(again.causes) == sorted(both.causes) == sorted(CAUSES)
    assert [click(add_trace(shop, cause)).causes for cause in CAUSES] == [[each] for each in CAUSES]
    call = add_trace(shop, *CAUSES)
    assert click(call).is_recognised
    assert all(cause in shop.scores(call)[0]["comment"] for cause in CAUSES)


def test_a_scheduled_job_that_met_the_days_cap_goes_on_the_next_day(shop, store, wait, monkeypatch):
    shop.langfuse.add_comment("OBSERVATION", add_trace(shop, CAUSES[0]), PREDICATE)
    project = Project(platform="langfuse", name="demo", triage={"feedback": "thumbs=down"})
    submit_triage(store, project, project.triage)
    flags = Connection(base_url=shop.model.base_url)
    store.database.write(days.insert().values(day="2030-01-01", counted_calls=50_000))
    monkeypatch.setattr("mincontext_core.frontends.service.spending.today", lambda: "2030-01-01")
    [job] = run_due(store, flags)
    assert (job.outcome, job.retry_at.hour, job.retry_at.minute) == ("over_budget", 0, 0)
    monkeypatch.setattr("mincontext_core.frontends.service.spending.today", lambda: "2030-01-02")
    wait(24 * 3600)
    assert [job.outcome for job in run_due(store, flags)] == ["reduced"]


def test_a_reduction_in_full_keeps_its_own_item(shop, store, click):
    first = click(add_trace(shop, CAUSES[0]))
    own = click(add_trace(shop, CAUSES[0]), in_full=True)
    assert (own.cause, own.can_be_fixed, len(shop.langfuse.items)) == (first.id, True, 2)


def test_a_cause_that_was_found_twice_at_once_is_merged(shop, store, click):
    def with_a_rival(request, draw):
        shop.model.behave = behave
        rivals.append(click(add_trace(shop, CAUSES[0]), steps=("fetch", "reduce")))
        return behave(request, draw)

    rivals, shop.model.behave = [], with_a_rival
    slower = click(add_trace(shop, CAUSES[0]))
    faster = run_steps(store, rivals[0].id, ["answer"])
    assert (slower.cause, slower.is_recognised) == (faster.id, False)
    assert (slower.item_url, len(shop.langfuse.items)) == (faster.item_url, 1)


def test_a_cause_is_kept_for_as_long_as_its_latest_job(shop, store, click):
    first, later = (click(add_trace(shop, CAUSES[0])) for _ in range(2))
    store.database.write(jobs.update().where(jobs.c.id == first.id).values(finished_at=1))
    store.forget_before(2)
    assert store.file(later.cause, "package")
    store.forget_before(time.time() + 1)
    assert (store.get(first.id), listed_causes(store)) == (None, [])


def test_a_later_triage_pays_only_for_new_traces(shop, store, click, tmp_path):
    def triage():
        submit_triage(store, project, project.triage)
        return run_due(store, Connection(base_url=shop.model.base_url))

    (tmp_path / "service.toml").write_text(TRIAGE)
    [project] = Config.read(tmp_path / "service.toml").projects
    clicked, unsaid = add_trace(shop, CAUSES[0]), add_trace(shop, CAUSES[0])
    first = click(clicked)
    assert {job.joined or job.outcome for job in triage()} == {first.id, "needs_predicate"}
    assert shop.scores(unsaid) == []
    shop.langfuse.add_comment("OBSERVATION", add_trace(shop, CAUSES[0]), PREDICATE)
    assert [job.cause for job in triage()] == [first.id]
    assert triage() == []


@pytest.mark.parametrize("schedule", ['feedback = "a<b"', "since_days = 31", "every = 1"])
def test_a_bad_schedule_stops_the_start(tmp_path, schedule):
    (tmp_path / "service.toml").write_text(TRIAGE.replace('feedback = "thumbs=down"', schedule))
    with pytest.raises(InputError, match="triage"):
        Config.read(tmp_path / "service.toml")


@pytest.mark.postgres
@pytest.mark.browser
def test_two_workers_share_a_triage_and_pay_for_each_cause_once(shop, tmp_path, page):
    calls = [add_trace(shop, CAUSES[number % 3 == 0]) for number in range(12)]
    with running_postgres() as postgres:
        flags = ("--database", postgres.url)
        with (
            shop.service(tmp_path / "a", *flags, config=TRIAGE) as service,
            shop.service(tmp_path / "b", *flags, config=TRIAGE),
        ):
            until(lambda: service.metric('jobs{status="done"}') == len(calls))
            page.request.post(f"{service.url}/login", form={"token": TOKEN})
            page.set_viewport_size({"width": 360, "height": 740})
            page.goto(f"{service.url}/causes")
            assert page.locator("h2").all_inner_texts() == ["8 traces", "4 traces"]
            assert page.locator(".cause blockquote").all_inner_texts() == CAUSES
            assert "cancelled" in page.locator(".failure").first.inner_text()
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            links = page.locator("details li a").evaluate_all("all => all.map(a => a.pathname)")
            found = [service.job(link.removeprefix("/jobs/")) for link in links]
            added = next(job for job in found if job["is_added"])
            assert service.http.get(f"/jobs/{added['id']}/reproducer.zip").status_code == 200
    assert sum(job["cost"]["calls"] > 25 for job in found) == len(shop.langfuse.items) == 2
    assert sum(job["cost"]["calls"] for job in found) == shop.model.samples
    assert all(len(shop.scores(call)) == 1 for call in calls)


@pytest.mark.parametrize(
    "platform", ["langsmith", pytest.param("phoenix", marks=pytest.mark.phoenix)]
)
def test_a_scheduled_triage_on_the_other_platforms(request, store, platform):
    server, name = request.getfixturevalue(platform), f"shop-{secrets.token_hex(4)}"
    for body in (new_request(), new_request()):
        if platform == "phoenix":
            server.add_spans([call_span(body, completion(CALLING))], name)
        else:
            server.add_call(body, completion(CALLING), project=name)
    project = Project(platform=platform, name=name, triage={})
    submit_triage(store, project, project.triage)
    with ModelServer(fails_with(CAUSE, reply=Call("cancel"))) as model:
        flags = Connection(base_url=model.base_url)
        first, second = run_due(store, flags)
    assert (first.outcome, second.outcome, second.is_recognised) == ("reduced", "reduced", True)
    assert second.item_url == first.item_url is not None
