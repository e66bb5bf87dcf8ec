"""Where what a producer records is not what it sends."""

import json

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import load_trace
from tests.importing.building import genai, request, span, trace_of, user
from tests.importing.corpus import Case

SYSTEM = {"role": "system", "content": "Sys"}
INVENTED = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ok"}]}
RESPONSES = {"openai.api.type": "responses"}
ANTHROPIC = {"gen_ai.provider.name": "anthropic"}
LANGCHAIN = {"ls_model_type": "chat", "ls_provider": "openai"}


def said(*parts, role="user"):
    parts = [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]
    return {"role": role, "parts": parts}


def called(name="w", arguments="{}", id="c"):
    return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}


def answered(id="c", **fields):
    return {"type": "tool_call_response", "id": id, **fields}


def from_genai(*messages, **attributes):
    return trace_of(span("a", attributes=genai(*messages, **attributes)))


def from_wrapper(recorded, version, output=ITEM, **fields):
    scope = {"scope": {"name": "langfuse-sdk", "version": version}}
    row = {"id": "a", "type": "GENERATION", "traceId": "t", "model": "gpt-4.1", "metadata": scope}
    row |= {"modelParameters": INVENTED, "input": recorded, "output": output}
    return load_trace([{**row, **fields}])


def test_instructions_that_old_langfuse_lost_are_supplied_beside_a_system_message():
    case = Case("otel/langfuse-3-responses-system")
    assert "system" in load_trace(case.export).unrecorded
    supplied = load_trace(case.export, params={"instructions": case.wire["instructions"]}).request
    assert {**supplied, "model": "gpt-4.1"} == case.wire


@pytest.mark.parametrize(
    ("version", "recorded", "lost", "instructions"),
    [
        ("3.15.0", [SYSTEM, user("Hi")], {"system", "tools"}, None),
        ("4.0.0", "Hi", {"system", "tools"}, None),
        ("4.7.0", [SYSTEM, user("Hi")], {"tools"}, "Sys"),
        ("5.3.0", [SYSTEM, user("Hi")], set(), "Sys"),
        ("5.3.0", "Hi", set(), None),
        (None, "Hi", {"system", "tools"}, None),
    ],
)
def test_langfuses_release_says_what_it_lost(version, recorded, lost, instructions):
    trace = from_wrapper(recorded, version)
    assert {"system", "tools"}.intersection(trace.unrecorded) == lost
    assert trace.request.get("instructions") == instructions


def test_an_unknown_langfuse_release_leaves_a_doubt():
    assert "before 4.7" in from_wrapper([SYSTEM, user("Hi")], None).warnings[0]


@pytest.mark.parametrize("text", ['[{"id": 1}]', "[1, 2]", "user: a\nassistant: b\nuser: c"])
def test_a_text_input_stays_one_text(text):
    assert from_wrapper(text, "5.3.0").request["input"] == [user(text)]


def test_a_failed_call_has_no_reply_to_show_its_api():
    assert from_wrapper("Hi", "3.15.0", None, level="ERROR").api == "openai-responses"
    assert "--api" in from_wrapper([user("Hi")], "3.15.0", None, level="ERROR").warnings[0]


@pytest.mark.parametrize("name", ["agents-system", "langchain-instructions"])
def test_instructions_beside_a_system_message(name):
    case = Case(f"otel/openinference-{name}")
    rebuilt = load_trace(case.export).request
    assert rebuilt["instructions"] == case.wire["instructions"]
    assert [item["role"] for item in rebuilt["input"]] == ["system", "user"]


def test_the_agents_sdk_on_langsmith_shows_its_api_in_metadata():
    recorded = {"input": [user("Hi")], "instructions": "I"}
    trace = trace_of(span("a", input=recorded, metadata={"object": "response", "id": "resp_1"}))
    assert (trace.api, trace.request) == ("openai-responses", recorded)


@pytest.mark.parametrize("settings", [{"base_url": "u"}, {"model_config": {"base_url": "u"}}])
def test_the_agents_sdk_on_chat_may_have_had_tools_that_were_never_called(settings):
    call = span("a", name="generation", input=[user("Hi")], parameters=settings)
    assert "tools" in trace_of(call).unrecorded


def test_langchain_sends_no_names_to_anthropic():
    metadata = {**LANGCHAIN, "ls_provider": "anthropic"}
    trace = trace_of(span("a", input=[{**user("Hi"), "name": "ann"}], metadata=metadata))
    assert trace.request["messages"] == [user("Hi")]


def test_history_that_the_provider_may_hold_is_named():
    assert "param:previous_response_id" in from_genai(said("Hi"), **RESPONSES).unrecorded
    whole = from_genai(said("Hi"), said("Yes?", role="assistant"), said("Go"), **RESPONSES)
    assert whole.unrecorded == []
    stored = from_genai(said("Hi"), **RESPONSES, **{"gen_ai.conversation.id": "conv_1"})
    assert stored.request["conversation"] == "conv_1"


@pytest.mark.parametrize(
    ("content", "counted", "warns"),
    [
        ("Hi", 2000, True),
        ("Hi", 200, False),
        ("some plain words " * 500, 8000, True),
        ("some plain words " * 500, 3000, False),
        ("0123456789" * 500, 5000, False),
        ("日本語" * 500, 4500, False),
        ([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}], 9000, False),
    ],
    ids=range(7),
)
def test_more_tokens_than_the_request_could_have(content, counted, warns):
    call = span("a", input=request(user(content)), output="Ok", usage={"prompt_tokens": counted})
    assert ("provider counted" in " ".join(trace_of(call).warnings)) == warns


