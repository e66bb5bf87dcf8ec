"""Finding a change that fixes the original request, or testing the user's own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mincontext_core.apis.tokens import estimate_prompt
from mincontext_core.artifacts.exporter import export_target
from mincontext_core.artifacts.finding import not_passable
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package, as_stated
from mincontext_core.artifacts.record import PATCH, Reduction, results_of
from mincontext_core.artifacts.saving import amend, changed_package, keeping
from mincontext_core.artifacts.sharing import without_credentials
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.notices import Notice
from mincontext_core.base.writing import OutputFile
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.diff import diff_of, is_unedited
from mincontext_core.patches.patch import SetParameter
from mincontext_core.patches.repository import Repository
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.listing import calls_in
from mincontext_core.trace.loading import load_trace
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.fixing.finder import FixFinder, confirmed
from mincontext_core.usecases.fixing.passable import Amendment, passing_replies, with_good_reply
from mincontext_core.usecases.fixing.sharing import shareable
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.pricing import Pricing, Quote, fix_work, sampling, together
from mincontext_core.usecases.requests import FixRequest

_PROTECTING = ((12, 2, 3), (0, 0, 0), (54, 3, 8))
"""The samples, prompts and waits for a protected trace. A patch may not touch it."""


@dataclass(frozen=True)
class Fixed:
    fixing: Fixing
    reduction: Reduction
    """Its package says what passed."""
    patch_file: Path | None
    diff_file: Path | None
    stopped_by: BaseException | None


def fix(request: FixRequest, session: Session, listener: Listener = QUIET) -> Fixed:
    """Raises NotReproducedError if the original no longer fails. A stopped run returns."""
    reduction, results = _open(request, session.connection)
    export_target(request.export, reduction.subject.trace.source)  # A bad one must cost nothing.
    predicate, ledger = _predicate(request, reduction), Ledger(session, proof=True)
    own = None if request.patch is None else Patch.of(request.patch)
    output = _output(request.output, results, own) if request.output else None
    # A reduction that is handed over as it is comes from the service, which has no user's files.
    repository = (
        Repository.of(request.source, reduction.subject.question)
        if results or request.source
        else None
    )
    diff = _diff_output(request.diff, repository) if request.diff else None
    protected = list(_protected(request))
    finder = FixFinder(
        reduction, predicate, ledger, protected, listener, repository, request.max_rate
    )
    only_confirms = _only_confirms(request, own, reduction, {name for name, _ in protected})
    fixing = confirmed(reduction, predicate, ledger) if only_confirms else None
    fixing = fixing or finder.run(own, request.fix_model)
    if repository and fixing.winner:
        found = repository.lines(change.before for change in fixing.winner.changes)
        fixing.places = list(dict.fromkeys(line for lines in found.values() for line in lines))
    hunks = _hunks(fixing, reduction, repository) if diff and repository else None
    for warning in fixing.warnings:
        listener.warn(warning)
    amendment = _amendment(fixing, request, reduction, predicate, ledger)
    fixing.cost = ledger.account.cost
    _put_on_record(fixing, request, reduction, amendment, results, listener)
    if amendment.fields and (lack := not_passable(reduction.result)):
        listener.warn(lack)
    patch_file = results / reduction.result.id / PATCH if results and fixing.patch else None
    with keeping(reduction.package):
        if fixing.patch and output and _write_patch(fixing.patch, output, listener):
            patch_file = output.path
        if diff and hunks:
            diff.write(hunks.encode())
        elif diff and fixing.status != "stopped":
            diff.remove()  # The diff of an earlier run would be taken for this one's.
    diff_file = diff.path if diff and hunks else None
    return Fixed(fixing, reduction, patch_file, diff_file, finder.stopped_by)


def quote_fix(request: FixRequest, connection: Connection) -> Quote:
    reduction, _ = _open(request, connection)
    subject = reduction.subject
    patch = reduction.record.undo if request.patch is None else Patch.of(request.patch)
    predicate, result = _predicate(request, reduction), reduction.result
    pricing = Pricing(subject, predicate, connection, _model_of(patch), result, result.before)
    protected = [estimate_prompt(trace.request) for _, trace in _protected(request)]
    protecting = [sampling(tokens, _PROTECTING) for tokens in protected]
    has_cause = bool(result.cause) and request.patch is None
    work = fix_work(pricing.tokens, has_cause, request.max_rate)
    return pricing.quote(together(work, *protecting))


def _model_of(patch: Patch | None) -> str | None:
    settings = (edit for edit in patch.edits if isinstance(edit, SetParameter)) if patch else ()
    return next((str(edit.value) for edit in settings if edit.name == "model"), None)


def _amendment(
    fixing: Fixing, request: FixRequest, reduction: Reduction, predicate: Predicate, ledger: Ledger
) -> Amendment:
    """Once a patch has passed with a new good reply, the package's own test asks for it too."""
    is_new = request.good is not None and predicate.file().as_json() != reduction.package.predicate
    if fixing.status == "unconfirmed":
        fixing.passing_replies = passing_replies(reduction, predicate, ledger)
    elif fixing.status == "fixed" and is_new:
        replies = fixing.passing_replies or passing_replies(reduction, predicate, ledger)
        fixing.passing_replies = []
        return with_good_reply(reduction, predicate, replies, ledger)
    return Amendment()


