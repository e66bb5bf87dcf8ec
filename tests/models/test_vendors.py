"""Errors, bills and refusals as particular vendors have them."""

import itertools
import json

import pytest

from mincontext import Connection, Trace
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.faults import Fault
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.experiments.subject import Subject
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.reply import Usage
from tests.reduction.test_agent_runs import POISON, TRACE, agent
from tests.reduction.test_reproduce_script import reproduce
from tests.support.model_server import SIGNATURE, ModelServer, Raw, fails_with, prompt_of
from tests.support.reducing import CAUSE, causes, reduce_arguments, small_request
from tests.support.strict_api import violation

healthy = fails_with(CAUSE)
UPSTREAM = {"message": "Provider returned error", "code": 429, "metadata": {"raw": "Slow down."}}


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr("mincontext_core.sampling.sender.FIRST_BACKOFF_SECONDS", 0.0001)
    monkeypatch.setattr("mincontext_core.sampling.sender._LONGEST_BACKOFF_SECONDS", 0.001)


def google(code, message, **detail):
    return {"error": {"code": code, "message": message, "details": [detail]}}


@pytest.mark.parametrize(
    ("status", "body", "kind", "wait", "words"),
    [
        (
            200,
            {"error": UPSTREAM},
            "limit",
            None,
            "429 inside a 200: Provider returned error: Slow",
        ),
        (200, {"choices": [{"error": {"message": "Gone."}}]}, "passing", None, "Gone."),
        (200, {"error": {"code": 400, "message": "Too long."}}, "rejected", None, "Too long."),
        (200, {"error": {"code": "rate_limit_exceeded", "message": "No."}}, "limit", None, "No."),
        (429, [google(429, "Wait.", retryDelay="34.5s")], "limit", 34.5, "Wait."),
        (429, google(429, "No.", violations=[{"quotaId": "RequestsPerDay"}]), "quota", None, "No."),
        (
            400,
            google(400, "API key not valid.", reason="API_KEY_INVALID"),
            "key",
            None,
            "not valid",
        ),
        (400, {"message": "The provided model identifier is invalid."}, "setup", None, "invalid"),
        (424, {"message": "The model failed."}, "passing", None, "The model failed."),
    ],
)
def test_what_an_error_means(status, body, kind, wait, words):
    fault = Fault(status, {}, json.dumps(body).encode())
    assert (fault.kind, fault.wait, words in fault.message) == (kind, wait, True)


@pytest.mark.parametrize("error", [UPSTREAM, {"message": "Upstream is down."}])
@pytest.mark.parametrize("times", [3, 7])
def test_errors_inside_a_200_do_not_block_a_request(cli, error, times):
    count = itertools.count()

    def flaky(request, draw):
        is_bare = "Rule" not in prompt_of(request)
        return Raw({"error": error}) if is_bare and next(count) < times else healthy(request, draw)

    with ModelServer(flaky) as model:
        assert cli(*reduce_arguments(model)).exit_code == 0
        assert causes() == [CAUSE]
        answers = iter([Raw({"error": error})])
        model.behave = lambda request, draw: next(answers, None) or healthy(request, draw)
        assert reproduce("--base-url", model.base_url).returncode == 0


@pytest.mark.parametrize("predicate", ["contains:cancelled", "error:"])
def test_a_bad_key_is_no_failure_to_reduce(cli, predicate):
    with ModelServer(lambda *_: Raw([google(400, "API key not valid.")], 400)) as model:
        run = cli(*reduce_arguments(model, predicate=predicate))
    assert (run.exit_code, len(model.requests)) == (4, 1)
    assert "the key in OPENAI_API_KEY" in run.stderr and "--predicate" not in run.stderr


class Billing(ModelServer):
    thinking, tier = 0, None

    def answer(self, *arguments):
        body = super().answer(*arguments)
        body["usage"]["total_tokens"] += self.thinking
        return body | {"service_tier": self.tier}


