"""The rules of the database and of choosing a predicate, without a process."""

import hmac
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mincontext_core.base.errors import BudgetError
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.job import JobRequest, Submission
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.places import choose_failure
from mincontext_core.frontends.service.replies import StoredReplies, forget_stale_replies
from mincontext_core.frontends.service.sessions import Sessions
from mincontext_core.frontends.service.spending import Caps, JobBudget, spent
from mincontext_core.frontends.service.store import stored
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.trace.loading import fetch_trace, load_trace
from mincontext_core.trace.notices import loss_warnings
from mincontext_core.trace.reply import Reply, ToolCall, Usage
from mincontext_core.trace.trace import Feedback, Trace
from mincontext_core.usecases.feedback import NoPredicateError
from mincontext_importers.platforms.langfuse import records as langfuse_records
from mincontext_importers.platforms.langfuse.trigger import LangfuseTrigger
from mincontext_importers.platforms.langsmith import records as langsmith_records
from mincontext_importers.platforms.phoenix import records as phoenix_records
from tests.service.world import BAD_MESSAGE, PREDICATE, completion, quick_request, run_steps
from tests.support.model_server import SUCCESS, ModelServer, fails_with
from tests.support.reducing import CAUSE

HOUR = 3600


def asking(name):
    return Submission(JobRequest(via="api", ref=f"langfuse:{name}", predicate=PREDICATE))


def leased(store, name):
    return Lease.take(store, store.submit([asking(name)])[0], 0)


def test_a_full_queue_takes_no_new_job_but_lets_a_click_join(store):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda n: store.submit([asking(n % 8)])[0], range(32)))
    assert ids.count(None) == 12 and len(set(ids)) == 6
    store.cancel(next(filter(None, ids)))
    assert store.submit([asking("a"), asking("b")])[1:] == [None]


def test_a_retry_joins_the_job_that_took_its_place(store):
    [first] = store.submit([asking("a")])
    store.cancel(first)
    [second] = store.submit([asking("a")])
    assert store.retry(first) == second != first


def test_replies_are_shared_for_an_hour_and_kept_for_a_day(store, wait):
    def replies(lease, share=True):
        return StoredReplies(lease, "subject", share)

    ended, running = leased(store, "ended"), leased(store, "running")
    replies(ended).put("endpoint", "hash", {0: Reply(text="a\0\ud800")}, False)
    assert replies(running).get("endpoint", "hash", False)[0].reply.text == "a\0\ud800"
    assert not replies(leased(store, "private"), share=False).get("endpoint", "hash", False)
    store.cancel(ended.job.id)

    wait(2 * HOUR)
    forget_stale_replies(store.database)
    assert not replies(leased(store, "later")).get("endpoint", "hash", False)
    assert replies(ended).get("endpoint", "hash", False)

    wait(30 * HOUR)
    forget_stale_replies(store.database)
    assert not replies(ended).get("endpoint", "hash", False)
    assert replies(running).get("endpoint", "hash", False)


def spend(budget):
    with budget.reserve(1, Usage(prompt_tokens=2), lambda used: used.prompt_tokens) as charge:
        charge.replies, charge.usage = 1, Usage(prompt_tokens=1)


def test_the_daily_cap_in_dollars_holds_across_jobs_until_the_next_day(store, monkeypatch):
    monkeypatch.setattr("mincontext_core.frontends.service.spending.today", lambda: "2030-01-01")
    budgets = [JobBudget(leased(store, name), Caps(99, None), Caps(99, 4)) for name in "ab"]
    for budget in (*budgets, budgets[0]):
        spend(budget)
    with pytest.raises(BudgetError, match="daily budget"):
        spend(budgets[1])
    assert spent(store.database).usd == 3
    assert budgets[1].cost.failed_calls == 0
    monkeypatch.setattr("mincontext_core.frontends.service.spending.today", lambda: "2030-01-02")
    spend(budgets[1])
    assert spent(store.database, "2030-01-02").usd == 1


