"""A request and a key go only where the user sent them."""

from pathlib import Path

import pytest

from tests.reduction.test_every_api import trace_in
from tests.support.model_server import ModelServer, fails_with
from tests.support.reducing import CAUSE, causes, reduce_arguments

GEMINI = ("gemini", "gemini-2.5-flash")
CLAUDE = ("bedrock-converse", "us.anthropic.claude-sonnet-4-5-20250929-v1:0")


@pytest.mark.parametrize("recorded", [GEMINI, CLAUDE])
def test_no_other_api_is_tried_and_no_other_key_is_sent(cli, monkeypatch, recorded):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "another-vendors-key")
    with ModelServer(fails_with(CAUSE)) as model:
        model.routes = {"/v1/chat/completions": "openai-chat"}
        run = cli(*reduce_arguments(model, request=trace_in(*recorded)))
        assert (run.exit_code, model.samples) == (4, 0)
        assert "pass --api openai-chat" in run.stderr
        assert "another-vendors-key" not in str(model.posts)
        run = cli(*reduce_arguments(model, "--api", "openai-chat", request=trace_in(*recorded)))
    assert (run.exit_code, causes()) == (0, [CAUSE])


def test_a_mistyped_predicate_does_not_spoil_a_recording(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        cli(*reduce_arguments(model, "--record", "tape.json"))
    with ModelServer(fails_with("nothing that is there")) as model:
        assert cli(*reduce_arguments(model, "--record", "tape.json")).exit_code == 1
    Path("reproducer").rename("earlier")
    run = cli("reduce", "failing.json", "-p", "contains:cancelled", "--cassette", "tape.json")
    assert (run.exit_code, causes()) == (0, [CAUSE])
