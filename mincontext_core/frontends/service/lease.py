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
        taken = store.database.write(
            jobs.update()
            .where(jobs.c.id == job_id, jobs.c.attempt == attempt)
            .values(
                lease=token,
                status=sa.case((jobs.c.status == "queued", "running"), else_=jobs.c.status),
                # A lease that was never given back belonged to a worker that died.
                interruptions=jobs.c.interruptions + sa.case((jobs.c.lease.is_(None), 0), else_=1),
            )
        )
        job = store.get(job_id) if taken else None
        return cls(store, job, token) if job else None

    def update(self, files: Mapping[FileName, bytes] = {}, **changes: Any) -> None:
        with self.database.writing() as connection:
            if connection.execute(jobs.update().where(self.is_held).values(**changes)).rowcount:
                for name, content in files.items():
                    self.store.put_file(connection, self.job.id, name, content)

    def conclude(self, outcome: JobOutcome, message: str) -> None:
        """The first outcome stands, so a job that was cancelled stays so."""
        undecided = jobs.update().where(self.is_held, jobs.c.outcome.is_(None))
        self.database.write(undecided.values(outcome=outcome, message=message))

    def postpone(self, until: float) -> None:
        """The rest of this attempt does nothing, and the next one holds no worker until then."""
        self.database.write(self.postponing(until))

    def postponing(self, until: float) -> sa.Update:
        again = {"status": "queued", "attempt": jobs.c.attempt + 1, "due_at": until, "lease": None}
        return jobs.update().where(self.may_spend).values(**again)

    def join_twin(self, work: str) -> bool:
        """Hand the request to a running job that does this `work`, or else claim it."""
        is_open = (jobs.c.status == "running") & jobs.c.outcome.is_(None) & jobs.c.result.is_(None)
        twins = sa.select(jobs.c.id).where(is_open, jobs.c.work == work, jobs.c.id != self.job.id)
        joiners = sa.select(jobs.c.id).where(jobs.c.joined == self.job.id)
        with self.database.writing(alone=True) as connection:
            twin, this = connection.scalar(twins), jobs.update().where(self.may_spend)
            # A job that others have joined, or that has spent, stays one of its own.
            if not twin or self.job.cost.calls or connection.scalar(joiners):
                connection.execute(this.values(work=work))
                return False
            joined = this.values(joined=twin, status="done", finished_at=time.time())
            if connection.execute(joined).rowcount:
                own = marks.update().where(marks.c.job_id == self.job.id)
                connection.execute(own.values(job_id=twin))
        return True

    def check(self) -> None:
        if not self.database.rows(sa.select(jobs.c.id).where(self.may_spend)):
            self.revoked.set()

    def release(self) -> None:
        self.update(lease=None)
