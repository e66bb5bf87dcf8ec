"""The pages. They are rendered here, and a small script fetches their live part again."""

import json
import re
from typing import get_args

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from mincontext_core.artifacts.report import CONTENT_SECURITY_POLICY
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.frontends.service.access import Access, StaleFormError
from mincontext_core.frontends.service.api import find_job
from mincontext_core.frontends.service.causes import listed_causes
from mincontext_core.frontends.service.findings import Fixes, finding_of
from mincontext_core.frontends.service.forms import MORE, Form, fields_of, fields_of_fix
from mincontext_core.frontends.service.intake import Intake, check_asked, submission
from mincontext_core.frontends.service.job import FileName, JobRequest, JobStatus, Submission
from mincontext_core.frontends.service.spending import spent, today
from mincontext_core.frontends.service.store import Store
from mincontext_core.frontends.service.views import HEADERS, page

_JOBS_ON_A_PAGE = 25
# The sandbox gives the report an origin of its own, with no script and no reach to the session.
_REPORT_POLICY = f"{CONTENT_SECURITY_POLICY}; sandbox allow-popups allow-popups-to-escape-sandbox"


class Pages:
    def __init__(self, store: Store, intake: Intake, access: Access, limit: int) -> None:
        self._limit = limit
        self._store, self._intake, self._access = store, intake, access

    def routes(self) -> APIRouter:
        router = APIRouter(dependencies=[Depends(self._access.admit)])
        for method, path, handler in (
            ("GET", "/", self._list),
            ("GET", "/causes", self._causes),
            ("GET", "/new", self._new),
            ("POST", "/new", self._create),
            ("GET", "/jobs/{job_id}", self._job),
            ("GET", "/jobs/{job_id}/again", _to_job),
            ("POST", "/jobs/{job_id}/again", self._again),
            ("GET", "/jobs/{job_id}/fix", _to_job),
            ("POST", "/jobs/{job_id}/fix", self._fix),
            ("GET", "/jobs/{job_id}/patch.json", self._patch),
            ("POST", "/jobs/{job_id}/cancel", self._cancel),
            ("POST", "/jobs/{job_id}/retry", self._retry),
            ("GET", "/jobs/{job_id}/report", self._report),
            ("GET", "/jobs/{job_id}/reproducer.zip", self._package),
        ):
            router.add_api_route(path, handler, methods=[method])
        return router

    def refusal(self, request: Request, error: HTTPException) -> Response:
        status, path = error.status_code, request.url.path
        if status == 401:
            return self._access.ask_to_sign_in(request)
        message, form = error.detail, getattr(request.state, "form", None)
        if isinstance(error, StaleFormError):
            message += " Check it, and send it again."
        if path == "/new":
            return self._form(request, status, form or Form(), message)
        if form and path.endswith(("/again", "/fix")) and status != 404:
            return self._job_page(request, request.path_params["job_id"], status, message)
        return page(request, "refusal", status, message=message)

    def _list(self, request: Request, status: str = "", q: str = "") -> Response:
        statuses, wanted = get_args(JobStatus), request.query_params.get("page", "")
        chosen = next((each for each in statuses if each == status), None)
        counts = dict.fromkeys(statuses, 0) | self._store.count_by("status", q)
        total = counts[chosen] if chosen else sum(counts.values())
        last = max(total - 1, 0) // _JOBS_ON_A_PAGE
        number = min(int(wanted), last) if re.fullmatch("[0-9]{1,6}", wanted) else 0
        return page(
            request,
            "jobs",
            jobs=self._store.newest(_JOBS_ON_A_PAGE, chosen, number * _JOBS_ON_A_PAGE, q),
            number=number,
            last=last,
            counts=counts,
            chosen=chosen,
            search=q,
            today=spent(self._store.database, today()),
        )

    def _causes(self, request: Request) -> Response:
        return page(request, "causes", causes=listed_causes(self._store))

    def _new(self, request: Request, ref: str = "") -> Response:
        return self._form(request, 200, Form({"ref": ref}))

    async def _create(self, request: Request) -> Response:
        form: Form = request.state.form

        def parse() -> Submission:
            trace = form.trace()
            if not (trace or form["ref"]):
                raise InputError("Give a link, choose a file or paste the JSON of a trace.")
            return submission("page", form.asked(), form["ref"], trace, form.file_name)

        [job_id] = await self._intake.submit([await run_in_threadpool(parse)])
        return _to_job(job_id)

    def _form(self, request: Request, status: int, form: Form, error: str = "") -> Response:
        # It only opens this form, so it needs no token, and no other site can start a job with it.
        target = json.dumps(f"{self._access.origin(request)}/new?ref=")
        bookmarklet = f"javascript:void(window.open({target}+encodeURIComponent(location.href)))"
        values = {"typed": form.typed, "options": MORE, "error": error, "limit": self._limit}
        return page(request, "new", status, bookmarklet=bookmarklet, **values)

    def _job(self, request: Request, job_id: str) -> Response:
        return self._job_page(request, job_id)

    def _job_page(
        self, request: Request, job_id: str, status: int = 200, error: str = ""
    ) -> Response:
        job = find_job(self._store, job_id)
        if job.request.fix_of:
            return _to_job(job.request.fix_of)
        fixes, refused = (
            Fixes(self._store, job),
            request.url.path.rpartition("/")[2] if error else "",
        )
        typed, typed_fix = fields_of(job.request), fields_of_fix(fixes.latest)
        if refused == "again":
            typed = request.state.form.typed
        elif refused == "fix":
            typed_fix = {name: request.state.form[name] for name in typed_fix}
        return page(
            request,
            "job",
            status,
            job=job,
            finding=None if job.is_active else finding_of(self._store, job),
            fixes=fixes,
            options=MORE,
            typed=typed,
            typed_fix=typed_fix,
            errors={refused: error},
        )

    def _again(self, request: Request, job_id: str) -> Response:
        job, asked = find_job(self._store, job_id), request.state.form.asked()
        check_asked(asked)
        # Whoever asks again about a trace that was added to a cause doubts that cause.
        via = "page" if job.request.is_scheduled else job.request.via
        changes = {"polled": False, "via": via, "in_full": job.is_added or job.request.in_full}
        corrected = JobRequest.model_validate(dict(job.request) | dict(asked) | changes)
        if not (again := self._store.ask_again(job, corrected)):
            raise HTTPException(503, "The queue is full. Try again later.")
        return _to_job(again)

    def _fix(self, request: Request, job_id: str) -> Response:
        job = find_job(self._store, job_id)
        if not job.can_be_fixed or job.request.fix_of:
            raise InputError("This job has no finding to make a fix from.")
        asked, earlier = request.state.form.asked_fix(job.id), Fixes(self._store, job).latest
        check_asked(asked)
        is_same = bool(earlier and earlier.request == asked)
        if earlier and (earlier.is_active or (is_same and earlier.can_retry)):
            self._store.retry(earlier.id)  # One that was cut short goes on from its replies.
        elif not self._store.submit([Submission(asked, fresh=is_same)])[0]:
            raise HTTPException(503, "The queue is full. Try again later.")
        return _to_job(job.id)

    def _patch(self, job_id: str) -> Response:
        fixing = Fixes(self._store, find_job(self._store, job_id)).passed
        if not (fixing and fixing.patch):
            raise HTTPException(404, "This job has no fix.")
        headers = HEADERS | {"Content-Disposition": 'attachment; filename="patch.json"'}
        return Response(to_file_bytes(fixing.patch.as_json()), 200, headers, "application/json")

    def _cancel(self, job_id: str) -> Response:
        self._store.cancel(find_job(self._store, job_id).id)
        return _to_job(job_id)

    def _retry(self, job_id: str) -> Response:
        return _to_job(self._store.retry(find_job(self._store, job_id).id))

    def _report(self, job_id: str) -> Response:
        # The link is added here, since the report is also a file that stands by itself.
        report = self._file(job_id, "report")
        link = f'<body><p><a href="/jobs/{job_id}">&larr; Back to the job</a></p>'
        headers = HEADERS | {"Content-Security-Policy": _REPORT_POLICY}
        return Response(report.replace(b"<body>", link.encode(), 1), 200, headers, "text/html")

    def _package(self, job_id: str) -> Response:
        content = self._file(job_id, "package")
        saved_as = {"Content-Disposition": f'attachment; filename="reproducer-{job_id}.zip"'}
        return Response(content, headers=HEADERS | saved_as, media_type="application/zip")

    def _file(self, job_id: str, name: FileName) -> bytes:
        job = find_job(self._store, job_id)
        content = self._store.file(str(job.cause) if job.is_recognised else job.id, name)
        if content is None:
            raise HTTPException(404, f"This job has no {name}.")
        return content


def _to_job(job_id: str) -> Response:
    return RedirectResponse(f"/jobs/{job_id}", 303)
