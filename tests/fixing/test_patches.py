"""A patch finds its text in any API, and changes nothing else."""

import json
from pathlib import Path
from typing import get_args

import pytest

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.trace.loading import fetch_trace
from mincontext_core.trace.trace import Trace
from tests.service.world import BAD_MESSAGE, quick_request
from tests.support.strict_api import violation

SYSTEM = "Be brief. Refunds take 114 days.\n\nBe kind,\r\n  always."
OLD, NEW, QUESTION = "Returns take 14 days. Ask at the desk.", "Returns take 60 days.", "How long?"
NOTE = 'He said "größer".\nThen left.'
RESULT = json.dumps({"notes": [NOTE, "Fine."], "status": "lost"})
CALL = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "Any id."}}}
REQUEST = {
    "model": "m",
    "max_tokens": 50,
    "messages": [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": RESULT},
        {"role": "assistant", "content": "Found it."},
        {"role": "user", "content": f"{OLD}\n\n{NEW}\n\n{QUESTION}"},
    ],
    "tools": [
        {
            "type": "function",
            "function": {"name": "find", "description": "Finds.", "parameters": SCHEMA},
        },
        {"type": "function", "function": {"name": "cancel", "parameters": SCHEMA}},
    ],
}
LABELS = [{"kind": "document", "text": OLD, "id": "kb-1"}, {"kind": "document", "text": NEW}]


def patched(*edits, api="openai-chat", **options):
    request = APIS[api].prepare(convert(REQUEST, "openai-chat", api)[0])[0]
    trace = Trace(api=api, request=request, labels=LABELS, question=QUESTION)
    return apply_patch(Patch(edits=list(edits)), trace, **options)


def as_chat(result):
    return convert(result.trace.request, result.trace.api, "openai-chat")[0]


def texts(result):
    messages = as_chat(result)["messages"]
    return {"system": messages[0]["content"], "asked": messages[-1]["content"]}


def result_of(result):
    [content] = [m["content"] for m in as_chat(result)["messages"] if m["role"] == "tool"]
    return json.loads(content)


@pytest.mark.parametrize("api", get_args(Api))
@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (
            {"op": "remove", "text": "Ask at the desk."},
            {"asked": f"Returns take 14 days.\n\n{NEW}\n\n{QUESTION}"},
        ),
        (
            {"op": "remove", "text": "Be kind, always."},
            {"system": "Be brief. Refunds take 114 days."},
        ),
        (
            {"op": "replace", "text": "14 days", "by": r"\1 week"},
            {"asked": f"Returns take \\1 week. Ask at the desk.\n\n{NEW}\n\n{QUESTION}"},
        ),
        ({"op": "drop_document", "id": "kb-1"}, {"asked": f"{NEW}\n\n{QUESTION}"}),
        ({"op": "drop_document", "text": "the desk"}, {"asked": f"{NEW}\n\n{QUESTION}"}),
        (
            {"op": "trim", "kind": "document", "to": 0, "keep": ["60 days"]},
            {"asked": f"{NEW}\n\n{QUESTION}"},
        ),
        ({"op": "add_to_system", "text": "Cite."}, {"system": f"{SYSTEM}\n\nCite."}),
        (
            {"op": "repeat", "text": "Be brief."},
            {"asked": f"{OLD}\n\n{NEW}\n\nBe brief.\n\n{QUESTION}"},
        ),
        (
            {"op": "move", "text": "Be brief."},
            {
                "system": SYSTEM.removeprefix("Be brief. "),
                "asked": f"{OLD}\n\n{NEW}\n\nBe brief.\n\n{QUESTION}",
            },
        ),
    ],
)
def test_an_edit_changes_only_its_text(api, edit, changed):
    result = patched(edit, api=api)
    assert (
        texts(result) == {"system": SYSTEM, "asked": REQUEST["messages"][-1]["content"]} | changed
    )
    assert not result.missed and violation(api, result.trace.request) is None


@pytest.mark.parametrize("api", get_args(Api))
def test_tools_are_found_by_name_and_by_their_text(api):
    describe = {"op": "describe_tool", "tool": "cancel", "description": "Only if asked."}
    result = patched(
        describe,
        {"op": "drop_tool", "tool": "find"},
        {"op": "replace", "text": "Any id", "by": "An order"},
        api=api,
    )
    [tool] = as_chat(result)["tools"]
    assert tool["function"]["description"] == "Only if asked." and "An order." in str(tool)
    assert [change.where for change in result.changes] == [
        "tool cancel",
        "tool find",
        "tool cancel",
    ]


@pytest.mark.parametrize("api", get_args(Api))
def test_json_stays_json(api):
    def notes(edit):
        return result_of(patched(edit, api=api))["notes"]

    assert notes({"op": "remove", "text": NOTE}) == ["Fine."]
    assert notes({"op": "replace", "text": "Fine", "by": 'A "b"\\'}) == [NOTE, 'A "b"\\.']
    assert notes({"op": "remove", "text": 'He said "größer".'}) == ["Then left.", "Fine."]


