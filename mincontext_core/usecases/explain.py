"""The control experiment: does removing the cause cure the original context?"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mincontext_core.artifacts.package import Package, as_stated
from mincontext_core.artifacts.record import Reduction, results_of
from mincontext_core.artifacts.result import (
    Control,
    Controls,
    Explanation,
    OtherCause,
    Result,
)
from mincontext_core.artifacts.saving import amend, changed_package, publish
from mincontext_core.base.display import counted
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.candidates import Candidates
from mincontext_core.experiments.doubts import about_the_cache, doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.cost import Cost
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.search.control import control, other_causes
from mincontext_core.search.forecast import forecast
from mincontext_core.search.found import stop_reason
from mincontext_core.search.problem import Cut
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.pricing import Pricing, Quote, sampling, together
from mincontext_core.usecases.reduction.assembly import assemble
from mincontext_core.usecases.reduction.cautions import reason_for
from mincontext_core.usecases.reduction.course import Course
from mincontext_core.usecases.requests import ExplainRequest

_CONTROL = ((15, 1, 3), (0, 0, 0), (50, 1, 7))
"""The samples, prompts and waits for each request that is compared. They may all be stored."""


@dataclass(frozen=True)
class Explained:
    explanation: Explanation
    reduction: Reduction
    """Its package holds the controls."""
    others: list[Package]
    """Those of `explanation.other_causes`."""
    cost: Cost
    stopped_by: BaseException | None


def explain(request: ExplainRequest, session: Session, listener: Listener = QUIET) -> Explained:
    reduction, predicate, folder, results = _open(request, session.connection)
    ledger = Ledger(session)
    strict = Experiment(reduction.subject, ledger, predicate, needs_answers=True)
    controls, stop = _controls(strict, reduction.result, listener)
    proofs = [trial.as_proof_of_a_fix() for trial in strict.trials.all()]
    for doubt in (*doubts(proofs, strict.subject), *about_the_cache(ledger)):
        listener.warn(doubt)
    others, causes = list[Reduction](), []
    if stop:
        reduction.package = changed_package(reduction.package, {"controls": controls})
    else:
        amend(reduction, results, folder, listener.warn, controls=controls)
    if request.all_causes and not stop:
        experiment = Experiment(reduction.subject, ledger, predicate)
        others, stop = _further_causes(experiment, reduction.result, listener)
    for other in others:
        beside = _beside(folder.resolve(), other.package) if folder else None
        publish(other, beside, results, listener.warn)
        causes.append(OtherCause(package=str(other.folder), result=other.result))
    why = stop_reason(stop) if stop else None
    explanation = Explanation(**dict(controls), other_causes=causes, stopped_early=why)
    return Explained(explanation, reduction, [o.package for o in others], ledger.account.cost, stop)


def quote_explain(request: ExplainRequest, connection: Connection) -> Quote:
    """With `all_causes`, it allows for the search for one more."""
    reduction, predicate, _, _ = _open(request, connection)
    subject, result = reduction.subject, reduction.result
    pricing = Pricing(subject, predicate, connection, reduced=result, size=result.before)
    prompts = len(result.cause) + (2 if len(result.cause) > 1 else 1)
    parts = [sampling(pricing.tokens, _CONTROL)] * prompts
    if request.all_causes:
        parts.append(forecast(Candidates(subject, predicate), result.settings))
    return pricing.quote(together(*parts))


def _open(
    request: ExplainRequest, connection: Connection
) -> tuple[Reduction, Predicate, Path | None, Path]:
    given = request.package
    package = Package.of(given)
    folder = given if isinstance(given, Path) and given.is_dir() else None
    results = request.results or results_of(package)
    reduction = Reduction.open(package, results, connection.api, connection.model, request.params)
    predicate = parse_predicate(
        as_stated(reduction.package.predicate), allow_script=request.allow_script
    )
    return reduction, predicate, folder, results


def _controls(
    experiment: Experiment, result: Result, listener: Listener
) -> tuple[Controls, BaseException | None]:
    """The original's rate without each passage of the cause, and what ended the sampling early."""
    course = Course(experiment, listener, result.settings)
    outcome = control(experiment, _groups(experiment, result), course)
    if outcome.stopped_by and not outcome.original.samples:
        raise outcome.stopped_by
    ids = [passage.id for passage in result.cause]
    named = zip([*([each] for each in ids), ids], outcome.each, strict=False)
    controls = Controls(
        model=experiment.subject.model,
        original=outcome.original,
        removals=[Control(without=ids, rate=one.rate, verdict=one.verdict) for ids, one in named],
        cost=experiment.ledger.account.cost,
    )
    return controls, outcome.stopped_by


def _further_causes(
    experiment: Experiment, result: Result, listener: Listener
) -> tuple[list[Reduction], BaseException | None]:
    """A reduction for each further independent cause, and what ended the search early."""
    course, reductions = Course(experiment, listener, result.settings), list[Reduction]()
    for found in other_causes(experiment, result.settings, _groups(experiment, result), course):
        if found.status != "reduced":
            reason = reason_for(found) or "What is left fails with all context removed."
            listener.remark(Message("The search for other causes ended. ", reason))
            return reductions, found.stopped_by
        reductions.append(
            assemble(experiment, result.settings, found, course.points, one_sided=True)
        )
        course.points = []
    listener.remark(f"Found {counted(len(reductions), 'other cause')}.")
    return reductions, None


def _beside(folder: Path, package: Package) -> Path:
    """The first of FOLDER-2, FOLDER-3 ... that is free, or that holds this same reproducer."""

    def is_free(place: Path) -> bool:
        with suppress(InputError):
            return Package.read(place).fingerprint == package.fingerprint
        return not place.exists()

    return next(filter(is_free, (folder.with_name(f"{folder.name}-{n}") for n in count(2))))


def _groups(experiment: Experiment, result: Result) -> list[Cut]:
    """By id, or by text where another release or API numbers the passages differently."""
    if result.regression and result.regression.blamed and not result.cause:
        raise InputError(
            f"{result.headline()} That is no passage which could be removed. "
            "`mincontext fix` tests undoing the change."
        )
    if result.status != "reduced" or not result.cause:
        raise InputError(f"There is no cause to explain. {result.headline()}")
    tree = experiment.subject.tree
    groups: list[Cut] = []
    for passage in result.cause:
        node = tree.find(passage.id)
        if not (node and passage.text in node.text):
            node = next(iter(tree.holding(passage.text)), node)
        if node is None:
            raise InputError(f"The passage {passage.id} is not in this trace. Reduce it again.")
        groups.append(frozenset({node}))
    return groups
