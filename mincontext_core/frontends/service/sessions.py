"""A job's way to its model: its route, its caps and its stored replies."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from mincontext_core.base.jsontext import digest
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.config import (
    DAY_USD,
    Config,
    JobSettings,
)
from mincontext_core.frontends.service.job import Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.replies import StoredReplies
from mincontext_core.frontends.service.spending import Caps, JobBudget
from mincontext_core.sampling.connection import DEFAULT_CALLS, DEFAULT_USD, Connection
from mincontext_core.sampling.session import Session
from mincontext_core.trace.trace import Trace


def settings_of(job: Job, config: Config) -> JobSettings:
    if job.source is None:
        return config.defaults
    return config.settings(job.source.platform, job.source.project_id, job.project)


class Sessions:
    def __init__(self, config: Config, flags: Connection) -> None:
        self._config, self._flags = config, flags
        self._subjects: set[str] = set()
        self._subject_freed = Condition()

    @contextmanager
    def open(self, lease: Lease, trace: Trace) -> Iterator[Session]:
        connection = self._config.connection(self._flags, str(trace.request.get("model") or ""))
        subject = Subject(trace, api=connection.api, model=connection.model)
        budget = JobBudget(lease, *self._caps(settings_of(lease.job, self._config)))
        name = digest(subject.tree.request)
        with self._turn_for(name, lease):
            replies = StoredReplies(lease, name, share=connection.cache)
            with Session(connection, replies, budget) as session:
                yield session

    def _caps(self, settings: JobSettings) -> tuple[Caps, Caps]:
        """Of the job and of the day. A cap in dollars that someone set is never dropped."""
        flags, day = self._flags, self._config.day
        calls = _first(settings.max_calls, flags.max_calls, DEFAULT_CALLS)
        usd = _first(settings.max_cost, flags.max_cost, DEFAULT_USD)
        is_default = _first(settings.max_cost, flags.max_cost, day.max_cost) is None
        of_the_day = Caps(day.max_calls, _first(day.max_cost, DAY_USD))
        return Caps(int(calls or 0), usd, is_default), of_the_day

    @contextmanager
    def _turn_for(self, subject: str, lease: Lease) -> Iterator[None]:
        """Side by side, two jobs for one request would both pay. In turn, they share replies."""
        with self._subject_freed:
            while subject in self._subjects and not lease.revoked.is_set():
                self._subject_freed.wait(0.5)
            is_mine = subject not in self._subjects
            self._subjects.add(subject)
        try:
            yield
        finally:
            if is_mine:
                with self._subject_freed:
                    self._subjects.remove(subject)
                    self._subject_freed.notify_all()


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
