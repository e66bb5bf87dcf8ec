import copy
from typing import get_args

import pytest

from mincontext_core.apis.conversion import convert
from mincontext_core.apis.detection import detect_api
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api
from tests.importing.building import request, user
from tests.importing.corpus import cases
from tests.importing.faithful import events, tools
from tests.support.strict_api import violation

CHAT, RESPONSES, ANTHROPIC, *_ = get_args(Api)
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
SCHEMA = {"type": "object", "properties": {}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


def calling(call_id="c", arguments="{}"):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def functions(request):
    """A hosted tool has no name, and exists only in its own API."""
    return [tool for tool in tools(request) if tool[0]]


@pytest.mark.parametrize("case", cases())
def test_real_requests_say_the_same_and_stay_valid_in_every_api(case):
    source, before = case.about["api"], copy.deepcopy(case.wire)
    assert detect_api(case.wire) == source
    for target in {CHAT, RESPONSES, ANTHROPIC} - {source}:
        converted, warnings = convert(case.wire, source, target)
        assert functions(converted) == functions(case.wire)
        if not any("not a JSON object" in warning for warning in warnings):
            assert events(converted) == events(case.wire)
        has_orphan = any(event[:2] == ("result", None) for event in events(case.wire))
        assert (violation(target, {**converted, "store": False}) is not None) == has_orphan
    assert case.wire == before


def test_the_same_api_is_left_alone():
    body = request(user("Hi"), anything=1)
    assert convert(body, CHAT, CHAT) == (body, [])


def test_settings_take_each_apis_names_and_come_back():
    output = {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}}
    choice = {"type": "function", "function": {"name": "f"}}
    settings = {"response_format": output, "reasoning_effort": "low", "temperature": 0}
    body = request(
        user("Hi"), tools=[TOOL], tool_choice=choice, parallel_tool_calls=False, **settings
    )

    responses, warnings = convert({**body, "max_completion_tokens": 9}, CHAT, RESPONSES)
    assert warnings == []
    assert responses["text"] == {
        "format": {"type": "json_schema", "name": "output", "schema": SCHEMA}
    }
    assert (responses["reasoning"], responses["max_output_tokens"]) == ({"effort": "low"}, 9)
    assert responses["tools"][0]["strict"] is False
    assert responses["tool_choice"] == {"type": "function", "name": "f"}

    anthropic, warnings = convert({**body, "max_tokens": 9, "stop": ["END"]}, CHAT, ANTHROPIC)
    assert warnings == []
    assert anthropic["tool_choice"] == {
        "type": "tool",
        "name": "f",
        "disable_parallel_tool_use": True,
    }
    assert convert(anthropic, ANTHROPIC, CHAT) == ({**body, "max_tokens": 9, "stop": ["END"]}, [])


@pytest.mark.parametrize(
    ("body", "source", "target", "named"),
    [
        (request(user("Hi"), seed=1), CHAT, RESPONSES, "seed"),
        (request(user("Hi")), CHAT, ANTHROPIC, "max_tokens is required"),
        (request(user("Hi"), temperature=1.5), CHAT, ANTHROPIC, "lowered"),
        (request(user("Hi"), {"role": "system", "content": "Late."}), CHAT, ANTHROPIC, "moved"),
        (request({**user("Hi"), "name": "ann"}), CHAT, RESPONSES, "speakers"),
        (
            request(user([{"type": "input_audio"}, {"type": "text", "text": "Hi"}])),
            CHAT,
            ANTHROPIC,
            "input_audio",
        ),
        (request(user("Hi"), thinking={"type": "adaptive"}), ANTHROPIC, CHAT, "thinking"),
        (
            {"input": "Hi", "tools": [{"type": "web_search"}], "tool_choice": "required"},
            RESPONSES,
            CHAT,
            "web_search",
        ),
        ({"input": "Hi", "conversation": "c"}, RESPONSES, CHAT, "provider holds"),
    ],
)
def test_what_is_lost_is_named(body, source, target, named):
    converted, warnings = convert(body, source, target)
    assert any(named in warning for warning in warnings)
    assert violation(target, {**converted, "store": False}) is None


def test_anthropic_gets_ids_inputs_and_blocks_that_it_accepts():
    result = {"role": "tool", "tool_call_id": "functions.f:0", "content": ""}
    body = request(user(" "), user("Hi"), calling("functions.f:0", "{oops"), result, user("Go on."))
    converted, _ = convert(body, CHAT, ANTHROPIC)
    [call] = converted["messages"][1]["content"]
    assert call["id"].replace("_", "").isalnum()
    assert violation(ANTHROPIC, converted) is None


def test_a_result_moves_up_to_its_call():
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    items = [call, user("Wait."), {"type": "function_call_output", "call_id": "c", "output": "1"}]
    converted, _ = convert({"input": items}, RESPONSES, CHAT)
    assert [message["role"] for message in converted["messages"]] == ["assistant", "tool", "user"]


def test_an_image_in_a_tool_result_is_never_lost():
    call = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
    }
    body = request(call, user([{"type": "tool_result", "tool_use_id": "c", "content": [IMAGE]}]))
    url = "data:image/png;base64,AA=="
    assert convert(body, ANTHROPIC, CHAT)[0]["messages"][2] == user(
        [{"type": "image_url", "image_url": {"url": url}}]
    )
    assert convert(body, ANTHROPIC, RESPONSES)[0]["input"][1]["output"][0]["image_url"] == url


def test_a_malformed_request_is_refused():
    with pytest.raises(InputError, match="not a well-formed"):
        convert(request({"content": "Hi"}), CHAT, RESPONSES)
