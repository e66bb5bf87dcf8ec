"""From a click to the answer on the trace, through a running service."""

import json

from mincontext_core.artifacts.package import Package
from tests.service.world import PREDICATE, Gate, completion, new_request, quick_request
from tests.support.fake_langfuse import SECRET_KEY
from tests.support.model_server import FAILURE, SUCCESS, Call, Status, fails_with
from tests.support.reducing import CAUSE
from tests.support.running_service import TOKEN, until


def click(world, service, observation):
    [job_id] = service.webhook("langfuse", world.callout(observation))
    return service.finished(job_id)


def click_run(world, service, project, comment=None, make_request=quick_request):
    run = world.langsmith.add_call(make_request(), completion(), project=project)
    world.langsmith.add_feedback(run, "minimize", score=1, comment=comment)
    [job_id] = service.webhook("langsmith", world.rule_body(run))
    return run, service.finished(job_id)


def test_a_callout_ends_as_an_item_and_an_answer(world, service):
    observation, before = world.generation(request=new_request()), world.model.samples
    job = click(world, service, observation)

    assert (job["status"], job["outcome"]) == ("done", "reduced")
    assert job["cost"]["calls"] == job["result"]["cost"]["calls"] == world.model.samples - before
    [item], [score] = world.items(observation), world.scores(observation)
    assert item["metadata"]["cause"] == [CAUSE]
    assert (score["name"], score["value"]) == ("mincontext_result", "reduced")
    lines = score["comment"].splitlines()
    assert lines[:2] == [
        f"Cause, in system prompt, your application's text: {CAUSE}",
        "Dataset: mincontext",
    ]
    report = f"{service.url}/jobs/{job['id']}/report"
    assert lines[-2:] == [f"Report: {report}", f"Reproducer: {job['item_url']}"]
    package = Package.from_zip(service.http.get(f"/jobs/{job['id']}/reproducer.zip").content)
    assert json.loads(package.files["result.json"]) == job["result"]


def test_a_brought_trace_is_reduced_and_written_nowhere(world, service):
    observation = world.generation()
    source = {"platform": "langfuse", "trace_id": "t", "call_id": observation}
    trace = {"format": "mincontext.trace", "api": "openai-chat", "request": quick_request()}
    job = service.finished(service.submit(trace=trace | {"source": source}, predicate=PREDICATE))
    assert job["result"]["status"] == "reduced" and job["item_url"] is None
    assert not world.scores(observation)


def test_a_click_on_a_parent_run_is_answered_there_too(world, service):
    run = world.langsmith.add_call(quick_request(), completion())
    root = world.langsmith.runs[run]["trace_id"]
    world.langsmith.add_feedback(root, "minimize", score=1, comment=f"`{PREDICATE}`\nThanks.")
    [job_id] = service.webhook("langsmith", world.rule_body(root))
    job = service.finished(job_id)

    for [answer] in map(world.feedback, (root, run)):
        assert CAUSE in answer["comment"] and job["item_url"] in answer["comment"]
    assert service.webhook("langsmith", world.rule_body(root)) == [job_id]
    assert service.job(job_id)["status"] == "done"
    [again] = service.webhook("langsmith", world.rule_body(root, scores=2))
    assert again != job_id
    assert service.finished(again)["cost"]["calls"] == 0


def test_a_project_has_its_own_predicate_and_dataset(world, service):
    _, job = click_run(world, service, "configured", "This is wrong.")
    assert job["predicate"] == "contains:I have cancel (from the configuration)"
    assert job["status"] == "done"
    assert "of-the-project" in [dataset["name"] for dataset in world.langsmith.datasets.values()]


def test_the_recorded_tool_call_is_the_failure_by_default(world, service):
    world.model.behave = fails_with(CAUSE, reply=Call("cancel_order"))
    call = {"id": "c", "type": "function", "function": {"name": "cancel_order", "arguments": "{}"}}
    observation = world.generation(None, message={"role": "assistant", "tool_calls": [call]})
    assert click(world, service, observation)["result"]["predicate"] == "tool_called:cancel_order"


