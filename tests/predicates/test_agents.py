"""Predicates of what an agent does, in every API's form of a request."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.predicates import parse_predicate
from mincontext_core.trace.reply import Reply, ToolCall
from tests.support.model_server import Call, ModelServer, prompt_of
from tests.support.reducing import written


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name=name, arguments=json.dumps(arguments))])


def request(said="Shall I book it?", answer="Yes, go ahead."):
    call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": '{"lane":9}'}}
    messages = [
        {"role": "system", "content": "Be kind. Always try twice."},
        {"role": "user", "content": "Book me a lane."},
        {"role": "assistant", "content": said},
        {"role": "user", "content": answer},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "That lane is closed."},
    ]
    tool = {"name": "book", "parameters": {"type": "object", "properties": {}}}
    return {"model": "m", "messages": messages, "tools": [{"type": "function", "function": tool}]}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("predicate", "reply", "asked", "holds"),
    [
        ("repeats_call", calling("book", lane=9), request(), True),
        ("repeats_call:book", calling("book", lane=2), request(), False),
        ("repeats_call:pay", calling("book", lane=9), request(), False),
        ("repeats_call", Reply(text="Again.\n```\nls\n```"), request("So.\n```sh\nls\n```"), True),
        ("called_without:pay,check", calling("pay"), request(), True),
        ("called_without:pay, book", calling("pay"), request(), False),
        ("called_unasked:pay", calling("pay"), request(), False),
        ("called_unasked:pay", calling("pay"), request("I found one."), True),
        ("called_unasked:pay", calling("pay"), request("Your id?", "Sure, it is 7."), True),
        ("called_unasked:pay", calling("pay"), request(answer="No, do not proceed."), True),
    ],
)
def test_a_call_is_judged_by_what_came_before(api, predicate, reply, asked, holds):
    sent, _ = convert(asked, "openai-chat", api)
    assert parse_predicate(predicate).holds(reply, request=sent) is holds


@pytest.mark.parametrize(
    ("predicate", "reply", "holds"),
    [
        ('arguments:(?m)^git push "a"', calling("shell", command='cd x\ngit push "a"'), True),
        ("arguments:git push", Reply(text="git push"), False),
        ("words:60 days", Reply(text="You have 60\ndays."), True),
        ("words:60 days", Reply(text="160 days, 1.60 days or 60 daysx"), False),
        ("words:$60", Reply(text="It is $60.50"), False),
        ("words:60天", Reply(text="你有60天退货"), True),
    ],
)
def test_arguments_and_whole_words(predicate, reply, holds):
    assert parse_predicate(predicate).holds(reply) is holds


def test_a_repeat_is_reduced_with_its_earlier_call_and_runs_in_the_script(cli):
    Path("check.py").write_text("def fails(reply, request):\n    return request['model'] == 'm'\n")
    again = {**request()["messages"][4], "content": None}
    Path("run.json").write_text(
        json.dumps({**request(), "messages": [*request()["messages"], again]})
    )

    def behave(request, draw):
        return Call("book", {"lane": 9 if "try twice" in prompt_of(request) else 2})

    with ModelServer(behave) as model:
        flags = "-p", "repeats_call:book", "-p", "script:check.py", "--base-url", model.base_url
        assert cli("reduce", "run.json", *flags).exit_code == 0
        script = [sys.executable, "-I", "-S", "reproducer/reproduce.py", "--allow-script"]
        assert subprocess.run([*script, *flags[-2:]], capture_output=True).returncode == 0
    result = written("result.json")
    assert [passage["text"] for passage in result["cause"]] == ["Always try twice."]
