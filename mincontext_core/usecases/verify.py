"""Verifying packages, or every item of a dataset."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from mincontext_core.artifacts.exporter import DatasetItem, Destination, open_platform
from mincontext_core.artifacts.finding import not_passable
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.files import read_text
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.search.comparisons import Gone
from mincontext_core.search.found import stop_reason
from mincontext_core.trace.loading import load_trace
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.pricing import Pricing, Quote, sampling, total
from mincontext_core.usecases.requests import VerifyRequest
from mincontext_core.usecases.verification.application import load_app
from mincontext_core.usecases.verification.replacements import Replacements
from mincontext_core.usecases.verification.rerun import Rerun, lowest_rate, verdict_on_stop
from mincontext_core.usecases.verification.verdicts import Verdict, Verification, Verified

_Stop = BaseException | None
_TO_FAIL_AGAIN = 6
"""The usual samples of a package that still fails."""
_OUTAGES_IN_A_ROW = 3
"""One outage may concern only that item's model. After so many, the rest are not tried."""
_ONLY_THE_RECORD = Message(
    "This ran the recorded request, which no fix in your code changes. ",
    advice("To test today's, give it with {request}, or the function that builds it with {app}. "),
    "An exported test has that function as APP.",
)


def verify(request: VerifyRequest, session: Session, listener: Listener = QUIET) -> Verification:
    # The cache is not used, since the model behind a name may have changed.
    ledger = Ledger(session, cached=False)
    changes, (ours, skipped) = _replacements(request), _items(request)
    run = partial(_run, request, ledger, changes)
    if request.package and len(ours) == 1:
        verified, stop = run(ours[0])
        items = [verified]
    else:
        estimate = _quote(request, ours, changes, session.connection)
        session.budget.expect(estimate.calls.high, estimate.usd.high if estimate.usd else None)
        items, stop = _run_all(ours, run, listener)
    for warning in dict.fromkeys(text for item in items for text in item.warnings):
        listener.warn(warning)
    return Verification(
        expect=request.expect,
        passed={item.verdict for item in items if not item.skipped} == {request.expect},
        items=items,
        skipped=skipped,
        interrupted=isinstance(stop, KeyboardInterrupt),
        cost=ledger.account.cost,
    )


def quote_verify(request: VerifyRequest, connection: Connection) -> Quote:
    ours, _ = _items(request)
    if not any(item.package for item in ours):
        raise InputError(ours[0].problem)
    return _quote(request, ours, _replacements(request), connection)


def _quote(
    request: VerifyRequest, items: list[DatasetItem], changes: Replacements, connection: Connection
) -> Quote:
    """An item that cannot be run costs nothing. The application's own code is not called."""
    quotes = []
    for package in (item.package for item in items if item.package):
        with suppress(InputError):
            result = package.result
            trace, _ = replace(changes, app=None).applied_to(package)
            subject = Subject(trace, api=connection.api, model=connection.model, turns=result.turns)
            predicate = parse_predicate(package.predicate, allow_script=request.allow_script)
            is_reproducer = trace.request == package.request
            size = result.after if is_reproducer else None
            pricing = Pricing(subject, predicate, connection, reduced=result, size=size)
            clean = Gone(lowest_rate(result), request.max_rate).clean_samples()
            usual = clean if request.expect == "fixed" else _TO_FAIL_AGAIN
            counts = [request.trials or count for count in (usual, 4, 3 * clean)]
            tokens = result.before.tokens if changes.app else pricing.tokens
            cases = [(count, 1, 1 + count / connection.concurrency) for count in counts]
            quotes.append(pricing.quote(sampling(tokens, cases)))
    return Quote(
        **dict(total(quotes)),
        model=", ".join(dict.fromkeys(each.model for each in quotes)),
        units=sum(each.units for each in quotes),
        context_tokens=sum(each.context_tokens for each in quotes),
    )


def _items(request: VerifyRequest) -> tuple[list[DatasetItem], int]:
    package, platform = request.package, request.platform
    if bool(package) == bool(platform) or (request.dataset and not platform):
        raise InputError(advice("Give either a PACKAGE, or {from:PLATFORM} with {dataset:NAME}."))
    if package:
        return _packages(package if isinstance(package, list) else [package]), 0
    return _our_items(str(platform), request.dataset or Destination.dataset)