def test_a_comment_for_which_no_draft_passes_goes_to_the_judge(world, service):
    def behave(request, draw):
        if request["model"] == "the-judge":
            return "YES" if FAILURE in str(request) else "NO"
        return fails_with(CAUSE)(request, draw)

    world.model.behave = behave
    result = click(world, service, world.generation("It should not act."))["result"]
    assert (result["status"], result["predicate"]) == ("reduced", "judge:It should not act.")


def test_without_a_failure_the_trace_says_what_to_write(world, service):
    before = world.model.samples
    run, job = click_run(world, service, "demo")
    [answer] = world.feedback(run)
    assert (job["status"], answer["value"]) == ("failed", "needs_predicate")
    assert "as a note that starts with" in answer["comment"]
    assert world.model.samples == before

    # A rule that fires again because of our answer gets no second answer, so there is no loop.
    writes = len(world.langsmith.seen("(POST|PATCH) .*/feedback"))
    assert service.webhook("langsmith", world.rule_body(run)) == [job["id"]]
    assert service.finished(job["id"])["outcome"] == "needs_predicate"
    assert len(world.langsmith.seen("(POST|PATCH) .*/feedback")) == writes

    world.langsmith.add_feedback(run, "note", comment=PREDICATE)
    service.webhook("langsmith", world.rule_body(run))
    assert service.finished(job["id"])["status"] == "done"
    assert [answer["value"] for answer in world.feedback(run)] == ["reduced"]


def test_a_later_request_that_fails_leaves_the_finding(world, service):
    observation = world.generation()
    job = click(world, service, observation)
    for typo in ("regex:(", "contians:x"):
        world.langfuse.add_comment("OBSERVATION", observation, typo)
        assert click(world, service, observation)["outcome"] == "needs_predicate"
        score, status = world.scores(observation)
        assert score["value"] == "reduced" and job["item_url"] in score["comment"]
        assert status["value"] == "needs_predicate" and typo in status["comment"]
    world.langfuse.add_comment("OBSERVATION", observation, PREDICATE)
    click(world, service, observation)
    assert [each["value"] for each in world.scores(observation)] == ["reduced", "finished"]


def test_code_in_a_comment_is_refused(world, service):
    observation = world.generation("exit_code:touch made-by-a-comment")
    assert click(world, service, observation)["outcome"] == "needs_predicate"
    assert "runs code" in world.scores(observation)[0]["comment"]
    assert not (service.folder / "made-by-a-comment").exists()


def test_a_slow_regex_ends_its_job(world, service):
    world.model.behave = lambda request, draw: "a" * 60 + "!"
    job = click(world, service, world.generation("regex:^(a|aa)+$"))
    assert job["outcome"] == "error" and "regex took over" in job["message"]


def test_a_failure_that_does_not_reproduce_is_reported(world, service):
    world.model.behave = lambda request, draw: SUCCESS
    observation = world.generation(request=new_request())
    job = click(world, service, observation)
    [score] = world.scores(observation)
    assert (job["result"], score["value"]) == (None, "not_reproduced")
    assert SUCCESS in score["comment"] and not world.items(observation)
    for text in (score["comment"], job["message"]):
        assert "--" not in text and "configuration" not in text


def test_a_job_stops_at_its_cap_and_a_retry_goes_on(world, service):
    before = world.model.samples
    run, job = click_run(world, service, "thrifty", PREDICATE, new_request)
    assert (job["outcome"], job["result"]["status"]) == ("over_budget", "stopped")
    assert 15 < world.model.samples - before <= 25
    assert "25 calls" in world.feedback(run)[0]["comment"]

    service.http.post(f"/jobs/{job['id']}/retry")
    again = service.finished(job["id"])
    assert 25 < again["cost"]["calls"] == world.model.samples - before <= 50
    assert again["result"]["cost"]["calls"] == again["cost"]["calls"]


