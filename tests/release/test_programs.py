"""The tests that a release exported still run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.model_server import FAILURE, SUCCESS, ModelServer, fails_with
from tests.support.reducing import CAUSE

EXPORTS = {
    "pytest": "test_mincontext.py",
    "promptfoo": "mincontext.tests.yaml",
    "jsonl": "mincontext.jsonl",
}


def pytest_summary(file, **variables):
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-q", file]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return run.stdout.splitlines()[-1].partition(" in ")[0]


@pytest.mark.parametrize(("cause", "summary"), [(CAUSE, "1 failed"), ("gone", "1 passed")])
def test_an_exported_pytest_file(cause, summary):
    with ModelServer(fails_with(cause)) as model:
        assert pytest_summary(EXPORTS["pytest"], OPENAI_BASE_URL=model.base_url) == summary
    assert model.requests


def test_the_exported_test_of_a_recorded_execution(monkeypatch):
    monkeypatch.chdir("agent")
    assert pytest_summary("test_bug.py") == "1 failed"
    fix = 'next(offer for offer in find_offers(wanted) if offer["dest"] == wanted)'
    agent = Path("agent.py")
    agent.write_text(agent.read_text().replace("find_offers(wanted)[-1]", fix))
    assert pytest_summary("test_bug.py") == "1 passed"


@pytest.mark.parametrize(("output", "passes"), [(FAILURE, False), (SUCCESS, True)])
def test_the_python_assertion_of_a_promptfoo_file(output, passes):
    assertions = yaml.safe_load(Path(EXPORTS["promptfoo"]).read_text())[1]["assert"]
    assertion = next(each for each in assertions if each["type"] == "python")
    scope = {}
    exec("def check(output, context):\n " + assertion["value"].replace("\n", "\n "), scope)
    assert scope["check"](output, {"config": assertion["config"]})["pass"] is passes


@pytest.mark.parametrize(("target", "file"), EXPORTS.items())
def test_exporting_again_replaces_the_entry(cli, target, file):
    def entries():
        text = Path(file).read_text()
        return text.count("\n" if target == "jsonl" else "# end ")

    before = entries()
    assert cli("export", target, "live").exit_code == 0
    assert entries() == before > 0
