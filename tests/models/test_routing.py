"""A Gemini or Converse trace replays through whatever API the endpoint speaks."""

import pytest

from mincontext import Connection, Trace
from mincontext_core.experiments.routing import replay_api
from tests.reduction.test_every_api import trace_in
from tests.support.model_server import ModelServer, fails_with
from tests.support.reducing import CAUSE, causes, reduce_arguments, written

GEMINI = ("gemini", "gemini-2.5-flash")
CLAUDE = ("bedrock-converse", "us.anthropic.claude-sonnet-4-5-20250929-v1:0")


@pytest.mark.parametrize(
    ("recorded", "path", "served", "api"),
    [
        (GEMINI, "/v1", "/v1/chat/completions", "openai-chat"),
        (GEMINI, "", "/chat/completions", "openai-chat"),
        (GEMINI, "", "/v1/models/([^/]+):generateContent", "gemini"),
        (GEMINI, "/v1", "/v1/models/([^/]+):generateContent", "gemini"),
        (CLAUDE, "", "/v1/messages", "anthropic-messages"),
        (CLAUDE, "/v1", "/v1/chat/completions", "openai-chat"),
        (CLAUDE, "", "/model/([^/]+)/converse", "bedrock-converse"),
    ],
)
def test_the_endpoint_settles_it(cli, recorded, path, served, api):
    with ModelServer(fails_with(CAUSE)) as model:
        model.routes = {served: api}
        run = cli(
            *reduce_arguments(model, "--base-url", model.root + path, request=trace_in(*recorded))
        )
    result = written("result.json")
    assert (run.exit_code, result["api"], causes(), model.invalid) == (0, api, [CAUSE], [])
    assert result["cost"]["calls"] == model.samples
    assert (f"pass --api {recorded[0]}" in run.stderr) == (api != recorded[0])


@pytest.mark.parametrize(
    ("recorded", "variable", "connection", "api"),
    [
        (GEMINI, "GEMINI_API_KEY", {}, "gemini"),
        (GEMINI, "OPENAI_API_KEY", {}, "openai-chat"),
        (CLAUDE, "AWS_REGION", {}, "bedrock-converse"),
        (CLAUDE, "ANTHROPIC_API_KEY", {"model": "claude-sonnet-4-5"}, "anthropic-messages"),
        (GEMINI, "OPENAI_API_KEY", {"api": "gemini"}, "gemini"),
        (GEMINI, "GEMINI_API_KEY", {"base_url": "http://127.0.0.1:9/v1beta/openai"}, "openai-chat"),
        (GEMINI, "OPENAI_API_KEY", {"base_url": "http://127.0.0.1:9/v1beta"}, "gemini"),
        (GEMINI, "GEMINI_API_KEY", {"base_url": "echo://"}, "openai-chat"),
    ],
)
def test_the_settings_settle_it(monkeypatch, recorded, variable, connection, api):
    for name in ("OPENAI_BASE", "ANTHROPIC_BASE", "GOOGLE_GEMINI_BASE", "AWS_ENDPOINT"):
        monkeypatch.delenv(f"{name}_URL")
    monkeypatch.setenv(variable, "dummy")
    assert replay_api(Trace(**trace_in(*recorded)), Connection(**connection)) == api


@pytest.mark.parametrize(
    ("recorded", "api"),
    [
        (GEMINI, "gemini"),
        (GEMINI, "openai-chat"),
        (CLAUDE, "anthropic-messages"),
        (CLAUDE, "openai-chat"),
    ],
)
def test_a_cassette_settles_it(cli, recorded, api):
    with ModelServer(fails_with(CAUSE)) as model:
        taping = ("--api", api, "--record", "tape.json", "--out", "live")
        cli(*reduce_arguments(model, *taping, request=trace_in(*recorded)))
    run = cli("reduce", "failing.json", "-p", "contains:cancelled", "--cassette", "tape.json")
    assert (run.exit_code, written("result.json")["api"], causes()) == (0, api, [CAUSE])
