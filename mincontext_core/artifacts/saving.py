"""Writing a reduction's folder under results/."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mincontext_core.artifacts.contents import json_lines
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import FIXING, PATCH, REPORT, Reduction
from mincontext_core.artifacts.report import render_report
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.writing import write_file


def save(reduction: Reduction, results: Path) -> None:
    """The folder also gets the report and a copy of the package."""
    folder = results / reduction.result.id
    contents = {
        # The folder holds the whole trace, which should not be committed by accident.
        ".gitignore": b"*\n",
        "trace.json": to_file_bytes(reduction.subject.trace.as_json()),
        "run.json": to_file_bytes(reduction.record.as_json()),
    }
    if fixing := reduction.fixing:
        contents[FIXING] = to_file_bytes(fixing.as_json())
        contents |= {PATCH: to_file_bytes(fixing.patch.as_json())} if fixing.patch else {}
    if cxs := reduction.cxs:
        contents |= {
            "manifest.json": to_file_bytes(cxs.manifest.as_json()),
            "interventions.json": to_file_bytes([i.as_json() for i in cxs.manifest.interventions]),
            "trials.jsonl": json_lines(cxs.trials),
            "outcomes.jsonl": json_lines(cxs.outcomes),
        }
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder / PATCH).unlink(missing_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    reduction.package.write(folder / "reproducer")
    reduction.report = folder / REPORT
    write_file(reduction.report, render_report(reduction).encode())


class UnsavedError(InputError):
    """A file could not be written. What was paid for comes with the error."""

    def __init__(self, cause: InputError, package: Package) -> None:
        super().__init__(cause, f" The result was not saved in full. {package.result.headline()}")
        self.package = package


@contextmanager
def keeping(package: Package) -> Iterator[None]:
    """Around the writing of a finding, so that a full disk does not hide it."""
    try:
        yield
    except InputError as error:
        raise UnsavedError(error, package) from None
