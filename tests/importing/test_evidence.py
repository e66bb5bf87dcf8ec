"""A rebuilt request is held against itself, its export and its API, whatever its tracer."""

import json
from pathlib import Path

import pytest

import mincontext
from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import load_trace
from tests.importing.building import genai, request, span, trace_of, user
from tests.importing.test_frameworks import export, read
from tests.support.model_server import ModelServer


def warnings_of(trace):
    return " ".join(trace.warnings)


@pytest.mark.parametrize(
    "name", ["langchain-responses-encrypted-reasoning", "agents-openinference-reasoning"]
)
def test_encrypted_reasoning_is_kept_in_its_place(name):
    trace = load_trace(export(name))
    items = (request["input"] for request in (read(name, "wire"), trace.request))
    sent, rebuilt = ([item for item in each if item.get("role") != "system"][1] for each in items)
    assert rebuilt == sent and sent["type"] == "reasoning"
    assert "left out" not in warnings_of(trace) and "no profile" not in warnings_of(trace)


@pytest.mark.parametrize(
    ("name", "turn"), [("langchain-v1-thinking-signature", 1), ("langchain-text-plain-block", 0)]
)
def test_signed_thinking_and_a_text_document_are_sent_as_they_were(name, turn):
    assert (
        load_trace(export(name)).request["messages"][turn] == read(name, "wire")["messages"][turn]
    )


def test_a_responses_call_is_told_by_its_name_and_gets_no_unsent_temperature():
    trace = load_trace(export("vercel-ai-7-responses"))
    assert trace.api == "openai-responses" and "temperature" not in trace.request
    assert "history lacks" not in warnings_of(trace)


def test_invented_defaults_are_not_sent():
    for name in ("openlit-anthropic-defaults", "mistral-openinference-unset"):
        assert load_trace(export(name)).request.keys() == read(name, "wire").keys()


def test_a_parameter_that_the_api_knows_is_kept_and_another_is_named():
    given = {"gen_ai.request.chat_template_kwargs": '{"a": 1}', "gen_ai.request.mirostat": 2}
    trace = trace_of(span("a", attributes=genai(user("Hi"), **given)))
    assert trace.request["chat_template_kwargs"] == {"a": 1}
    assert "left out: mirostat" in warnings_of(trace)


def test_a_request_with_no_user_turn_is_doubted():
    trace = trace_of(span("a", attributes=genai({"role": "system", "content": "Be brief."})))
    assert "only a system prompt" in warnings_of(trace)


def test_a_retry_of_the_same_prompt_is_no_loss():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    fields = {"input": request(user("Hi")), "output": {"role": "assistant", "tool_calls": [call]}}
    first, again, grown = (span(f"s{n}", **fields, usage={"input": n}) for n in (9, 9.0, 30))
    assert trace_of(first, again).request == fields["input"]
    with pytest.raises(InputError, match="tool calls and their results were not recorded"):
        trace_of(first, grown)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 40_000},
        {"input_tokens": 10, "cache_read_input_tokens": 39_990},
        {"input": 10, "input_cache_read": 39_990},
        {"input_tokens": 10, "cache_read.input_tokens": 39_990},
    ],
)
def test_a_request_far_smaller_than_the_providers_count_is_not_reduced(usage, cli):
    call = span("a", input=request(user("Where is it?")), output="It is lost.", usage=usage)
    Path("t.json").write_text(json.dumps(trace_of(call).as_json()))
    with ModelServer(lambda *_: "It is lost.") as model:
        flags = "t.json", "-p", "contains:lost", "--base-url", model.base_url
        refused = cli("reduce", *flags)
        assert (refused.exit_code, model.samples) == (2, 0)
        assert "40,000" in refused.stderr and "--allow-incomplete" in refused.stderr
        assert cli("reduce", *flags, "--allow-incomplete").exit_code != 2 and model.samples


def test_a_logged_request_may_hold_the_clients_options():
    logged = request(user("Hi"), timeout=30, extra_body={"top_k": 4}, extra_headers={"key": "k"})
    assert mincontext.load({"request": logged}).request == request(user("Hi"), top_k=4)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ({"evalId": "e", "results": {"results": [{"prompt": {"raw": "Hi"}}]}}, "promptfoo"),
        ({"promptIdx": 0, "prompt": {"raw": "Hi"}, "gradingResult": {}}, "promptfoo"),
        ({"version": 2, "eval": {"task": "t"}, "samples": [{"messages": [user("Hi")]}]}, "Inspect"),
    ],
)
def test_the_results_of_an_evaluation_are_named(content, name):
    Path("results.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"{name} evaluation"):
        load_trace("results.json")


@pytest.mark.parametrize("unset", ["NOT_GIVEN", "<openai.Omit object at 0x7f3c>"])
def test_an_sdks_mark_for_an_unset_argument_is_not_sent_from_a_log(unset):
    body = {"model": "m", "messages": [{"role": "user", "content": "NOT_GIVEN"}]}
    assert load_trace({"request": body | {"temperature": unset, "timeout": 3}}).request == body
