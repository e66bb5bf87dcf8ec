"""No verb, interruption or second run loses a file of the user's."""

import errno
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import mincontext
from mincontext import Package
from mincontext_core.artifacts.record import RESULTS
from mincontext_core.artifacts.saving import place
from mincontext_core.base.errors import MincontextError
from mincontext_core.base.writing import locked
from mincontext_core.frontends.mcp.folder import Folder
from tests.sharing.cases import CAUSE, NOISE, chat
from tests.support.model_server import FAILURE, SUCCESS, ModelServer, fails_with, prompt_of
from tests.support.packages import DEMO_CASSETTE, DEMO_TRACE
from tests.support.reducing import reduce_arguments

CAUSES = [CAUSE, "Void every heavy parcel."]
PREDICATE = "contains:cancelled"
KILLED_AT = """
import itertools, os, signal, sys
from mincontext_core.frontends.cli import main

last, steps, replace = int(sys.argv.pop(1)), itertools.count(1), os.replace

def replace_or_die(*paths):
    if next(steps) == last:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)

os.replace = replace_or_die
main()
"""


@pytest.fixture(scope="module")
def to():
    def behave(request, draw):
        return FAILURE if any(cause in prompt_of(request) for cause in CAUSES) else SUCCESS

    with ModelServer(behave, max_n=10) as model:
        yield mincontext.Connection(base_url=model.base_url, cache=False)


def failing(number):
    return chat(f"{NOISE} {CAUSES[number % 2]}", f"Where is parcel {number}?", temperature=0)


def reduce(to, number, **options):
    return mincontext.reduce(failing(number), PREDICATE, connection=to, results=RESULTS, **options)


def triage(to, number):
    Path(f"{number}.json").write_text(json.dumps(failing(number)))
    return mincontext.triage(f"{number}.json", PREDICATE, connection=to)


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def test_an_output_that_holds_something_else_is_refused(cli):
    cli("reduce", DEMO_TRACE, "--cassette", DEMO_CASSETTE)
    cassette = ("--cassette", DEMO_CASSETTE)
    export = next(Path(__file__).parents[1].glob("data/corpus/langfuse/*/export.json"))
    commands = [
        ("fix", "reproducer", *cassette, "-o"),
        ("verify", "reproducer", *cassette, "--junit"),
        ("import", "langfuse", export, "-o"),
    ]
    mine = json.dumps({"edits": [{"op": "add_to_system", "text": "Never cancel."}]})
    Path("mine").write_text(mine)
    for command in commands:
        run = cli(*command, "mine")
        assert (run.exit_code, Path("mine").read_text()) == (2, mine), command
        for _ in range(2):
            assert "not replaced" not in cli(*command, f"{command[0]}.out").stderr


def test_an_imported_trace_is_replaced_only_while_it_is_unedited(cli):
    def imported(number):
        Path("log.json").write_text(json.dumps(failing(number)))
        return cli("import", "otel", "log.json", "-o", trace)

    trace = Path("trace.json")
    assert [imported(number).exit_code for number in (0, 1)] == [0, 0]
    trace.write_text(trace.read_text().replace("parcel 1", "my parcel"))
    assert imported(1).exit_code == imported(2).exit_code == 2
    assert mincontext.load(trace).request["messages"][-1]["content"] == "Where is my parcel?"


@pytest.mark.parametrize("target", ["jsonl", "promptfoo", "pytest"])
def test_an_edited_entry_is_kept_when_it_is_exported_again(cli, to, target):
    reduce(to, 0, out="reproducer", good="contains:way")
    export, file = ("export", target, "reproducer", "-o", "file"), Path("file")
    assert not any("Replacing" in cli(*export).stderr for _ in range(2))
    written = file.read_text()
    file.write_text(written.replace("parcel 0", "my parcel"))
    [kept] = re.findall(r"is now in (\S+)\.", cli(*export).stderr)
    assert "my parcel" in Path(kept).read_text() and file.read_text() == written


