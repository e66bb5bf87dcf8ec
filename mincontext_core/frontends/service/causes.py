"""A project's known causes. Each is the job that found it, with the jobs that were added to it.

A job's `scope` is its project, `call` its model call, and `cause` the id of the job that found
its cause, which may be its own.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.triage import Membership
from mincontext_core.base.jsontext import digest
from mincontext_core.frontends.service.database import Database, jobs
from mincontext_core.frontends.service.job import Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.search.membership import History
from mincontext_core.trace.trace import Source
from mincontext_core.usecases.triaging.known import KnownCause

_TURN_SECONDS = 60
"""A job that waits for its turn is woken earlier, unless the one before it was lost."""
_IS_FINDER = jobs.c.cause == jobs.c.id


@dataclass(frozen=True)
class ProjectCause:
    finder: Job
    members: list[Job]
    """One job for each call, newest first. The finder is among them."""

    @property
    def first_seen(self) -> datetime:
        return min(job.seen_at for job in self.members)

    @property
    def last_seen(self) -> datetime:
        return max(job.seen_at for job in self.members)


def listed_causes(database: Database) -> list[ProjectCause]:
    """Ranked by the calls that they explain."""
    # A member's result is a copy of its finder's, and by far the largest part of its row.
    result = sa.case((_IS_FINDER, jobs.c.result)).label("result")
    query = sa.select(*(column for column in jobs.c if column.name != "result"), result)
    by_cause: defaultdict[str, dict[str, Job]] = defaultdict(dict)
    finders = []
    for row in database.rows(query.where(jobs.c.cause.is_not(None)).order_by(jobs.c.id)):
        job = Job.of(row)
        by_cause[row.cause].setdefault(row.call, job)
        finders += [job] if row.cause == row.id else []
    causes = [ProjectCause(job, list(by_cause[job.id].values())[::-1]) for job in finders]
    return sorted(causes, key=lambda cause: -len(cause.members))


class Causes:
    """Those of one job's project."""

    def __init__(self, lease: Lease, source: Source) -> None:
        self._lease, self._database = lease, lease.database
        scope = digest([source.platform, source.project_id])
        call = digest([scope, source.trace_id, source.call_id])
        lease.update(scope=scope, call=call)
        self._others = (jobs.c.scope == scope) & (jobs.c.id != lease.job.id)
        self._call, self._same_call = call, jobs.c.call == call
        # A call that is asked about again is reduced again, which updates its own item.
        self._finders = sa.select(jobs.c.id, jobs.c.result).where(
            self._others, _IS_FINDER, ~self._same_call
        )

    def known(self) -> dict[str, Result]:
        """By the id of the job that found each, the most common first."""
        sizes = sa.select(jobs.c.cause, sa.func.count()).where(self._others).group_by(jobs.c.cause)
        counts = dict(self._database.rows(sizes))
        rows = sorted(
            self._database.rows(self._finders), key=lambda r: (-counts.get(r.id, 0), r.id)
        )
        return {row.id: Result.model_validate(row.result) for row in rows}

    def history(self, name: str, cause: KnownCause) -> History:
        query = sa.select(jobs.c.cause, jobs.c.evidence, jobs.c.tried)
        rows = self._database.rows(query.where(self._others, jobs.c.tried.is_not(None)))
        findings = [(row, row.tried.get(name)) for row in rows]
        return cause.history(
            (Membership.model_validate(row.evidence) for row, f in findings if f == "explains"),
            sum(finding == "persists" for _, finding in findings),
        )

    def is_placed(self) -> bool:
        """Leave the call to an earlier job that has found its cause, if there is one."""
        placed = sa.select(jobs.c.id).where(
            self._others, self._same_call, jobs.c.cause.is_not(None)
        )
        if earlier := self._database.value(placed):
            self._lease.update(joined=earlier, status="done", finished_at=time.time())
        return bool(earlier)

    def take_turn(self, tried: set[str], may_wait: bool) -> bool:
        """False if the job is postponed, as another may have found its cause or be finding it."""
        this = jobs.update().where(self._lease.may_spend)
        busy = sa.select(jobs.c.id).where(self._others, jobs.c.reducing, jobs.c.status == "running")
        with self._database.writing(alone=True) as connection:
            is_behind = {row.id for row in connection.execute(self._finders)} - tried
            if may_wait and (is_behind or connection.scalar(busy)):
                until = time.time() + (0 if is_behind else _TURN_SECONDS)
                connection.execute(self._lease.postponing(until))
                return False
            connection.execute(this.values(reducing=True))
        return True

    def end_turn(self) -> None:
        waiting = jobs.update().where(self._others, jobs.c.status == "queued", jobs.c.due_at > 0)
        with self._database.writing(alone=True) as connection:
            own = jobs.update().where(self._lease.is_held, jobs.c.reducing)
            if connection.execute(own.values(reducing=None)).rowcount:
                connection.execute(waiting.values(due_at=time.time()))

    def file(self, result: Result) -> None:
        """Store a result as a new cause, or under a known one that turns out to be the same."""
        job, found = self._lease.job, KnownCause.of(result)
        changes: dict[str, object] = {"result": result.as_json()}
        finders = sa.select(jobs.c.id, jobs.c.call, jobs.c.result).where(self._others, _IS_FINDER)
        with self._database.writing(alone=True) as connection:
            if found:
                changes |= {"cause": job.id, "evidence": _evidence_of(result).as_json()}
                for row in connection.execute(finders.order_by(jobs.c.id)).all():
                    other = KnownCause.of(Result.model_validate(row.result))
                    if other and found.is_same(other):
                        is_added = row.call != self._call and not job.request.wants_own_search
                        changes |= {"cause": row.id, "is_added": is_added}
                        break
            connection.execute(jobs.update().where(self._lease.is_held).values(**changes))


def _evidence_of(result: Result) -> Membership:
    without = result.confirmation.rate if result.confirmation else None
    return Membership(enough=result.rate, original=result.original_rate, without=without)
