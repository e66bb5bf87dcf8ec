"""Writes schemas/ from the pydantic models, and docs/cli.md from the commands' help."""

import json
from pathlib import Path

import click

from mincontext_core.artifacts import cxs
from mincontext_core.artifacts.contents import TurnsFile
from mincontext_core.artifacts.record import RunRecord
from mincontext_core.artifacts.result import Explanation, Result
from mincontext_core.base.records import Record
from mincontext_core.executions.replayed import Replayed
from mincontext_core.executions.summary import Minimized
from mincontext_core.frontends.cli import main
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.intake import NewJob
from mincontext_core.frontends.service.job import Job
from mincontext_core.predicates import PredicateFile
from mincontext_core.sampling.cassette import Cassette
from mincontext_core.trace.labelled import LabelledTrace
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.quote import Quote
from mincontext_core.usecases.verification.verdicts import Verification
from mincontext_exporters.item import ItemMetadata

ROOT = Path(__file__).parents[1]
FORMATS: dict[str, type[Record]] = {
    "cassette": Cassette,
    "cxs-intervention": cxs.Intervention,
    "cxs-manifest": cxs.Manifest,
    "cxs-outcome": cxs.TrialScore,
    "cxs-trial": cxs.TrialRecord,
    "explanation": Explanation,
    "item": ItemMetadata,
    "job": Job,
    "job-request": NewJob,
    "labelled": LabelledTrace,
    "minimized": Minimized,
    "predicate": PredicateFile,
    "quote": Quote,
    "replayed": Replayed,
    "reply": Reply,
    "result": Result,
    "run": RunRecord,
    "service-config": Config,
    "trace": Trace,
    "turns": TurnsFile,
    "verification": Verification,
}
_REFERENCE_HEAD = """# Commands

Made from `--help` by `scripts/generate.py`. Results go to standard output, and progress and
warnings to standard error. `--json` prints one JSON value and nothing else.

| Exit | Meaning |
|---|---|
| 0 | Done. For `verify`, the expectation held |
| 1 | The failure did not reproduce. For `verify`, the expectation did not hold |
| 2 | Bad usage or input |
| 3 | Stopped early or inconclusive. The best result so far is written |
| 4 | A model endpoint or platform could not be used |
| 130 | Ctrl-C. The best result so far is written |
"""


def generated() -> dict[Path, str]:
    schemas = {ROOT / "schemas" / f"{name}.schema.json": _schema(FORMATS[name]) for name in FORMATS}
    return schemas | {ROOT / "docs" / "cli.md": _reference()}


def _schema(model: type[Record]) -> str:
    # A job is only ever written, and without its internal fields.
    schema = model.model_json_schema(mode="serialization" if model is Job else "validation")
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


def _reference() -> str:
    top = click.Context(main, info_name="mincontext", terminal_width=100, **main.context_settings)
    sections = [_REFERENCE_HEAD]
    for name in main.list_commands(top):
        command = main.get_command(top, name)
        assert command
        text = command.get_help(click.Context(command, top, name))
        sections.append(f"## {name}\n\n```text\n{text}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