@pytest.mark.parametrize(
    ("config", "is_set"),
    [({}, False), ({"defaults": {"max_cost": 20}}, True), ({"day": {"max_cost": 50}}, True)],
)
def test_only_a_cap_that_someone_set_refuses_an_unbounded_cost(store, config, is_set):
    sessions = Sessions(Config.model_validate(config), Connection())
    with sessions.open(leased(store, "a"), load_trace(quick_request())) as session:
        assert (session.budget.max_cost, session.budget.must_bound_cost) == (20, is_set)


@pytest.mark.parametrize("caps", [Caps(2, None), Caps(99, 3.5)])
def test_a_resumed_job_has_only_what_is_left_of_its_budget(store, caps):
    first = leased(store, "a")
    spend(JobBudget(first, caps, Caps(99, None)))
    resumed = JobBudget(Lease.take(store, first.job.id, 0), caps, Caps(99, None))
    spend(resumed)
    with pytest.raises(BudgetError):
        spend(resumed)
    whole = resumed.with_earlier_attempts(resumed.cost)
    assert (whole.calls, whole.usd) == (2, 2)


def test_a_worker_that_lost_its_job_can_neither_spend_nor_conclude(store):
    lost = leased(store, "a")
    Lease.take(store, lost.job.id, 0)
    with pytest.raises(BudgetError):
        spend(JobBudget(lost, Caps(9, None), Caps(9, None)))
    lost.conclude("error", "too late")
    assert store.get(lost.job.id).outcome is None


def test_a_job_that_keeps_killing_its_worker_is_given_up(store):
    job_id = leased(store, "a").job.id
    store.give_up(job_id, 0)
    job = run_steps(store, job_id)
    assert job.status == "failed" and "died again and again" in job.message


def test_after_an_outage_a_job_starts_again_three_times(store, langfuse, pauses):
    langfuse.fail()
    [job_id] = store.submit([asking("a")])
    ended = [run_steps(store, job_id, outages=outages) for outages in range(4)]
    assert {job.outcome for job in ended} == {"unavailable"} and ended[-1].retry_at is None
    assert [(job.retry_at - job.finished_at).seconds for job in ended[:3]] == [30, 300, 1800]


def test_a_repeated_last_step_changes_nothing(store, langfuse):
    observation = langfuse.add_call(quick_request(), BAD_MESSAGE)
    [job_id] = store.submit([asking(observation)])
    with ModelServer(fails_with(CAUSE)) as model:
        job = run_steps(store, job_id, flags=Connection(base_url=model.base_url))
    answers = str(langfuse.scores)
    assert job.item_url and run_steps(store, job_id, ["answer"]) == job
    assert str(langfuse.scores) == answers


def test_not_reproduced_says_what_the_tracer_left_out(store, langfuse):
    lossy = "The tracer recorded no tool definitions"
    observation = langfuse.add_call(quick_request(), BAD_MESSAGE)
    [job_id] = store.submit([asking(observation)])
    run_steps(store, job_id, ["fetch"])
    loss = {"unrecorded": ["tools"], "warnings": [str(text) for text in loss_warnings(["tools"])]}
    trace = Trace(api="openai-chat", request=quick_request(), **loss)
    with store.database.writing() as connection:
        store.put_file(connection, job_id, "trace", stored(trace))
    with ModelServer(lambda request, draw: SUCCESS) as model:
        job = run_steps(store, job_id, ["reduce", "answer"], Connection(base_url=model.base_url))
    [score] = langfuse.scores.values()
    assert job.outcome == "not_reproduced"
    for text in (job.warnings[0], score["comment"]):
        assert lossy in text and "“Tools” on the job's page" in text and "--" not in text


