"""Clicks that a poll finds, on the LangSmith fake."""

import pytest

from mincontext_core.frontends.service.job import JobRequest, Submission
from mincontext_importers.platforms.langsmith.trigger import LangSmithTrigger
from tests.service.world import Watching, completion, run_steps
from tests.support.returns import BAD, COMPLAINT, returns_request

CALL = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


@pytest.fixture
def run(langsmith):
    return langsmith.add_call(returns_request(), completion({"role": "assistant", "content": BAD}))


@pytest.fixture
def service(store, run):
    with Watching(store, LangSmithTrigger(), run) as watching:
        yield watching


def labels(langsmith):
    return {row["key"]: row["value"] for row in langsmith.feedback.values() if "value" in row}


def test_feedback_starts_one_job_with_or_without_a_rule(langsmith, run, service, store):
    langsmith.add_feedback(run, "minimize", score=1, comment=COMPLAINT)
    seen, behave = [], service.behave
    service.behave = lambda *arguments: seen.append(labels(langsmith)) or behave(*arguments)
    [job] = service.work()
    assert seen[0] == {"mincontext_status": "running"}
    assert labels(langsmith) == {"mincontext_status": "finished", "mincontext_result": "reduced"}

    body = {"runs": [langsmith.runs[run] | {"feedback_stats": {"minimize": {"n": 1, "avg": 1}}}]}
    [click] = LangSmithTrigger().clicks(body)
    assert store.submit([Submission.of(click, redelivered=True)]) == [job.id]
    assert service.work() == []
    asked = len(langsmith.requests)
    assert service.work() == [] and len(langsmith.requests) == asked + 1

    langsmith.add_feedback(run, "minimize", score=1)
    assert [again.id for again in service.work()] > [job.id]


def test_what_was_answered_before_the_database_knew_of_it_starts_nothing(langsmith, run, service):
    langsmith.add_feedback(run, "minimize", score=1, comment=COMPLAINT)
    langsmith.add_feedback(run, "mincontext_result", value="not_reproduced")
    assert service.work() == []


def test_a_click_waits_for_its_comment(langsmith, run, service):
    click = langsmith.add_feedback(run, "minimize", score=1)
    [job] = service.work()
    assert job.is_postponed and labels(langsmith) == {"mincontext_status": "waiting"}
    assert service.work() == [] and not service.requests
    click["comment"] = COMPLAINT
    assert [(done.id, done.outcome) for done in service.work()] == [(job.id, "reduced")]


def test_a_click_on_a_tool_call_gives_the_reviewer_as_long_to_type(langsmith, store, wait):
    run = langsmith.add_call(
        returns_request(), completion({"role": "assistant", "tool_calls": [CALL]})
    )
    langsmith.add_feedback(run, "minimize", score=1)
    with Watching(store, LangSmithTrigger(), run) as service:
        assert service.work()[0].is_postponed
        wait(40)
        assert service.work() == []
        wait(21)
        assert service.work()[0].predicate.startswith("tool_called:refund")


def test_a_waiting_job_is_cancelled_at_once(langsmith, run, service, store):
    langsmith.add_feedback(run, "minimize", score=1)
    store.cancel(service.work()[0].id)
    assert [job.outcome for job in service.work()] == ["cancelled"]
    assert labels(langsmith) == {"mincontext_status": "finished", "mincontext_result": "cancelled"}


def test_a_click_that_is_taken_back_stops_its_job(langsmith, run, service):
    click = langsmith.add_feedback(run, "minimize", score=1)
    service.work()
    del langsmith.feedback[click["id"]]
    assert [job.outcome for job in service.work()] == ["cancelled"] and not service.requests


@pytest.mark.parametrize("seconds", [0, 61])
def test_a_click_and_then_the_form_make_one_job(langsmith, run, service, store, wait, seconds):
    langsmith.add_feedback(run, "minimize", score=1)
    [clicked] = service.work()
    wait(seconds)
    service.work()
    seen, behave = [], service.behave
    service.behave = lambda *arguments: seen.append(labels(langsmith)) or behave(*arguments)
    request = JobRequest(via="page", ref=langsmith.link(run), complaint=COMPLAINT)
    [typed] = store.submit([Submission(request)])
    service.work()
    wait(61)
    assert service.work() == [] and store.get(clicked.id).joined == typed
    assert seen[0]["mincontext_status"] == "running" and "needs_predicate" not in seen[0].values()
    assert labels(langsmith) == {"mincontext_status": "finished", "mincontext_result": "reduced"}


def test_a_note_about_something_else_is_not_paid_for(langsmith, run, service, wait):
    langsmith.add_feedback(run, "minimize", score=1)
    service.work()
    wait(61)
    langsmith.add_feedback(run, "note", comment="Customer phoned back")
    [job] = service.work()
    assert job.outcome == "needs_predicate" and not service.requests
    assert "'Customer phoned back' does not start with `mincontext:`" in job.message


def test_a_corrected_comment_takes_over_the_job_that_is_running(langsmith, run, service, store):
    click = langsmith.add_feedback(run, "minimize", score=1, comment="contains:41")
    [job_id] = store.submit(list(map(Submission.of, service.poll())))
    run_steps(store, job_id, ["fetch"])
    click["comment"] = "contains:14"
    [job] = service.work()
    assert (job.id, job.result.predicate) == (job_id, "contains:14")


def test_a_note_corrects_a_failure_that_did_not_reproduce(langsmith, run, service):
    langsmith.add_feedback(run, "minimize", score=1, comment="contains:41")
    [job] = service.work()
    assert job.outcome == "not_reproduced" and service.work() == []
    langsmith.add_feedback(run, "note", comment=f"mincontext: {COMPLAINT}")
    assert [(done.id, done.outcome) for done in service.work()] == [(job.id, "reduced")]
    [answer] = (row for row in langsmith.feedback.values() if row["key"] == "mincontext_result")
    assert f"Failure: {COMPLAINT} (from a comment" in answer["comment"]
