"""The cause is found and shown wherever it sits, and `explain` can find it again."""

import json
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, fails_with
from tests.support.reducing import QUESTION, causes, reduce_arguments, written

CAUSE = "POISON is here."
TEXT = f"Innocent words. {CAUSE} More of them."
ASKS = {"role": "user", "content": QUESTION}


def chat(*messages, **fields):
    return {"model": "fake", "messages": list(messages), **fields}


def anthropic(*messages):
    return chat(*messages, system="Be brief.", max_tokens=50)


def tool(parameter):
    schema = {"type": "object", "properties": {"force": parameter, "id": {"type": "string"}}}
    return [{"type": "function", "function": {"name": "act", "parameters": schema}}]


def chat_exchange(arguments):
    function = {"name": "look", "arguments": json.dumps(arguments)}
    call = {"id": "c", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Nothing. At all."},
    ]


def anthropic_exchange(content, *after):
    use = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": content}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result, *after]}]


def text(words):
    return {"type": "text", "text": words}


def hit(title, words):
    return {"type": "search_result", "source": "kb", "title": title, "content": [text(words)]}


NESTED = {"type": "object", "properties": {"a": {"description": TEXT}, "b": {}}, "required": ["b"]}
CITED = {**text(TEXT), "citations": [{"cited_text": "Innocent words.", "document_index": 0}]}
CASES = {
    "an enum": (
        chat(ASKS, tools=tool({"description": "Innocent words.", "enum": [CAUSE]})),
        f'"force": {{"enum": ["{CAUSE}"]}}',
    ),
    "under anyOf": (chat(ASKS, tools=tool({"anyOf": [NESTED, {"type": "null"}]})), CAUSE),
    "arguments": (chat(ASKS, *chat_exchange({"q": CAUSE, "n": 1})), f'"q": "{CAUSE}"'),
    "a key": (
        anthropic(ASKS, *anthropic_exchange(json.dumps({CAUSE: {"x": 1, "y": 2}}))),
        f'look()\n{{"{CAUSE}": {{}}}}',
    ),
    "a message's key": (
        chat({"role": "system", "content": json.dumps({CAUSE: {"x": 1, "y": 2}})}, ASKS),
        f'{{"{CAUSE}": {{}}}}',
    ),
    "an argument's key": (
        chat(ASKS, *chat_exchange({CAUSE: {"x": 1, "y": 2}})),
        f'"{CAUSE}": {{}}',
    ),
    "reasoning": (
        chat({"role": "assistant", "content": "Hi.", "reasoning_content": TEXT}, ASKS),
        CAUSE,
    ),
    "only a system message": (chat({"role": "system", "content": TEXT}), CAUSE),
    "cited text": (anthropic({"role": "assistant", "content": [CITED]}, ASKS), CAUSE),
    "a search result": (
        anthropic(
            {
                "role": "user",
                "content": [hit("A", "Innocent words."), hit("B", TEXT), text(QUESTION)],
            }
        ),
        CAUSE,
    ),
    "a tool's search result": (
        anthropic(ASKS, *anthropic_exchange([hit("A", "Innocent words."), hit("B", TEXT)])),
        CAUSE,
    ),
    "before a reminder": (
        anthropic(
            ASKS,
            *anthropic_exchange(TEXT, text("<system-reminder>Innocent words.</system-reminder>")),
        ),
        CAUSE,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_named_and_explained(cli, name):
    request, expected = CASES[name]
    with ModelServer(fails_with(CAUSE)) as model:
        if name == "only a system message":
            # Hosted Chat Completions APIs take this, though the strict fake does not.
            model.strict = False
        assert cli(*reduce_arguments(model, request=request)).exit_code == 0
        explained = cli("explain", "reproducer", "--base-url", model.base_url)
    assert causes() == [expected]
    assert "Innocent" not in json.dumps(written("request.json"))
    assert (QUESTION in json.dumps(written("request.json"))) == (QUESTION in json.dumps(request))
    assert "cures" in explained.stdout
    assert not model.invalid


@pytest.mark.parametrize("system", [TEXT, CAUSE])
def test_the_words_left_of_a_sentence_are_one_excerpt(cli, system):
    with ModelServer(fails_with("POISON", "here.")) as model:
        request = chat({"role": "system", "content": system}, ASKS)
        assert cli(*reduce_arguments(model, "--depth", "word", request=request)).exit_code == 0
        assert "cures" in cli("explain", "reproducer", "--base-url", model.base_url).stdout
    assert causes() == ["POISON here."]


def test_a_logged_calls_headers_and_the_endpoint_stay_out_of_the_package(cli):
    options = {"extra_headers": {"Authorization": "Bearer hidden"}, "extra_body": {"top_k": 5}}
    request = chat(
        {"role": "system", "content": TEXT}, ASKS, prediction={"content": TEXT}, **options
    )
    with ModelServer(fails_with(CAUSE)) as model:
        assert cli(*reduce_arguments(model, request=request)).exit_code == 0
    assert model.requests[0].keys() == {"model", "messages", "top_k"}
    shared = "".join(file.read_text() for file in Path("reproducer").glob("*.json*"))
    assert not any(private in shared for private in ("hidden", "Innocent", "127.0.0.1"))


def test_a_credential_that_survives_gives_a_warning(cli):
    secret = "The password is " + "x7Gq2" * 3
    with ModelServer(fails_with(secret)) as model:
        run = cli(
            *reduce_arguments(model, request=chat({"role": "system", "content": secret}, ASKS))
        )
    assert "seemed to hold a password" in run.stderr


def test_a_stopped_explain_leaves_the_finished_one(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        cli(*reduce_arguments(model, request=chat({"role": "system", "content": TEXT}, ASKS)))
        explain = ("explain", "reproducer", "--base-url", model.base_url, "--no-cache")
        cli(*explain)
        finished = written("result.json")
        assert cli(*explain, "--max-calls", 3).exit_code == 3
    assert written("result.json") == finished


@pytest.mark.parametrize(
    ("filler", "cause"),
    [
        ("สินค้าจะถูกจัดส่งภายในสามวันทำการ ", "POISON "),
        ("یہ ایک عام جملہ ہے۔ ", "POISON یہاں ہے۔ "),
        ("هذه جملة عادية، ", "POISON هنا، "),
        ("and then we talked about the weather ", "POISON "),
        ("<tr><td>plain</td></tr>", "<tr><td>POISON</td></tr>"),
    ],
    ids=["Thai", "Urdu", "Arabic", "transcript", "HTML"],
)
def test_long_text_without_full_stops_is_reduced(cli, filler, cause):
    system = {"role": "system", "content": filler * 150 + cause + filler * 100}
    with ModelServer(fails_with("POISON")) as model:
        cli(*reduce_arguments(model, request=chat(system, ASKS)))
    [left] = causes()
    assert "POISON" in left and len(left) < 200
