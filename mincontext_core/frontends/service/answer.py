"""The last step of a job: export what was found, and answer on the trace whatever the outcome."""

import time

from mincontext_core.artifacts.answer import answer_text, member_text
from mincontext_core.artifacts.finding import fix_in_words
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import FOUND, Result
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import one_line, visible
from mincontext_core.base.errors import EndpointError, MincontextError
from mincontext_core.base.jsontext import digest
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.findings import finding_of
from mincontext_core.frontends.service.job import DONE, Job, JobOutcome
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.places import (
    UNDER_WAY,
    answer,
    is_watched,
    job_line,
    set_status,
    what_to_write,
)
from mincontext_core.frontends.service.sessions import settings_of
from mincontext_core.frontends.service.wording import for_reviewer
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.trace.trace import Source
from mincontext_core.usecases.export import export
from mincontext_core.usecases.requests import ExportRequest

RETRY_SECONDS = (30, 300, 1800)
"""After an outage, the job starts again by itself this much later."""
_LONGEST_MESSAGE = 1500
_WARNINGS = 3


class Answer:
    def __init__(self, lease: Lease, config: Config) -> None:
        self._lease, self._job = lease, lease.job
        self._settings, self._link = settings_of(lease.job, config), job_line(lease.job.id, config)
        job = lease.job
        self._finder = lease.store.get(job.cause or "") if job.is_added else None
        finder = job.request.fix_of or (job.cause if job.is_recognised else job.id)
        self._report_url = config.public_url and f"{config.public_url}/jobs/{finder}/report"
        self._warnings = list(lease.job.warnings)
        self._met_outage = lease.job.outcome == "unavailable"
        self._item_url: str | None = None

    def give(self) -> None:
        job = self._job
        if job.status in ("done", "failed"):
            return  # The worker died after this step, but before DBOS had noted it.
        outcome, message = job.outcome, job.message or ""
        if outcome is None:
            assert job.result, "a job without an outcome has a result"
            outcome, message = self._export(job.result)
        if job.request.fix_of:
            if outcome in FOUND:  # The export has added the fix to the item and to the answer.
                outcome, message = (
                    "fixed",
                    fix_in_words(job.result.fix) if job.result and job.result.fix else message,
                )
        elif outcome in FOUND or not job.request.is_scheduled:  # Nobody waits for such an answer.
            self._annotate(outcome, self._text(outcome, message))
        self._finish(outcome, message)

    def _export(self, result: Result) -> tuple[JobOutcome, str]:
        job, settings = self._job, self._settings
        outcome: JobOutcome = "reduced" if result.status == "reduced" else "no_cause"
        target, headline = settings.export, result.headline()
        if job.is_recognised:
            headline = f"A known cause of this project explains it: {job.evidence}."
        if self._finder and self._finder.item_url:
            self._item_url = self._finder.item_url
            return outcome, headline
        if target is None and job.source:
            target = job.source.platform
        if not target:
            return outcome, headline
        try:
            package = Package.from_zip(
                self._lease.store.file((self._finder or job).id, "package") or b""
            )
            request = ExportRequest(
                target=target,
                package=package,
                dataset=settings.dataset,
                report_url=self._report_url,
            )
            exported = export(request, Session(Connection()))  # Only redacting calls a model.
        except MincontextError as error:
            self._met_outage = isinstance(error, EndpointError)
            return "not_exported", (
                f"{headline} The package is on the job's page, and was not exported. "
                f"{for_reviewer(error)}"
            )
        self._item_url = exported.location
        self._warnings += map(for_reviewer, exported.warnings)
        return outcome, headline

    def _annotate(self, outcome: JobOutcome, text: str) -> None:
        job, fingerprint = self._job, digest([outcome, text])
        # A platform may take our answer for a change, and send the click again.
        if fingerprint == job.answered:
            return
        served = [job, *self._lease.store.joined_to(job.id)]
        try:
            for place in {p.model_dump_json(): p for p in map(self._place, served) if p}.values():
                answer(place, outcome, text)
            for each in served:
                if each.answered == UNDER_WAY and each.request.clicked:
                    label, said = ("finished", self._link) if outcome in FOUND else (outcome, text)
                    set_status(each.request.clicked, label, said)
            self._lease.update(answered=fingerprint)
        except MincontextError as error:
            self._met_outage |= isinstance(error, EndpointError)
            self._warnings.append(f"The trace got no answer. {for_reviewer(error)}")

    def _place(self, job: Job) -> Source | None:
        """Where the reviewer looks. An export has already answered on the model call."""
        clicked, source = job.request.clicked, self._job.source
        if not source:
            return clicked
        # Langfuse shows a call's score on its trace too.
        if (
            clicked
            and clicked.call_id != source.call_id
            and (clicked.call_id or is_watched(clicked))
        ):
            return clicked
        return None if self._item_url and not self._finder else source

    def _text(self, outcome: JobOutcome, message: str) -> str:
        job = self._job
        if outcome in FOUND and (finding := finding_of(self._lease.store, job)):
            dataset = self._settings.dataset if self._item_url else None
            places = (dataset, self._item_url, self._report_url)
            if job.is_recognised and job.evidence:
                return masked(member_text([finding], job.evidence, job.predicate, *places))
            return masked(answer_text(finding, *places, for_reviewer))
        lines = [masked(message)[:_LONGEST_MESSAGE]]
        if outcome == "not_reproduced":
            lines.append(f"If the failure was put wrongly: {what_to_write(job.request)}")
        lines += [f"Warning: {one_line(masked(text), 300)}" for text in job.warnings[:_WARNINGS]]
        return visible("\n".join([*lines, self._link]))

    def _finish(self, outcome: JobOutcome, message: str) -> None:
        job, now = self._job, time.time()
        status = "done" if outcome in DONE else "cancelled" if outcome == "cancelled" else "failed"
        again = status == "failed" and self._met_outage and job.outages < len(RETRY_SECONDS)
        self._lease.update(
            status=status,
            outcome=outcome,
            message=masked(message),
            warnings=self._warnings,
            item_url=self._item_url,
            finished_at=now,
            due_at=now + RETRY_SECONDS[job.outages] if again else None,
            outages=job.outages + again,
        )
        log.info("Job %s ended as %s after %s.", job.id, outcome, job.cost)
