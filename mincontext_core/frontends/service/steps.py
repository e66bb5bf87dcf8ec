"""The first two steps of a job: fetch the trace, and reduce it. Each can be repeated."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from threading import Condition

from mincontext_core.artifacts.report import render_report
from mincontext_core.base.errors import EndpointError, NotReproducedError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.config import (
    DAY_USD,
    JOB_CALLS,
    JOB_USD,
    Config,
    JobSettings,
)
from mincontext_core.frontends.service.failure import choose_predicate
from mincontext_core.frontends.service.job import FOUND, Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.replies import StoredReplies
from mincontext_core.frontends.service.spending import Caps, JobBudget
from mincontext_core.frontends.service.triggers import load_trigger
from mincontext_core.frontends.service.wording import for_reviewer
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.session import Session
from mincontext_core.trace.loading import fetch_trace
from mincontext_core.trace.loss import loss_warnings
from mincontext_core.trace.trace import Source, Trace
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.reduce import ReduceRequest, reduce


def settings_of(job: Job, config: Config) -> JobSettings:
    if job.source is None:
        return config.defaults
    return config.settings(job.source.platform, job.source.project_id, job.project)


def _is_decided(job: Job) -> bool:
    """A job that is run again after a failed export keeps its result."""
    return bool(job.outcome or (job.result and job.result.status in FOUND))


class Steps:
    def __init__(self, config: Config, flags: Connection) -> None:
        self._config, self._flags = config, flags
        self._subjects: set[str] = set()
        self._subject_freed = Condition()

    def fetch(self, lease: Lease) -> None:
        request = lease.job.request
        if _is_decided(lease.job) or request.brought_trace:
            return
        if place := request.clicked:
            trace = fetch_trace(load_trigger(place.platform).ref(place), source=place.platform)
        else:
            trace = fetch_trace(request.ref or "")
        source = trace.source
        lease.update({"trace": to_bytes(trace.as_json())}, source=source and source.as_json())
        if source:
            lease.update(project=self._project_name(source))

    def _project_name(self, source: Source) -> str | None:
        is_listed = any(project.platform == source.platform for project in self._config.projects)
        if not (is_listed and source.project_id):
            return None
        return load_trigger(source.platform).project_name(source.project_id)

    def reduce(self, lease: Lease) -> None:
        job, config = lease.job, self._config
        if _is_decided(job):
            return
        trace = Trace.parse(json.loads(lease.store.file(job.id, "trace") or "0"), "The trace")
        # JSON keeps only a warning's wording for the command line, and not its remedy.
        of_loss = {str(message): message for message in loss_warnings(trace.unrecorded)}
        trace.warnings = [of_loss.get(text, text) for text in trace.warnings]
        settings = settings_of(job, config)
        connection = config.connection(self._flags, str(trace.request.get("model") or ""))
        predicate, origin = choose_predicate(
            job.request, trace, config.predicate(settings), bool(connection.judge_model)
        )
        lease.update(predicate=f"{predicate} (from {origin})")
        subject = Subject(trace, api=connection.api, model=connection.model)
        is_priced = _has_prices(connection, subject, predicate)
        budget = JobBudget(lease, *self._caps(settings, is_priced))
        name, reporter = digest(subject.tree.request), _Reporter(lease)
        request = ReduceRequest(trace=trace, predicate=predicate, settings=settings.search)
        with self._turn_for(name, lease):
            replies = StoredReplies(lease, name, share=connection.cache)
            try:
                with Session(connection, replies, budget) as session:
                    reduction = reduce(request, session, reporter)
            except NotReproducedError:
                # What differs from the request that was sent may be the reason.
                lease.update(warnings=reporter.warnings)
                raise
        result = reduction.result
        lease.update(
            {
                "package": reduction.package.to_zip(),
                "report": render_report(reduction).encode("utf-8", "backslashreplace"),
            },
            result=result.as_json(),
        )
        if result.status == "stopped":
            raise reduction.stopped_by or EndpointError(result.reason)
        if result.status == "inconclusive":
            lease.conclude("inconclusive", f"{result.headline()} {for_reviewer(reduction.reason)}")

    def _caps(self, settings: JobSettings, is_priced: bool) -> tuple[Caps, Caps]:
        """Of the job and of the day. A cap in dollars that someone set is never dropped."""
        flags, day = self._flags, self._config.day
        calls = _first(settings.max_calls, flags.max_calls, JOB_CALLS)
        usd = _first(settings.max_cost, flags.max_cost, JOB_USD if is_priced else None)
        if day.max_cost is not None and usd is None:
            usd = day.max_cost  # The job then says that it needs a price.
        return Caps(int(calls or 0), usd), Caps(day.max_calls, _first(day.max_cost, DAY_USD))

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


def _has_prices(connection: Connection, subject: Subject, predicate: Predicate) -> bool:
    judge = predicate.asks_model and (connection.judge_model or predicate.judge_model)
    return all(
        price_of(model, connection.price) for model in (subject.model, judge or subject.model)
    )


class _Reporter(Listener):
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._written: Progress | None = None
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(for_reviewer(text))

    def progress(self, progress: Progress) -> None:
        if progress != self._written:
            self._lease.update(progress=asdict(progress))
            self._written = progress
