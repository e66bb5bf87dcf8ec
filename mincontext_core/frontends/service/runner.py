"""Runs a job's steps under a lease, and turns whatever goes wrong into an outcome."""

import threading
import time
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
from mincontext_core.frontends.service.database import jobs
from mincontext_core.frontends.service.job import JobOutcome
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.spending import DayBudgetError
from mincontext_core.frontends.service.steps import Steps
from mincontext_core.frontends.service.store import Store
from mincontext_core.frontends.service.wording import noted
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.feedback import NoPredicateError

StepName = Literal["fetch", "reduce", "answer"]

_DAY_SECONDS = 86_400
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
        self._store, self._config, self._steps = store, config, Steps(config, flags)
        self._leases: set[Lease] = set()
        self._stopping, self._grace_seconds = False, config.grace_seconds

    def run(self, step: StepName, job_id: str, attempt: int, outages: int = 0) -> float | None:
        """Returns the seconds after which the job starts again, if it pauses here.

        Never raises, since DBOS would end the workflow and leave the job without an answer.
        """
        while not self._stopping:
            try:
                pause = self._run(step, job_id, attempt, outages)
            except (sa.exc.OperationalError, sa.exc.InterfaceError):
                log.warning("Job %s is waiting for the database.", job_id)
                time.sleep(_DATABASE_PAUSE_SECONDS)
            else:
                break
        if self._stopping:
            # The step must not count as done: the next worker starts it again.
            threading.Event().wait()
        return pause

    def _run(self, step: StepName, job_id: str, attempt: int, outages: int) -> float | None:
        if step == "fetch":
            self._store.reopen(job_id, attempt)
        if (lease := Lease.take(self._store, job_id, attempt)) is None:
            return None
        self._leases.add(lease)
        try:
            if not self._stopping:
                self._attempt(step, lease, outages)
            self._store.index(job_id)
        finally:
            self._leases.discard(lease)
        paused = sa.select(jobs.c.resumes_at).where(lease.is_held, jobs.c.status != "running")
        until = self._store.database.value(paused)
        return max(0.0, until - time.time()) if until else None

    def _attempt(self, step: StepName, lease: Lease, outages: int) -> None:
        try:
            if step == "fetch":
                self._steps.fetch(lease)
            elif step == "reduce":
                self._steps.reduce(lease)
            else:
                Answer(lease, self._config, outages).give()
        except (sa.exc.OperationalError, sa.exc.InterfaceError):
            raise
        except MincontextError as error:
            if not self._stopping:
                outcome = next(name for kind, name in _OUTCOMES.items() if isinstance(error, kind))
                # Nobody watches a scheduled job, so nobody would press Retry.
                waits = isinstance(error, DayBudgetError) and lease.job.request.is_scheduled
                tomorrow = (time.time() // _DAY_SECONDS + 1) * _DAY_SECONDS
                lease.conclude(outcome, noted(lease.job.id, error), tomorrow if waits else None)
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
            lease.update(lease=None)
