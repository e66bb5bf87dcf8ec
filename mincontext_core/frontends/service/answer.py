"""The last step of a job: export what was found, and answer on the trace whatever the outcome."""

import time
from collections.abc import Iterator
from functools import partial

from mincontext_core.artifacts.answer import answer_text, member_text
from mincontext_core.artifacts.finding import fix_in_words
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import FOUND, Result
from mincontext_core.artifacts.trigger import STATUS_KEY
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import one_line, visible
from mincontext_core.base.errors import EndpointError, MincontextError
from mincontext_core.base.jsontext import digest
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import jobs
from mincontext_core.frontends.service.findings import finding_of
from mincontext_core.frontends.service.job import DONE, Job, JobOutcome
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.places import (
    UNDER_WAY,
    annotate,
    answer_on,
    is_watched,
    job_line,
    what_to_write,
)
from mincontext_core.frontends.service.sessions import settings_of
from mincontext_core.frontends.service.wording import for_reviewer, noted
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.trace.trace import Source
from mincontext_core.usecases.export import export
from mincontext_core.usecases.requests import ExportRequest
from mincontext_core.usecases.triaging.publishing import holds_item

RETRY_SECONDS = (30, 300, 1800)
"""After an outage, the job starts again by itself this much later."""
_LONGEST_MESSAGE = 1500
_WARNINGS = 3


class Answer:
    def __init__(self, lease: Lease, config: Config, outages: int) -> None:
        self._lease, self._store, self._job = lease, lease.store, (job := lease.job)
        self._settings, self._link = settings_of(job, config), job_line(job.id, config)
        self._finder = lease.store.get(job.cause or "") if job.is_added else None
        finder = job.request.fix_of or (job.cause if job.is_recognised else job.id)
        self._report_url = config.public_url and f"{config.public_url}/jobs/{finder}/report"
        self._warnings, self._noted = list(job.warnings), partial(noted, job.id)
        self._pause = RETRY_SECONDS[outages] if outages < len(RETRY_SECONDS) else None
        self._met_outage = job.outcome == "unavailable"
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
            # The export has added the fix to the item and to the answer.
            if outcome in FOUND and job.result and (fix := job.result.fix):
                outcome, message = "fixed" if fix.good else "unconfirmed", fix_in_words(fix)
        elif outcome in FOUND or not job.request.is_scheduled:  # Nobody waits for such an answer.
            self._annotate(outcome, self._text(outcome, message))
        self._finish(outcome, message)

    def _export(self, result: Result) -> tuple[JobOutcome, str]:
        job, settings = self._job, self._settings
        outcome: JobOutcome = "reduced" if result.status == "reduced" else "no_cause"
        target, headline = settings.export, result.headline()
        if job.is_recognised:
            headline = f"A known cause of this project explains it: {job.evidence}."
        if target is None and job.source:
            target = job.source.platform
        if not target:
            return outcome, headline
        owner = self._finder or job
        try:
            if self._finder and holds_item(target, owner.item_url, settings.dataset):
                self._item_url = owner.item_url
                return outcome, headline
            package = Package.from_zip(self._store.file(owner.id, "package") or b"")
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
                f"{self._noted(error)}"
            )
        self._item_url = exported.location
        self._warnings += map(self._noted, exported.warnings)
        # Someone may have deleted the item to which the earlier jobs of this cause link.
        sharing = (jobs.c.id == owner.id) | ((jobs.c.cause == owner.id) & jobs.c.is_added)
        self._store.database.write(jobs.update().where(sharing).values(item_url=self._item_url))
        return outcome, headline

    def _annotate(self, outcome: JobOutcome, text: str) -> None:
        job, fingerprint = self._job, digest([outcome, text])
        # A platform may take our answer for a change, and send the click again.
        if fingerprint == job.answered:
            return
        served = [job, *self._store.where(jobs.c.joined == job.id)]
        try:
            for place in {p.model_dump_json(): p for p in self._places(served)}.values():
                held = None if outcome in FOUND else answer_on(place)
                if held and held[0] in FOUND:
                    # The finding stays. Writing it again marks the request as answered.
                    annotate(place, *held)
                    annotate(place, outcome, text, STATUS_KEY)
                    continue
                annotate(place, outcome, text)
                if self._has_status(place, served):
                    annotate(place, "finished", self._link, STATUS_KEY)
            self._lease.update(answered=fingerprint)
        except MincontextError as error:
            self._met_outage |= isinstance(error, EndpointError)
            self._warnings.append(f"The trace got no answer. {self._noted(error)}")

    def _places(self, served: list[Job]) -> Iterator[Source]:
        """The model call, and what was clicked. Langfuse shows a call's score on its trace too."""
        source = self._job.source
        if source:
            yield source
        for clicked in filter(None, (job.request.clicked for job in served)):
            is_shown = clicked.call_id or is_watched(clicked)
            if not source or (is_shown and clicked.call_id != source.call_id):
                yield clicked

    def _has_status(self, place: Source, served: list[Job]) -> bool:
        """That of this job, or of one that failed after the call had got a finding."""
        if any(
            j.answered == UNDER_WAY and j.place and j.place.call_id == place.call_id for j in served
        ):
            return True
        earlier = self._store.where(jobs.c.call == self._job.call) if self._job.call else []
        return any(j.status == "done" and j.result for j in earlier) and any(
            j.status != "done" and j.answered for j in earlier
        )

    def _text(self, outcome: JobOutcome, message: str) -> str:
        job = self._job
        asked = [f"Failure: {one_line(job.predicate, 400)}."] if job.predicate else []
        if outcome in FOUND and (finding := finding_of(self._store, job)):
            dataset = self._settings.dataset if self._item_url else None
            places = (dataset, self._item_url, self._report_url)
            if job.is_recognised and job.evidence:
                return masked(member_text([finding], job.evidence, job.predicate, *places))
            return masked(answer_text(finding, *places, for_reviewer, asked))
        lines = [masked(message)[:_LONGEST_MESSAGE], *map(masked, asked)]
        if self._met_outage and self._pause:
            lines.insert(0, "The job tries again by itself.")
        if outcome == "not_reproduced":
            lines.append(f"If the failure was put wrongly: {what_to_write(job.request)}")
        lines += [f"Warning: {one_line(masked(text), 300)}" for text in job.warnings[:_WARNINGS]]
        return visible("\n".join([*lines, self._link]))

    def _finish(self, outcome: JobOutcome, message: str) -> None:
        job, now = self._job, time.time()
        status = "done" if outcome in DONE else "cancelled" if outcome == "cancelled" else "failed"
        pause = self._pause if status == "failed" and self._met_outage else None
        self._lease.update(
            status=status,
            outcome=outcome,
            message=masked(message),
            warnings=self._warnings,
            item_url=self._item_url,
            finished_at=now,
            resumes_at=now + pause if pause else job.resumes_at,
        )
        log.info("Job %s ended as %s after %s.", job.id, outcome, job.cost)
