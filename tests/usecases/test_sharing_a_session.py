"""Runs share a session's connection and budget, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.usecases.reduce import reduce
from mincontext_core.usecases.requests import ReduceRequest
from tests.support.model_server import ModelServer, Status, fails_with
from tests.support.reducing import CAUSE, small_request

MODELS = ["a", "b", "c", "d"]


def side_by_side(model, **caps):
    predicate = parse_predicate("contains:cancelled")
    requests = [ReduceRequest(trace=small_request(model=m), predicate=predicate) for m in MODELS]
    connection = Connection(base_url=model.base_url, max_choices=1, **caps)
    with Session(connection) as session, ThreadPoolExecutor(len(MODELS)) as threads:
        runs = [threads.submit(reduce, request, session) for request in requests]
        return [run.result().result for run in runs if not run.exception()], session.budget.cost


def test_each_run_counts_its_own_cost():
    with ModelServer(fails_with(CAUSE)) as model:
        results, total = side_by_side(model)
    asked = [request["model"] for request in model.requests]
    assert [(r.status, r.cost.calls) for r in results] == [
        ("reduced", asked.count(name)) for name in MODELS
    ]
    assert total.calls == len(asked)


def test_only_the_first_run_finds_out_that_n_is_refused():
    request = ReduceRequest(trace=small_request(), predicate=parse_predicate("contains:cancelled"))
    with (
        ModelServer(fails_with(CAUSE)) as model,
        Session(Connection(base_url=model.base_url, cache=False)) as session,
    ):
        reduce(request, session)
        first = len(model.requests)
        reduce(request, session)
    assert any("n" in each for each in model.requests[:first])
    assert not any("n" in each for each in model.requests[first:])


def test_one_cap_holds_for_all_runs():
    with ModelServer(fails_with(CAUSE)) as model:
        results, total = side_by_side(model, max_calls=60)
    assert "stopped" in [result.status for result in results]
    assert total.calls == len(model.requests) == 60


def test_a_cut_reply_in_one_run_does_not_reach_the_next():
    predicate = parse_predicate("contains:cancelled")
    cut = {
        "format": "mincontext.trace",
        "api": "openai-chat",
        "request": small_request(),
        "reply": {"text": "I have", "finish_reason": "length"},
    }
    with (
        ModelServer(fails_with(CAUSE)) as model,
        Session(Connection(base_url=model.base_url)) as session,
    ):
        first, second = (
            reduce(ReduceRequest(trace=trace, predicate=predicate), session).package
            for trace in (cut, small_request())
        )
    assert [p.predicate["cut_replies_count"] for p in (first, second)] == [True, False]


def test_an_error_that_is_one_runs_failure_is_no_reply_in_the_next():
    rejects = fails_with(CAUSE, reply=Status(400, "too spicy"))
    with ModelServer(rejects) as model, Session(Connection(base_url=model.base_url)) as session:
        first = reduce(ReduceRequest(trace=small_request(), predicate="error:spicy"), session)
        model.behave = fails_with(CAUSE)
        request = ReduceRequest(trace=small_request(), predicate="contains:cancelled")
        second = reduce(request, session)
    assert (first.result.status, second.result.status) == ("reduced", "reduced")