def test_edits_to_a_runs_patch_and_to_the_demos_trace_are_kept(cli):
    cli("demo")
    fix = ("fix", "reproducer", "--cassette", "results/demo/cassette.json")
    assert not any("Replacing" in cli(*fix).stderr for _ in range(2))
    [patch] = RESULTS.glob("*/patch.json")
    for file, command in [(patch, fix), (RESULTS / "demo/trace.json", ["demo"])]:
        file.write_text("Mine.")
        kept = re.findall(r"is now in (\S+)\.", cli(*command).stderr)[0]
        assert Path(kept).read_text() == "Mine."


@pytest.mark.parametrize("edit", ["{page}My note.\n", "My note.\n{page}"])
def test_fix_keeps_notes_and_the_recorded_request(to, edit):
    run = RESULTS / reduce(to, 0, out="reproducer").result.id
    recorded, readme = (run / "trace.json").read_bytes(), Path("reproducer/README.md")
    readme.write_text(edit.replace("{page}", readme.read_text()))
    for _ in range(2):
        mincontext.fix("reproducer", connection=to, params={"max_tokens": 99})
    assert readme.read_text().count("My note.") == readme.read_text().count("**Fix:**") == 1
    assert (run / "trace.json").read_bytes() == recorded


def test_notes_that_a_new_run_moves_away_are_pointed_to(cli):
    command = ("reduce", DEMO_TRACE, "--cassette", DEMO_CASSETTE)
    cli(*command)
    assert "Replacing" not in cli(*command).stderr
    with Path("reproducer/README.md").open("a") as readme:
        readme.write("Ask Sam.")
    [kept] = re.findall(r"is now in (\S+)\.", cli(*command).stderr)
    assert Path(kept, "README.md").read_text().endswith("Ask Sam.")


def test_runs_that_meet_lose_nothing(to):
    packages = at_once(lambda number: reduce(to, number, out="reproducer"), range(4))
    assert Package.read("reproducer").files in [each.files for each in packages]
    at_once(lambda package: mincontext.export("jsonl", package), packages)
    assert len(Path("mincontext.jsonl").read_text().splitlines()) == 4
    at_once(lambda number: triage(to, number), range(2))
    causes = json.loads(Path("triage/triage.json").read_text())["causes"]
    kept = [Package.read(Path("triage", each["package"])).result.cause[0].text for each in causes]
    assert kept == [each["pieces"][0]["text"] for each in causes] and set(kept) == set(CAUSES)


def test_two_tool_calls_never_share_a_folder(tmp_path):
    folder = Folder(tmp_path)
    with folder.new_folder("reproducer") as one, folder.new_folder("reproducer") as other:
        assert (one.name, other.name) == ("reproducer", "reproducer-2")


class Kept:
    """What no run may lose: the user's notes, the recorded traces and the exported tests."""

    def __init__(self):
        self.notes, self.traces, self.exported = [], {}, 0

    def add_a_note(self, chance):
        self.notes.append(f"Note {len(self.notes)} of mine.")
        with Path("reproducer", chance.choice(["README.md", "notes.txt"])).open("a") as file:
            file.write(f"{self.notes[-1]}\n")

    def check(self):
        files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        assert all(note.encode() in b"".join(files.values()) for note in self.notes)
        assert self.traces.items() <= files.items()
        self.traces = {path: data for path, data in files.items() if path.name == "trace.json"}
        for path in (path for path in files if path.suffix == ".json"):
            json.loads(files[path])
        lines = files.get(Path("mincontext.jsonl"), b"").splitlines()
        assert len(lines) >= self.exported
        self.exported = len(lines)
        with suppress(MincontextError):  # It may be half written, but is never a mixture.
            package = Package.read("reproducer")
            assert package.finding.question in json.dumps(package.request)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_run_and_wherever_it_breaks_off_nothing_is_lost(to, monkeypatch, seed):
    chance, numbers = random.Random(seed), count(1)
    pulled = reduce(to, 0, out="reproducer")
    verbs = [
        lambda: reduce(to, next(numbers), out="reproducer"),
        lambda: mincontext.fix("reproducer", connection=to, output="patch.json"),
        lambda: mincontext.explain("reproducer", connection=to),
        lambda: mincontext.export("jsonl", "reproducer"),
        lambda: place(pulled, Path("reproducer"), RESULTS, print),
        lambda: triage(to, next(numbers)),
    ]
    replace, faults = os.replace, iter(())

    def unreliable(*paths):
        if fault := next(faults, None):
            raise fault
        replace(*paths)

    def run(verb):
        with suppress(MincontextError, KeyboardInterrupt):
            verb()

    monkeypatch.setattr(os, "replace", unreliable)
    kept = Kept()
    for _ in range(6):
        kept.add_a_note(chance)
        fault = chance.choice([KeyboardInterrupt(), OSError(errno.ENOSPC, "The disk is full")])
        faults = iter([*[None] * chance.randrange(24), fault])
        at_once(run, chance.choices(verbs, k=3))
        kept.check()

    faults = iter(())
    assert reduce(to, next(numbers), out="reproducer").files == Package.read("reproducer").files
    assert triage(to, next(numbers)).causes


