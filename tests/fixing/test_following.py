"""Regression tests that follow the application: `verify` with a patch, a request or an app."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import mincontext
from tests.support.model_server import ModelServer, prompt_of
from tests.support.returns import (
    BAD,
    POLICY,
    QUESTION,
    STALE,
    behave,
    returns_request,
    returns_trace,
)

APP = """
from pathlib import Path

def messages(question):
    print("building")
    system = {"role": "system", "content": Path("prompt.txt").read_text()}
    return [system, {"role": "user", "content": question}]

async def body(question):
    return {"model": "fake", "messages": messages(question)}

def broken(question):
    raise KeyError("index")

def answer(question):
    return "You have 60 days."
"""


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("shop_app.py").write_text(APP)
    with ModelServer(behave) as server:
        to = mincontext.Connection(base_url=server.base_url)
        mincontext.reduce(
            returns_trace(),
            "contains:14",
            good="contains:60",
            connection=to,
            out="bugs/a",
            results="results",
        )
        yield server
    sys.modules.pop("shop_app", None)


@pytest.fixture
def verify(cli, model):
    def run(*arguments):
        done = cli(
            "verify", *arguments, "--expect", "fixed", "--json", "--base-url", model.base_url
        )
        return (
            [i["verdict"] for i in json.loads(done.stdout)["items"]] if done.stdout else done.stderr
        )

    return run


def save(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def test_several_packages_and_a_folder_of_them(verify):
    shutil.copytree("bugs/a", "bugs/more/b")
    assert verify("bugs") == verify("bugs/a", "bugs/more/b") == ["fails"] * 2
    assert verify("bugs/a", "nowhere") == ["fails", "invalid"]


def test_a_patch_is_applied_to_what_the_package_has_of_its_text(verify):
    def removing(text):
        return verify(
            "bugs/a", "--patch", save("p.json", {"edits": [{"op": "remove", "text": text}]})
        )

    assert removing(f"{STALE} Aisle 4 has socks.") == ["fixed"]
    assert "changes the question" in removing("return my shoes")
    assert "found nothing to change" in removing("Aisle 4 has socks.")
    for misquoted in (f"{STALE} Aisle 4 has shoes.", f"{POLICY} {STALE}"):
        assert "does not fit the real prompt" in removing(misquoted)
    shutil.rmtree("results")
    assert "cannot show that the real prompt has" in removing(f"{POLICY} {STALE}")
    assert removing(STALE) == ["fixed"]


def test_a_request_takes_the_place_of_the_packages(verify):
    request = returns_request()
    assert verify("bugs/a", "--request", save("r.json", request)) == ["fails"]
    request["messages"][0]["content"] = POLICY
    assert verify("bugs/a", "--request", save("r.json", request)) == ["fixed"]
    request["messages"][1]["content"] = "Hello?"
    assert QUESTION in verify("bugs/a", "--request", save("r.json", request))


@pytest.mark.parametrize("function", ["messages", "body"])
def test_the_application_builds_todays_request(verify, function):
    for prompt, verdict in [(f"{POLICY} {STALE}", "fails"), ("Hi.", "not_good"), (POLICY, "fixed")]:
        Path("prompt.txt").write_text(prompt)
        assert verify("bugs/a", "--app", f"shop_app:{function}") == [verdict]


@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages"])
def test_a_failure_that_needs_the_history_takes_a_hook_for_it(model, api):
    def refunds(request, draw):
        prompt = prompt_of(request)
        if not all(text in prompt for text in ("B-17", "go ahead", "bought in May")):
            return "Which booking?"
        return BAD if STALE in prompt else "It is too late."

    def system():
        return {"role": "system", "content": Path("prompt.txt").read_text()}

    def build(question, history):
        return [system(), *history, {"role": "user", "content": question}]

    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    Path("prompt.txt").write_text(f"Be kind. {STALE}")
    asked = [{"role": "user", "content": "Refund B-17."}, {"role": "assistant", "content": "Now?"}]
    messages = [
        *build("Yes, go ahead.", asked),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "It was bought in May."},
    ]
    model.behave, to = refunds, mincontext.Connection(base_url=model.base_url, api=api)
    request = returns_request() | {"messages": messages}
    package = mincontext.reduce(request, "contains:14", good="contains:late", connection=to)
    with pytest.raises(mincontext.InputError, match="second parameter, `history`"):
        mincontext.verify(package, app=lambda question: build(question, []), connection=to)
    assert mincontext.verify(package, app=build, connection=to, expect="fails")
    Path("prompt.txt").write_text("Be kind.")
    assert mincontext.verify(package, app=build, connection=to, expect="fixed")


@pytest.mark.parametrize(
    "template", ["Help.\nQuestion: {}\nAnswer:", "質問：{}", "<question>{}</question>", "{}"]
)
def test_a_template_in_the_logged_question_is_filled_only_once(model, template):
    def build(question):
        # Asked anything else, this application would not retrieve the cause.
        request = returns_request(template.format(question))
        return request if question == QUESTION else request["messages"][1:]

    to = mincontext.Connection(base_url=model.base_url)
    package = mincontext.reduce(build(QUESTION), "contains:14", connection=to)
    assert mincontext.verify(package, app=build, connection=to, expect="fails")
    assert model.requests[-1]["messages"] == build(QUESTION)["messages"]


def test_a_recorded_tool_result_is_not_taken_for_todays(model):
    def build(question, history):
        return [{"role": "system", "content": POLICY}, {"role": "user", "content": question}]

    def searching(question, history):
        call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
        found = json.dumps({"text": Path("help/leaflet.txt").read_text()})
        return [
            *build(question, history),
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": found},
        ]

    def verified(app):
        [item] = mincontext.verify("bugs/b", app=app, connection=to, expect="fixed").items
        return item.verdict, "recorded text (tool result search)" in (item.detail or "")

    Path("help").mkdir()
    Path("help/leaflet.txt").write_text(f"Keep the receipt. {STALE}")
    to = mincontext.Connection(base_url=model.base_url)
    request = returns_request() | {"messages": searching(QUESTION, [])}
    mincontext.reduce(
        request, "contains:14", good="contains:60", connection=to, out="bugs/b", results="results"
    )
    assert verified(build) == ("fails", True)
    assert mincontext.fix("bugs/b", source="help", connection=to).status == "fixed"
    assert verified(searching) == ("fails", False)
    Path("help/leaflet.txt").write_text("Keep the receipt.")
    assert verified(build) == ("unclear", True)
    assert verified(searching) == ("fixed", False)


def test_an_application_that_cannot_be_used_is_named(verify):
    for name, words in [
        ("shop_app:broken", "KeyError"),
        ("shop_app:answer", "returned a str"),
        ("shop_app:absent", "could not be imported"),
        ("shop_app", "MODULE:FUNCTION"),
    ]:
        assert words in verify("bugs/a", "--app", name)


def test_the_exported_test_is_red_before_and_green_after(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    file = Path(mincontext.export("pytest", "bugs/a").location)
    [test] = [v for k, v in runpy.run_path(str(file)).items() if k.startswith("test_")]
    with pytest.raises(AssertionError, match="no fix in your code changes"):
        test()
    file.write_text(file.read_text().replace("APP = None", 'APP = "shop_app:messages"'))
    [test] = [v for k, v in runpy.run_path(str(file)).items() if k.startswith("test_")]
    Path("prompt.txt").write_text(f"{POLICY} {STALE}")
    with pytest.raises(AssertionError, match="reproduces"):
        test()
    Path("prompt.txt").write_text(POLICY)
    test()