def test_repeated_clicks_and_other_links_to_the_call_join_its_job(world, service):
    gate = world.model.behave = Gate(free=3)
    observation, before = world.generation(), world.model.samples
    [first] = service.webhook("langfuse", world.callout(observation))
    until(lambda: gate.held)
    assert service.webhook("langfuse", world.callout(observation)) == [first]
    # Only the platform can tell that the trace's last call is this one.
    by_trace = service.submit(ref=f"langfuse:{world.callout(observation)['items'][0]['traceId']}")
    until(lambda: service.job(by_trace)["id"] == first)
    other = service.submit(ref=world.langfuse.link(observation), predicate="contains:have cancel")
    assert service.submit(ref=f"langfuse:{observation}", predicate="contains:have cancel") == other
    until(lambda: service.job(other)["predicate"])
    gate.opened.set()

    assert by_trace not in service.http.get("/").text
    paid, paid_too = (service.finished(each)["cost"]["calls"] for each in (first, other))
    assert paid + paid_too == world.model.samples - before and paid_too < paid / 4
    assert len(world.items(observation)) == 2


def test_cancel_stops_the_spending_and_is_reported(world, service):
    gate = world.model.behave = Gate(free=0)
    observation, before = world.generation(), len(world.model.requests)
    [job_id] = service.webhook("langfuse", world.callout(observation))
    until(lambda: gate.held)
    service.http.post(f"/jobs/{job_id}/cancel")
    assert service.job(job_id)["status"] == "cancelled"
    gate.opened.set()

    assert until(lambda: world.scores(observation))[0]["value"] == "cancelled"
    assert len(world.model.requests) - before == service.job(job_id)["cost"]["calls"] == 1
    assert not world.items(observation)


def test_a_click_that_joined_does_not_start_a_cancelled_job_again(world, service):
    gate = world.model.behave = Gate(free=0)
    run = world.langsmith.add_call(quick_request(), completion())
    world.langsmith.add_feedback(run, "minimize", score=1, comment=PREDICATE)
    [job_id] = service.webhook("langsmith", world.rule_body(run))
    assert service.webhook("langsmith", world.rule_body(run, scores=2)) == [job_id]
    service.http.post(f"/jobs/{job_id}/cancel")
    gate.opened.set()
    until(lambda: world.feedback(run))

    # Our answer changes the run, so the rule fires again.
    for scores in (1, 2):
        assert service.webhook("langsmith", world.rule_body(run, scores=scores)) == [job_id]
    assert service.job(job_id)["status"] == "cancelled"


def test_a_failed_export_keeps_the_package_and_costs_nothing_to_retry(world, service):
    observation = world.generation()
    world.langfuse.fail("POST .*/dataset-items", 403)
    job = click(world, service, observation)
    assert (job["outcome"], job["result"]["status"]) == ("not_exported", "reduced")
    assert job["retry_at"] and world.scores(observation)[0]["value"] == "not_exported"

    world.langfuse.recover()
    before = world.model.samples
    service.http.post(f"/jobs/{job['id']}/retry")
    again = service.finished(job["id"])
    assert (again["status"], again["result"], again["retry_at"]) == ("done", job["result"], None)
    assert len(world.items(observation)) == 1 and world.model.samples == before


def test_a_credential_in_the_result_is_not_exported(world, service):
    key = "sk-proj-" + "Zx81Qw7Lm3Np" * 4
    request = quick_request()
    request["messages"][-1]["content"] += f" My key is {key}"
    observation = world.generation(request=request)
    job = click(world, service, observation)
    assert (job["outcome"], job["retry_at"]) == ("not_exported", None)
    assert not world.items(observation) and key not in str(world.scores(observation))


