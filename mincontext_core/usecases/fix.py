"""Finding a change that fixes the original request, or testing the user's own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import SkipValidation

from mincontext_core.artifacts.contents import with_result
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import PATCH, Reduction, results_of
from mincontext_core.artifacts.saving import save
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.records import Json
from mincontext_core.base.writing import check_folder, write_file
from mincontext_core.patches import Patch
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.listing import calls_in
from mincontext_core.trace.loading import Ref, load_trace
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.fixing.finding import FixFinder
from mincontext_core.usecases.fixing.sharing import shareable
from mincontext_core.usecases.interface import QUIET, Listener, UseCaseRequest
from mincontext_core.usecases.reduction.plan import export_target


class FixRequest(UseCaseRequest):
    package: Package | Path | Reduction
    """A folder gets the fix written into it. A Reduction needs no results, and none are written."""
    results: Path | None = None
    patch: SkipValidation[Patch | Json | str | Path | None] = None
    """The user's own. It is then the only one that is tried."""
    protect: SkipValidation[tuple[Ref, ...]] = ()
    fix_model: str | None = None
    params: Json | None = None
    output: Path | None = None
    export: str | None = None
    """Where the front end will export the result. It is checked before anything is spent."""
    allow_script: bool = False


@dataclass(frozen=True)
class Fixed:
    fixing: Fixing
    reduction: Reduction
    """Its package says what holds."""
    patch_file: Path | None
    stopped_by: BaseException | None


def fix(request: FixRequest, session: Session, listener: Listener = QUIET) -> Fixed:
    """Raises NotReproducedError if the original no longer fails. A stopped run returns."""
    reduction, results = _open(request, session)
    reduction.export_target = export_target(request.export, reduction.subject.trace)
    predicate = parse_predicate(reduction.package.predicate, allow_script=request.allow_script)
    own = None if request.patch is None else Patch.of(request.patch)
    _check_output(request.output)
    finder = FixFinder(
        reduction, predicate, Ledger(session, proof=True), list(_protected(request)), listener
    )
    fixing = finder.run(own, request.fix_model)
    for warning in fixing.warnings:
        listener.warn(warning)
    # A fix that held stays on record until another one does, or until it is refuted.
    record = reduction.fixing or reduction.result.fix
    earlier = record.patch if record else None
    is_news = bool(fixing.winner) or fixing.refutes(earlier)
    if is_news or not earlier:
        reduction.fixing = fixing
    if is_news:
        shared = fixing.winner and shareable(fixing, fixing.winner, reduction)
        fixed = reduction.result.model_copy(update={"fix": shared})
        reduction.package = with_result(reduction.package, fixed)
    patch_file = None
    if results:
        save(reduction, results)
        patch_file = results / reduction.result.id / PATCH if fixing.patch else None
    if fixing.patch and request.output:
        write_file(patch_file := request.output, to_file_bytes(fixing.patch.as_json()))
    if is_news and isinstance(request.package, Path) and request.package.is_dir():
        reduction.package.write(request.package)
    return Fixed(fixing, reduction, patch_file, finder.stopped_by)


def _open(request: FixRequest, session: Session) -> tuple[Reduction, Path | None]:
    given, connection = request.package, session.connection
    if isinstance(given, Reduction):
        return given, None
    package = Package.of(given)
    results = request.results or results_of(package, given if isinstance(given, Path) else None)
    opened = Reduction.open(package, results, connection.api, connection.model, request.params)
    return opened, results


def _protected(request: FixRequest) -> Iterator[tuple[str, Trace]]:
    """A file or folder may hold many."""
    for number, ref in enumerate(request.protect, 1):
        if isinstance(ref, str | Path):
            yield from ((call.id, call.load()) for call in calls_in(ref))
        else:
            trace = load_trace(ref)
            yield (trace.source and trace.source.call_id) or f"protected trace {number}", trace


def _check_output(path: Path | None) -> None:
    if path is None:
        return
    check_folder(path.parent, Setting("output"))
    with suppress(InputError):
        if not path.exists() or Patch.of(path):
            return
    raise InputError(
        path, advice(" is not a patch, so it is not replaced. Choose another {output}.")
    )