def _put_on_record(
    fixing: Fixing,
    request: FixRequest,
    reduction: Reduction,
    amendment: Amendment,
    results: Path | None,
    listener: Listener,
) -> None:
    """A fix that passed stays on record until another one does, or until it is refuted."""
    record = reduction.fixing or reduction.result.fix
    earlier = record.patch if record else None
    changes = dict(amendment.fields)
    if fixing.winner or fixing.refutes(earlier):
        changes["fix"] = fixing.winner and shareable(fixing, fixing.winner, reduction)
    if changes or not earlier:
        reduction.fixing = fixing
    if results:
        folder = request.package if isinstance(request.package, Path) else None
        amend(reduction, results, folder, listener.warn, amendment.files, **changes)
    else:
        reduction.package = changed_package(reduction.package, changes, amendment.files)


def _open(request: FixRequest, connection: Connection) -> tuple[Reduction, Path | None]:
    given = request.package
    if isinstance(given, Reduction):
        return given, None
    package = Package.of(given)
    results = request.results or results_of(package)
    opened = Reduction.open(package, results, connection.api, connection.model, request.params)
    return opened, results


def _predicate(request: FixRequest, reduction: Reduction) -> Predicate:
    tests = as_stated(reduction.package.predicate)
    predicate = parse_predicate(tests, allow_script=request.allow_script)
    if request.good is None:
        return predicate
    return predicate.with_good_at_any_step(parse_predicate(request.good, allow_script=True))


def _only_confirms(
    request: FixRequest, own: Patch | None, reduction: Reduction, protected: set[str]
) -> bool:
    """Whether it asks for nothing that the run on record did not test."""
    earlier = reduction.fixing
    if not earlier or request.params or own not in (None, earlier.patch):
        return False
    return protected <= set(earlier.protected) and earlier.gone_below <= request.max_rate


def _protected(request: FixRequest) -> Iterator[tuple[str, Trace]]:
    """A file or folder may hold many."""
    for number, ref in enumerate(request.protect, 1):
        if isinstance(ref, str | Path):
            yield from ((call.id, call.load()) for call in calls_in(ref))
        else:
            trace = load_trace(ref)
            yield (trace.source and trace.source.call_id) or f"protected trace {number}", trace


def _output(path: Path, results: Path | None, own: Patch | None) -> OutputFile:
    """A patch is ours to replace only if `results` has it too. One written by hand is not."""
    kept = {file.read_bytes() for file in results.glob(f"*/{PATCH}")} if results else set()
    if own and path.is_file() and _is_same(own, path):
        kept.add(path.read_bytes())  # If it passes, it stays as it is.
    what = "a patch that fix wrote"
    return OutputFile(path, Setting("output"), what, lambda old: old in kept)


def _diff_output(path: Path, repository: Repository | None) -> OutputFile:
    if repository is None:
        raise InputError(
            "A diff needs your application's files, and this is no git work tree. ",
            advice("Name their folder with {source:DIR}."),
        )
    return OutputFile(path, Setting("diff"), "a diff as fix wrote it", is_unedited)


def _hunks(fixing: Fixing, reduction: Reduction, repository: Repository) -> str | None:
    """Where there is a patch and no diff, `fixing` gets the reason."""
    if not fixing.winner:
        return None
    trace = reduction.subject.trace
    tested = apply_patch(fixing.winner.patch, trace)
    hunks, obstacles = diff_of(tested.changes, repository, trace.request, tested.trace.request)
    if not hunks:
        fixing.no_diff = " ".join([*obstacles, "Make the change by hand."])
    return hunks


def _is_same(patch: Patch, path: Path) -> bool:
    with suppress(InputError):
        return Patch.of(path) == patch
    return False


def _write_patch(patch: Patch, output: OutputFile, listener: Listener) -> bool:
    if output.path.is_file() and _is_same(patch, output.path):
        return True
    if without_credentials(patch.as_json()) != patch.as_json():
        # Masked, it would match nothing.
        text = f"The patch seems to quote a credential, so it was not written to {output.path}."
        listener.warn(Notice(code="patch_withheld", text=text))
        output.remove()  # The patch of an earlier run would be taken for this one.
        return False
    output.write(to_file_bytes(patch.as_json()))
    return True