def test_only_ended_jobs_are_forgotten(store):
    ended, waiting = store.submit([Submission(JobRequest(via="api"), b"{}"), asking("a")])
    store.cancel(ended)
    store.forget_before(time.time() + 1)
    assert store.get(waiting) and not store.get(ended) and not store.file(ended, "trace")


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ("request written configured words call other", "contains:request"),
        ("written configured call other", "contains:written"),
        ("configured call other", "contains:reply"),
        ("words call other", "it is rude."),
        ("call other", "tool_called:cancel"),
        ("other", "Bad answer!"),
        ("", None),
        ("written words", "it is rude."),
        ("configured words", "contains:reply"),
    ],
)
def test_the_order_in_which_the_failure_is_chosen(given, chosen):
    comments = {
        "written": Feedback(name="minimize", comment="contains:written"),
        "words": Feedback(name="comment", comment="Mincontext: it is rude."),
        "other": Feedback(name="thumbs", comment="Bad answer!"),
    }
    feedback = [comments[name] for name in comments if name in given]
    reply = Reply(text="A reply.", tool_calls=[ToolCall(name="cancel")] * ("call" in given))
    arguments = (
        JobRequest(via="api", predicate="contains:request" if "request" in given else None),
        Trace(api="openai-chat", request={}, reply=reply, feedback=feedback),
        parse_predicate("contains:reply") if "configured" in given else None,
    )
    if chosen:
        assert str(choose_failure(*arguments)) == chosen
    else:
        with pytest.raises(NoPredicateError):
            choose_failure(*arguments)


def chosen_for(trace):
    return str(choose_failure(JobRequest(via="api", ref="a"), trace, None))


def commented(*comments):
    feedback = [Feedback(name="note", comment=comment) for comment in comments]
    return Trace(api="openai-chat", request={}, reply=Reply(text="14 days"), feedback=feedback)


@pytest.mark.parametrize("older", ["contains:14", "Should be 30."])
@pytest.mark.parametrize("newer", ["Should be 60.", "error: it says 14", "contains:days"])
def test_what_was_said_last_counts(older, newer):
    failure = choose_failure(JobRequest(via="api"), commented(older, newer), None)
    assert (str(failure), bool(failure.predicate)) == (newer, newer == "contains:days")


def test_a_mistyped_predicate_is_not_taken_as_words():
    with pytest.raises(NoPredicateError, match="contians"):
        chosen_for(commented("contians:14"))
    assert chosen_for(commented("contians:14", "Should be 60.")) == "Should be 60."


def test_a_later_note_corrects_the_predicate_of_the_click(langsmith):
    run = langsmith.add_call(quick_request(), completion())
    langsmith.add_feedback(run, "minimize", comment="regex:(")
    langsmith.add_feedback(run, "note", comment="contains:corrected")
    langsmith.add_feedback(run, "health", comment="error: an evaluator timed out")
    assert chosen_for(fetch_trace(langsmith.link(run))) == "contains:corrected"


@pytest.mark.parametrize(
    ("records", "by_evaluator", "by_person"),
    [
        (langsmith_records, {"feedback_source": {"type": "auto_eval"}}, {}),
        (langfuse_records, {"source": "EVAL"}, {"source": "ANNOTATION"}),
        (phoenix_records, {"annotator_kind": "LLM"}, {"annotator_kind": "HUMAN"}),
    ],
)
def test_an_evaluators_reasoning_is_no_complaint(records, by_evaluator, by_person):
    def chosen(author):
        row = dict.fromkeys(["name", "key"], "tone") | author
        row |= dict.fromkeys(["comment", "explanation"], "It is rude.")
        trace = Trace(api="openai-chat", request={}, feedback=[records.to_feedback(row)])
        return chosen_for(trace)

    assert chosen(by_person) == "It is rude."
    with pytest.raises(NoPredicateError):
        chosen(by_evaluator)


def test_an_uploaded_trace_is_not_asked_for_a_comment():
    with pytest.raises(NoPredicateError, match="as the request's `predicate`"):
        choose_failure(JobRequest(via="api"), Trace(api="openai-chat", request={}), None)


def test_an_empty_secret_signs_nothing(monkeypatch):
    monkeypatch.setenv("LANGFUSE_WEBHOOK_SECRET", "")
    now = int(time.time())
    digest = hmac.new(b"", f"{now}.".encode(), "sha256").hexdigest()
    assert not LangfuseTrigger().is_signed({"x-langfuse-signature": f"t={now},v1={digest}"}, b"")
