"""What a tracer with no profile recorded is refused or named, and never misread in silence."""

import json

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.trace.supplying import supply
from tests.importing.building import genai, request, span, trace_of, user

SCHEMA = {"type": "object", "properties": {"plant": {"type": "string"}}}
UNKNOWN = {"otel.scope.name": "next_framework"}
AGENT = {"gen_ai.operation.name": "invoke_agent"}


def unknown(*messages, parent_id=None, **attributes):
    return span("call", parent_id=parent_id, attributes=genai(*messages, **attributes) | UNKNOWN)


def calling(*ids, name="stock"):
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": {"n": id}} for id in ids]
    return {"role": "assistant", "parts": parts}


def answering(**results):
    parts = [{"type": "tool_call_response", "id": id, "response": r} for id, r in results.items()]
    return {"role": "tool", "parts": parts}


def exchanges(trace):
    messages = trace.request["messages"]
    asked = {c["id"]: c["function"]["arguments"] for m in messages for c in m.get("tool_calls", ())}
    results = [m for m in messages if m["role"] == "tool"]
    return [(json.loads(asked[m["tool_call_id"]])["n"], m["content"]) for m in results]


STRUCTURES = [
    "ChatMessage(role='user', content='Hi')",
    "[HumanMessage(content='Hi', additional_kwargs={})]",
    "UserMessage{content='Hi', properties={}}",
    "role='user' content='Hi' name=None",
    "[{'role': 'user', 'content': 'Hi'}]",
    "[{'type': 'text', 'text': 'Hi'}]",
    "<app.Prompt object at 0x7f637c459cd0>",
    "[ { role: 'user', content: 'Hi' } ]",
    '[{:role=>"user", :content=>"Hi"}]',
    "[{role=user, content=Hi}]",
    "[{user Hi []}]",
    "dev.langchain4j.data.message.UserMessage@1b6d3586",
    "System.Collections.Generic.List`1[Microsoft.Extensions.AI.ChatMessage]",
]
PLACEHOLDERS = [
    *("redacted-by-litellm", "[Scrubbed due to 'password']", "[REDACTED]", "<elided>", "***"),
    *("[Circular]", "[object Object]", "<not serializable>", "Rule 1: always...[truncated]"),
    *("Rule 1… (truncated 4,000 characters)", "Rule 1 <truncated>", "Rule 1... truncated"),
    *("REDACTED", "<max depth exceeded>", "<generator object chat at 0x7f00aa>"),
    *(
        "Rule 1... (1234 more characters)",
        "[Dropped because this span exceeds the 1MB size limit.]",
    ),
]


@pytest.mark.parametrize("text", [*STRUCTURES, *PLACEHOLDERS, ""])
def test_no_structure_placeholder_or_blank_is_taken_for_a_message(text):
    with pytest.raises(InputError):
        trace_of(unknown(user("Hi"), {"role": "assistant", "content": "Yes?"}, user(text)))


@pytest.mark.parametrize(
    "text", [*STRUCTURES, *PLACEHOLDERS, '["Be brief.", "Say "hi"."]', "Args(question='Hi')"]
)
def test_nor_for_the_whole_prompt(text):
    with pytest.raises(InputError):
        trace_of(span("a", input=text))


@pytest.mark.parametrize(
    "text",
    [
        '{"order": 7, "text": "Where is it?"}',
        "print(f(x=1)) fails. Why?",
        "The log was [truncated] at noon, and my name shows as [REDACTED].",
        "j.r.smith@decade.com is my address.",
        "Well, I wonder...",
        "Message(s) that I sent are gone.",
    ],
)
def test_what_people_write_stays_text(text):
    trace = trace_of(unknown(user(text)))
    assert trace.request["messages"] == [user(text)]
    assert not any("not the application" in warning for warning in trace.warnings)


@pytest.mark.parametrize(
    "text",
    [
        *('["apples", "pears"]', "b'Hi'", json.dumps("Hi,\nyou"), "undefined", "[Array]"),
        *("sha256:" + "ab" * 32, "System: Be brief.\nHuman: Hi", "word " * 40 + "..."),
        "Rule 1 [truncated 500 chars] and rule 9.",
    ],
)
def test_what_a_person_or_a_tracer_may_have_written_is_kept_and_named(text):
    trace = trace_of(unknown(user(text)))
    assert trace.request["messages"] == [user(text)]
    assert "not the application" in trace.warnings[0]


