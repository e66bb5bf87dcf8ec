"""Requests as applications log them and as people paste them."""

import json
import re
from pathlib import Path

import pytest

import mincontext
from mincontext_core.predicates.parsing import parse_predicate, read_predicate
from mincontext_core.trace.loading import load_run
from tests.importing.building import request, user

ASKED = request(user("How long?"))
SAID = {"role": "assistant", "content": "99 years."}
RESPONSE = {"choices": [{"message": SAID, "finish_reason": "stop"}]}
CLAUDE = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [user("How long?"), SAID]}


def saved(text, name="file"):
    Path(name).write_text(text)
    return Path(name)


def har(*bodies):
    headers = [{"name": "Authorization", "value": "Bearer secret"}]
    answer = {"content": {"text": json.dumps(RESPONSE)}}
    sent = ({"headers": headers, "postData": {"text": json.dumps(body)}} for body in bodies)
    return {"log": {"entries": [{"request": each, "response": answer} for each in sent]}}


@pytest.mark.parametrize(
    "logged",
    [
        request(user("How long?"), SAID),
        {**ASKED, "response": RESPONSE, "latency_ms": 12},
        {**ASKED, "id": "log-1", "output": "99 years."},
        {**ASKED, "completion": SAID},
        {**request(user("How long?"), SAID), "response": RESPONSE},
        {"request": ASKED, "response": RESPONSE},
        {"request": json.dumps(ASKED), "response": json.dumps(RESPONSE)},
        {"custom_id": "1", "body": ASKED, "response": {"status_code": 200, "body": RESPONSE}},
        {"model": "m", "messages": [["human", "How long?"], ["ai", "99 years."]]},
        {"model": "m", "messages": [["human", "How long?"]], "response": RESPONSE},
        har({"event": "click"}, ASKED),
    ],
)
def test_the_reply_is_recorded_and_never_sent(logged):
    trace = mincontext.load(logged)
    assert (trace.request, trace.reply.text) == (ASKED, "99 years.")
    assert "secret" not in trace.model_dump_json()


def test_a_closing_tool_call_is_the_reply_in_any_api():
    call = {"type": "function_call", "call_id": "c", "name": "cancel", "arguments": "{}"}
    used = {"type": "tool_use", "id": "c", "name": "cancel", "input": {}}
    for body, key in (
        ({"input": [user("Hi"), {"type": "reasoning", "summary": []}, call]}, "input"),
        ({**CLAUDE, "messages": [user("Hi"), {**SAID, "content": [used]}]}, "messages"),
    ):
        trace = mincontext.load(body)
        assert (trace.request[key], trace.reply.tool_calls[0].name) == ([user("Hi")], "cancel")


@pytest.mark.parametrize(
    ("body", "default", "advised"),
    [
        (request(user("How long?"), SAID), "reply", []),
        (request(user("How long?"), SAID | {"content": "```\n99\n```"}), "reply", []),
        (request(user("How long?"), SAID | {"content": '{"years":'}), "reply", ["prefill"]),
        (request(user("How long?"), SAID | {"content": "The answer is"}), "reply", ["prefill"]),
        (CLAUDE, "prefill", ["reply"]),
        (request(user("How long?"), SAID, continue_final_message=True), "prefill", []),
    ],
)
def test_the_user_is_told_where_a_closing_message_is_in_doubt_and_can_always_choose(
    cli, body, default, advised
):
    sent = {"reply": [user("How long?")], "prefill": body["messages"]}
    result = cli("import", "otel", str(saved(json.dumps(body))), "-o", "trace.json")
    assert re.findall(r"--last-message (\w+)", result.stderr) == advised
    assert mincontext.load("trace.json").request["messages"] == sent[default]
    for file in ("file", "trace.json"):
        for choice, messages in sent.items():
            shown = cli("show", file, "--request", "--last-message", choice)
            assert json.loads(shown.stdout)["messages"] == messages
            assert "closing" not in shown.stderr


def test_a_packages_prefill_stays():
    body = request(user("How long?"), SAID)
    saved("{}", "result.json")
    assert mincontext.load(saved(json.dumps(body), "request.json")).request == body


