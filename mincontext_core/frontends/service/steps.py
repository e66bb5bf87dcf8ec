"""The first two steps of a job: fetch the trace, and reduce it. Each can be repeated."""

import time
from dataclasses import asdict

from mincontext_core.artifacts.result import FOUND, Complaint
from mincontext_core.artifacts.trigger import load_trigger
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError, MincontextError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Json
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.frontends.service.causes import Causes
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.findings import files_of, find_fix, trace_of
from mincontext_core.frontends.service.job import Asked, Job, JobRequest
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.places import choose_failure, show_status, what_to_write
from mincontext_core.frontends.service.sessions import Sessions, settings_of
from mincontext_core.frontends.service.store import question_of, reply_of, restored, stored
from mincontext_core.frontends.service.wording import for_reviewer, noted
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Ledger
from mincontext_core.trace.loading import fetch_run, last_call
from mincontext_core.trace.trace import Run, Source, Trace
from mincontext_core.usecases.feedback import (
    FROM_COMMENT,
    Failure,
    NoPredicateError,
    untrusted_predicate,
)
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.load import load
from mincontext_core.usecases.options import PREVIOUS
from mincontext_core.usecases.reduce import reduce
from mincontext_core.usecases.reduction.plan import make_plan
from mincontext_core.usecases.requests import LoadRequest, ReduceRequest


def _is_decided(job: Job) -> bool:
    """A job that is run again after a failed export keeps its result."""
    return bool(job.outcome or job.joined or (job.result and job.result.status in FOUND))


class Steps:
    def __init__(self, config: Config, flags: Connection) -> None:
        self._config, self._sessions = config, Sessions(config, flags)

    def fetch(self, lease: Lease) -> None:
        request = lease.job.request
        if _is_decided(lease.job) or request.fix_of:
            return
        if request.step and request.brought_trace:
            raise InputError("Of a file, only the last call is kept. A step needs a link.")
        # Only for its comments is a trace worth fetching a second time.
        is_enough = request.brought_trace or request.says_failure or request.is_scheduled
        if content := is_enough and lease.store.file(lease.job.id, "trace"):
            trace = restored(content)
        else:
            trace = _call_to_store(_fetch(request), request.step)
        lease.update({"trace": stored(trace)}, question=question_of(trace), reply=reply_of(trace))
        if trace.source and not request.brought_trace:
            source = trace.source
            lease.update(source=source.as_json())
            lease.update(project=self._project_name(source))

    def _project_name(self, source: Source) -> str | None:
        if not source.project_id:
            return None
        try:
            return load_trigger(source.platform).project_name(source.project_id)
        except MincontextError:
            if any(project.platform == source.platform for project in self._config.projects):
                raise  # The name chooses the job's settings.
            return None

    def reduce(self, lease: Lease) -> None:
        job, config = lease.job, self._config
        if _is_decided(job):
            return
        if job.request.fix_of:
            find_fix(lease, self._sessions)
            return
        if job.source:
            job.scope = digest([job.source.platform, job.source.project_id])
            job.call = digest([job.scope, job.source.trace_id, job.source.call_id])
            lease.update(scope=job.scope, call=job.call)
        asked, settings = job.request, settings_of(job, config)
        trace, source = trace_of(lease.store, job), job.source
        has_causes = source and source.project_id and settings.known_causes
        if has_causes and asked.is_scheduled and lease.join_placed():
            return
        run = _fetch(asked) if asked.step else None
        trace = load(LoadRequest(trace=run, step=asked.step)) if run else trace
        failure = self._failure(lease, trace, config.predicate(settings))
        if failure is None or (job.call and lease.join_twin(_work(job, failure))):
            return
        said = failure if failure.predicate or failure.complaint else f"not {asked.good}"
        lease.update(predicate=f"{said} (from {failure.origin})")
        show_status(
            lease,
            config,
            "running",
            f"Looking for the cause of: {one_line(masked(str(said)), 300)}.",
        )
        # Only the last call is stored, and the failure or its cause may be in an earlier one.
        has_earlier = (trace.step or 1) > 1 and not asked.brought_trace
        run = run or (_fetch(asked) if has_earlier else None)
        supplied = {
            "tools": asked.tools,
            "params": asked.params,
            "last_message": asked.last_message,
        }
        given: Json = {"trace": run, **supplied} if run else {"trace": trace}
        options = asked.search_options
        if asked.against and asked.against != PREVIOUS:
            # As a name, it could be read as a file of this host.
            options["against"] = fetch_run(asked.against, project=asked.project)
        request = ReduceRequest(
            **given,
            predicate=failure.predicate,
            complaint=failure.complaint,
            good=None if asked.good is None else untrusted_predicate(asked.good),
            settings=settings.search,
            **options,
        )
        reporter = _Reporter(lease, failure)
        try:
            with self._sessions.open(lease, trace) as session:
                causes, ledger = Causes(lease) if has_causes else None, Ledger(session)
                if causes and causes.known and not asked.wants_own_search:
                    plan = make_plan(request, session.connection, reporter, ledger)
                    if causes.recognise(Experiment(next(plan.subjects), ledger, plan.predicate)):
                        return
                reduction = reduce(request, session, reporter)
                result = reduction.result
                if causes:
                    lease.update(files_of(reduction), warnings=list(reporter.warnings))
                    test = parse_predicate(reduction.package.predicate, allow_script=True)
                    causes.file(reduction, Experiment(reduction.subject, ledger, test))
                else:
                    lease.update(files_of(reduction), result=result.as_json())
        finally:
            lease.update(warnings=list(reporter.warnings))
        if result.status == "stopped":
            raise reduction.stopped_by or EndpointError(result.reason)
        if result.status == "inconclusive":
            lease.conclude("inconclusive", f"{result.headline()} {for_reviewer(result.reason)}")

    def _failure(self, lease: Lease, trace: Trace, configured: Predicate | None) -> Failure | None:
        """None if the job has joined another, or waits for a comment that may be on its way."""
        request, until = lease.job.request, lease.job.created_at.timestamp()
        until += self._config.typing_seconds
        try:
            failure, problem = choose_failure(request, trace, configured), None
        except NoPredicateError as error:
            failure, problem = None, error
        if (
            request.polled
            and not request.comment
            and not (failure and failure.origin == FROM_COMMENT)
        ):
            if lease.job.call and lease.join_twin(None):
                return None
            if time.time() < until:
                default = f" Otherwise it will take {one_line(str(failure))}." if failure else ""
                show_status(lease, self._config, "waiting", what_to_write(request) + default)
                lease.postpone(until)
                return None
        if problem:
            raise problem
        return failure


