"""A regression test for a bundle: it fails while the bug is there, and passes after the fix."""

import os
from pathlib import Path
from pprint import pformat
from string import Template
from typing import Any

from mincontext_core.artifacts.exporter import Exported
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.writing import OutputFile, has_checksum, with_checksum
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.replayer import check_function_name
from mincontext_core.executions.stand_ins import replacements, rivals, substituted
from mincontext_core.executions.values import ABSENT, comparable

_TEST = Template('''\
"""Replays a recorded run against today's code. Written by `mincontext export pytest`.

It needs `pip install 'mincontext[stepfork]'`. No instrumented tool or model is really called.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUNDLE = HERE / $bundle
PROJECT = HERE / $project
ENTRYPOINT = $entrypoint

# (tool, arguments, answer) for calls that only the fixed code makes. Any that is not listed here
# gets the answer of a recorded call to the same tool, with the new arguments put into it.
ANSWERS = []
$constants

def answer(name, arguments):
    listed = (output for tool, given, output in ANSWERS if (tool, given) == (name, arguments))
    return next(listed, NotImplemented)


def test_the_recorded_failure_is_fixed(tmp_path):
    command = [sys.executable, "-m", "mincontext_core", "replay", str(BUNDLE), "--json"]
    command += ["--entrypoint", ENTRYPOINT, "--mode", "derived"]
    command += ["--derive", f"{HERE / Path(__file__).name}:answer"$stand_ins]
$expectation    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    run = json.loads(done.stdout)

    assert run["divergence"] is None, "If this call is right, add its answer to ANSWERS."
    assert run["exception"] is None, run["printed"]
$checks''')
_EXPECTATION = """\
    (tmp_path / "expected.json").write_text(json.dumps(EXPECTED_OUTPUT))
    command += ["--expect-output", str(tmp_path / "expected.json")]
"""
_OUTPUT_CHECK = """\
    assert run["as_expected"], f"It returned {run['output']!r}, not {EXPECTED_OUTPUT!r}."
"""
_CALLS_CHECK = """\
    for tool, expected in EXPECTED_CALLS.items():
        assert [call["input"] for call in run["calls"] if call["name"] == tool] == expected
"""


def write_test(
    bundle: Path, entrypoint: str | None, expect_output: Path | None, output: Path | None
) -> Exported:
    """Runs no code. The entrypoint is looked for in what is now the working directory."""
    recorded = Bundle.read(bundle)
    if entrypoint is None:
        raise InputError(advice("A test for a bundle needs {entrypoint:MODULE:FUNCTION}."))
    check_function_name(entrypoint)
    if expect_output is None and not recorded.failure:
        raise InputError(
            "The recorded run raised no exception, so a test needs the right answer: ",
            advice("give it with {expect_output:FILE}."),
        )
    expected = read_json(expect_output) if expect_output else ABSENT
    path = output or Path("test_recorded_failure.py")
    if path.resolve().is_relative_to(bundle.resolve()):
        raise InputError(f"{path} is inside the bundle. Write the test elsewhere.")
    folder = path.resolve().parent
    places = {"bundle": bundle.resolve(), "project": Path.cwd()}
    text = _TEST.substitute(
        {name: repr(Path(os.path.relpath(to, folder)).as_posix()) for name, to in places.items()},
        entrypoint=repr(entrypoint),
        **_assertions(recorded, expected),
    )
    what = "an unedited test that export wrote"
    OutputFile(path, Setting("output"), what, _is_unedited).write(with_checksum(text).encode())
    warning = advice("Without {expect_output}, any answer passes the test.")
    return Exported(str(path), warnings=[] if expect_output else [warning])


def _is_unedited(content: bytes) -> bool:
    return has_checksum(content.decode(errors="replace"))


def _assertions(bundle: Bundle, expected: Any) -> dict[str, str]:
    parts = dict.fromkeys(("constants", "expectation", "checks"), "")
    parts["stand_ins"] = ', "--stand-ins"'
    if expected is ABSENT:
        return parts
    parts["constants"] = f"\nEXPECTED_OUTPUT = {_literal(expected)}\n"
    parts |= {"expectation": _EXPECTATION, "checks": _OUTPUT_CHECK}
    if not bundle.failure and comparable(bundle.output) == comparable(expected):
        # The recording is of a good run, so the bug is that the code departs from it.
        return parts | {"stand_ins": ""}
    if calls := _corrected_calls(bundle, expected):
        parts["constants"] += (
            "\n# The right output is not enough if the wrong call is still made.\n"
        )
        parts["constants"] += f"EXPECTED_CALLS = {_literal(calls)}\n"
        parts["checks"] += _CALLS_CHECK
    return parts


def _corrected_calls(bundle: Bundle, expected: Any) -> dict[str, list[Any]]:
    """Where the output names FL456 and should name FL123, so should the call that booked it."""
    right = rivals(replacements(bundle.output, expected), bundle.calls)
    tools = [call for call in bundle.calls if call.request.kind == "tool" and not call.inside]
    names = [call.request.name for call in tools]
    # A tool that was called more than once may well be asked about both flights.
    for call in reversed([call for call in tools if names.count(call.request.name) == 1]):
        if (arguments := substituted(call.request.input, right)) != call.request.input:
            return {call.request.name: [arguments]}
    return {}


def _literal(value: Any) -> str:
    return pformat(value, width=88, sort_dicts=False)