def test_thinking_that_shows_only_in_the_total_counts_towards_the_cap(cli):
    with Billing(healthy) as model:
        model.thinking = 4000
        flags = ("--max-cost", 0.25, "--price", "0,10", "--max-choices", 1)
        run = cli(*reduce_arguments(model, *flags, "--json"))
    billed = model.samples * 4005 * 10 / 1e6
    assert (run.exit_code, json.loads(run.stdout)["cost"]["usd"]) == (3, pytest.approx(billed))
    assert billed <= 0.25


@pytest.mark.parametrize(
    ("asked", "served", "factor"),
    [
        ("priority", None, 2),
        ("auto", "priority", 2),
        ("priority", "default", 1),
        ("flex", None, 0.5),
    ],
)
def test_a_service_tier_has_its_own_price(asked, served, factor):
    request = small_request(model="gpt-5", service_tier=asked)
    with Billing(healthy) as model, Session(Connection(base_url=model.base_url)) as session:
        model.tier = served
        Ledger(session).sampler("openai-chat").draw([(Prompt(request), range(1))])
    cost = session.budget.cost.as_json()
    assert cost["usd"] == pytest.approx(factor * price_of("gpt-5")(Usage(**cost)))


def test_a_price_is_the_clouds_own_or_else_unknown():
    assert price_of("gemini-2.5-flash", None, {"service_tier": "priority"}) is None
    for model in ("models/gemini-2.5-flash", "amazon.nova-pro-v1:0", "claude-sonnet-4-5@20250929"):
        assert price_of(model)(Usage(prompt_tokens=1000)) > 0
    assert Connection().timeout == 600


def test_what_is_bound_to_reasoning_or_background_goes_with_it():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    said = [{"role": "user", "content": "Why?"}, {"role": "user", "content": "And?"}]
    items = [said[0], {"type": "reasoning", "id": "rs_1", "summary": []}, search, said[1]]
    request = {"input": items, "background": True, "background_options": {"window": "2h"}}
    subject = Subject(Trace(api="openai-responses", request=request))
    assert subject.tree.request == {"input": said, "store": False}
    assert "web_search_call" in subject.warnings[-1]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *[(name, "max_completion_tokens") for name in ("o3-mini", "gpt-5.2")],
        *[(name, "max_tokens") for name in ("gpt-4o", "gpt-35-turbo", "gpt-oss-20b", "olmo2")],
    ],
)
def test_the_token_limit_has_the_name_that_the_model_takes(model, name):
    request = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    subject = Subject(
        Trace(api="anthropic-messages", request=request), api="openai-chat", model=model
    )
    converted, _ = convert(request | {"model": model}, "anthropic-messages", "openai-chat")
    assert converted == subject.tree.request
    assert converted[name] == 9


def test_the_compatible_route_keeps_a_signature_on_the_first_call():
    calls = [tool_call("a", "first", {}, SIGNATURE), tool_call("b", "second", {})]
    results = [{"role": "tool", "tool_call_id": name, "content": "Done."} for name in "ab"]
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "tool_calls": calls}]
    request = {"model": "gemini-3-flash", "messages": messages + results}
    tree = Subject(Trace(api="openai-chat", request=request)).tree
    assert tree.render([]) == request
    assert violation("openai-chat", tree.render(tree.select("first"))) is None


@pytest.mark.parametrize("api", ["gemini", "openai-chat"])
def test_a_replayed_loop_hands_each_signature_back(cli, api):
    with ModelServer(agent) as model:
        flags = ("--api", api, "--model", "gemini-3-flash", "--base-url", model.base_url)
        assert cli("reduce", TRACE, "--turns", 3, *flags).exit_code == 0
        assert reproduce("--base-url", model.base_url).returncode == 0
    assert (POISON in causes(), model.invalid) == (True, [])
    assert prompt_of(model.requests[-1]).count(SIGNATURE) == 2
