"""results/<ULID>/: the private record of a run, with the whole trace."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from mincontext_core.artifacts.cxs import Records
from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.regression import Difference
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sharing import masking_of
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Api, Json, Record
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch
from mincontext_core.predicates import PredicateFile
from mincontext_core.search.found import Phase
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Trace

RESULTS, REPORT, PACKAGE = Path("results"), "report.html", "reproducer"
FIXING, PATCH = "fix.json", "patch.json"
PHASES: dict[Phase, str] = {
    "gate": "Checking that the full context fails",
    "search": "Looking for the cause",
    "support": "Looking for what a good reply needs",
    "certify": "Confirming",
    "measure": "Measuring",
    "control": "Checking the original",
    "fix": "Trying changes",
}
"""Their stored names, in words."""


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
    """Passage ids. `msg1.2-9` stands for `msg1.2` to `msg1.9`."""
    search: list[Point]
    warnings: list[Notice] = Field(default_factory=list)
    """Those that may not be shared, and so are not in the result."""
    later: list[Trace] = Field(default_factory=list)
    """Some later steps of the run, on which a fix can be tested too. Those of the chain are in."""
    later_predicate: PredicateFile | None = None
    """What the user calls bad and good. The package's own may be about an earlier step."""
    differences: list[Difference] = Field(default_factory=list)
    """From the good call, if one was given."""
    undo: Patch | None = None
    """The least of them that has to be undone."""


@dataclass
class Reduction:
    """A package, and all that is private about the run that made it."""

    package: Package
    record: RunRecord
    subject: Subject
    cxs: Records | None = None
    """None once it has been saved and opened again."""
    stopped_by: BaseException | None = None
    folder: Path | None = None
    report: Path | None = None
    """Where its package and its report are, once it has been saved."""
    fixing: Fixing | None = None
    lines: dict[str, list[str]] = field(default_factory=dict)
    """Where the text of each passage of the cause stands in the user's files."""

    @property
    def result(self) -> Result:
        return self.package.result

    @property
    def warnings(self) -> list[Notice]:
        return [*self.result.warnings, *self.record.warnings]

    @property
    def finding(self) -> Finding:
        """For a reader who may see the whole trace."""
        cause = [
            each.model_copy(update={"lines": self.lines.get(each.text, [])})
            for each in self.result.cause
        ]
        return replace(
            self.package.finding,
            result=self.result.model_copy(update={"cause": cause}),
            private=self.record.warnings,
            asked=self.subject.question,
        )

    @classmethod
    def open(
        cls,
        package: Package,
        results: Path,
        api: Api | None = None,
        model: str | None = None,
        params: Json | None = None,
    ) -> Self:
        """The run that made `package`."""
        package = unmasked(package, results)
        result = package.result
        folder = results / result.id
        if not (folder / "run.json").is_file():
            raise InputError(
                f"{folder} is missing. A package does not hold the original context, so this ",
                "needs the results of the run that made it. ",
                advice("Name their folder with {results}."),
            )
        record = RunRecord.parse(read_json(folder / "run.json"), str(folder / "run.json"))
        trace = Trace.parse(read_json(folder / "trace.json"), str(folder / "trace.json"))
        subject = Subject(
            supply(trace, None, params),
            api=api or result.api,
            model=model or result.model,
            keep=record.keep,
            free=record.free,
            depth=result.settings.depth,
            turns=result.turns,
        )
        tried = folder / FIXING
        fixing = Fixing.parse(read_json(tried), str(tried)) if tried.is_file() else None
        return cls(package, record, subject, report=folder / REPORT, fixing=fixing)


def results_of(package: Package) -> Path:
    """The results folder with the package's run: in the working directory, beside the package, or
    the one that the package is inside."""
    folder = Path(package.origin).resolve().parent
    places = (RESULTS, folder / RESULTS, folder.parent)
    return next((each for each in places if (each / package.result.id).is_dir()), RESULTS)


def unmasked(package: Package, results: Path) -> Package:
    """The private copy of a package whose credentials were masked, if it is in `results`."""
    private = results / package.result.id / PACKAGE
    return Package.read(private) if masking_of(package) and private.is_dir() else package
