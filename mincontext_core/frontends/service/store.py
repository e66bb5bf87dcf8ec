"""Jobs in the database. A job is safe once its row is written; the engine learns of it later."""

import time
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from mincontext_core.frontends.service.admission import IS_ACTIVE, NEW_BUDGET, Admission, restart
from mincontext_core.frontends.service.database import Database, files, jobs, marks
from mincontext_core.frontends.service.job import (
    FileName,
    Job,
    JobRequest,
    JobStatus,
    Submission,
    searchable,
)
from mincontext_core.frontends.service.traces import question_of, reply_of, restored

_MOST_WORDS = 20
_MOST_IN_A_QUERY = 400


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
        with self.database.writing(alone=True) as connection:
            admission = Admission(connection, submissions, self._max_queue)
            ids = [admission.admit(each) for each in submissions]
            admission.write()
            for job_id, trace in admission.traces.items():
                self.put_file(connection, job_id, "trace", trace)
        return ids

    def get(self, job_id: str) -> Job | None:
        if not (job_id.isascii() and job_id.isalnum()):
            return None
        rows = self.database.rows(jobs.select().where(jobs.c.id == job_id))
        return Job.of(rows[0]) if rows else None

    def newest(
        self, count: int, status: JobStatus | None = None, skip: int = 0, search: str = ""
    ) -> list[Job]:
        query = jobs.select().where(*_listed(search)).order_by(jobs.c.id.desc())
        query = query.where(jobs.c.status == status) if status else query
        return [Job.of(row) for row in self.database.rows(query.limit(count).offset(skip))]

    def count_by(self, column: str, search: str = "") -> dict[str, int]:
        query = sa.select(jobs.c[column], sa.func.count()).where(*_listed(search))
        rows = self.database.rows(query.group_by(jobs.c[column]))
        return {value: count for value, count in rows if value}

    def joined_to(self, job_id: str) -> list[Job]:
        return [Job.of(r) for r in self.database.rows(jobs.select().where(jobs.c.joined == job_id))]

    def fix_for(self, job_id: str) -> Job | None:
        """The latest job that looked for this one's fix."""
        query = jobs.select().where(jobs.c.fix_of == job_id).order_by(jobs.c.id.desc()).limit(1)
        return next(map(Job.of, self.database.rows(query)), None)

    def amend(self, job_id: str, contents: Mapping[FileName, bytes], **changes: Any) -> None:
        """For a job that has ended, and so has no lease."""
        with self.database.writing() as connection:
            connection.execute(jobs.update().where(jobs.c.id == job_id).values(**changes))
            for name, content in contents.items():
                self.put_file(connection, job_id, name, content)

    def index(self, job_id: str) -> None:
        """Let a search find what is now known of the job."""
        if job := self.get(job_id):
            self.database.write(jobs.update().where(jobs.c.id == job_id).values(words=job.words))

    def index_the_rest(self) -> None:
        """Those that no worker has reached, and those from before there was a search."""
        for row in self.database.rows(sa.select(jobs.c.id).where(jobs.c.words.is_(None))):
            unindexed = jobs.update().where(jobs.c.id == row.id, jobs.c.words.is_(None))
            if content := self.file(row.id, "trace"):
                trace = restored(content)
                self.database.write(
                    unindexed.values(question=question_of(trace), reply=reply_of(trace))
                )
            if job := self.get(row.id):
                # A worker may have got to the job meanwhile, and then knows more.
                self.database.write(unindexed.values(words=job.words))

    def cancel(self, job_id: str) -> None:
        """No call is made after this. The job's workflow still runs, to answer on the trace."""
        cancel = jobs.update().where(jobs.c.id == job_id).values(status="cancelled")
        cancel = cancel.values(
            outcome="cancelled", message="The job was cancelled.", finished_at=time.time()
        )
        at_once = sa.case((jobs.c.due_at.is_not(None), 0.0))
        self.database.write(
            cancel.where(IS_ACTIVE, jobs.c.outcome.is_(None)).values(due_at=at_once)
        )
        waits_for_retry = (jobs.c.status == "failed") & jobs.c.due_at.is_not(None)
        self.database.write(
            cancel.where(waits_for_retry).values(attempt=jobs.c.attempt + 1, due_at=0.0)
        )

    def retry(self, job_id: str) -> str:
        """Run a failed or cancelled job again with a new budget. Returns the job that runs."""
        job = self.get(job_id)
        with self.database.writing(alone=True) as connection:
            return restart(
                connection, job_id, None, bool(job and job.needs_fresh_samples), **NEW_BUDGET
            )

    def ask_again(self, job: Job, request: JobRequest) -> str | None:
        """On the stored trace. A finding is kept, so a job that is done gets a successor."""
        fresh = request == job.request.model_copy(update={"polled": False})
        asked = Submission(request, self.file(job.id, "trace"), job.question, fresh=fresh)
        if job.is_active:
            return job.id
        if job.status == "done" or job.cause == job.id:
            return self.submit([asked])[0]
        with self.database.writing(alone=True) as connection:
            return restart(connection, job.id, asked, fresh, **NEW_BUDGET)

    def due(self) -> list[tuple[str, int]]:
        """The attempts that the engine has to be told of, with those that waited out an outage."""
        is_due = jobs.c.due_at <= time.time()
        for row in self.database.rows(
            sa.select(jobs.c.id).where(is_due, jobs.c.status == "failed")
        ):
            with self.database.writing(alone=True) as connection:
                restart(connection, row.id)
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
        """The job that found a cause stays for as long as any that was added to it."""
        is_past = ~IS_ACTIVE & (jobs.c.finished_at < seconds)
        others = jobs.alias()
        is_recent = others.c.finished_at.is_(None) | (others.c.finished_at >= seconds)
        in_use = sa.select(others.c.cause).where(others.c.cause.is_not(None), is_recent)
        is_old = is_past & jobs.c.id.not_in(in_use)
        old_ids = sa.select(jobs.c.id).where(is_old)
        with self.database.writing(alone=True) as connection:
            for table in (files, marks):
                connection.execute(table.delete().where(table.c.job_id.in_(old_ids)))
            connection.execute(jobs.delete().where(is_old))


def _listed(search: str) -> list[sa.ColumnElement[bool]]:
    """A job that joined another, or that looks for its fix, is shown as part of that one."""
    words = searchable(search).split()[:_MOST_WORDS]
    return [
        jobs.c.joined.is_(None),
        jobs.c.fix_of.is_(None),
        *(jobs.c.words.contains(w, autoescape=True) for w in words),
    ]
