"""Writing a run: all of it to its private folder, and only a finding to where it is shared."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mincontext_core.artifacts.contents import json_lines, with_result
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package, check_destination, files_in
from mincontext_core.artifacts.record import FIXING, PACKAGE, PATCH, REPORT, RESULTS, Reduction
from mincontext_core.artifacts.report import render_report
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sharing import (
    find_credentials,
    masking_of,
    shareable,
    without_credentials,
)
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.jsontext import digest, to_file_bytes
from mincontext_core.base.notices import Notice
from mincontext_core.base.writing import failing_as_input, locked, write_file

_THE_TEST = ("request.json", "predicate.json")
Tell = Callable[[Notice], None]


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
    except UnsavedError:
        raise
    except InputError as error:
        raise UnsavedError(error, package) from None


def publish(
    reduction: Reduction, out: Path | None, results: Path | None, tell: Tell, as_it_is: bool = False
) -> None:
    """An unfinished run still has most of the prompt, so its package never goes to `out`."""
    is_finding = reduction.result.is_finished
    with keeping(reduction.package):
        if results or (out and not is_finding):
            save(reduction, results or RESULTS)
        if out and is_finding:
            package = reduction.package if as_it_is else shareable(reduction.package)
            place(package, out, results or RESULTS, tell)
            reduction.folder = out
            if masking := masking_of(package):
                tell(masking)


def place(package: Package, folder: Path, results: Path, tell: Tell) -> None:
    """Write a package. One that is there already, with any edits, is first kept in `results`."""
    with locked(folder), failing_as_input(folder):
        check_destination(folder)
        old = files_in(folder) if folder.is_dir() else {}
        if old and old != package.files:
            kept, was_on_record = _put_aside(old, results)
            text = f"Replacing the package in {folder}. The earlier one is now in {kept}."
            if not was_on_record or any(old.get(name) != package.files[name] for name in _THE_TEST):
                tell(Notice(code="replaced", text=text, values={"kept": str(kept)}))
        package.write(folder)


def _put_aside(files: dict[str, bytes], results: Path) -> tuple[Path, bool]:
    """Returns the folder that has these files, and whether it had them before. An unedited
    package is already in the record of its run."""
    run = "damaged"
    with suppress(InputError):
        run = Package(files).result.id
    names = (PACKAGE if number == 1 else f"{PACKAGE}-{number}" for number in count(1))
    with locked(results / run):
        _make_private(results / run)
        folders = (results / run / name for name in names)
        kept = next(each for each in folders if not each.exists() or files_in(each) == files)
        was_there = kept.exists()
        for name, content in files.items():
            write_file(kept / name, content)
    return kept, was_there


def keep_copy(what: str, name: str, content: bytes, results: Path = RESULTS) -> Notice:
    """Keep what a person may have edited, before it is replaced. The notice says where it is."""
    folder = results / "replaced"
    _make_private(folder)
    copy = folder / f"{digest(content.hex())[:8]}-{name}"
    write_file(copy, content)
    text = f"Replacing {what}, which may have edits of yours. The earlier one is now in {copy}."
    return Notice(code="replaced", text=text, values={"kept": str(copy)})


def save(reduction: Reduction, results: Path) -> None:
    """A new run's private folder, with the report and the package as it is."""
    folder = results / reduction.result.id
    contents = {
        "trace.json": to_file_bytes(reduction.subject.trace.as_json()),
        "run.json": to_file_bytes(reduction.record.as_json()),
    }
    if cxs := reduction.cxs:
        contents |= {
            "manifest.json": to_file_bytes(cxs.manifest.as_json()),
            "interventions.json": to_file_bytes([i.as_json() for i in cxs.manifest.interventions]),
            "trials.jsonl": json_lines(cxs.trials),
            "outcomes.jsonl": json_lines(cxs.outcomes),
        }
    _make_private(folder)
    for name, content in contents.items():
        write_file(folder / name, content)
    reduction.package.write(folder / PACKAGE)
    reduction.folder, reduction.report = folder / PACKAGE, folder / REPORT
    write_file(reduction.report, render_report(reduction).encode())


def amend(
    reduction: Reduction,
    results: Path,
    folder: Path | None,
    tell: Tell,
    files: Mapping[str, bytes] = {},
    **changes: object,
) -> None:
    """Add to a saved run what `fix` or `explain` found. The recorded trace is never rewritten.

    `folder` is where the user keeps its package.
    """
    run = results / reduction.result.id
    reduction.package = changed_package(reduction.package, changes, files)
    with keeping(reduction.package):
        for each in filter(None, [run / PACKAGE, folder] if changes else []):
            _amend_package(each, reduction.result.id, changes, files)
        with locked(run), failing_as_input(run):
            if reduction.fixing:
                _write_fixing(reduction.fixing, run, tell)
            write_file(run / REPORT, render_report(reduction).encode())


def _write_fixing(fixing: Fixing, run: Path, tell: Tell) -> None:
    """The user is shown the patch's path, and may have edited it there to test a variant."""
    record, patch = run / FIXING, run / PATCH
    if patch.is_file():
        earlier = Fixing.parse(read_json(record), str(record)) if record.is_file() else None
        if not earlier or patch.read_bytes() != _patch_file(earlier):
            tell(keep_copy(str(patch), PATCH, patch.read_bytes(), run.parent))
    write_file(record, to_file_bytes(fixing.as_json()))
    if content := _patch_file(fixing):
        write_file(patch, content)
    else:
        patch.unlink(missing_ok=True)


def _patch_file(fixing: Fixing) -> bytes | None:
    return to_file_bytes(fixing.patch.as_json()) if fixing.patch else None


def _amend_package(
    folder: Path, run: str, changes: dict[str, object], files: Mapping[str, bytes]
) -> None:
    """It is read again, since a person or another run may have changed it meanwhile."""
    with locked(folder):
        if not folder.is_dir() or (old := Package.read(folder)).result.id != run:
            return
        new = changed_package(old, changes, files)
        # The credentials that it has already are there with the user's consent.
        allowed = {each.value for each in find_credentials(old)}
        if added := [each.value for each in find_credentials(new) if each.value not in allowed]:
            clean = without_credentials(new.result.as_json(), added)
            new = with_result(old, Result.model_validate(clean))
        for name in (*files, "result.json", "README.md"):
            if name in new.files:
                write_file(folder / name, new.files[name])
            else:
                (folder / name).unlink(missing_ok=True)


def changed_package(
    package: Package, changes: dict[str, object], files: Mapping[str, bytes] = {}
) -> Package:
    """`changes` are fields of the result. Of the new `files`, an empty one is left out."""
    if files:
        kept = {
            name: content
            for name, content in {**package.files, **files}.items()
            if content or name not in files
        }
        package = Package(kept, package.origin)
    return with_result(package, package.result.model_copy(update=changes)) if changes else package


def _make_private(folder: Path) -> None:
    """The folder holds the whole trace, which should not be committed by accident."""
    with failing_as_input(folder):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_file(folder / ".gitignore", b"*\n")