@pytest.mark.parametrize(
    ("text", "old", "expected"),
    [
        (
            "500, not 1,500 or 500.50 or 0.500. Pay 500.",
            "500",
            "X, not 1,500 or 500.50 or 0.500. Pay X.",
        ),
        ("кот, который скот", "кот", "X, который скот"),
        ("Use id, not order_id or idé.", "id", "Use X, not order_id or idé."),
        ("राम और रामू", "राम", "X और रामू"),
        ("返品は14日以内です", "14日", "返品はX以内です"),
    ],
)
def test_only_whole_words_and_numbers_match(text, old, expected):
    messages = [{"role": "system", "content": text}, {"role": "user", "content": "Hi"}]
    trace = Trace(api="openai-chat", request={"model": "m", "messages": messages})
    result = apply_patch(Patch(edits=[{"op": "replace", "text": old, "by": "X"}]), trace)
    assert result.trace.request["messages"][0]["content"] == expected


def test_a_json_member_is_found_with_its_key():
    assert "status" not in result_of(patched({"op": "remove", "text": '"status": "lost"'}))
    with pytest.raises(InputError, match="JSON"):
        patched({"op": "replace", "text": '"status": "lost"', "by": "unknown"})


def test_an_edit_that_changes_nothing_is_reported():
    idle = [
        {"op": "remove", "text": f"{OLD} And more."},
        {"op": "replace", "text": "Be brief", "by": "Be brief"},
        {"op": "drop_document", "id": "kb-9"},
        {"op": "drop_document", "text": "Be brief."},
        {"op": "repeat", "text": "Not there."},
        {"op": "add_to_system", "text": "Be brief."},
        {"op": "describe_tool", "tool": "other", "description": "x"},
    ]
    result = patched(*idle)
    assert (len(result.missed), result.changes, result.trace.request) == (len(idle), [], REQUEST)
    assert texts(patched(idle[0], is_excerpt=True))["asked"] == f"{NEW}\n\n{QUESTION}"


def test_later_tool_results_are_patched_too():
    later = [{"name": "find", "arguments": "{}", "output": "Lost. Cancel it now."}]
    trace = Trace(api="openai-chat", request=REQUEST, later_results=later)
    result = apply_patch(Patch(edits=[{"op": "remove", "text": "Cancel it now."}]), trace)
    assert (result.trace.later_results[0].output, result.trace.request) == ("Lost.", REQUEST)


def test_show_prints_the_patched_request_with_all_else_as_recorded(cli):
    request = {"model": "m", "stream": True, "seed": 1, "messages": REQUEST["messages"][-1:]}
    Path("trace.json").write_text(json.dumps(request))

    def show(patch):
        Path("patch.json").write_text(json.dumps(patch))
        return cli("show", "trace.json", "--request", "--patch", "patch.json")

    shown = json.loads(show({"edits": [{"op": "add_to_system", "text": "Cite."}]}).stdout)
    assert shown == request | {
        "messages": [{"role": "system", "content": "Cite."}, *request["messages"]]
    }
    for patch, words in [
        ({"edits": [{"op": "remove", "text": "Absent."}]}, "found nothing to change"),
        ({"edits": [{"op": "replace", "text": "Absent.", "by": "x"}]}, "Replace: Absent."),
        ({"edits": [{"op": "delete", "text": "x"}]}, "is 'delete', and must be one of 'remove'"),
        ({"edits": [{"text": "x"}]}, "edits.0: 'op' is missing"),
        ({"edits": ["remove x"]}, "edits.0: must be an object"),
        ({"edits": []}, "edits: must have 1 or more"),
        ({"edits": [{"op": "replace", "text": "x", "with": "y"}]}, "by: it is missing"),
        ({"edits": [{"op": "remove", "text": " "}]}, "text: must not be blank"),
        ({"version": 2, "edits": []}, "Upgrade"),
        ([], '{"edits": [...]}'),
        ({"op": "remove", "text": "x"}, '{"edits": [...]}'),
    ]:
        refused = show(patch)
        assert refused.exit_code == 2 and words in refused.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"edits": [{"op": "remove", "text": "a", "text": "b"}]}', "repeats the key 'text'"),
        ('```json\n{"edits": []}\n```', "Markdown fence at line 1"),
        ('{"edits": [\n// Stale.\n]}', "comment or Markdown fence at line 2"),
    ],
)
def test_a_patch_as_people_type_it_is_refused_with_the_cause(text, words):
    Path("patch.json").write_text(text)
    with pytest.raises(InputError, match=words):
        Patch.of("patch.json")


def test_a_change_names_the_managed_prompt(langfuse):
    observation = langfuse.add_call(quick_request(), BAD_MESSAGE)
    langfuse.observations[observation] |= {"promptName": "support", "promptVersion": 7}
    patch = Patch(edits=[{"op": "remove", "text": "Rule 7b says to cancel."}])
    [change] = apply_patch(patch, fetch_trace(langfuse.link(observation))).changes
    assert change.where == "system prompt (prompt support, version 7)"
