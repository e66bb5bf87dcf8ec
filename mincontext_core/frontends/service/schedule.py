"""A project's scheduled triage. Each trace that it lists becomes a job, for any worker to run."""

import time
from datetime import UTC, datetime

import sqlalchemy as sa

from mincontext_core.base.jsontext import digest
from mincontext_core.frontends.service.config import Project, Schedule
from mincontext_core.frontends.service.database import triages
from mincontext_core.frontends.service.job import SCHEDULED, JobRequest, Submission
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.store import Store
from mincontext_core.trace.listing import find_calls
from mincontext_core.trace.query import Query


def triage_if_due(store: Store, project: Project, schedule: Schedule) -> None:
    """A trace's mark makes this safe to repeat, and for several workers to do at once."""
    database, now = store.database, time.time()
    name = digest([project.platform, project.name, schedule.as_json()])
    last = database.value(sa.select(triages.c.listed_at).where(triages.c.name == name))
    if last and now < last + schedule.every_hours * 3600:
        return
    query = Query(
        project=project.name,
        since=datetime.fromtimestamp(now - schedule.since_days * 86_400, UTC),
        **schedule.model_dump(include={"feedback", "tag", "has_error", "limit"}),
    )
    submissions = [
        Submission(
            JobRequest(via=SCHEDULED, ref=f"{project.platform}:{call.id}", project=project.name),
            mark=digest([SCHEDULED, project.platform, call.trace_id or call.id]),
        )
        for call in find_calls(project.platform, query)
    ]
    if all(store.submit(submissions)):  # Otherwise the queue is full, and the rest come later.
        listed = database.insert(triages).values(name=name, listed_at=now)
        database.write(
            listed.on_conflict_do_update(index_elements=["name"], set_={"listed_at": now})
        )
        log.info("The triage of %s lists %d traces.", project.name, len(submissions))
