import json
import shutil
from pathlib import Path

import pytest

from mincontext_core.executions import is_bundle
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.listing import events_json, events_text

EVENTS = "events.jsonl"


@pytest.mark.parametrize("name", ["invoice-exception", "flight-booking", "support-llm-tools"])
def test_a_bundle_is_written_as_it_was_read(project, name):
    project.copy(name)
    Bundle.read(project.bundle).write(project.result)
    for file in (EVENTS, "manifest.json", "redactions.json"):
        before, after = (
            (b / file).read_text().splitlines() for b in (project.bundle, project.result)
        )
        if file != EVENTS:
            before, after = ["".join(before)], ["".join(after)]
        assert [*map(json.loads, before)] == [*map(json.loads, after)]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (EVENTS, lambda text: text[:-40], "line 13 is damaged: it is not valid JSON"),
        (EVENTS, lambda text: "".join(text.splitlines(True)[:5]), "5 of its manifest's 13"),
        (EVENTS, lambda text: text.replace("GmbH", "AG"), "line 11 is damaged: its payload"),
        (EVENTS, lambda text: text.partition("\n")[2], "is not an earlier event"),
        (EVENTS, lambda text: text + text, "used twice"),
        (EVENTS, lambda text: text.replace('"tool_call"', '"call"'), "line 2: type"),
        (EVENTS, lambda text: text.replace('"name":', '"nom":'), "needs the field name"),
        (EVENTS, lambda text: "[]", "line 1"),
        (EVENTS, None, "could not be read"),
        ("manifest.json", lambda text: text.replace('"0.1"', '"0.2"'), "schema version 0.2"),
        ("manifest.json", lambda text: text.replace("linux", "mac"), "integrity.json"),
        ("manifest.json", lambda text: "", "is empty"),
        ("redactions.json", lambda text: "7", "redactions.json"),
    ],
)
def test_a_corrupt_bundle_is_refused_with_its_cause(project, file, damage, message):
    project.copy("invoice-exception")
    path = project.bundle / file
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    done = project.run("minimize")
    assert done.exit_code == 2 and message in done.stderr
    assert not project.result.exists()


def test_windows_line_ends_are_no_damage(project):
    project.copy("invoice-exception")
    for path in project.bundle.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert len(Bundle.read(project.bundle).events) == 13


def test_events_are_listed_with_their_nesting(project):
    project.copy("invoice-exception")
    assert is_bundle(project.bundle) and not is_bundle(Path.cwd())
    bundle = Bundle.read(project.bundle)
    lines = events_text(bundle).splitlines()
    assert lines[0].startswith("invoice-agent, 13 events: ValueError")
    assert lines[4].startswith("   2      tool_call lookup_region")
    assert events_json(bundle)["events"][10]["output"]["amount"] == "1.249,50"


def test_diff_shows_calls_and_endings_but_no_ids(project, cli):
    source = """
        @trace_tool
        def get(n):
            return {"n": n, "v": 1}

        def run_agent():
            return [get(n)["v"] for n in (1, 2, 3)]
    """
    project.record(source)
    shutil.move(project.bundle, "old.sftrace")
    project.record(source)
    assert cli("diff", "old.sftrace", project.bundle).exit_code == 0
    project.record(source.replace("(1, 2, 3)", "(2, 4)"), overwrite=True)
    done = cli("diff", "old.sftrace", project.bundle)
    assert done.exit_code == 1
    assert done.stdout.splitlines() == [
        '- get({"n": 1})',
        '~ get({"n": 3})',
        "    /input/n: 3 -> 4",
        "    /output/n: 3 -> 4",
        "~ the run",
        "    /output/2: 1 -> (absent)",
    ]
    listed = json.loads(cli("diff", "old.sftrace", project.bundle, "--json").stdout)
    assert listed["differences"][-1]["changes"] == [{"path": "/output/2", "before": 1}]
