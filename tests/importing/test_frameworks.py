"""Agent frameworks, Gemini, Bedrock, a real Langfuse server, and shapes from bug reports."""

import json
import re
from pathlib import Path

import pytest

import mincontext
from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import fetch_trace, load_trace
from mincontext_importers.platforms import otel
from tests.importing import forms
from tests.importing.building import span, trace_of, user
from tests.importing.faithful import differences
from tests.importing.restating import restated
from tests.support.programs import ROOT
from tests.support.strict_api import violation

CASES = {path.name: path for path in sorted((ROOT / "tests/data/frameworks").glob("*/*"))}
NO_SPANS = re.compile("-log($|s|-)|^braintrust-row|^pasted-")
IN_SPANS = [n for n, path in CASES.items() if path.parent.name == "otel" and not NO_SPANS.search(n)]
# Nothing in these shows which of two APIs was used.
UNTOLD = {"bedrock-traceloop-invoke", "strands-system-on-agent"}


def read(name, file):
    return json.loads((CASES[name] / f"{file}.json").read_bytes())


def export(name):
    return next(CASES[name].glob("export.*"))


def check(name, load, is_rewritten=False):
    """The request is the one that was sent, but for what the import names."""
    about = read(name, "case")
    try:
        trace = load()
    except InputError as error:
        word = about.get("expect_error") or about.get("or_says")
        assert is_rewritten or about.get("may_refuse") or word.lower() in str(error).lower()
        return None
    assert "expect_error" not in about
    if about.get("or_says", "\0") in " ".join(trace.warnings):
        return None
    request = convert(trace.request, trace.api, about["api"])[0]
    wire, ours = (restated(each, about["api"]) for each in (read(name, "wire"), request))
    kinds = {"model", *(each.partition(":")[0] for each in trace.unrecorded)}
    named = [each for each in about["unrecorded"] if each.partition(":")[0] in kinds]
    assert list(differences(wire, ours, named + trace.unrecorded * is_rewritten)) == []
    return trace


@pytest.mark.parametrize("name", CASES)
def test_the_request_is_the_one_that_was_sent(name):
    if trace := check(name, lambda: load_trace(export(name))):
        assert trace.api == read(name, "case")["api"] or name in UNTOLD
        assert trace.reply or name == "claude-code-body-log"


@pytest.mark.parametrize("name", IN_SPANS)
def test_no_platform_or_file_form_makes_it_a_silent_misread(name):
    for form, write in forms.SPAN_FORMS.items():
        spans = forms.spans_in(export(name), otel.spans_of)
        Path(form).write_bytes(write(spans))
        try:
            check(name, lambda: load_trace(form), is_rewritten=True)  # noqa: B023
        except BaseException as error:
            error.add_note(f"in the form {form}")
            raise


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("server-")])
def test_a_real_langfuse_servers_replies_through_its_sdk(name, langfuse):
    rows = read(name, "export")["data"]
    langfuse.add_observations(rows)
    check(name, lambda: fetch_trace(rows[0]["traceId"], source="langfuse"))


@pytest.mark.parametrize(
    "name",
    [
        *("adk-openinference", "gemini-openinference-manual"),
        *("gemini-openinference-auto", "langchain-gemini-langsmith"),
        "langchain-gemini-openinference",
    ],
)
def test_thought_signatures_are_kept_also_on_the_compatible_route(name):
    trace = load_trace(export(name))
    calls = [p for turn in trace.request["contents"] for p in turn["parts"] if "functionCall" in p]
    assert [call.get("thoughtSignature") for call in calls] == ["c2lnLW1vY2s=", None]
    assert violation("gemini", APIS["gemini"].prepare(trace.request)[0]) is None
    assert "c2lnLW1vY2s=" in str(convert(trace.request, "gemini", "openai-chat")[0])


def test_langchain_keeps_the_signature_of_the_compatible_route_in_the_raw_call():
    signed = {"id": "c", "extra_content": {"google": {"thought_signature": "c2ln"}}}
    said = {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "f", "args": {}}]}
    said["additional_kwargs"] = {"tool_calls": [signed]}
    messages = [user("Hi"), said, {"type": "tool", "tool_call_id": "c", "content": "2"}]
    [call] = trace_of(span("a", input=messages)).request["messages"][1]["tool_calls"]
    assert call["extra_content"] == signed["extra_content"]


@pytest.mark.parametrize(
    "name",
    ["bedrock-openinference-image", "bedrock-openinference-document", "bedrock-botocore-tools"],
)
def test_converses_own_blocks_come_back_equal(name):
    assert load_trace(export(name)).request["messages"] == read(name, "wire")["messages"]


