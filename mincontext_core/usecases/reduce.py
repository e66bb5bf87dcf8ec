"""Finding the cause of a failing call, and writing its reproducer."""

from mincontext_core.artifacts.package import check_destination
from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.saving import changed_package, keeping, publish
from mincontext_core.base.notices import Notice
from mincontext_core.experiments.doubts import about_the_cache
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.patches.repository import Repository
from mincontext_core.sampling.cassette import check_cassette_destination, write_cassette
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.reduction.agent_runs import first_bad
from mincontext_core.usecases.reduction.plan import announce, make_plan
from mincontext_core.usecases.reduction.regression import reduce_against
from mincontext_core.usecases.reduction.searching import run_reduction
from mincontext_core.usecases.requests import ReduceRequest


def reduce(request: ReduceRequest, session: Session, listener: Listener = QUIET) -> Reduction:
    """Raises NotReproducedError if the full context does not fail. A stopped search returns."""
    ledger = Ledger(session)
    plan = make_plan(request, session.connection, listener, ledger)
    if request.out:
        check_destination(request.out, request.results)
    # The service writes no package, and its working directory is not the user's repository.
    has_files = request.out or request.source_dir
    repository = Repository.of(request.source_dir) if has_files else None
    if request.record:
        check_cassette_destination(request.record)
    try:
        experiments = (Experiment(subject, ledger, plan.predicate) for subject in plan.subjects)
        experiment = first_bad(experiments, plan.count, request.settings, listener.remark)
        announce(experiment.subject, listener)
        if plan.good:
            reduction = reduce_against(experiment, plan, request.settings, listener)
        else:
            reduction = run_reduction(
                experiment, request.settings, listener, plan.one_sided, plan.run
            )
    except BaseException:
        if request.record:
            write_cassette(request.record, ledger.replies(), overwrite=False)
        raise
    if repository:
        repository.question = reduction.subject.question
        reduction.lines = repository.lines(passage.text for passage in reduction.result.cause)
    if plan.complaint:
        reduction.package = changed_package(reduction.package, {"complaint": plan.complaint})
    # The warnings about the request were told before the search.
    untold = [each for each in reduction.warnings if each.code not in ("request", "instead")]
    for warning in [*untold, *map(Notice.of, about_the_cache(ledger))]:
        listener.warn(warning)
    publish(reduction, request.out, request.results, listener.warn, request.allow_secrets)
    if request.record:
        with keeping(reduction.package):
            is_finding = reduction.result.status == "reduced"
            write_cassette(request.record, ledger.replies(), overwrite=is_finding)
    return reduction