def test_so_are_printed_arguments_and_a_missing_question():
    call = {"type": "tool_call", "id": "c", "name": "stock", "arguments": "{'n': 1}"}
    history = (user("Hi"), {"role": "assistant", "parts": [call]}, answering(c="2"))
    assert "no JSON object" in trace_of(unknown(*history)).warnings[0]
    assert "only a system" in trace_of(unknown({"role": "system", "content": "Hi"})).warnings[0]


def test_a_reply_that_was_appended_to_the_input_is_not_sent():
    said = {"role": "assistant", "content": "99 years."}
    output = {"gen_ai.output.messages": json.dumps([said])}
    assert trace_of(unknown(user("Hi"), said, **output)).request["messages"] == [user("Hi")]
    known = span("a", attributes=genai(user("Hi"), said, **output))
    assert trace_of(known).request["messages"] == [user("Hi")]


def test_instructions_that_are_recorded_twice_are_sent_once():
    system = {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]}
    trace = trace_of(unknown(system, user("Hi"), **{"gen_ai.system_instructions": "Be brief."}))
    assert trace.request["messages"] == [{"role": "system", "content": "Be brief."}, user("Hi")]


def test_a_printed_tool_is_named_as_missing_and_not_as_truncated():
    given = {"messages": [user("Hi")], "tools": ["<function stock at 0x7feda3da9440>"]}
    trace = trace_of(span("a", input=given))
    assert ("tools" in trace.request, "tools" in trace.unrecorded) == (False, True)


@pytest.mark.parametrize("text", [STRUCTURES[0], "Rule 1...[truncated]", "[REDACTED]", ""])
def test_a_known_tracer_is_trusted_with_a_warning(text):
    trace = trace_of(span("a", attributes=genai(user(text))))
    assert trace.request["messages"] == [user(text)]
    assert "tracer" in trace.warnings[0]


@pytest.mark.parametrize(
    "text", ["line 9...[truncated]", '[{"text": "14"}]', '{"a": "[Circular]"}']
)
def test_a_tool_may_return_anything_but_the_user_is_told(text):
    trace = trace_of(unknown(user("Hi"), calling("c"), answering(c=text)))
    assert exchanges(trace) == [("c", text)]
    assert "not the application" in trace.warnings[0]


@pytest.mark.parametrize(
    ("message", "says"),
    [
        ({"role": "observation", "content": "14"}, "unknown role 'observation'"),
        (calling("c"), "without its result"),
        (user([{"toolRequest": {"name": "stock"}}]), "unknown kind 'toolRequest'"),
    ],
)
def test_an_unknown_role_or_part_is_named(message, says):
    with pytest.raises(InputError, match=says):
        trace_of(unknown(user("Hi"), message))


def test_blocks_as_json_are_decoded_only_if_every_message_is_so():
    blocks = user('[{"text": "Hi"}]')
    trace = trace_of(unknown(blocks))
    assert trace.request["messages"] == [user("Hi")]
    assert "was decoded" in trace.warnings[0]
    with pytest.raises(InputError, match="JSON of content blocks"):
        trace_of(unknown(user("Hi"), blocks))


def test_a_frameworks_own_fields_are_named_and_not_sent():
    trace = trace_of(unknown({**user("Hi"), "created_at": 1, "hint": "Be brief."}))
    assert trace.request["messages"] == [user("Hi")]
    assert "left out: hint" in trace.warnings[0]


def test_all_that_may_be_missing_is_named_and_can_be_supplied():
    trace = trace_of(unknown(user("Hi"), **{"gen_ai.request.temperature": 0.3}))
    assert {"system", "tools", "param:stop", "param:max_tokens"} <= set(trace.unrecorded)
    assert "param:temperature" not in trace.unrecorded
    assert any("no profile" in warning for warning in trace.warnings)
    supplied = supply(trace, None, {"instructions": "Be brief."})
    assert supplied.request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert "system" not in supplied.unrecorded


def test_so_it_is_for_a_custom_span_that_looks_like_a_request():
    assert "tools" in trace_of(span("a", input=request(user("Hi")))).unrecorded