def _fetch(request: JobRequest) -> Run:
    place = request.clicked
    ref = load_trigger(place.platform).ref(place) if place else request.ref
    return fetch_run(ref or "", source=place.platform if place else None, project=request.project)


def _call_to_store(run: Run, step: int | None) -> Trace:
    try:
        return last_call(run)
    except InputError as error:
        if step:
            return load(LoadRequest(trace=run, step=step))
        if len(run) == 1:
            raise
        remedy = advice(" If an earlier step shows the failure, name it with {step}.")
        raise InputError(error, remedy) from None


def _work(job: Job, failure: Failure) -> str:
    options = job.request.model_dump(include=Asked.model_fields.keys() - {"predicate", "complaint"})
    return digest([job.call, str(failure), options])


class _Reporter(Listener):
    def __init__(self, lease: Lease, failure: Failure) -> None:
        self._lease, self._failure = lease, failure
        self._written: Progress | None = None
        self.warnings: dict[str, None] = {}

    def warn(self, text: Notice | str) -> None:
        self.warnings[noted(self._lease.job.id, text)] = None

    def drafted(self, bad: Predicate | None, good: Predicate | None, complaint: Complaint) -> None:
        tests = [f"{name}: {test}" for name, test in (("bad", bad), ("good", good)) if test]
        how = f"drafted by {complaint.drafted_by}" if complaint.drafted_by else "no draft passed"
        self._lease.update(
            predicate=f"{self._failure} (from {self._failure.origin}; {how}; {'; '.join(tests)})"
        )

    def progress(self, progress: Progress) -> None:
        if progress != self._written:
            self._lease.update(progress=asdict(progress))
            self._written = progress
