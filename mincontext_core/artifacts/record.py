"""results/<ULID>/: the private record of a run, with the whole trace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from mincontext_core.artifacts.contents import json_lines
from mincontext_core.artifacts.cxs import Run
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Result
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.records import Api, Record
from mincontext_core.base.writing import write_file
from mincontext_core.experiments.subject import Subject
from mincontext_core.search.found import Phase
from mincontext_core.trace.trace import Trace

REPORT = "report.html"


class Point(Record):
    """One judged candidate. Sizes are estimates."""

    phase: Phase
    calls: int
    """So far, those from the cache included."""
    tokens: int
    accepted: bool
    best_tokens: int


class RunRecord(Record):
    """run.json: what it takes, with the trace and the package, to rebuild the tree and its cut."""

    format: Literal["mincontext.run"] = "mincontext.run"
    version: Literal[1] = 1
    keep: list[str]
    free: list[str]
    removed: list[str]
    """Piece ids."""
    search: list[Point]


@dataclass
class Reduction:
    package: Package
    record: RunRecord
    subject: Subject
    cxs: Run | None = None
    """None once it has been saved and opened again."""
    stopped_by: BaseException | None = None

    @property
    def result(self) -> Result:
        return self.package.result

    @classmethod
    def open(
        cls, package: Package, results: Path, api: Api | None = None, model: str | None = None
    ) -> Self:
        """The run that made `package`."""
        result = package.result
        folder = results / result.id
        if not (folder / "run.json").is_file():
            raise InputError(
                f"{folder} is missing. A package does not hold the original context, so this needs "
                "the results of the run that made it. Name their folder with --results."
            )
        record = RunRecord.parse(read_json(folder / "run.json"), str(folder / "run.json"))
        subject = Subject(
            Trace.parse(read_json(folder / "trace.json"), str(folder / "trace.json")),
            api=api or result.api,
            model=model or result.model,
            keep=record.keep,
            free=record.free,
            depth=result.settings.depth,
            turns=result.turns,
        )
        return cls(package, record, subject)

    def save(self, results: Path) -> Path:
        """Write the run's folder, and return it. It has the report and a copy of the package."""
        from mincontext_core.artifacts.report import render_report  # It imports this module.

        folder = results / self.result.id
        contents = {
            "trace.json": to_file_bytes(self.subject.trace.as_json()),
            "run.json": to_file_bytes(self.record.as_json()),
        }
        if run := self.cxs:
            interventions = [each.as_json() for each in run.manifest.interventions]
            contents |= {
                "manifest.json": to_file_bytes(run.manifest.as_json()),
                "interventions.json": to_file_bytes(interventions),
                "trials.jsonl": json_lines(run.trials),
                "outcomes.jsonl": json_lines(run.outcomes),
            }
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            # It holds the whole trace, which should not be committed by accident.
            for name, content in {".gitignore": b"*\n", **contents}.items():
                (folder / name).write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
        self.package.write(folder / "reproducer")
        write_file(folder / REPORT, render_report(self).encode())
        return folder
