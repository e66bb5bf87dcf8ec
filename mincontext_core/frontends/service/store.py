"""Jobs in the database. A job is safe once its row is written; the engine learns of it later."""

import time
import zlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from ulid import ULID

from mincontext_core.frontends.service.database import Database, files, jobs, marks
from mincontext_core.frontends.service.job import ACTIVE, FileName, Job, JobStatus, Submission

_IS_ACTIVE = jobs.c.status.in_(ACTIVE)
_MOST_IN_A_QUERY = 500


class Store:
    def __init__(self, database: Database, max_queue: int) -> None:
        self.database, self._max_queue = database, max_queue

    def submit(self, submissions: Sequence[Submission]) -> list[str | None]:
        """For each, the id of its job, new or joined, or None if the queue is full."""
        ids: list[str | None] = []
        for start in range(0, len(submissions), _MOST_IN_A_QUERY):
            ids += self._submit(submissions[start : start + _MOST_IN_A_QUERY])
        return ids

    def _submit(self, submissions: Sequence[Submission]) -> list[str | None]:
        keys = [each.key for each in submissions]
        marked = (
            sa.select(marks.c.mark, jobs.c.id, jobs.c.outcome)
            .join_from(marks, jobs, marks.c.job_id == jobs.c.id)
            .where(marks.c.mark.in_([each.mark for each in submissions]))
        )
        ids: list[str | None] = []
        rows, served = [], {}
        with self.database.writing(alone=True) as connection:
            active = connection.execute(sa.select(jobs.c.key, jobs.c.id).where(_IS_ACTIVE))
            running = {row.key: row.id for row in active}
            known = {row.mark: row for row in connection.execute(marked)}
            for each, key in zip(submissions, keys, strict=True):
                if earlier := known.get(each.mark):
                    if each.redelivered and earlier.outcome == "needs_predicate":
                        _restart(connection, earlier.id)
                    ids.append(earlier.id)
                    continue
                if key not in running and len(running) < self._max_queue:
                    running[key] = str(ULID())
                    rows.append(_new_row(running[key], key, each))
                    if each.trace:
                        self.put_file(connection, running[key], "trace", each.trace)
                if each.mark and key in running:
                    served[each.mark] = {"mark": each.mark, "job_id": running[key]}
                ids.append(running.get(key))
            if rows:
                connection.execute(jobs.insert(), rows)
            if served:
                connection.execute(marks.insert(), list(served.values()))
        return ids

    def get(self, job_id: str) -> Job | None:
        if not (job_id.isascii() and job_id.isalnum()):
            return None
        rows = self.database.rows(jobs.select().where(jobs.c.id == job_id))
        return Job.of(rows[0]) if rows else None

    def newest(self, count: int, status: JobStatus | None = None, skip: int = 0) -> list[Job]:
        query = jobs.select().order_by(jobs.c.id.desc()).limit(count).offset(skip)
        query = query.where(jobs.c.status == status) if status else query
        return [Job.of(row) for row in self.database.rows(query)]

    def count_by(self, column: str) -> dict[str, int]:
        query = sa.select(jobs.c[column], sa.func.count()).group_by(jobs.c[column])
        return {value: count for value, count in self.database.rows(query) if value}

    def cancel(self, job_id: str) -> None:
        """No call is made after this. The job's workflow still runs, to answer on the trace."""
        this = jobs.update().where(jobs.c.id == job_id)
        self.database.write(
            this.where(_IS_ACTIVE, jobs.c.outcome.is_(None)).values(
                status="cancelled",
                outcome="cancelled",
                message="The job was cancelled.",
                finished_at=time.time(),
            )
        )
        waits_for_retry = (jobs.c.status == "failed") & jobs.c.due_at.is_not(None)
        self.database.write(this.where(waits_for_retry).values(status="cancelled", due_at=None))

    def retry(self, job_id: str) -> str:
        """Run a failed or cancelled job again with a new budget. Returns the job that runs."""
        with self.database.writing(alone=True) as connection:
            return _restart(connection, job_id, outages=0, counted_calls=0, counted_usd=0.0)

    def due(self) -> list[tuple[str, int]]:
        """The attempts that the engine has to be told of, with those that waited out an outage."""
        is_due = jobs.c.due_at <= time.time()
        for row in self.database.rows(
            sa.select(jobs.c.id).where(is_due, jobs.c.status == "failed")
        ):
            with self.database.writing(alone=True) as connection:
                _restart(connection, row.id)
        query = sa.select(jobs.c.id, jobs.c.attempt).where(is_due, jobs.c.status != "failed")
        return [(row.id, row.attempt) for row in self.database.rows(query.order_by(jobs.c.id))]

    def handed_over(self, job_id: str, attempt: int) -> None:
        this = (jobs.c.id == job_id) & (jobs.c.attempt == attempt) & (jobs.c.status != "failed")
        self.database.write(jobs.update().where(this).values(due_at=None))

    def file(self, job_id: str, name: FileName) -> bytes | None:
        this = (files.c.job_id == job_id) & (files.c.name == name)
        content = self.database.value(sa.select(files.c.content).where(this))
        return None if content is None else zlib.decompress(content)

    def put_file(
        self, connection: sa.Connection, job_id: str, name: FileName, content: bytes
    ) -> None:
        packed = zlib.compress(content, 1)
        insert = self.database.insert(files).values(job_id=job_id, name=name, content=packed)
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=["job_id", "name"], set_={"content": packed}
            )
        )

    def forget_before(self, seconds: float) -> None:
        is_old = ~_IS_ACTIVE & (jobs.c.finished_at < seconds)
        old_ids = sa.select(jobs.c.id).where(is_old)
        with self.database.writing(alone=True) as connection:
            for table in (files, marks):
                connection.execute(table.delete().where(table.c.job_id.in_(old_ids)))
            connection.execute(jobs.delete().where(is_old))


def _new_row(job_id: str, key: str, submission: Submission) -> dict[str, Any]:
    return {
        "id": job_id,
        "status": "queued",
        "request": submission.request.as_json(),
        "key": key,
        "created_at": time.time(),
        "due_at": 0.0,
    }


def _restart(connection: sa.Connection, job_id: str, **changes: Any) -> str:
    this = jobs.update().where(jobs.c.id == job_id, jobs.c.status.in_(("failed", "cancelled")))
    key = connection.scalar(sa.select(jobs.c.key).where(jobs.c.id == job_id))
    if twin := connection.scalar(sa.select(jobs.c.id).where(_IS_ACTIVE, jobs.c.key == key)):
        connection.execute(this.where(jobs.c.status == "failed").values(due_at=None))
        return str(twin)
    cleared = dict.fromkeys(("outcome", "message", "warnings", "finished_at", "lease", "progress"))
    connection.execute(
        this.values(
            status="queued",
            attempt=jobs.c.attempt + 1,
            interruptions=0,
            due_at=0.0,
            **cleared,
            **changes,
        )
    )
    return job_id
