"""A long prompt is paid for about once on every route, however often it is sampled."""

import json
import threading
from contextlib import contextmanager

import pytest

from mincontext import Connection, Trace
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.apis.tokens import reply_limit
from mincontext_core.apis.wires import WIRES
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.guessing import follow_up
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.cost import Cost
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.search.problem import FULL, Draw
from mincontext_core.trace.reply import Reply, ToolCall, Usage
from tests.reduction.test_reproduce_script import reproduce
from tests.support.model_server import FAILURE, SUCCESS, ModelServer, Status, fails_with
from tests.support.prompt_cache import marks_in
from tests.support.reducing import CAUSE, reduce_arguments, small_request
from tests.support.strict_api import violation

TOKENS = 10_000
RULES = "Some rule. " * (TOKENS * 4 // 11)
PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
ROUTES = [
    ("anthropic-messages", "claude-sonnet-4-5", "/v1"),
    ("anthropic-messages", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "/model"),
    ("bedrock-converse", PROFILE, ""),
    ("openai-chat", "anthropic/claude-sonnet-4.5", "/v1"),
    ("openai-chat", "gpt-6.2-sol", "/v1"),
    ("openai-responses", "gpt-6.2-sol", "/v1"),
]


def prompt(api, model, question="Where?", rules=RULES):
    messages = [{"role": "user", "content": rules}, {"role": "assistant", "content": "Noted."}]
    chat = {"model": model, "messages": [*messages, {"role": "user", "content": question}]}
    return Subject(Trace(api=api, request=convert(chat, "openai-chat", api)[0])).full.prompt


@contextmanager
def sampling(api, path="/v1", behave=lambda *_: SUCCESS):
    with ModelServer(behave) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DUMMY_KEY", "dummy")
        connection = Connection(base_url=server.root + path, api_key_env="DUMMY_KEY", max_choices=1)
        with Session(connection) as session:
            yield server, Ledger(session).sampler(api)
    assert server.invalid == []


@pytest.mark.parametrize(("api", "model", "path"), ROUTES)
def test_it_is_written_once_and_candidates_read_what_they_share(api, model, path):
    with sampling(api, path) as (server, sampler):
        sampler.draw([(prompt(api, model), range(1))])
        sampler.draw([(prompt(api, model), range(10))])
        sampler.draw([(prompt(api, model, f"Question {n}?"), range(1)) for n in range(5)])
        assert server.cache.written == pytest.approx(TOKENS, rel=0.01)
        assert server.cache.read == pytest.approx(14 * TOKENS, rel=0.01)
        sampler.draw([(prompt(api, model, rules="Once. " + RULES), range(1))])
        assert server.cache.written == pytest.approx(TOKENS, rel=0.01)
        sampler.draw([(prompt(api, model, rules="Often. " + RULES), range(10))])
        assert server.cache.written == pytest.approx(2 * TOKENS, rel=0.01)


def test_a_run_reads_side_by_side_what_the_one_before_has_just_cached():
    long, together = prompt("anthropic-messages", "claude"), threading.Barrier(5, timeout=10)
    with ModelServer(lambda *_: SUCCESS) as server:
        for indexes in (range(2), range(7)):
            with Session(Connection(base_url=server.base_url)) as session:
                Ledger(session).sampler("anthropic-messages").draw([(long, indexes)])
            server.behave = lambda *_: (together.wait(), SUCCESS)[1]
    assert server.cache.read == pytest.approx(6 * TOKENS, rel=0.01)


def test_first_sends_that_go_out_together_do_not_each_pay_for_a_write():
    together = threading.Barrier(3, timeout=10)
    with sampling("anthropic-messages") as (server, sampler):
        sampler.draw([(prompt("anthropic-messages", "claude", rules="Short."), range(1))])
        server.behave = lambda *_: (together.wait(), SUCCESS)[1]
        sampler.draw([(prompt("anthropic-messages", "claude"), range(3))])
    assert server.cache.written <= 2.01 * TOKENS and server.cache.plain >= TOKENS


@contextmanager
def experiment(api, model, path="/v1", **settings):
    def behave(request, draw):
        return json.dumps({"misled_by": [CAUSE]}) if "misled_by" in str(request) else FAILURE

    turns = [("user", RULES * 2), ("assistant", CAUSE), ("user", "Where?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    chat = {"model": model, "messages": messages, "max_tokens": 20, **settings}
    subject = Subject(Trace(api=api, request=convert(chat, "openai-chat", api)[0]))
    with ModelServer(behave) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DUMMY_KEY", "dummy")
        with Session(Connection(base_url=server.root + path, api_key_env="DUMMY_KEY")) as session:
            problem = Experiment(subject, Ledger(session), parse_predicate("contains:cancelled"))
            problem.sample([Draw(FULL, 0, 1)])
            yield server, problem
    assert server.invalid == []


@pytest.mark.parametrize(("api", "model", "path"), ROUTES)
def test_the_models_guess_reads_the_original_from_the_cache(api, model, path):
    with experiment(api, model, path) as (server, problem):
        assert [piece.text for piece in problem.guess().misled_by] == [CAUSE]
    assert server.cache.plain < 500
    assert server.cache.read == pytest.approx(2 * TOKENS, rel=0.01)
    assert reply_limit(server.requests[-1]) == 4096


@pytest.mark.parametrize("api", list(WIRES))
def test_the_guess_is_a_valid_turn_after_a_tools_result(api):
    call = tool_call("c1", "find", "{}")
    messages = [
        {"role": "user", "content": RULES * 2},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": CAUSE},
    ]
    tool = {"type": "function", "function": {"name": "find"}}
    chat = {"model": "gemini-3-pro", "messages": messages, "tools": [tool], "tool_choice": "auto"}
    tree = Subject(Trace(api=api, request=convert(chat, "openai-chat", api)[0])).tree
    bad = Reply(tool_calls=[ToolCall(id="c2", name="find", arguments="{}")])
    asked = follow_up(tree, tree.request, bad, parse_predicate("tool_called:find"))
    assert WIRES[api].turns(asked)[:-2] == WIRES[api].turns(tree.request)
    assert violation(api, asked) is None


def test_the_guess_is_asked_apart_where_the_request_fixes_the_form_of_the_reply():
    with experiment("anthropic-messages", "claude", stop=["}"]) as (server, problem):
        assert [piece.text for piece in problem.guess().misled_by] == [CAUSE]
    assert "stop_sequences" not in server.requests[-1] and not marks_in(server.requests[-1])


def test_a_candidate_saves_on_the_start_that_it_shares_with_the_original():
    with experiment("anthropic-messages", "claude") as (_, problem):
        rules, cause = problem.roots
        assert problem.saved_before(rules.parts()[0]) == 0
        assert problem.saved_before(cause) == pytest.approx(0.9 * rules.weight)


def test_no_cache_point_follows_a_document_that_is_no_pdf():
    document = {"document": {"name": "a", "format": "txt", "source": {"text": "A table."}}}
    turn = {"role": "user", "content": [{"text": RULES}, document]}
    with sampling("bedrock-converse", "") as (server, sampler):
        sampler.draw([(Prompt({"model": PROFILE, "messages": [turn]}), range(5))])
    assert server.cache.read > 3 * TOKENS


@pytest.mark.parametrize("refusal", [Status(400, "Field required"), Status(403, "No caching.")])
def test_a_refused_mark_costs_one_request(refusal):
    def behave(request, draw):
        return refusal if marks_in(request) else SUCCESS

    with sampling("bedrock-converse", "", behave) as (server, sampler):
        [replies] = sampler.draw([(prompt("bedrock-converse", PROFILE), range(5))])
    assert ([reply.text for reply in replies], len(server.requests)) == ([SUCCESS] * 5, 6)


def test_the_applications_own_marks_do_not_go_out():
    mark = {"mode": "explicit", "ttl": "12h"}
    part = {"type": "text", "text": RULES, "prompt_cache_breakpoint": mark}
    request = {"model": "gpt-6.2-sol", "messages": [{"role": "user", "content": [part]}]}
    with sampling("openai-chat") as (server, sampler):
        sampler.draw([(Prompt(request), range(2))])
    assert "12h" not in json.dumps(server.requests)


def test_reproduce_py_marks_too_and_the_package_has_no_mark(cli):
    request = small_request(model="claude-sonnet-4-5")
    request["messages"][1]["content"] += " " + RULES[:8000]
    with ModelServer(fails_with(CAUSE)) as model:
        run = cli(*reduce_arguments(model, "--keep", "Some rule", request=request))
        assert run.exit_code == 0 and "% cached" in run.output
        model.requests.clear()
        assert reproduce("--base-url", model.base_url).returncode == 0
    assert {marks_in(request) for request in model.requests} == {1}


def test_the_hit_rate_is_shown_and_has_its_own_price():
    used = {"prompt_tokens": 1_000_000, "cache_read_tokens": 900_000}
    assert "(90% cached)" in str(Cost(calls=10, **used))
    assert "(90% cached)" in str(Cost(calls=100_000, **used))  # Most prompts may be short.
    assert price_of("deployment", (2, 10, 0.1))(Usage(**used)) == pytest.approx(0.29)
    assert price_of("deployment", (2, 10))(Usage(**used)) == pytest.approx(2)


@pytest.mark.parametrize(
    "name",
    [
        *("azure/gpt-5.5", "gemini/gemini-3.8-flash", "bedrock/us.anthropic.claude-sonnet-4-6"),
        *("anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol"),
    ],
)
def test_a_gateways_name_for_a_model_has_its_price(name):
    assert price_of(name)(Usage(prompt_tokens=1000)) > 0
