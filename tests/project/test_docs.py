"""The docs and schemas match the product."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from mincontext_core.frontends.cli import main
from mincontext_core.patches import Patch
from scripts.generate import generated
from tests.support.packages import DEMO_CASSETTE, DEMO_TRACE
from tests.support.plugin_example import check_plugin_example
from tests.support.programs import ROOT
from tests.support.reducing import causes

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def validate(value, name):
    jsonschema.validate(value, json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text()))


def test_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run scripts/generate.py"


def test_the_demo_leaves_the_help_of_the_command_that_it_runs_alone(tmp_path):
    program = "from mincontext_core.frontends.cli import main\n"
    program += "main(['demo'], standalone_mode=False)\nmain(['reduce', '-h'])"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "-h, --help" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_a_run_follows_the_schemas_and_cxs(cli):
    run_id = json.loads(cli("reduce", DEMO_TRACE, "--cassette", DEMO_CASSETTE, "--json").stdout)[
        "id"
    ]
    folder = Path("results", run_id)

    def read(name):
        text = (folder / name).read_text()
        return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)

    for name in ("trace", "run", "reproducer/result", "reproducer/predicate"):
        validate(read(f"{name}.json"), Path(name).name)
    manifest, interventions = read("manifest.json"), read("interventions.json")
    trials, outcomes = read("trials.jsonl"), read("outcomes.jsonl")
    validate(manifest, "cxs-manifest")
    validate(read("reproducer/manifest.json"), "cxs-manifest")
    for kind, values in (("intervention", interventions), ("trial", trials), ("outcome", outcomes)):
        validate(values[0], f"cxs-{kind}")
        validate(values[-1], f"cxs-{kind}")

    controls = [each["id"] for each in interventions if each["kind"] == "noop"]
    assert controls == [manifest["control_intervention_id"]]
    assert (manifest["experiment_id"], manifest["determinism"]) == (run_id, "stochastic")
    assert {trial["intervention_id"] for trial in trials} == {each["id"] for each in interventions}
    # The one call that is no trial asks the model for its guess.
    assert len({trial["trial_id"] for trial in trials}) + 1 == manifest["totals"]["model_calls"]
    failed = {each["trial_id"] for each in outcomes if not each["passed"]}
    assert failed == {t["trial_id"] for t in trials if "cancel_shipment" in t["response_text"]}


def test_the_trace_examples_load(cli):
    for text in blocks("importing.md", "json"):
        Path("trace.json").write_text(text)
        units = json.loads(cli("show", "trace.json", "--json").stdout)["units"]
        assert [unit["kind"] for unit in units].count("document") == 1


def test_the_patch_example_is_a_patch():
    [text] = blocks("fixing.md", "json")
    validate(json.loads(text), "patch")
    assert len(Patch.of(json.loads(text)).edits) == 2


def test_the_python_example_runs():
    Path("examples").symlink_to(ROOT / "examples")
    exec(blocks("python.md", "python")[0], {})
    assert len(causes()) == 2


def test_the_plugin_example_works_when_installed():
    check_plugin_example((ROOT / "docs/plugins.md").read_text())


def test_help_lists_every_command_and_puts_long_lists_of_options_in_sections(cli):
    listed = cli("--help").stdout
    assert listed.index("\n  reduce ") < listed.index("\n  import ")
    for name in main.list_commands(None):
        assert f"\n  {name} " in listed
        sections = re.split(r"\n(?=\S)", cli(name, "--help").stdout)
        assert max(section.count("\n  -") for section in sections) <= 16, name


def test_help_imports_no_platform_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "mincontext_core", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in modules
    assert not modules & {"langsmith", "langfuse", "phoenix", "opentelemetry", "dbos", "stepfork"}