@pytest.mark.parametrize(("defined", "is_lost"), [("stock", False), ("other", True)])
def test_a_call_to_an_undefined_tool_shows_that_tools_are_missing(defined, is_lost):
    tools = {"gen_ai.tool.definitions": [{"name": defined, "parameters": SCHEMA}]}
    trace = trace_of(unknown(user("Hi"), calling("c"), answering(c="14"), **tools))
    assert ("tools" in trace.unrecorded) == is_lost


@pytest.mark.parametrize(
    ("history", "pairs"),
    [
        (
            [calling("stock_1", "stock_2"), answering(stock_0="A", stock_1="B")],
            [("stock_1", "A"), ("stock_2", "B")],
        ),
        ([calling("xa", "xb"), answering(xb="B", xa="A")], [("xb", "B"), ("xa", "A")]),
        ([calling("xa", "xb"), answering(lost="B", xa="A")], [("xb", "B"), ("xa", "A")]),
        ([calling("xa"), answering(xa="A"), answering(xa="A")], [("xa", "A")]),
    ],
)
def test_no_result_is_swapped_or_doubled(history, pairs):
    assert exchanges(trace_of(unknown(user("Hi"), *history))) == pairs


def test_a_loop_inside_one_message_is_laid_out_in_order():
    steps = [calling("xa"), answering(xa="A"), calling("xb"), answering(xb="B")]
    loop = {"role": "assistant", "parts": [part for step in steps for part in step["parts"]]}
    messages = trace_of(unknown(user("Hi"), loop)).request["messages"]
    assert [m["role"] for m in messages] == ["user", *["assistant", "tool"] * 2]


def test_the_agents_span_gives_what_the_call_lacks_but_not_to_a_tools_own_call():
    tools = [{"name": "stock", "parameters": SCHEMA}]
    given = {**AGENT, "gen_ai.tool.definitions": tools, "system_prompt": "Be brief."}
    agent, tool = span("agent", "other", attributes=given), span("t", "tool", parent_id="agent")
    own = trace_of(agent, unknown(user("Hi"), parent_id="agent")).request
    assert (own["messages"][0]["content"], own["tools"][0]["function"]) == ("Be brief.", tools[0])
    inner = trace_of(agent, tool, unknown(user("Hi"), parent_id="t")).request
    assert inner == request(user("Hi"))


def test_a_tools_own_span_defines_it_but_others_may_be_missing():
    about = {"gen_ai.tool.name": "stock", "gen_ai.tool.json_schema": json.dumps(SCHEMA)}
    agent = span("agent", "other", attributes=AGENT)
    tool = span("t", "tool", parent_id="agent", attributes=about)
    trace = trace_of(agent, tool, unknown(user("Hi"), parent_id="agent"))
    assert trace.request["tools"][0]["function"] == {"name": "stock", "parameters": SCHEMA}
    assert "tools" in trace.unrecorded


@pytest.mark.parametrize(
    ("attributes", "switch"),
    [
        ({"otel.scope.name": "next_framework", "llm.request.type": "chat"}, "the tracer's capture"),
        (UNKNOWN, "the tracer's capture"),
        ({"otel.scope.name": "litellm"}, "turn_off_message_logging"),
        ({"otel.scope.name": "agent_framework"}, "ENABLE_SENSITIVE_DATA"),
        ({"otel.scope.name": "org.springframework.boot"}, "Spring AI"),
        ({"otel.scope.name": "@mastra/otel-exporter"}, "hideInput"),
        ({"otel.scope.name": "strands.telemetry.tracer"}, "the tracer's capture"),
    ],
)
def test_a_remedy_names_no_other_tracers_switch(attributes, switch):
    call = span("a", attributes={"gen_ai.request.model": "m", **attributes})
    with pytest.raises(InputError, match=switch) as refusal:
        trace_of(call)
    assert not any(name in str(refusal.value) for name in ("OTEL_", "TRACELOOP", "OPENINFERENCE"))


def test_messages_in_an_unknown_attribute_are_pointed_out():
    own = span("a", "other", attributes={"next:input": json.dumps(request(user("Hi")))})
    with pytest.raises(InputError, match="'next:input' holds messages"):
        trace_of(own)