def test_a_field_of_no_api_is_named_and_is_sent_unless_the_file_is_a_log():
    body = {**ASKED, "latency_ms": 12, "min_p": 0.1}
    sent, logged = mincontext.load(body), mincontext.load({**body, "response": RESPONSE})
    assert (sent.request, logged.request) == (body, {**ASKED, "min_p": 0.1})
    assert all("openai-chat: latency_ms." in trace.warnings[0] for trace in (sent, logged))


def test_each_line_of_a_batch_is_a_call():
    lines = [{"custom_id": "a", "body": ASKED}, {"custom_id": "b", "params": request(user("Hi"))}]
    calls = load_run(saved("\n".join(map(json.dumps, lines)))).calls
    assert [call.load().request for call in calls] == [ASKED, request(user("Hi"))]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"curl http://localhost/v1 \\\n -d '{json.dumps(ASKED, indent=1)}'", "a curl command"),
        (f"curl http://localhost/v1 -d '\n{json.dumps(ASKED)}\n'", "a curl command"),
        (repr(ASKED), "as Python prints"),
        (repr(ASKED["messages"]), "as Python prints"),
        ("[HumanMessage(content='Hi')]", "as Python prints"),
        ('{"messages": [], "stream": False}', "as Python prints"),
        (json.dumps(ASKED).replace("}]", "},]"), "trailing comma"),
        (json.dumps(ASKED, indent=1)[:-2] + ",\n}", "trailing comma"),
        ('{"messages": [{“role”: 1}]}', "straight quotes"),
        ("You are support, and kind, and brief, always.\nHow long?", "plain text"),
        (json.dumps(har({"event": "click"})), "HAR file with no request"),
        (json.dumps({"id": "1", "custom_id": "a", "response": RESPONSE}), "results of a batch"),
    ],
)
def test_another_form_is_named(text, says):
    with pytest.raises(mincontext.InputError, match=says):
        mincontext.load(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        'contains: "99"\ncontains: years',
        "not:\n  contains: a\n  contains: b",
        '{"contains": "99", "contains": "years"}',
    ],
)
def test_a_repeated_key_does_not_lose_a_check(text):
    with pytest.raises(mincontext.InputError, match="repeats the key 'contains'"):
        read_predicate(saved(text))


def test_nor_does_it_on_the_command_line():
    with pytest.raises(mincontext.InputError, match="repeats the key"):
        parse_predicate('{"contains": "99", "contains": "years"}')


JOINED = '{"role": "system", "content": "Be brief.", "role": "user", "content": "Hi"}'


@pytest.mark.parametrize(
    "form",
    ["[%s]", "%s\n", '{"model": "m", "messages": [%s]}', '{"messages": [%s], "timeout": 1}'],
)
def test_a_repeated_key_does_not_lose_a_message(form):
    with pytest.raises(mincontext.InputError, match="key 'role', which loses its value 'system'"):
        mincontext.load(saved(form % JOINED))


def test_a_repeated_value_loses_nothing():
    trace = mincontext.load(saved('[{"role": "user", "role": "user", "content": "Hi"}]'))
    assert trace.request["messages"] == [{"role": "user", "content": "Hi"}]


def test_a_repeated_key_in_an_export_gives_a_warning():
    run = '{"id": "1", "run_type": "llm", "name": "chat", "inputs": {"messages": [%s]}}'
    assert "repeats the key 'role'" in mincontext.load(saved(run % JOINED)).warnings[0]


def test_a_repeated_key_in_a_large_array_loses_no_message(monkeypatch):
    monkeypatch.setattr("mincontext_core.base.jsonstream.LARGE_ARRAY_BYTES", len(JOINED))
    with pytest.raises(mincontext.InputError, match="repeats the key"):
        mincontext.load(saved(f"[{JOINED}]"))


def test_an_agents_log_of_its_steps_is_no_field_that_was_left_out():
    steps = [{"response": SAID["content"], "state": "{}"}]
    run = {"model": "gpt-5", "history": [user("How long?"), SAID], "trajectory": steps}
    assert mincontext.load(run).warnings == []
    run["trajectory"] = [{"response": "Something that no message has."}]
    assert "left out: trajectory." in mincontext.load(run).warnings[0]
