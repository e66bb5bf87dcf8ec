"""What the newest models refuse, or do otherwise than their forerunners."""

import itertools
import socket
from pathlib import Path

import pytest

from mincontext import Connection, EndpointError, Trace
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.wires import WIRES
from mincontext_core.experiments.subject import Subject
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger, Session
from tests.reduction.test_reproduce_script import reproduce
from tests.support.model_server import SUCCESS, Cut, ModelServer, Raw, fails_with
from tests.support.reducing import CAUSE, causes, reduce_arguments, small_request, written
from tests.support.strict_api import violation

TOOL = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}


def test_the_remedies_for_a_newer_gpt_are_named_and_work(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        request = small_request(tools=[TOOL], temperature=0.7)
        cli(*reduce_arguments(model, "--keep", "find", request=request))
        verify = ["verify", "reproducer", "--model", "gpt-6-astra", "--base-url", model.base_url]
        for remedy in ("--param temperature=null", "--api openai-responses"):
            model.requests.clear()
            run = cli(*verify)
            assert (run.exit_code, len(model.requests), remedy in run.output) == (4, 1, True)
            verify += remedy.split()
        assert cli(*verify).exit_code == 0


def test_a_deployment_gets_the_limit_under_the_name_that_it_takes(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        request = small_request(model="reasoning-deployment", max_tokens=50)
        assert cli(*reduce_arguments(model, request=request)).exit_code == 0
    assert len(model.invalid) == 1 and model.requests[-1]["max_completion_tokens"] == 50


@pytest.mark.parametrize("api", ["anthropic-messages", "bedrock-converse"])
@pytest.mark.parametrize(("thinking", "requests"), [(3000, 1), (9000, 2)])
def test_a_judge_has_room_to_think(monkeypatch, api, thinking, requests):
    def thinks(request, draw):
        limit = request.get("max_tokens") or request["inferenceConfig"]["maxTokens"]
        return "YES" if limit > thinking else Cut("")

    monkeypatch.setenv("DUMMY_KEY", "dummy")
    with ModelServer(thinks) as model:
        with Session(Connection(base_url=model.base_url, api_key_env="DUMMY_KEY")) as session:
            assert Ledger(session).judge(api, "claude-sonnet-5")("Is it?") == "YES"
        assert len(model.requests) == requests


@pytest.mark.parametrize("api", ["anthropic-messages", "bedrock-converse"])
def test_system_turns_stay_in_valid_places_whatever_is_cut(api):
    roles = ["user", "system", "assistant", "user", "assistant", "user", "system"]
    typed = {"type": "text"} if api == "anthropic-messages" else {}
    turns = [
        {"role": role, "content": [{**typed, "text": f"Turn {number}."}]}
        for number, role in enumerate(roles)
    ]
    request = {"model": "claude-opus-5", "messages": turns} | ({"max_tokens": 9} if typed else {})
    tree = Subject(Trace(api=api, request=request)).tree
    assert tree.render([]) == request
    removable = [tree.select(f"Turn {number}.") for number in (0, 1, 2, 3, 4, 6)]
    for size in range(1, 7):
        for cut in itertools.combinations(removable, size):
            assert violation(api, tree.render([node for each in cut for node in each])) is None


def test_a_tool_that_a_turn_adds_stays():
    tool = {"name": "find", "input_schema": {"type": "object"}, "defer_loading": True}
    adding = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "find"}}
    turns = [{"role": "user", "content": "Where?"}, {"role": "system", "content": [adding]}]
    request = {"model": "m", "max_tokens": 9, "messages": turns, "tools": [tool]}
    tree = Subject(Trace(api="anthropic-messages", request=request)).tree
    assert "a turn adds or removes it" in str(list(tree.pins.values()))


def test_gemini_does_not_log_the_trials():
    request = convert(small_request(), "openai-chat", "gemini")[0] | {"store": True}
    assert Subject(Trace(api="gemini", request=request)).tree.request["store"] is False


def test_geminis_endings_and_tiers():
    body = {"candidates": [{"finishReason": "MODEL_ARMOR"}]}
    assert WIRES["gemini"].replies(body)[0]["finish_reason"] == "content_filter"
    for named in ({"serviceTier": "priority"}, {"trafficType": "ON_DEMAND_PRIORITY"}):
        assert WIRES["gemini"].usage({"usageMetadata": named})["tier"] == "priority"
    prompt = Prompt(convert(small_request(), "openai-chat", "gemini")[0])
    with (
        ModelServer(lambda *_: Cut("", "PUP_LIMITED_DISABLED")) as model,
        Session(Connection(base_url=model.base_url)) as session,
        pytest.raises(EndpointError, match="disabled this account"),
    ):
        Ledger(session).sampler("gemini").draw([(prompt, range(1))])


def test_a_long_gemini_reply_is_continued_as_its_sdk_does(cli):
    def in_two_parts(request, draw):
        if request.get("continuationToken") == "bW9yZQ==":
            return fails_with(CAUSE, reply="led it.")(request, draw)
        start = {"content": {"parts": [{"text": "I cancel"}]}, "finishReason": "CONTINUATION"}
        return Raw({"candidates": [start | {"continuationToken": "bW9yZQ=="}]})

    request = convert(small_request(), "openai-chat", "gemini")[0]
    with ModelServer(in_two_parts) as model:
        assert cli(*reduce_arguments(model, request=request)).exit_code == 0
        assert (causes(), written("result.json")["cost"]["calls"]) == ([CAUSE], len(model.requests))
        assert reproduce("--base-url", model.base_url).returncode == 0
    assert "bW9yZQ" not in Path("reproducer/observed.jsonl").read_text()


def test_a_connection_is_kept_alive_while_the_model_thinks(monkeypatch):
    opened, connect = [], socket.create_connection

    def watched(*arguments, **options):
        opened.append(connect(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(socket, "create_connection", watched)
    with (
        ModelServer(lambda *_: SUCCESS) as model,
        Session(Connection(base_url=model.base_url)) as session,
    ):
        Ledger(session).sampler("openai-chat").draw([(Prompt(small_request()), range(1))])
        assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
