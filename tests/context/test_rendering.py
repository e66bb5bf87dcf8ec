import copy
import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mincontext_core.context.remains import Remains
from mincontext_core.context.text import node_for
from mincontext_core.experiments.subject import Subject
from mincontext_core.trace.trace import Trace
from tests.support.any_request import json_text, requests
from tests.support.strict_api import violation


def tree_of(request, api="openai-chat", **options):
    return Subject(Trace(api=api, request=request), **options).tree


def random_cut(pieces, rng, share):
    for piece in pieces:
        if rng.random() < share:
            yield piece
        else:
            yield from random_cut(piece.parts(), rng, share)


def without(tree, *selectors):
    return tree.render(node for selector in selectors for node in tree.select(selector))


def user(content):
    return {"role": "user", "content": content}


def exchange(*results):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": f"f{n}", "arguments": "{}"}}
        for n in range(len(results))
    ]
    answers = [
        {"role": "tool", "tool_call_id": f"c{n}", "content": r} for n, r in enumerate(results)
    ]
    return [{"role": "assistant", "content": "Let me look.", "tool_calls": calls}, *answers]


@settings(max_examples=200, suppress_health_check=[HealthCheck.too_slow])
@given(requests(), st.randoms(use_true_random=True), st.booleans())
def test_every_candidate_is_a_valid_request(case, rng, free):
    api, request = case
    tree = tree_of(request, api, depth="word", free=["question"] * free)
    original = copy.deepcopy(tree.request)
    assert tree.render([]) == original
    for share in (0.05, 0.3, 0.6, 1):
        cut = list(random_cut(tree.roots, rng, share))
        candidate = tree.render(cut)
        if candidate is None:
            assert free or re.search("'required'[,}]|'any'|'ANY'", str(request))
            continue
        assert violation(api, candidate) is None
        assert free or "Why?" in json.dumps(candidate)
        assert Remains(tree, cut).by_unit
    assert tree.request == original


@given(json_text, st.randoms(use_true_random=True))
def test_json_stays_json_and_keeps_its_bytes(text, rng):
    tree = tree_of({"messages": [user("Why?"), *exchange(text)]}, depth="word")
    [result] = tree.select("tool_result")
    content = tree.render(random_cut(result.parts(), rng, 0.2))["messages"][-1]["content"]
    assert isinstance(json.loads(content), dict)

    node = node_for(text)
    assert node.render(set(), {node, *node.children()}) == text


def test_the_request_is_replayed_as_it_was_sent():
    request = {
        "temperature": 0.3,
        "messages": [user(" a\r\n\r\nb ")],
        "x": {"b": 1, "a": 2},
        "model": "m",
    }
    assert json.dumps(tree_of(request).render([])) == json.dumps(request)


def test_removing_the_end_of_a_paragraph_keeps_the_blank_line():
    tree = tree_of(
        {"messages": [{"role": "system", "content": "One. Two.\n\nThree. Four."}, user("?")]}
    )
    assert without(tree, "Two.", "Four.")["messages"][0]["content"] == "One.\n\nThree."


def test_parallel_calls_go_pair_by_pair():
    tree = tree_of({"messages": [user("Why?"), *exchange("first", "second")]})
    _, assistant, result = without(tree, "f0")["messages"]
    assert [call["id"] for call in assistant["tool_calls"]] == [result["tool_call_id"]] == ["c1"]


def test_a_conversation_does_not_end_on_the_assistants_turn():
    tree = tree_of({"messages": [user("Why?"), *exchange("first")]})
    assert without(tree, "f0")["messages"] == [user("Why?")]
    assert [unit.id for unit in Remains(tree, tree.select("f0")).by_unit] == ["msg1"]


def test_json_is_cut_by_item_and_key_in_its_own_layout():
    text = '{\n  "a": [1.50, 2.50],\n  "b": "Caf\\u00e9 one. Two.",\n  "c": null\n}'
    tree = tree_of({"messages": [user("Why?"), *exchange(text)]})
    content = without(tree, "2.50", "Two.", "null")["messages"][-1]["content"]
    assert content == '{\n  "a": [1.50],\n  "b": "Caf\\u00e9 one."\n}'


def test_a_parameter_takes_its_required_entry_and_its_definition_along():
    schema = {
        "type": "object",
        "properties": {"id": {"type": "string"}, "home": {"$ref": "#/$defs/Place"}},
        "required": ["id", "home"],
        "$defs": {"Place": {"type": "object"}},
    }
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    tree = tree_of({"messages": [user("Why?")], "tools": [tool]})
    assert without(tree, '"home": {')["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"id": {"type": "string"}},
        "required": ["id"],
    }


def test_an_image_is_kept_or_dropped_whole():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9000}}
    tree = tree_of({"messages": [user([{"type": "text", "text": "Look."}, image]), user("Why?")]})
    [unit] = tree.select("image_url")
    assert not unit.parts()
    assert without(tree, "Look.")["messages"][0] == user([image])


def test_json_mode_pins_a_sentence_with_the_word():
    system = {"role": "system", "content": "Be brief. Answer in JSON. Be kind."}
    tree = tree_of({"messages": [system, user("Why?")], "response_format": {"type": "json_object"}})
    assert tree.render(tree.roots)["messages"][0]["content"] == "Answer in JSON."


def test_depth_limits_the_pieces():
    request = {"messages": [{"role": "system", "content": "A b. C d.\n\nE f."}, user("Why?")]}

    def leaves(pieces):
        return [text for p in pieces for text in leaves(p.parts()) or [p.text.strip()]]

    assert leaves(tree_of(request, depth="unit").roots) == ["A b. C d.\n\nE f."]
    assert leaves(tree_of(request, depth="paragraph").roots) == ["A b. C d.", "E f."]
    assert leaves(tree_of(request).roots) == ["A b.", "C d.", "E f."]
    assert leaves(tree_of(request, depth="word").roots) == ["A", "b.", "C", "d.", "E", "f."]


def test_what_is_not_replayed_is_named():
    request = {"input": "Why?", "conversation": "c", "tools": [{"type": "web_search"}]}
    subject = Subject(Trace(api="openai-responses", request=request))
    assert subject.tree.request == {
        "input": "Why?",
        "tools": [{"type": "web_search"}],
        "store": False,
    }
    hosted, stored = subject.warnings
    assert "web_search" in hosted
    assert "stored conversation" in stored


def test_a_parameter_that_another_refers_to_cannot_go_alone():
    properties = {"billing": {"type": "string"}, "shipping": {"$ref": "#/properties/billing"}}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": properties}}}
    tree = tree_of({"messages": [user("Why?")], "tools": [tool]})
    billing, shipping = tree.select("f")[0].parts()
    assert tree.render([billing]) is None
    assert tree.render([billing, shipping])


def test_a_prefill_does_not_end_in_white_space():
    blocks = [{"type": "text", "text": text} for text in ("One.\n", "Two")]
    request = {"messages": [user("Why?"), {"role": "assistant", "content": blocks}]}
    candidate = without(tree_of(request, "anthropic-messages"), "Two")
    assert candidate["messages"][-1]["content"] == [{"type": "text", "text": "One."}]