def test_pydantic_ai_sends_a_list_to_anthropic_as_blocks():
    case = Case("otel/pydantic-ai-list-result")
    rebuilt = load_trace(case.export).request["messages"][-1]["content"][0]["content"]
    assert rebuilt == case.wire["messages"][-1]["content"][0]["content"]


ERRORS = [{"type": "missing", "loc": ["city"], "msg": "Field required"}]
BLOCKS = [{"type": "text", "text": "a"}]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize(
    ("settings", "result", "sent"),
    [
        ({}, {}, "null"),
        ({}, {"result": []}, "[]"),
        ({"instruction_parts": None}, {"result": []}, ""),
        ({}, {"result": BLOCKS}, compact(BLOCKS)),
        ({"output_tools": [{"name": "w"}]}, {"result": ERRORS}, compact({"error": ERRORS})),
    ],
)
def test_pydantic_ai_results(settings, result, sent):
    history = said("Hi"), said(called(), role="assistant"), said(answered(name="w", **result))
    trace = from_genai(*history, model_request_parameters=json.dumps(settings))
    assert trace.request["messages"][-1]["content"] == sent


def vercel_result(kind, value, provider):
    call = {"toolCallId": "c", "toolName": "w"}
    result = {"type": "tool-result", **call, "output": {"type": kind, "value": value}}
    messages = [
        {"role": "assistant", "content": [{"type": "tool-call", **call, "input": {}}]},
        {"role": "tool", "content": [result]},
    ]
    trace = trace_of(span("a", input=messages, attributes={"ai.model.provider": provider}))
    return trace.request["messages"][-1]["content"]


@pytest.mark.parametrize(("kind", "value"), [("json", "a"), ("json", BLOCKS), ("content", BLOCKS)])
def test_vercel_sends_these_results_to_chat_as_json(kind, value):
    assert vercel_result(kind, value, "openai.chat") == compact(value)


def test_vercel_sends_an_image_in_a_result_as_an_image():
    media = {"type": "media", "data": "QUJD", "mediaType": "image/png"}
    source = {"type": "base64", "media_type": "image/png", "data": "QUJD"}
    [result] = vercel_result("content", [*BLOCKS, media], "anthropic.messages")
    assert result["content"] == [*BLOCKS, {"type": "image", "source": source}]


def test_settings_that_a_framework_keeps_from_a_reasoning_model():
    trace = load_trace(Case("otel/vercel-ai-5-reasoning-model").export)
    assert not trace.request.keys() & {"temperature", "top_k"}
    assert "temperature" in trace.warnings[0]


FILE_ID = {"type": "file", "file_id": "f"}
TEXT_FILE = {"type": "blob", "mime_type": "text/plain", "content": "Tm8="}
TEXT_SOURCE = {"type": "text", "media_type": "text/plain", "data": "No"}


@pytest.mark.parametrize(
    ("marks", "part", "sent"),
    [
        (RESPONSES, FILE_ID, {"type": "input_file", "file_id": "f"}),
        (ANTHROPIC, FILE_ID, {"type": "document", "source": FILE_ID}),
        (ANTHROPIC, {**FILE_ID, "modality": "image"}, {"type": "image", "source": FILE_ID}),
        (ANTHROPIC, TEXT_FILE, {"type": "document", "source": TEXT_SOURCE}),
    ],
)
def test_files_keep_their_own_form(marks, part, sent):
    rebuilt = from_genai(said(part), **marks).request
    assert (rebuilt.get("input") or rebuilt["messages"]) == [user([sent])]


def test_a_custom_tools_call_is_not_a_functions():
    history = said(called("sh", "ls"), role="assistant"), said(answered(response="a"), role="tool")
    tools = {"gen_ai.tool.definitions": '[{"type": "custom", "name": "sh"}]'}
    assert from_genai(*history, **RESPONSES, **tools).request["input"] == [
        {"type": "custom_tool_call", "call_id": "c", "name": "sh", "input": "ls"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "a"},
    ]


HOSTED = said(called(id="srvtoolu_1"), answered("srvtoolu_1", response=[]), "So", role="assistant")
IMAGE_RESULT = said(answered(response=[{"type": "image"}]))


@pytest.mark.parametrize(
    ("messages", "attributes", "named"),
    [
        ([HOSTED], ANTHROPIC, "hosted tools were left out"),
        ([said(called(), role="assistant"), IMAGE_RESULT], ANTHROPIC, "image was redacted"),
        ([], {**ANTHROPIC, "gen_ai.tool.definitions": '[{"name": "bash"}]'}, "only its name"),
        ([], {**ANTHROPIC, "gen_ai.is_streaming": False}, "thinking"),
        ([said(role="assistant")], {}, "assistant message is empty"),
        ([said("sun", role="function")], {}, "lacks its function_call"),
        ([said(TEXT_FILE)], {}, "became plain text"),
    ],
)
def test_a_sign_of_loss_is_a_warning(messages, attributes, named):
    assert named in " ".join(from_genai(said("Hi"), *messages, **attributes).warnings)


ORPHAN = [user("Hi"), {"role": "tool", "tool_call_id": "c", "content": "bad"}]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"attributes": genai(said({"type": "file", "file_id": None}))}, "without its data"),
        ({"attributes": genai(said(called(""), role="assistant"))}, "without its name"),
        ({"name": "response", "error": "400"}, "Agents SDK"),
        ({"input": ORPHAN, "metadata": LANGCHAIN}, "do not parse"),
    ],
)
def test_a_refusal_names_its_true_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        trace_of(span("a", **fields), call="a")
