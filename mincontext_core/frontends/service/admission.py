"""Which job serves a request: one that it joins, one that it starts again, or a new one."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from ulid import ULID

from mincontext_core.frontends.service.database import NEXT_ATTEMPT, files, jobs, marks
from mincontext_core.frontends.service.job import ACTIVE, WAITING, Submission

IS_ACTIVE = jobs.c.status.in_(ACTIVE)
NEW_BUDGET = {"counted_calls": 0, "counted_usd": 0.0}
_STATE = (jobs.c.id, jobs.c.key, jobs.c.status, jobs.c.outcome, jobs.c.resumes_at, jobs.c.request)
OF_AN_ENDING = ("outcome", "message", "warnings", "finished_at", "resumes_at", "progress", "work")


class Admission:
    """For one batch, in a transaction that runs alone. A burst needs only a few statements."""

    def __init__(
        self, connection: sa.Connection, submissions: Sequence[Submission], max_queue: int
    ) -> None:
        self._connection, self._max_queue = connection, max_queue
        active = connection.execute(sa.select(jobs.c.key, jobs.c.id).where(IS_ACTIVE))
        self._running = {row.key: row.id for row in active}
        names = [name for each in submissions for name in (each.mark, each.revision) if name]
        marked = sa.select(marks.c.mark, *_STATE).join_from(
            marks, jobs, marks.c.job_id == jobs.c.id
        )
        self._known = {r.mark: r for r in connection.execute(marked.where(marks.c.mark.in_(names)))}
        placed = sa.select(jobs.c.place, *_STATE).where(
            jobs.c.place.in_([each.place for each in submissions]), jobs.c.joined.is_(None)
        )
        self._latest = {row.place: row for row in connection.execute(placed.order_by(jobs.c.id))}
        self._rows: list[dict[str, Any]] = []
        self._marks: dict[str, str] = {}
        self.traces: dict[str, bytes] = {}
        """Those that came with a new job, by its id."""

    def admit(self, each: Submission) -> str | None:
        """None if the queue is full, or if the request was answered by a job that is gone."""
        if earlier := self._known.get(each.mark):
            self._deliver_again(each, earlier)
            return str(earlier.id)
        if each.is_answered:
            return None
        job_id = self._running.get(each.key) or self._take_over(each) or self._create(each)
        if job_id:
            self._running[each.key] = job_id
            self._marks |= {name: job_id for name in (each.mark, each.revision) if name}
        return job_id

    def write(self) -> None:
        if self._rows:
            self._connection.execute(jobs.insert(), self._rows)
        new = [{"mark": k, "job_id": v} for k, v in self._marks.items() if k not in self._known]
        if new:
            self._connection.execute(marks.insert(), new)

    def _deliver_again(self, each: Submission, job: Any) -> None:
        if each.redelivered and job.outcome == "needs_predicate":
            restart(self._connection, job.id)
        if not each.revision or each.revision in self._known:
            return
        is_postponed = job.status == "queued" and job.resumes_at
        if job.outcome in WAITING or is_postponed or _is_corrected(job, each):
            restart(self._connection, job.id, each)
        elif job.status in ACTIVE:
            return  # The job may yet turn out to need this comment.
        self._marks[each.revision] = job.id

    def _take_over(self, each: Submission) -> str | None:
        """A new click goes to the job that was waiting for it, or whose words it corrects."""
        job = self._latest.pop(each.place, None)
        if not job or not (job.outcome in WAITING or _is_corrected(job, each)):
            return None
        self._running.pop(job.key, None)
        return restart(self._connection, job.id, each, fresh=job.key == each.key, **NEW_BUDGET)

    def _create(self, each: Submission) -> str | None:
        if len(self._running) >= self._max_queue:
            return None
        job_id = str(ULID())
        self._rows.append(
            {
                "id": job_id,
                "status": "queued",
                "request": each.request.as_json(),
                "key": each.key,
                "place": each.place,
                "fix_of": each.request.fix_of,
                "question": each.question,
                "replies_id": str(ULID()) if each.fresh else None,
                "created_at": time.time(),
                "due_at": 0.0,
            }
        )
        if each.trace:
            self.traces[job_id] = each.trace
        return job_id


def _is_corrected(job: Any, each: Submission) -> bool:
    """The reviewer saved or changed the request's own comment after a poll had taken it."""
    is_open = job.status in ACTIVE and not job.outcome and job.request.get("polled")
    return bool(is_open and each.request.comment not in (None, job.request.get("comment")))


def restart(
    connection: sa.Connection,
    job_id: str,
    asked: Submission | None = None,
    fresh: bool = False,
    **changes: Any,
) -> str:
    """Queue a job again, and return the job that runs, which may be its twin.

    With `asked`, that request replaces the job's own, and a worker that is at it loses its lease.
    With `fresh`, no stored reply is used again.
    """
    this = jobs.update().where(jobs.c.id == job_id)
    key = (
        asked.key if asked else connection.scalar(sa.select(jobs.c.key).where(jobs.c.id == job_id))
    )
    twins = sa.select(jobs.c.id).where(IS_ACTIVE, jobs.c.key == key, jobs.c.id != job_id)
    if twin := connection.scalar(twins):
        connection.execute(this.where(jobs.c.status == "failed").values(resumes_at=None))
        return str(twin)
    cleared = [*OF_AN_ENDING]
    if asked:
        changes |= {"request": asked.request.as_json(), "key": key}
    if asked or fresh:
        cleared += ["result", "predicate", "cause", "is_added", "evidence", "tried"]
    if fresh:
        changes["replies_id"] = str(ULID())
    may_restart = jobs.c.status != "done" if asked else jobs.c.status.in_(("failed", "cancelled"))
    changes |= dict.fromkeys(cleared) | NEXT_ATTEMPT
    restarted = connection.execute(this.where(may_restart).values(status="queued", **changes))
    if restarted.rowcount and "result" in cleared:
        connection.execute(files.delete().where(files.c.job_id == job_id, files.c.name != "trace"))
    return job_id
