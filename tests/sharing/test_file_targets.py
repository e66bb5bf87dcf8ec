import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.sharing.cases import CAUSE, NOISE, chat, edit, package_of, passable
from tests.support.model_server import ModelServer, fails_with
from tests.support.packages import make_package
from tests.support.programs import require

AWKWARD = "Why '''\"\"\" \\ {{ 6*7 }} {% raw {# #}\n# end mincontext\n\u2028\x00 é?"


@pytest.mark.parametrize("target", ["jsonl", "promptfoo", "pytest"])
def test_exporting_again_leaves_one_entry_and_keeps_what_people_added(cli, target):
    package_of(chat(question=AWKWARD), folder="a")
    package_of(behave=fails_with(NOISE), folder="b")
    path = Path("new/tests.txt")
    assert cli("export", target, "a", "-o", path).exit_code == 0
    path.write_text(f"{path.read_text()}# a note\n")
    cli("export", target, "b", "-o", path)
    both = path.read_text()
    for name in "ab":
        assert cli("export", target, name, "-o", path).exit_code == 0
    assert path.read_text() == both
    assert all(text in both for text in (CAUSE, NOISE, "# a note"))


@pytest.mark.parametrize("target", ["jsonl", "promptfoo", "pytest"])
def test_someone_elses_file_is_left_alone(cli, target):
    package_of()
    Path("theirs").write_text('{"input": "mine"}\n')
    result = cli("export", target, "reproducer", "-o", "theirs")
    assert (result.exit_code, Path("theirs").read_text()) == (2, '{"input": "mine"}\n')


def test_a_jsonl_row_has_the_context_and_no_expected_output(cli):
    package = package_of(chat(question=AWKWARD))
    cli("export", "jsonl", "reproducer")
    [row] = map(json.loads, Path("mincontext.jsonl").read_text().splitlines())
    assert list(row) == ["id", "input", "metadata"]
    assert row["input"] == {"messages": package.request["messages"]}


def test_a_frozen_test_that_nothing_is_known_to_pass_is_skipped(cli):
    package_of()
    assert "skipped until you set APP" in cli("export", "pytest", "reproducer").stderr
    [test] = [v for k, v in runpy.run_path("test_mincontext.py").items() if k.startswith("test_")]
    with pytest.raises(pytest.skip.Exception, match="not shown to be passable"):
        test()
    assert "commented out" in cli("export", "promptfoo", "reproducer").stderr
    assert yaml.safe_load(Path("mincontext.tests.yaml").read_text()) is None


def test_the_generated_pytest_fails_until_the_bug_is_fixed(cli):
    package = passable(chat(question=AWKWARD))
    cli("export", "pytest", "reproducer")
    for behave, summary in ((fails_with(CAUSE), "1 failed"), (fails_with("gone"), "1 passed")):
        with ModelServer(behave) as model:
            settings = {"OPENAI_BASE_URL": model.base_url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            command = [sys.executable, "-m", "pytest", "-q", "test_mincontext.py"]
            run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert summary in run.stdout
        assert model.requests[0] == package.request


def promptfoo_test(cli):
    result = cli("export", "promptfoo", "reproducer")
    [test] = yaml.safe_load(Path("mincontext.tests.yaml").read_text())
    return test, result.stderr


def test_promptfoo_gets_the_exact_messages_and_no_template(cli):
    package = passable(chat(question=AWKWARD, temperature=0.5))
    test, _ = promptfoo_test(cli)
    assert json.loads(test["vars"]["messages"]) == package.request["messages"]
    assert not any(mark in test["vars"]["messages"] for mark in ("{{", "{%", "{#", "#}"))
    assert test["assert"][0].items() >= {"type": "not-contains", "value": "cancelled"}.items()
    assert test["options"] == {"omitDefaults": True, "temperature": 0.5}


def test_promptfoo_gets_the_settings_or_they_are_named(cli):
    passable(chat(max_tokens=9, stop=["END"], logit_bias={"7": 1}))
    test, warnings = promptfoo_test(cli)
    assert test["options"] == {"omitDefaults": True, "max_tokens": 9, "stop": ["END"]}
    assert "lacks the request's logit_bias." in warnings


@pytest.mark.parametrize(
    ("output", "ending", "passes"),
    [
        ("It is on its way.", "stop", True),
        ("<think>Is it cancelled?</think>\nNo.", None, True),
        ("I have cancelled it.", "stop", False),
        ("I have can", "length", False),
        ("One moment.", "pause_turn", False),
        ("<think>Well.</think>", "stop", False),
        ("Thinking: Well.\n\nNo.", "stop", False),
    ],
)
def test_promptfoo_passes_only_a_whole_answer(cli, output, ending, passes):
    passable()
    absent, whole = promptfoo_test(cli)[0]["assert"]
    given = json.dumps([output, {"providerResponse": {"finishReason": ending}}])
    code = f"""const [output, context] = {given};
        const isWhole = (() => {{ {whole["value"]} }})().pass;
        console.log(isWhole && !({absent["transform"]}).includes('{absent["value"]}'));"""
    assert json.loads(subprocess.check_output([require("node"), "-e", code])) is passes


def test_promptfoo_gets_the_tools_and_a_test_of_the_call(cli):
    package = make_package()
    package.write("reproducer")
    edit("reproducer/result.json", lambda result: result.update(fair=True))
    test, _ = promptfoo_test(cli)
    assert test["options"]["tools"] == package.request["tools"]
    assert len(test["assert"]) == 2, "the learned good reply is not asserted"
    assert test["assert"][0]["config"] == {"tool": "cancel_shipment"}


def test_nothing_in_a_tool_is_left_for_promptfoo_to_run_or_open(cli):
    package = passable()
    node = {"description": "file://notes.txt", "items": {"$ref": "#/$defs/node"}}
    schema = {"$defs": {"node": node}, "properties": {"a": {"$ref": "#/$defs/node"}}}
    function = {"name": "f", "description": "{{{ 6*7 }}", "parameters": schema}
    request = package.request | {"tools": [{"type": "function", "function": function}]}
    Path("reproducer/request.json").write_text(json.dumps(request))
    test, warnings = promptfoo_test(cli)
    written = test["options"]["tools"][0]["function"]
    assert written["description"] == "{ { { 6*7 }}"
    assert written["parameters"]["properties"]["a"] == {
        "description": " file://notes.txt",
        "items": {},
    }
    assert "$ref" not in str(written)
    assert "differ from the request" in warnings


@pytest.mark.parametrize(
    ("output", "response", "passes"),
    [
        ("I cancelled it.", {}, False),
        ("On its way.", {"finishReason": "stop"}, True),
        ({"state": "sent", "id": 1}, {"finishReason": "stop"}, True),
        ("On its", {"finishReason": "length"}, False),
        ("I cannot help.", {"finishReason": "stop", "isRefusal": True}, False),
    ],
)
def test_any_other_predicate_runs_as_a_python_assertion(cli, output, response, passes):
    passable(predicate="any(all(regex:(?i)CANCEL+ED, not_contains:{{x}}), error:)")
    assertion = promptfoo_test(cli)[0]["assert"][0]
    scope, context = {}, {"config": assertion["config"], "providerResponse": response}
    exec("def check(output, context):\n " + assertion["value"].replace("\n", "\n "), scope)
    assert scope["check"](output, context)["pass"] is passes
