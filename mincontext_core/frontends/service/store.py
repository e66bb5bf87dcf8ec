"""Jobs in the database. A job is safe once its row is written; the engine learns of it later."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.admission import (
    IS_ACTIVE,
    NEW_BUDGET,
    OF_AN_ENDING,
    Admission,
    restart,
)
from mincontext_core.frontends.service.database import NEXT_ATTEMPT, Database, files, jobs, marks
from mincontext_core.frontends.service.job import (
    SCHEDULED,
    FileName,
    Job,
    JobRequest,
    JobStatus,
    Submission,
    searchable,
)
from mincontext_core.trace.trace import Trace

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
        return next(iter(self.where(jobs.c.id == job_id)), None)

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

    def where(self, *conditions: sa.ColumnElement[bool]) -> list[Job]:
        """Oldest first."""
        query = jobs.select().where(*conditions).order_by(jobs.c.id)
        return [Job.of(row) for row in self.database.rows(query)]

    def amend(self, job_id: str, contents: Mapping[FileName, bytes], **changes: Any) -> None:
        """For a job that has ended, and so has no lease."""
        with self.database.writing() as connection:
            connection.execute(jobs.update().where(jobs.c.id == job_id).values(**changes))
            for name, content in contents.items():
                self.put_file(connection, job_id, name, content)
        self.index(job_id)

    def index(self, job_id: str) -> None:
        """Let a search find what is now known of the job."""
        if job := self.get(job_id):
            self.database.write(jobs.update().where(jobs.c.id == job_id).values(words=job.words))

    def index_the_rest(self) -> None:
        """Index the jobs that no worker has reached, and those stored without search words."""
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
        """No call is made after this. A workflow still runs, to answer on the trace."""
        is_open = (IS_ACTIVE & jobs.c.outcome.is_(None)) | jobs.c.resumes_at.is_not(None)
        this = jobs.update().where(jobs.c.id == job_id, is_open)
        ended = {"message": "The job was cancelled.", "finished_at": time.time()}
        with self.database.writing() as connection:
            connection.execute(this.where(jobs.c.status != "running").values(**NEXT_ATTEMPT))
            connection.execute(
                this.values(status="cancelled", outcome="cancelled", resumes_at=None, **ended)
            )

    def give_up(self, job_id: str, attempt: int) -> None:
        """One more workflow answers on the trace, unless that is what kills the workers."""
        this = jobs.update().where(jobs.c.id == job_id, jobs.c.attempt == attempt, IS_ACTIVE)
        message = "A worker died again and again while it ran this job."
        with self.database.writing() as connection:
            undecided = this.where(jobs.c.outcome.is_(None))
            connection.execute(undecided.values(outcome="error", message=message, **NEXT_ATTEMPT))
            connection.execute(this.values(status="failed", finished_at=time.time()))

    def reopen(self, job_id: str, attempt: int) -> None:
        """A failed job whose pause is over goes on, within the budget that it had."""
        this = jobs.update().where(jobs.c.id == job_id, jobs.c.attempt == attempt)
        paused = this.where(jobs.c.status == "failed", jobs.c.resumes_at.is_not(None))
        self.database.write(paused.values(status="queued", **dict.fromkeys(OF_AN_ENDING)))

    def retry(self, job_id: str) -> str:
        """Run a failed or cancelled job again with a new budget. Returns the job that runs."""
        job = self.get(job_id)
        with self.database.writing(alone=True) as connection:
            return restart(
                connection, job_id, None, bool(job and job.needs_fresh_samples), **NEW_BUDGET
            )

    def ask_again(self, job: Job, request: JobRequest) -> str | None:
        """On the stored trace. A finding is kept, so a job that is done gets a successor."""
        fresh = Submission(request).key == Submission(job.request).key
        asked = Submission(request, self.file(job.id, "trace"), job.question, fresh=fresh)
        if job.is_active:
            return job.id
        if job.status == "done" or job.cause == job.id:
            successor = request.model_copy(update={"again_of": job.id})
            return self.submit([replace(asked, request=successor)])[0]
        with self.database.writing(alone=True) as connection:
            return restart(connection, job.id, asked, fresh, **NEW_BUDGET)

    def hand_over(self) -> Iterator[tuple[str, int, str | None]]:
        """The attempts that DBOS has not been told of, with the project of a scheduled one."""
        query = sa.select(jobs.c.id, jobs.c.attempt, jobs.c.request).order_by(jobs.c.id)
        for job_id, attempt, asked in self.database.rows(query.where(jobs.c.due_at.is_not(None))):
            yield job_id, attempt, asked.get("project") if asked["via"] == SCHEDULED else None
            this = jobs.update().where(jobs.c.id == job_id, jobs.c.attempt == attempt)
            self.database.write(this.values(due_at=None))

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
    badge = sa.func.replace(sa.func.coalesce(jobs.c.outcome, ""), "_", " ") + " " + jobs.c.status
    text = sa.func.coalesce(jobs.c.words, "") + " " + badge
    return [
        jobs.c.joined.is_(None),
        jobs.c.fix_of.is_(None),
        *(text.contains(w, autoescape=True) for w in words),
    ]


def stored(trace: Trace) -> bytes:
    return to_bytes(trace.as_json())


def restored(content: bytes | None) -> Trace:
    return Trace.parse(json.loads(content or "0"), "The trace")


def question_of(trace: Trace) -> str:
    with suppress(InputError):  # The job will say what is wrong with the request.
        return one_line(Subject(trace).question, 20_000)
    return ""


def reply_of(trace: Trace) -> str | None:
    return one_line(trace.reply.summary(), 2000) if trace.reply else None
