"""Trying a project's known causes on a job's trace, which costs a fraction of a reduction."""

from mincontext_core.base.records import Json
from mincontext_core.experiments.pair_experiment import PairExperiment
from mincontext_core.frontends.service.causes import Causes
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.reduction.plan import make_plan
from mincontext_core.usecases.requests import ReduceRequest
from mincontext_core.usecases.triaging.known import KnownCause, try_cause


def needs_reduction(
    lease: Lease, causes: Causes, request: ReduceRequest, session: Session, listener: Listener
) -> bool:
    """False if a known cause explains the trace, or if the job now waits for its turn."""
    job, known = lease.job, causes.known()
    tried = dict(job.tried or {})
    untried = (
        {} if job.request.wants_own_search else {n: r for n, r in known.items() if n not in tried}
    )
    if untried:
        ledger = Ledger(session)
        plan = make_plan(request, session.connection, listener, ledger)
        experiment = PairExperiment(next(plan.subjects), ledger, plan.predicate)
    for name, result in untried.items():
        cause = KnownCause.of(result)
        outcome = cause and try_cause(experiment, cause, causes.history(name, cause))
        if not outcome:
            continue
        tried[name], evidence = outcome
        if tried[name] == "explains":
            found: Json = {
                "cause": name,
                "evidence": evidence.as_json(),
                "result": result.as_json(),
            }
            lease.update(tried=tried, is_added=True, **found)
            return False
        lease.update(tried=tried)
        if tried[name] == "not_reproduced":
            return True  # The reduction says what the model said instead.
    return causes.take_turn(set(known), may_wait=job.request.is_scheduled)
