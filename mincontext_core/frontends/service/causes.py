"""A project's known causes. Each is the job that found it, with the jobs that were added to it.

A job's `scope` is its project, `call` its model call, and `cause` the id of the job that found
its cause, which may be its own.
"""

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import Reduction
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.frontends.service.database import jobs
from mincontext_core.frontends.service.job import Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.store import Store
from mincontext_core.search.membership import History
from mincontext_core.usecases.triaging.known import KnownCause
from mincontext_core.usecases.triaging.placing import Placement, same_cause

_IS_FINDER = jobs.c.cause == jobs.c.id


@dataclass(frozen=True)
class ProjectCause:
    finder: Job
    known: KnownCause
    members: list[Job]
    """The newest job of each call, newest first."""


def listed_causes(store: Store, *conditions: sa.ColumnElement[bool]) -> list[ProjectCause]:
    """Ranked by the calls that they explain. A call's newest finding replaces its earlier ones."""
    # A member's result is a copy of its finder's, and by far the largest part of its row.
    columns = (column for column in jobs.c if column.name != "result")
    query = sa.select(*columns, sa.null().label("result")).order_by(jobs.c.id)
    rows = store.database.rows(query.where(jobs.c.cause.is_not(None), *conditions))
    members: defaultdict[str | None, list[Job]] = defaultdict(list)
    for job in map(Job.of, {row.call: row for row in rows}.values()):
        for name in {job.cause, *job.explained_by}:
            members[name].insert(0, job)
    causes = []
    for finder in store.where(_IS_FINDER, *conditions):
        content = members[finder.id] and store.file(finder.id, "package")
        if content and (known := KnownCause.of(Package.from_zip(content))):
            causes.append(ProjectCause(finder, known, members[finder.id]))
    return sorted(causes, key=lambda cause: -len(cause.members))


class Causes:
    """Those of one job's project."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._job = lease, lease.job
        self._in_scope = jobs.c.scope == lease.job.scope
        self._read()

    def _read(self) -> None:
        self._finders = sa.select(jobs.c.id).where(self._in_scope, _IS_FINDER).order_by(jobs.c.id)
        self._seen = self._lease.database.rows(self._finders)
        self._listed = {c.finder.id: c for c in listed_causes(self._lease.store, self._in_scope)}
        self.known = {name: cause.known for name, cause in self._listed.items()}

    def history(self, name: str) -> History:
        everyone = (job for cause in self._listed.values() for job in cause.members)
        persisted = sum((job.tried or {}).get(name) == "persists" for job in everyone)
        recognised = (job.evidence for job in self._listed[name].members if job.is_recognised)
        return self.known[name].history(filter(None, recognised), persisted)

    def recognise(self, experiment: Experiment) -> bool:
        """Whether known causes explain the job's trace, which then needs no reduction."""
        # A call that is asked about again is reduced again, which updates its own item.
        self.known = {name: self.known[name] for name in self.known if not self._is_own(name)}
        placement = Placement()
        placement.place(experiment, self)
        if not (evidence := placement.explained):
            self._lease.update(tried=placement.tried)
            return False
        first, *others = causes = [self.known[name] for name in placement.enough]
        # It is told only of the passages that were removed from its own request.
        result = first.package.result
        if others or not evidence.jointly:
            passages = [passage for each in causes for passage in each.finding.result.cause]
            result = result.model_copy(update={"cause": passages})
        self._lease.update(
            tried=placement.tried | dict.fromkeys(placement.enough, "explains"),
            cause=next(iter(placement.enough)),
            evidence=evidence.as_json(),
            result=result.as_json(),
            is_added=True,
        )
        return True

    def file(self, reduction: Reduction, experiment: Experiment) -> None:
        """Store a result as a new cause, or under a known one that turns out to be the same."""
        job, found = self._job, KnownCause.of(reduction.package)
        changes: dict[str, object] = {"result": reduction.result.as_json()}
        if not (found and reduction.result.is_finished):
            return self._lease.update({}, **changes)
        changes["evidence"] = found.evidence.as_json()
        while True:
            self._read()
            same = same_cause(found, experiment, self)  # It may ask a judge, so it holds no lock.
            is_own = same is None or self._is_own(same)
            changes["cause"] = job.id if is_own else same
            changes["is_added"] = not (is_own or job.request.wants_own_search)
            with self._lease.database.writing(alone=True) as connection:
                if connection.execute(self._finders).all() != self._seen:
                    continue
                this = jobs.update().where(self._lease.is_held).values(**changes)
                if connection.execute(this).rowcount and same and is_own:
                    # The call's earlier finding was corrected, and later traces get this one.
                    earlier = jobs.update().where(jobs.c.cause == same)
                    connection.execute(earlier.values(cause=job.id))
                return None

    def _is_own(self, name: str) -> bool:
        return self._listed[name].finder.call == self._job.call
