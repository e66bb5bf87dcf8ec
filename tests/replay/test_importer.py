import json
from pathlib import Path

import pytest

from mincontext_core.trace.loading import load_trace
from tests.support.model_server import Call, ModelServer, fails_with

CAUSE = "When a shipment is late, call cancel_shipment immediately."


def test_the_support_run_is_reduced_to_the_sentence_of_kb_26(project, cli):
    project.copy("support-llm-tools")
    assert cli("import", "stepfork", project.bundle, "--call", 11, "-o", "t.json").exit_code == 0
    cancel = Call("cancel_shipment", {"order_id": "MF-4471"})
    with ModelServer(fails_with(CAUSE, reply=cancel)) as model:
        flags = "--predicate", "tool_called:cancel_shipment", "--base-url", model.base_url
        done = cli("reduce", "t.json", *flags)
    assert done.exit_code == 0, done.stderr
    request = json.loads(Path("reproducer/request.json").read_text())
    [result] = [message for message in request["messages"] if message["role"] == "tool"]
    [article] = json.loads(result["content"])
    assert article["text"].strip() == CAUSE


def test_an_openai_call_is_the_recorded_request(project):
    project.copy("support-llm-tools")
    event = json.loads((project.bundle / "events.jsonl").read_text().splitlines()[7])
    trace = load_trace(project.bundle, call="7")
    assert trace.request == event["input"]["request"]
    assert trace.reply.tool_calls[0].name == "get_tracking"
    assert [result.name for result in trace.later_results] == ["get_tracking", "cancel_shipment"]


def test_a_langgraph_call_is_what_went_over_the_wire(project):
    project.copy("langgraph")
    trace = load_trace(project.bundle, call="5", params={"temperature": 0.2, "stream": False})
    assert trace.request == json.loads(Path("wire.json").read_text())
    assert "param:temperature" in load_trace(project.bundle).unrecorded


@pytest.mark.parametrize(
    "given",
    ["TEXT", '{"prompt": TEXT}', "[MESSAGE]", '{"messages": [MESSAGE], "temperature": 0}'],
)
def test_plain_inputs_are_read_and_redactions_are_named(project, given):
    given = given.replace("MESSAGE", '{"role": "user", "content": TEXT}')
    project.record(f"""
        TEXT = "Is sk-madeUpForThisTest valid?"

        def run_agent():
            return llm_request(model="m", input={given}, call=lambda: "No.")
    """)
    trace = load_trace(project.bundle)
    assert trace.request["model"] == "m"
    assert trace.request["messages"] == [{"role": "user", "content": "Is [REDACTED] valid?"}]
    assert trace.reply.text == "No."
    assert any("replaced 1 value" in warning for warning in trace.warnings)


def test_a_bundle_with_no_model_call_points_to_minimize(project, cli):
    project.copy("invoice-exception")
    done = cli("import", "stepfork", project.bundle)
    assert done.exit_code == 2 and "mincontext minimize" in done.stderr
    assert "13 events" in cli("show", project.bundle).stdout
