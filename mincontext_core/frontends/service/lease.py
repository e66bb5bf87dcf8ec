"""The right to work on a job. A worker that was wrongly declared dead loses it, and stops."""

import secrets
import threading
import time
from collections.abc import Mapping
from typing import Any, Self

import sqlalchemy as sa

from mincontext_core.frontends.service.database import jobs, marks
from mincontext_core.frontends.service.job import FileName, Job, JobOutcome
from mincontext_core.frontends.service.store import Store


class Lease:
    def __init__(self, store: Store, job: Job, token: str) -> None:
        self.store, self.database = store, store.database
        self.job = job
        """As it was when the step began."""
        self.is_held = (jobs.c.id == job.id) & (jobs.c.lease == token)
        self.may_spend = self.is_held & (jobs.c.status == "running")
        self.revoked = threading.Event()
        """Set once nothing more may be spent."""

    @classmethod
    def take(cls, store: Store, job_id: str, attempt: int) -> Self | None:
        """None if the job is gone or has been started again since."""
        token = secrets.token_hex(8)
        this = jobs.update().where(jobs.c.id == job_id, jobs.c.attempt == attempt)
        with store.database.writing() as connection:
            queued = this.where(jobs.c.status == "queued")
            connection.execute(queued.values(status="running", resumes_at=None))
            taken = connection.execute(this.values(lease=token)).rowcount
        job = store.get(job_id) if taken else None
        return cls(store, job, token) if job else None

    def update(self, files: Mapping[FileName, bytes] = {}, **changes: Any) -> None:
        with self.database.writing() as connection:
            if connection.execute(jobs.update().where(self.is_held).values(**changes)).rowcount:
                for name, content in files.items():
                    self.store.put_file(connection, self.job.id, name, content)

    def conclude(self, outcome: JobOutcome, message: str, resumes_at: float | None = None) -> None:
        """The first outcome stands, so a job that was cancelled stays so."""
        undecided = jobs.update().where(self.is_held, jobs.c.outcome.is_(None))
        self.database.write(
            undecided.values(outcome=outcome, message=message, resumes_at=resumes_at)
        )

    def postpone(self, until: float) -> None:
        """The workflow ends with this step, and DBOS starts another then."""
        this = jobs.update().where(self.may_spend)
        self.database.write(this.values(status="queued", resumes_at=until))

    def join_twin(self, work: str | None) -> bool:
        """Hand the request to a running job that does this `work`, or else claim it.

        A click that says nothing has no `work`, and is served by any job for its call.
        """
        others = sa.select(jobs.c.id).where(
            jobs.c.call == self.job.call, jobs.c.id != self.job.id, jobs.c.joined.is_(None)
        )
        is_open = (jobs.c.status == "running") & jobs.c.outcome.is_(None) & jobs.c.result.is_(None)
        twins = others.where(is_open, jobs.c.work == work if work else jobs.c.work.is_not(None))
        joiners = sa.select(jobs.c.id).where(jobs.c.joined == self.job.id)
        is_postponed = (jobs.c.status == "queued") & jobs.c.resumes_at.is_not(None)
        wordless = others.where(is_postponed | (jobs.c.outcome == "needs_predicate"))
        with self.database.writing(alone=True) as connection:
            if not connection.execute(
                jobs.update().where(self.may_spend).values(work=work)
            ).rowcount:
                return False
            # A job is not merged into its twin once others have joined it, or it has spent.
            twin = connection.scalar(twins)
            if twin and not (self.job.cost.calls or connection.scalar(joiners)):
                _join(connection, self.job.id, twin)
                return True
            for waiting in connection.scalars(wordless).all() if work else ():
                _join(connection, waiting, self.job.id)
        return False

    def join_placed(self) -> bool:
        """Leave the call to an earlier job that has found its cause, if there is one."""
        placed = self.store.where(jobs.c.call == self.job.call, jobs.c.cause.is_not(None))
        if placed:
            with self.database.writing() as connection:
                _join(connection, self.job.id, placed[-1].id)
        return bool(placed)

    def check(self) -> None:
        if not self.database.rows(sa.select(jobs.c.id).where(self.may_spend)):
            self.revoked.set()


def _join(connection: sa.Connection, job_id: str, twin: str) -> None:
    ended = {"status": "done", "finished_at": time.time(), "resumes_at": None}
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(joined=twin, **ended))
    connection.execute(marks.update().where(marks.c.job_id == job_id).values(job_id=twin))