def test_a_model_that_cannot_be_used_is_reported(world, service):
    world.model.behave = lambda request, draw: Status(401, "bad key")
    observation = world.generation()
    job = click(world, service, observation)
    assert job["outcome"] == world.scores(observation)[0]["value"] == "unavailable"
    assert "tries again by itself" in world.scores(observation)[0]["comment"]
    service.http.post(f"/jobs/{job['id']}/cancel")
    cancelled = service.job(job["id"])
    assert (cancelled["outcome"], cancelled["retry_at"]) == ("cancelled", None)
    until(lambda: world.scores(observation)[0]["value"] == "cancelled")


def test_a_route_chooses_endpoint_model_key_and_price(world, service):
    trace = quick_request(model="recorded-1")
    job = service.finished(service.submit(trace=trace, predicate=PREDICATE))
    assert world.model.requests[-1]["model"] == "served"
    assert world.model.headers[-1]["authorization"] == "Bearer key-of-the-route"
    cost = job["cost"]
    expected = (cost["prompt_tokens"] + 2 * cost["completion_tokens"]) / 1e6
    assert abs(cost["usd"] - expected) < 1e-9
    assert service.metric("cost_usd_total") >= cost["usd"] - 1e-9


def test_a_link_is_fetched_from_the_configured_host_only(world, service):
    link = world.langfuse.link(world.generation())
    asked = len(world.langsmith.requests)
    job = service.finished(
        service.submit(ref=link.replace(world.langfuse.url, world.langsmith.url))
    )
    assert job["status"] == "done" and len(world.langsmith.requests) == asked


def test_the_log_holds_no_prompt_reply_or_key(world, service):
    world.model.behave = lambda request, draw: SUCCESS
    job = click(world, service, world.generation())
    until(lambda: f"Job {job['id']} ended as not_reproduced" in service.log)
    for private in (CAUSE, "parcel", SUCCESS, TOKEN, SECRET_KEY, "key-of-the-route", "Traceback"):
        assert private not in service.log


def test_the_form_gets_past_an_unrecorded_last_call_and_a_high_token_count(world, service):
    usage = {"prompt_tokens": 40_000, "completion_tokens": 5, "total_tokens": 40_005}
    bad = world.langsmith.add_call(quick_request(), completion() | {"usage": usage})
    root = world.langsmith.runs[bad]["trace_id"]
    world.langsmith.add_call({"model": "fake", "messages": "[hidden]"}, {}, parent=root)
    page = service.http.post("/new", data={"ref": f"langsmith:{root}", "predicate": PREDICATE})
    job_id = page.headers["location"].rpartition("/")[2]
    typed = {"predicate": PREDICATE}
    for label, field in [("“Step”", {"step": "1"}), ("“Allow", {"allow_incomplete": "true"})]:
        assert label in service.finished(job_id)["message"]
        typed |= field
        service.http.post(f"/jobs/{job_id}/again", data=typed)
    result = service.finished(job_id)["result"]
    assert (result["status"], result["source"]["call_id"]) == ("reduced", bad)


def test_a_click_on_a_whole_run_takes_the_step_that_shows_the_failure(world, service):
    bad = world.langsmith.add_call(quick_request(), completion())
    root = world.langsmith.runs[bad]["trace_id"]
    farewell = {"model": "fake", "messages": [{"role": "user", "content": "Thanks, bye."}]}
    world.langsmith.add_call(
        farewell, completion({"role": "assistant", "content": "Bye."}), parent=root
    )
    world.langsmith.add_feedback(root, "minimize", score=1, comment=PREDICATE)
    [job_id] = service.webhook("langsmith", world.rule_body(root))
    result = service.finished(job_id)["result"]
    assert (result["status"], result["source"]["call_id"]) == ("reduced", bad)
    world.model.requests.clear()
    service.http.post(f"/jobs/{job_id}/fix", data={"protect": ""})
    until(lambda: "Look again" in service.http.get(f"/jobs/{job_id}").text)
    assert service.job(job_id)["result"]["fix"]
    assert "Thanks, bye." not in str(world.model.requests)
