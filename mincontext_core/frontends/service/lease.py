"""The right to work on a job. A worker that was wrongly declared dead loses it, and stops."""

import secrets
import threading
from collections.abc import Mapping
from typing import Any, Self

import sqlalchemy as sa

from mincontext_core.frontends.service.database import jobs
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

    def check(self) -> None:
        if not self.database.rows(sa.select(jobs.c.id).where(self.may_spend)):
            self.revoked.set()

    def release(self) -> None:
        self.update(lease=None)
