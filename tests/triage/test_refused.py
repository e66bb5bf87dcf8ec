"""Traces that a triage cannot replay as they stand."""

import json
from pathlib import Path

from tests.support.model_server import FAILURE, ModelServer, Status, fails_with, prompt_of
from tests.support.reducing import CAUSE, small_request


def triaged(cli, behaviour, request, *flags):
    Path("a.json").write_text(json.dumps(request))
    with ModelServer(behaviour) as model:
        flags = ("-p", "contains:cancelled", "--base-url", model.base_url, "--json", *flags)
        run = cli("triage", "a.json", *flags)
    assert run.exit_code == 0
    return json.loads(run.stdout), model


def test_the_last_trace_that_is_refused_is_no_outage(cli):
    found, _ = triaged(cli, lambda request, draw: Status(400, "too long"), small_request())
    assert [each["outcome"] for each in found["unexplained"]] == ["error"]


def test_a_closing_message_can_be_named_a_prefill(cli):
    request = small_request()
    request["messages"].append({"role": "assistant", "content": FAILURE})
    _, model = triaged(cli, fails_with(CAUSE), request, "--last-message", "prefill")
    assert FAILURE in prompt_of(model.requests[0])