def test_processes_that_meet_or_are_killed_lose_nothing(to, monkeypatch):
    """In each round, one of three processes is killed at a random step of writing its files."""
    chance, numbers, kept = random.Random(0), count(1), Kept()
    locks = Path("locks").absolute()
    locks.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(locks))
    reduce(to, 0, out="reproducer")
    model = ["--base-url", to.base_url, "--no-cache"]

    def start(verb, dies_at):
        # The victim has a cause of its own, so it has as much to write whoever comes first.
        number = 2 * next(numbers) + bool(dies_at)
        Path(name := f"{number}.json").write_text(json.dumps(failing(number)))
        arguments = {
            "reduce": [name, "-p", PREDICATE, *model],
            "triage": [name, "-p", PREDICATE, *model],
            "fix": ["reproducer", "-o", "patch.json", *model],
            "export": ["jsonl", "reproducer"],
        }[verb]
        command = [sys.executable, "-c", KILLED_AT, str(dies_at), verb, *arguments]
        environment = os.environ | {"TMPDIR": str(locks)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)

    for verb in ("reduce", "triage"):
        kept.add_a_note(chance)
        victim = start(verb, chance.randrange(10, 22))
        others = [start(other, 0) for other in (verb, chance.choice(["fix", "export"]))]
        assert victim.wait(60) == -signal.SIGKILL
        assert others[0].wait(60) == 0 and others[1].wait(60) >= 0
        kept.check()

    assert reduce(to, next(numbers), out="reproducer").files == Package.read("reproducer").files
    assert triage(to, next(numbers)).causes
    # Only a killed process can leave a lock's file behind, and it holds no more than three.
    assert len(list(locks.iterdir())) <= 6


def test_a_lock_excludes_others_and_leaves_no_file(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path().absolute()))
    counter = Path("counter")
    counter.write_text("0")

    def add(_):
        for _ in range(50):
            with locked(counter):
                with locked(counter):
                    number = int(counter.read_text())
                counter.write_text(str(number + 1))

    at_once(add, range(4))
    assert counter.read_text() == "200" and not list(Path().glob("*.lock"))


def test_a_diff_is_replaced_or_removed_only_as_fix_wrote_it(cli):
    Path(".gitignore").write_text("app\n")
    subprocess.run(["git", "init", "-q"], check=True)
    Path("app").mkdir()
    Path("app/prompt.txt").write_text(CAUSE)
    diff = Path("fix.diff")
    with ModelServer(fails_with(CAUSE), max_n=10) as model:
        cli(*reduce_arguments(model, "--good", "contains:way", request=chat()))

        def fix(*flags):
            flags = ("--source", "app", "--diff", diff, "--base-url", model.base_url, *flags)
            return cli("fix", "reproducer", *flags).exit_code

        assert (fix(), fix()) == (0, 0)
        ours = diff.read_text()
        assert fix("--no-cache", "--max-calls", 12) == 3 and diff.read_text() == ours
        diff.write_text(ours + "+My own line.\n")
        assert fix() == 2 and "My own line" in diff.read_text()
        diff.write_text(ours)
        Path("app/prompt.txt").unlink()
        assert fix() == 3 and not diff.exists()
        assert fix("-o", diff) == 3 and "edits" in diff.read_text()