@pytest.mark.parametrize("name", ["gemini-openinference-manual", "bedrock-botocore-tools"])
def test_a_native_body_is_read_alone_and_from_a_log(name):
    body, about = read(name, "wire"), read(name, "case")
    model = load_trace(export(name)).request["model"]
    sent = {"url": f"http://localhost{about['wire_path']}", "postData": {"text": json.dumps(body)}}
    for value in (
        {**body, "modelId" if "messages" in body else "model": model},
        {"modelId": model, "input": {"inputBodyJson": body}},
        {"modelId": model, "body": json.dumps(body)},
        {"model": model, "full_request": body},
        {"log": {"entries": [{"request": sent}]}},
    ):
        trace = load_trace(value)
        assert (trace.api, trace.request) == (about["api"], {"model": model, **body})
        assert not trace.warnings


def test_adk_with_another_vendors_model_is_rebuilt_for_that_vendor():
    text = export("adk1-own").read_text().replace("gemini-2.5-flash", "openai/gpt-4.1")
    Path("export").write_text(text)
    trace = load_trace("export")
    assert (trace.api, trace.request["model"]) == ("openai-chat", "gpt-4.1")
    assert trace.request["tools"][0]["function"]["parameters"]["type"] == "object"
    assert violation(trace.api, trace.request) is None


def test_mastras_summary_of_tool_calls_is_refused_without_its_processors_spans():
    spans = forms.spans_in(export("mastra-otel"), otel.spans_of)
    with pytest.raises(InputError, match="processor_run"):
        trace_of(*(each for each in spans if not each.name.startswith("processor")))


def test_what_was_lost_is_supplied_where_each_api_keeps_it():
    tools = [{"name": "f", "parameters": {"type": "object", "properties": {}}}]
    params = {"temperature": 0.3, "stop": "END", "tool_choice": "required"}
    own = {"maxOutputTokens": 9, "instructions": "Be brief.", "cachedContent": "c"}
    gemini = mincontext.load(export("gemini-traceloop-strings"), tools=tools, params=params | own)
    settings = {"temperature": 0.3, "stopSequences": ["END"]}
    assert gemini.request["generationConfig"] == settings | {"maxOutputTokens": 9}
    assert gemini.request["toolConfig"] == {"functionCallingConfig": {"mode": "ANY"}}
    assert gemini.request["systemInstruction"] == {"parts": [{"text": "Be brief."}]}
    assert gemini.request["cachedContent"] == "c"
    assert not {"system", "tools", "param:stop"} & set(gemini.unrecorded)
    params["max_tokens"] = None
    converse = mincontext.load(
        export("bedrock-botocore-stream"), tools=tools, params=params
    ).request
    assert converse["inferenceConfig"] == settings
    assert converse["toolConfig"].keys() == {"tools", "toolChoice"}


@pytest.mark.parametrize(
    ("attributes", "says"),
    [
        ({"body": '{"model": "claude", "messages": [{"ro'}, "60 KB"),
        ({"body_ref": "/a"}, "that file"),
    ],
)
def test_claude_codes_logs_alone_and_a_body_that_is_not_in_them(attributes, says):
    def logs(fields):
        record = {"eventName": "api_request_body", "timeUnixNano": "1", "attributes": fields}
        return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}

    body = read("claude-code-body-log", "wire")
    assert load_trace(logs({"body": json.dumps(body)})).request == body
    with pytest.raises(InputError, match=says):
        load_trace(logs(attributes))


@pytest.mark.parametrize(
    "name", ["llamaindex-gemini", "haystack-gemini", "mlflow-gemini", "pydantic-ai-gemini"]
)
def test_gemini_gets_the_results_and_signatures_that_the_framework_sent(name):
    ours, sent = load_trace(export(name)).request["contents"], read(name, "wire")["contents"]
    results = (turns[2]["parts"][0]["functionResponse"]["response"] for turns in (ours, sent))
    assert next(results) == next(results)
    if name != "pydantic-ai-gemini":  # It records no signature.
        assert ours[1]["parts"][-1] == sent[1]["parts"][-1]


def test_the_arguments_of_geminis_sdk_with_a_plain_text():
    trace = load_trace({"model": "gemini-2.5", "contents": "Hi", "config": {"temperature": 0}})
    assert trace.request["contents"] == [{"role": "user", "parts": [{"text": "Hi"}]}]
    assert trace.request["generationConfig"] == {"temperature": 0}


def test_a_field_of_another_api_is_named():
    trace = load_trace({"model": "gemini-3", "input": "Hi", "system_instruction": "Be brief."})
    assert "system_instruction" in trace.warnings[0]
