"""The example agent goes from its failing trace to a diff, and its test from red to green."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mcp.test_mcp import connected
from tests.support.packages import DEMO_TRACE

EXAMPLE = DEMO_TRACE.parents[1] / "trace_to_diff"
TESTS = {"predicate": "tool_called:refund_pass", "good": "contains:cannot refund"}


def copy_to(folder):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)


def check_red_then_green(monkeypatch):
    file = Path("test_mincontext.py")
    text = file.read_text().replace("APP = None", 'APP = "agent:build"')
    file.write_text(text.replace("Connection()", 'Connection(cassette="cassette.json")'))
    [test] = [v for k, v in runpy.run_path(str(file)).items() if k.startswith("test_")]
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with pytest.raises(AssertionError, match="reproduces"):
        test()
    del sys.modules["agent"]
    subprocess.run(["git", "apply", "fix.diff"], check=True)
    test()
    del sys.modules["agent"]


def test_on_the_command_line(cli, monkeypatch):
    copy_to(Path())
    model = ["--cassette", "cassette.json"]
    reduced = cli("reduce", "trace.json", "-p", TESTS["predicate"], "--good", TESTS["good"], *model)
    assert "agent.py:12" in reduced.stdout and "tools.yaml:10" in reduced.stdout
    fixed = cli("fix", "reproducer", "--diff", "fix.diff", "--json", *model)
    assert fixed.exit_code == 0
    assert sorted(json.loads(fixed.stdout)["places"]) == ["agent.py:12", "tools.yaml:10"]
    assert cli("export", "pytest", "reproducer").exit_code == 0
    check_red_then_green(monkeypatch)


def test_over_mcp_with_the_good_reply_confirmed_afterwards(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    with connected(folder, "--cassette", EXAMPLE / "cassette.json") as agent:
        copy_to(folder)
        reduced = agent("reduce", trace="trace.json", predicate=TESTS["predicate"])
        assert "agent.py:12" in str(reduced["untrusted"]["cause"])
        package = reduced["package"]
        offered = agent("fix", package=package)
        assert (
            offered["status"] == "unconfirmed" and "cannot refund" in offered["untrusted"]["reply"]
        )
        fixed = agent("fix", package=package, good=TESTS["good"], diff="fix.diff")
        assert (fixed["status"], fixed["diff_file"]) == ("fixed", "fix.diff")
        agent("export", package=package, target="pytest")
    monkeypatch.chdir(folder)
    check_red_then_green(monkeypatch)
