"""The first two steps of a job: fetch the trace, and reduce it. Each can be repeated."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from threading import Condition

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.report import render_report
from mincontext_core.artifacts.result import Complaint
from mincontext_core.base.errors import EndpointError
from mincontext_core.base.jsontext import digest
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.config import (
    DAY_USD,
    JOB_CALLS,
    JOB_USD,
    Config,
    JobSettings,
)
from mincontext_core.frontends.service.failure import choose_failure, what_to_write
from mincontext_core.frontends.service.job import FOUND, Asked, Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.places import show_status
from mincontext_core.frontends.service.replies import StoredReplies
from mincontext_core.frontends.service.spending import Caps, JobBudget
from mincontext_core.frontends.service.traces import question_of, reply_of, restored, stored
from mincontext_core.frontends.service.triggers import load_trigger
from mincontext_core.frontends.service.wording import for_reviewer
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.session import Session
from mincontext_core.trace.loading import fetch_trace
from mincontext_core.trace.loss import supply
from mincontext_core.trace.trace import Source, Trace
from mincontext_core.usecases.feedback import FROM_COMMENT, Failure, NoPredicateError
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.quote import quote
from mincontext_core.usecases.reduce import ReduceRequest, reduce


def settings_of(job: Job, config: Config) -> JobSettings:
    if job.source is None:
        return config.defaults
    return config.settings(job.source.platform, job.source.project_id, job.project)


def _is_decided(job: Job) -> bool:
    """A job that is run again after a failed export keeps its result."""
    return bool(job.outcome or job.joined or (job.result and job.result.status in FOUND))


class Steps:
    def __init__(self, config: Config, flags: Connection) -> None:
        self._config, self._flags = config, flags
        self._subjects: set[str] = set()
        self._subject_freed = Condition()

    def fetch(self, lease: Lease) -> None:
        request = lease.job.request
        if _is_decided(lease.job):
            return
        # Only for its comments is a trace worth fetching a second time.
        is_enough = request.brought_trace or request.says_failure
        if content := is_enough and lease.store.file(lease.job.id, "trace"):
            trace = restored(content)
        else:
            place = request.clicked
            ref = load_trigger(place.platform).ref(place) if place else request.ref
            trace = fetch_trace(ref or "", source=place.platform if place else None)
        lease.update({"trace": stored(trace)}, question=question_of(trace), reply=reply_of(trace))
        if trace.source and not request.brought_trace:
            lease.update(source=trace.source.as_json())
            lease.update(project=self._project_name(trace.source))

    def _project_name(self, source: Source) -> str | None:
        is_listed = any(project.platform == source.platform for project in self._config.projects)
        if not (is_listed and source.project_id):
            return None
        return load_trigger(source.platform).project_name(source.project_id)

    def reduce(self, lease: Lease) -> None:
        job, config = lease.job, self._config
        if _is_decided(job):
            return
        asked, settings = job.request, settings_of(job, config)
        trace = supply(restored(lease.store.file(job.id, "trace")), asked.tools, asked.params)
        failure = self._failure(lease, trace, config.predicate(settings))
        if failure is None or (job.source and lease.join_twin(_work(job, job.source, failure))):
            return
        lease.update(predicate=f"{failure} (from {failure.origin})")
        show_status(lease, config, "running", "mincontext is looking for the cause.")
        rate = {"min_rate": asked.min_rate} if asked.min_rate else {}
        request = ReduceRequest(
            trace=trace,
            predicate=failure.predicate,
            complaint=failure.complaint,
            keep=tuple(asked.keep or ()),
            free=tuple(asked.free or ()),
            settings=settings.search.model_copy(update=rate),
        )
        reduction = self._run(lease, trace, failure, request)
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

    def _failure(self, lease: Lease, trace: Trace, configured: Predicate | None) -> Failure | None:
        """None if the job now waits for a comment that may be on its way."""
        request, patience = lease.job.request, self._config.typing_seconds
        try:
            failure = choose_failure(request, trace, configured)
        except NoPredicateError:
            if request.comment or not self._wait(lease, patience):
                raise
            return None
        # Where the job can do without a comment, a single click should not be held up for long.
        is_said = failure.origin == FROM_COMMENT or request.comment
        return failure if is_said or not self._wait(lease, patience / 3) else None

    def _wait(self, lease: Lease, seconds: float) -> bool:
        request, until = lease.job.request, lease.job.created_at.timestamp() + seconds
        if not request.polled or time.time() >= until:
            return False
        show_status(lease, self._config, "waiting", what_to_write(request))
        lease.postpone(until)
        return True

    def _run(
        self, lease: Lease, trace: Trace, failure: Failure, request: ReduceRequest
    ) -> Reduction:
        connection = self._config.connection(self._flags, str(trace.request.get("model") or ""))
        subject = Subject(trace, api=connection.api, model=connection.model)
        is_priced = _has_prices(connection, subject, failure.predicate)
        budget = JobBudget(lease, *self._caps(settings_of(lease.job, self._config), is_priced))
        expected = lease.job.cost.calls + int(quote(request, connection).calls.expected)
        name, reporter = digest(subject.tree.request), _Reporter(lease, failure, expected)
        with self._turn_for(name, lease):
            replies = StoredReplies(lease, name, share=connection.cache)
            try:
                with Session(connection, replies, budget) as session:
                    return reduce(request, session, reporter)
            finally:
                lease.update(warnings=list(dict.fromkeys(reporter.warnings)))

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


def _work(job: Job, source: Source, failure: Failure) -> str:
    options = job.request.model_dump(include=Asked.model_fields.keys() - {"predicate", "complaint"})
    return digest([source.platform, source.trace_id, source.call_id, str(failure), options])


def _has_prices(connection: Connection, subject: Subject, predicate: Predicate | None) -> bool:
    """Without a predicate, the judge's model drafts one."""
    is_asked = predicate is None or predicate.asks_model
    judge = connection.judge_model or (predicate.judge_model if predicate else None)
    is_priced = price_of(subject.model, connection.price, subject.tree.request)
    return bool(is_priced and price_of((is_asked and judge) or subject.model, connection.price))


class _Reporter(Listener):
    def __init__(self, lease: Lease, failure: Failure, expected_calls: int) -> None:
        self._lease, self._failure, self._expected_calls = lease, failure, expected_calls
        self._written: Progress | None = None
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(for_reviewer(text))

    def drafted(self, bad: Predicate | None, good: Predicate | None, complaint: Complaint) -> None:
        tests = [f"{name}: {test}" for name, test in (("bad", bad), ("good", good)) if test]
        how = f"drafted by {complaint.drafted_by}" if complaint.drafted_by else "no draft passed"
        self._lease.update(
            predicate=f"{self._failure} (from {self._failure.origin}; {how}; {'; '.join(tests)})"
        )

    def progress(self, progress: Progress) -> None:
        if progress != self._written:
            self._lease.update(progress={"expected_calls": self._expected_calls} | asdict(progress))
            self._written = progress