def _replacements(request: VerifyRequest) -> Replacements:
    if request.request is not None and request.app:
        raise InputError(advice("Give {request} or {app}, not both."))
    return Replacements(
        system=read_text(request.system) if isinstance(request.system, Path) else request.system,
        tools=request.tools,
        params=request.params or None,
        request=None if request.request is None else load_trace(request.request),
        app=load_app(request.app) if isinstance(request.app, str) else request.app,
        patch=None if request.patch is None else Patch.of(request.patch),
    )


def _packages(given: Sequence[Package | Path]) -> list[DatasetItem]:
    """One that cannot be read does not stop the others."""
    items = []
    for each in (found for one in given for found in _below(one)):
        try:
            package = Package.of(each)
            items.append(DatasetItem(package.origin, None, package))
        except InputError as error:
            items.append(DatasetItem(str(each), None, None, error.message))
    return items


def _below(given: Package | Path) -> Sequence[Package | Path]:
    """A folder that is no package stands for those in it, without the copies in private results."""
    if isinstance(given, Package) or not given.is_dir() or (given / "result.json").exists():
        return [given]
    folders = [file.parent for file in given.rglob("result.json")]
    shared = [
        f
        for f in folders
        if (f / "predicate.json").exists() and not (f.parent / "run.json").exists()
    ]
    return sorted([*shared, *given.glob("*.zip")]) or [given]


def _our_items(platform: str, dataset: str) -> tuple[list[DatasetItem], int]:
    """The items that mincontext made, and the number of the others."""
    everything = list(open_platform(platform, "verify").items(dataset))
    if ours := [item for item in everything if item.package or item.problem]:
        return ours, len(everything) - len(ours)
    raise InputError(
        f"The dataset {dataset!r} has no item made by mincontext, so nothing was verified."
    )


def _run_all(
    items: list[DatasetItem], run: Callable[[DatasetItem], tuple[Verified, _Stop]], to: Listener
) -> tuple[list[Verified], _Stop]:
    done: list[Verified] = []
    ended_by, outages = None, 0
    for item in items:
        if ended_by:
            detail = Message("Not run. ", stop_reason(ended_by))
            done.append(_unsampled(item, verdict_on_stop(ended_by), detail))
            continue
        try:
            verified, stop = run(item)
        except InputError as error:
            verified, stop = _unsampled(item, "invalid", error.message), None
        outages = outages + 1 if isinstance(stop, EndpointError) else 0
        ended_by = stop if outages in (0, _OUTAGES_IN_A_ROW) else None
        done.append(verified)
        to.item_done(verified.name, verified.verdict)
    return done, ended_by


def _run(
    request: VerifyRequest, ledger: Ledger, changes: Replacements, item: DatasetItem
) -> tuple[Verified, _Stop]:
    if item.package is None:
        raise InputError(item.problem)
    rerun = Rerun(item.package, ledger, changes, request.allow_script, request.max_rate)
    verdict, detail = rerun.judge(request.trials)
    good, result = rerun.predicate.good, item.package.result
    is_unfixed = request.expect == "fixed" and verdict != "fixed"
    # The application's own request may have what the package lacks.
    lack = not_passable(result) if is_unfixed and not changes.is_full else None
    # An exported test of the recorded request counts only once something has passed it.
    is_as_recorded = changes == Replacements(params=changes.params)
    record_fails = is_unfixed and is_as_recorded and verdict in ("fails", "lowered", "not_good")
    skipped = item.skip if record_fails else None
    doubts = [lack.message] if lack and not skipped else []
    is_unchanged = changes == Replacements() and rerun.subject.model == result.model
    if record_fails and is_unchanged and not skipped:
        doubts.append(_ONLY_THE_RECORD)
    verified = Verified(
        name=item.id,
        url=item.url,
        verdict=verdict,
        detail=detail,
        failure=rerun.predicate.in_words(),
        model=rerun.subject.model,
        before=result.original_rate if changes.is_full else result.rate,
        after=rerun.rate if rerun.trials else None,
        good=good.in_words() if good else None,
        good_after=rerun.good_rate,
        reply=rerun.telling_reply(),
        skipped=skipped,
        warnings=[*rerun.subject.trace.warnings, *rerun.subject.warnings, *doubts],
    )
    return verified, rerun.stopped_by


def _unsampled(item: DatasetItem, verdict: Verdict, detail: str) -> Verified:
    return Verified(name=item.id, url=item.url, verdict=verdict, detail=detail)
