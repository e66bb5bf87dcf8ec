"""Traces that a triage cannot replay as they stand."""

import json
from pathlib import Path

from tests.support.model_server import FAILURE, ModelServer, Status, fails_with, prompt_of
from tests.support.reducing import CAUSE, small_request
from tests.triage.week import PREDICATE, write_week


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


def test_a_run_with_no_usable_trace_marks_no_cause_as_gone(cli, triage):
    assert "There is no file 'wek'" in cli("triage", "wek").stderr and not Path("triage").exists()
    write_week("week", depot=2)
    triage("week", *PREDICATE)
    before = Path("triage/triage.json").read_bytes()
    write_week("next", late=2)
    for ref, words in [("wek", "There is no file"), ("next", "--predicate")]:
        refused = cli("triage", ref)
        assert refused.exit_code == 2 and words in refused.stderr
    assert Path("triage/triage.json").read_bytes() == before
