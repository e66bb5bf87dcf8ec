"""A job's finding in the database, and the job that looks for its fix."""

import json
from dataclasses import replace

from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import Reduction, RunRecord
from mincontext_core.artifacts.report import render_report
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.database import jobs
from mincontext_core.frontends.service.job import FileName, Job
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.sessions import Sessions
from mincontext_core.frontends.service.store import Store, question_of, restored, stored
from mincontext_core.frontends.service.wording import for_reviewer, noted
from mincontext_core.trace.last_message import with_last_message
from mincontext_core.trace.loading import fetch_trace
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.feedback import untrusted_predicate
from mincontext_core.usecases.fix import fix
from mincontext_core.usecases.requests import FixRequest


def trace_of(store: Store, job: Job) -> Trace:
    trace = with_last_message(restored(store.file(job.id, "trace")), job.request.last_message)
    return supply(trace, job.request.tools, job.request.params)


def finding_of(store: Store, job: Job) -> Finding | None:
    """With this job's own question and reply, also where a known cause explained it."""
    content = store.file(str(job.cause) if job.is_recognised else job.id, "package")
    if not (job.result and content):
        return Finding(job.result) if job.result else None
    finding = Package.from_zip(content).finding
    reply = job.reply if job.is_recognised else finding.bad_reply
    step = store.file(job.id, "step")
    asked = question_of(restored(step)) if step else job.question
    return replace(finding, result=job.result, asked=asked, bad_reply=reply)


def files_of(reduction: Reduction) -> dict[FileName, bytes]:
    """The report is read on the pages, so its advice is worded for them."""
    report = render_report(reduction, for_reviewer)
    return {
        # The job's own trace is the last call of its run, and another step may have been reduced.
        "step": stored(reduction.subject.trace),
        "package": reduction.package.to_zip(),
        "record": to_bytes(reduction.record.as_json()),
        "report": report.encode("utf-8", "backslashreplace"),
    }


class Fixes:
    """The jobs that looked for the fix of one finding."""

    def __init__(self, store: Store, job: Job) -> None:
        tries = store.where(jobs.c.fix_of == job.id) if job.can_be_fixed else []
        self.latest = tries[-1] if tries else None
        self.calls = sum(each.cost.calls for each in tries)
        self.usd = sum(each.cost.usd or 0 for each in tries)
        stored = filter(None, (store.file(each.id, "fixing") for each in tries))
        fixings = [Fixing.parse(json.loads(content), "The fix") for content in stored]
        self.passed: Fixing | None = None
        """A fix that passed stands until another one does, or until it is refuted."""
        for fixing in fixings:
            if fixing.winner or (self.passed and fixing.refutes(self.passed.patch)):
                self.passed = fixing if fixing.winner else None
        self.failed = fixings[-1] if fixings and not fixings[-1].winner else None


def find_fix(lease: Lease, sessions: Sessions) -> None:
    """A fix that passed goes into the package, the result and the report of the finding's job."""
    store, request = lease.store, lease.job.request
    parent = store.get(request.fix_of or "")
    if parent is None:
        raise InputError("The job that found the cause has been deleted.")
    lease.update(source=parent.source and parent.source.as_json(), project=parent.project)
    lease.job = store.get(lease.job.id) or lease.job
    reduction, has_record = _reopened(store, parent)
    reduction.fixing = Fixes(store, parent).passed
    protected = tuple(fetch_trace(ref) for ref in request.protect or ())
    with sessions.open(lease, reduction.subject.trace) as session:
        proposer = session.connection.judge_model
        asked = FixRequest(
            package=reduction,
            protect=protected,
            patch=request.patch,
            good=None if request.good is None else untrusted_predicate(request.good),
            fix_model=proposer,
            allow_script=True,
        )
        fixed = fix(asked, session)
    fixing = fixed.fixing
    warnings = [noted(lease.job.id, text) for text in fixing.warnings]
    lease.update({"fixing": to_bytes(fixing.as_json())}, warnings=warnings)
    if fixing.status == "stopped":
        raise fixed.stopped_by or EndpointError(fixing.reason)
    files, result = files_of(reduction), reduction.result.as_json()
    package: dict[FileName, bytes] = {"package": files["package"]}
    # A report cannot be drawn again for a job of a release that kept no record.
    store.amend(parent.id, files if has_record else package, result=result)
    if fixing.winner:
        lease.update(package, result=result)
    else:
        lease.conclude("no_fix", for_reviewer(fixing.next_step or ""))


def _reopened(store: Store, job: Job) -> tuple[Reduction, bool]:
    package = Package.from_zip(store.file(job.id, "package") or b"")
    content = store.file(job.id, "record")
    result = package.result
    record = RunRecord(keep=[], free=[], removed=[], search=[])
    record = RunRecord.parse(json.loads(content), "The record") if content else record
    step = store.file(job.id, "step")
    subject = Subject(
        restored(step) if step else trace_of(store, job),
        api=result.api,
        model=result.model,
        keep=record.keep,
        free=record.free,
        depth=result.settings.depth,
    )
    return Reduction(package, record, subject), bool(content)
