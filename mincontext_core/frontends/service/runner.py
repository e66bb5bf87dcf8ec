"""Runs a job's steps under a lease, and turns whatever goes wrong into an outcome."""

import threading
import time
from collections.abc import Callable
from typing import Literal

import sqlalchemy as sa

from mincontext_core.base.errors import (
    BudgetError,
    EndpointError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.frontends.service.answer import Answer
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.job import JobOutcome
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.steps import Steps
from mincontext_core.frontends.service.store import Store
from mincontext_core.frontends.service.wording import for_operator, for_reviewer
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.feedback import NoPredicateError

StepName = Literal["fetch", "reduce", "answer"]

_MOST_INTERRUPTIONS = 5
_DATABASE_PAUSE_SECONDS = 2
_OUTCOMES: dict[type[MincontextError], JobOutcome] = {
    NoPredicateError: "needs_predicate",
    NotReproducedError: "not_reproduced",
    BudgetError: "over_budget",
    EndpointError: "unavailable",
    MincontextError: "error",
}


class Runner:
    def __init__(self, store: Store, config: Config, flags: Connection) -> None:
        self._store, steps = store, Steps(config, flags)
        self._steps: dict[StepName, Callable[[Lease], None]] = {
            "fetch": steps.fetch,
            "reduce": steps.reduce,
            "answer": lambda lease: Answer(lease, config).give(),
        }
        self._leases: set[Lease] = set()
        self._stopping, self._grace_seconds = False, config.grace_seconds

    def run(self, step: StepName, job_id: str, attempt: int) -> None:
        """Never raises, since DBOS would end the workflow and leave the job without an answer."""
        while not self._stopping:
            try:
                self._run(step, job_id, attempt)
            except (sa.exc.OperationalError, sa.exc.InterfaceError):
                log.warning("Job %s is waiting for the database.", job_id)
                time.sleep(_DATABASE_PAUSE_SECONDS)
            else:
                break
        if self._stopping:
            # The step must not count as done: the next worker starts it again.
            threading.Event().wait()

    def _run(self, step: StepName, job_id: str, attempt: int) -> None:
        lease = Lease.take(self._store, job_id, attempt)
        if lease is None:
            return
        self._leases.add(lease)
        try:
            if lease.job.interruptions > _MOST_INTERRUPTIONS and step != "answer":
                lease.conclude("error", "A worker died again and again while it ran this job.")
            elif not self._stopping:
                self._attempt(step, lease)
            lease.release()
            self._store.index(job_id)
        finally:
            self._leases.discard(lease)

    def _attempt(self, step: StepName, lease: Lease) -> None:
        try:
            self._steps[step](lease)
        except (sa.exc.OperationalError, sa.exc.InterfaceError):
            raise
        except MincontextError as error:
            if not self._stopping:
                outcome = next(name for kind, name in _OUTCOMES.items() if isinstance(error, kind))
                lease.conclude(outcome, for_reviewer(error))
                if settings := for_operator(error):
                    log.warning("Job %s advises to check: %s.", lease.job.id, ", ".join(settings))
        except Exception as error:
            log.exception("Job %s met a fault in its %s step.", lease.job.id, step)
            kind = type(error).__name__
            lease.conclude("error", f"mincontext met a fault ({kind}). The log says where.")
            if step == "answer":
                lease.update(status="failed", finished_at=time.time())

    def notice_cancellations(self) -> None:
        """A call checks by itself before it is sent. This ends a wait for a rate limit too."""
        for lease in list(self._leases):
            lease.check()

    def stop(self) -> None:
        """Start no more calls, and give those in flight time to be stored."""
        self._stopping = True
        for lease in list(self._leases):
            lease.revoked.set()
        log.info("The worker is stopping.")
        deadline = time.monotonic() + self._grace_seconds
        while self._leases and time.monotonic() < deadline:
            time.sleep(0.05)
        for lease in list(self._leases):
            lease.release()
