import copy
from itertools import pairwise, permutations

import pytest
from hypothesis import HealthCheck, given, settings

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import choice_fields, convert
from mincontext_core.apis.detection import api_of_model, detect_api
from mincontext_core.apis.openai_chat.wire import tool_call
from tests.support.any_request import KEYED, requests
from tests.support.strict_api import violation

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
CHAT = {
    "model": "m",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where?"}, IMAGE]},
        {
            "role": "assistant",
            "content": "Looking.",
            "tool_calls": [tool_call(f"call_1_{n}", "find", {"id": str(n)}) for n in (1, 2)],
        },
        {"role": "tool", "tool_call_id": "call_1_1", "content": '{"at": "depot"}'},
        {"role": "tool", "tool_call_id": "call_1_2", "content": "lost"},
    ],
    "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
    "tool_choice": {"type": "function", "function": {"name": "find"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
    **{"temperature": 0.3, "top_p": 0.9, "max_tokens": 9, "stop": ["END"]},
}


@pytest.mark.parametrize("api", KEYED)
def test_a_request_comes_back_as_it_was(api):
    there, warnings = convert(CHAT, "openai-chat", api)
    assert (violation(api, there), detect_api(there), warnings) == (None, api, [])
    assert convert(there, api, "openai-chat") == (CHAT, [])


@settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
@given(requests())
def test_any_request_is_valid_in_every_api(case):
    source, request = case
    before = copy.deepcopy(request)
    for target in APIS if source in KEYED else KEYED:
        converted, _ = APIS[target].prepare(convert(request, source, target)[0])
        assert violation(target, converted) is None
        assert "Why?" in str(converted)
    assert request == before


def test_results_follow_the_order_of_their_calls_and_signatures_are_kept():
    request = copy.deepcopy(CHAT)
    request["messages"][2]["tool_calls"][0] = tool_call("call_1_1", "find", {}, "c2ln")
    request["messages"][3:] = reversed(request["messages"][3:])
    gemini, _ = convert(request, "openai-chat", "gemini")
    _, calls, results = (content["parts"] for content in gemini["contents"])
    assert [part.get("thoughtSignature") for part in calls] == [None, "c2ln", None]
    responses = [part["functionResponse"]["response"] for part in results]
    assert responses == [{"at": "depot"}, {"output": "lost"}]
    assert convert(gemini, "gemini", "openai-chat")[0]["messages"][2] == request["messages"][2]


def test_geminis_own_schema_becomes_json_schema_and_what_is_lost_is_named():
    own = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    request = {
        "contents": [{"parts": [{"text": "Hi"}]}],
        "tools": [
            {"function_declarations": [{"name": "f", "parameters": own}], "googleSearch": {}}
        ],
        "cachedContent": "cachedContents/1",
    }
    chat, warnings = convert(request, "gemini", "openai-chat")
    assert chat["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"type": {"type": ["string", "null"]}},
    }
    assert ["googleSearch" in warnings[0], "cachedContent" in warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("model", "api"),
    [
        ("gemini-2.5-flash", "gemini"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock-converse"),
        ("claude-opus-4-6", "anthropic-messages"),
        ("gpt-4.1", "openai-chat"),
        ("llama3.2", "openai-chat"),
    ],
)
def test_a_models_own_api(model, api):
    assert api_of_model(model) == api


@pytest.mark.parametrize(
    "setting",
    [
        {},
        *({"tool_choice": choice} for choice in ("auto", "none", "required")),
        {"tool_choice": "auto", "parallel_tool_calls": False},
        {"reasoning_effort": "low"},
        {"response_format": {"type": "json_object"}},
        {"temperature": 0},
    ],
    ids=str,
)
def test_no_setting_is_made_up_or_lost_in_silence(setting):
    request = {key: CHAT[key] for key in ("model", "messages", "tools", "max_tokens")} | setting
    for route in permutations(APIS, 2):
        converted, warnings = request, []
        for source, target in pairwise(["openai-chat", *route, "openai-chat"]):
            converted, said = convert(converted, source, target)
            warnings += said
        assert converted.keys() <= {*request, "max_completion_tokens"}, route
        assert warnings or setting.items() <= converted.items(), route


@pytest.mark.parametrize("choice", [{"auto": {}}, {"any": {}}, {"tool": {"name": "find"}}])
def test_a_choice_of_tools_that_a_framework_recorded_in_converses_form(choice):
    assert choice_fields(choice, None, "bedrock-converse", []) == {"toolChoice": choice}
