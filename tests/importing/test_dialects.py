"""Dialects and shapes that the corpus has no case of."""

import json

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_importers.spans.span import Event
from tests.importing.building import request, span, trace_of, user

CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
EXCHANGE = [
    user("Hi"),
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "2"},
]
PLAIN = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
DIALECTS = {
    "langchain, flat": [
        {"type": "human", "content": "Hi", "id": "1"},
        {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "f", "args": {"x": 1}}]},
        {"type": "tool", "content": "2", "tool_call_id": "c", "name": "f", "artifact": "unsent"},
    ],
    "langchain js on langfuse": [*EXCHANGE[:2], {"role": "f", "content": "2"}],
    "vercel 4": [
        user([{"type": "text", "text": "Hi", "providerOptions": {}}]),
        {
            "role": "assistant",
            "content": [
                {"type": "tool-call", "toolCallId": "c", "toolName": "f", "args": {"x": 1}}
            ],
        },
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "result": 2}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Hi"}]},
        {"role": "model", "parts": [{"functionCall": {"id": "c", "name": "f", "args": {"x": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": 2}}]},
    ],
    "wrap_gemini": [
        user("Hi"),
        {
            "role": "assistant",
            "content": [
                {
                    "type": "function_call",
                    "function_call": {"id": "c", "name": "f", "arguments": {"x": 1}},
                }
            ],
        },
        user([{"type": "function_response", "function_response": {"name": "f", "response": 2}}]),
    ],
    "bedrock": [
        user([{"text": "Hi"}]),
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c", "name": "f", "input": {"x": 1}}}],
        },
        user([{"toolResult": {"toolUseId": "c", "content": [{"text": "2"}]}}]),
    ],
    "openinference on langfuse": [
        {"message": user("Hi")},
        {"message": {"role": "assistant", "tool_calls": [{"tool_call": CALL}]}},
        {"message": EXCHANGE[2]},
    ],
}


@pytest.mark.parametrize("messages", DIALECTS.values(), ids=DIALECTS)
def test_one_exchange_in_each_dialect(messages):
    trace = trace_of(span("a", input=json.dumps(messages), model="gpt-4.1"))
    assert trace.request == {"model": "gpt-4.1", "messages": EXCHANGE}


@pytest.mark.parametrize(
    "recorded",
    [
        "Hi",
        {"prompt": "Hi"},
        {"history": [user("Hi")], "k": 3},
        {"args": [[user("Hi")]], "kwargs": {}},
        [["human", "Hi"]],
    ],
)
def test_the_inputs_of_custom_spans(recorded):
    trace = trace_of(span("a", input=recorded, output={"output": "Yes."}, model="m"))
    assert (trace.request, trace.reply.text) == (request(user("Hi")), "Yes.")


def test_the_oldest_genai_events():
    prompt = Event("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(EXCHANGE)})
    answer = json.dumps([{"role": "assistant", "content": "Yes."}])
    completion = Event("gen_ai.content.completion", {"gen_ai.completion": answer})
    trace = trace_of(
        span("a", events=[prompt, completion], attributes={"gen_ai.request.model": "m"})
    )
    assert (trace.request, trace.reply.text) == (request(*EXCHANGE), "Yes.")


def test_a_reply_that_is_json_stays_the_text_that_it_was():
    for text in ('{"message": "Hi",  "n": 1}', "42", "[1, 2]"):
        assert trace_of(span("a", input=request(user("Hi")), output=text)).reply.text == text


def test_half_an_emoji_survives():
    text = "A document that ends in \ud83d"
    retriever = span("r", "retriever", output=[text])
    trace = trace_of(retriever, span("a", input=request(user(text)), output=text))
    stored = json.loads(to_bytes(trace.as_json()))
    assert stored["labels"][0]["text"] == stored["reply"]["text"] == text


ANSWERED = [user("Hi"), {"role": "assistant", "content": "Hello."}]
SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ({"history": ANSWERED, "question": "Why?"}, request(*ANSWERED, user("Why?"))),
        ({"model": "m", "chat": ANSWERED, "input": "Why?"}, request(*ANSWERED, user("Why?"))),
        ({"history": [user("Why?")], "question": "Why?"}, request(user("Why?"))),
        ({"system_prompt": "Be brief.", "user_prompt": "Hi"}, request(SYSTEM, user("Hi"))),
        ({"messages": [user("Hi")], "model_name": "n"}, request(user("Hi"), model="n")),
        (
            request(user("Hi"), model="gpt-4o", system="Be brief.", max_tokens=9),
            request(SYSTEM, user("Hi"), model="gpt-4o", max_tokens=9),
        ),
        (
            {"model": "m", "input": "Hi", "system": "Be brief."},
            {"model": "m", "input": "Hi", "instructions": "Be brief."},
        ),
    ],
)
def test_the_arguments_of_a_traced_function(recorded, sent):
    assert trace_of(span("a", input=recorded, model="m")).request == sent


def test_arguments_recorded_as_an_object_are_sent_as_text():
    call = {**CALL, "function": {"name": "f", "arguments": {"x": 1}}}
    recorded = [EXCHANGE[0], {**EXCHANGE[1], "tool_calls": [call]}, EXCHANGE[2]]
    assert trace_of(span("a", input=recorded)).request == {"messages": EXCHANGE}


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"parameters": {"stop": "null", "user": "null"}}, {}),
        ({"attributes": {"gen_ai.request.temperature": 0.1 + 0.2}}, {"temperature": 0.3}),
        ({"parameters": {**PLAIN, "top_p": 1.0}}, {"top_p": 1}),
        ({"parameters": PLAIN, "attributes": {"gen_ai.request.model": "m"}}, PLAIN),
        ({"parameters": PLAIN, "metadata": {"ls_model_type": "chat"}}, PLAIN),
        (
            {"attributes": {"gen_ai.openai.request.response_format": "json_object"}},
            {"response_format": {"type": "json_object"}},
        ),
    ],
)
def test_parameters_as_platforms_store_them(fields, sent):
    trace = trace_of(span("a", input=[user("Hi")], model="m", **fields))
    assert trace.request == request(user("Hi"), **sent)


def test_a_failed_responses_call_on_langfuse_is_known_by_its_token_limit():
    parameters = {**PLAIN, "max_output_tokens": 9}
    trace = trace_of(span("a", input=[user("Hi")], parameters=parameters, error="400"))
    assert trace.request == {"input": [user("Hi")], "max_output_tokens": 9}


def test_a_printed_message_is_never_evaluated():
    printed = "ChatMessage(role=<MessageRole.USER: 'user'>, additional_kwargs={}, blocks=[1/0])"
    with pytest.raises(InputError, match="holds no messages"):
        trace_of(span("a", input={"messages": [printed]}))
