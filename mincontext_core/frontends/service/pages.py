"""The pages. They are rendered here, and a small script fetches their live part again."""

import json
import re
from typing import Any, get_args
from urllib.parse import parse_qsl

import jinja2
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from mincontext_core.artifacts.report import CONTENT_SECURITY_POLICY
from mincontext_core.base.display import one_line, visible
from mincontext_core.base.errors import InputError
from mincontext_core.frontends.service.access import COOKIE, SESSION_SECONDS, Access
from mincontext_core.frontends.service.api import find_job
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.intake import Intake, NewJob, read_body
from mincontext_core.frontends.service.job import FileName, JobStatus
from mincontext_core.frontends.service.spending import spent, today
from mincontext_core.frontends.service.store import Store
from mincontext_core.frontends.service.wording import for_reviewer

_JOBS_ON_A_PAGE = 50
_LONGEST_FORM = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# The sandbox gives the report an origin of its own, with no script and no reach to the session.
_REPORT_POLICY = f"{CONTENT_SECURITY_POLICY}; sandbox allow-popups allow-popups-to-escape-sandbox"


class Pages:
    def __init__(self, store: Store, intake: Intake, access: Access, config: Config) -> None:
        self._store, self._intake, self._access, self._config = store, intake, access, config
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
        )
        self._templates.filters["one_line"] = one_line

    def routes(self) -> APIRouter:
        router, private = APIRouter(), [Depends(self._admit)]
        router.add_api_route("/login", self._log_in, methods=["POST"])
        for method, path, handler in (
            ("GET", "/", self._list),
            ("GET", "/new", self._new),
            ("POST", "/new", self._create),
            ("POST", "/logout", self._log_out),
            ("GET", "/jobs/{job_id}", self._job),
            ("POST", "/jobs/{job_id}/cancel", self._cancel),
            ("POST", "/jobs/{job_id}/retry", self._retry),
            ("GET", "/jobs/{job_id}/report", self._report),
            ("GET", "/jobs/{job_id}/reproducer.zip", self._package),
        ):
            router.add_api_route(path, handler, methods=[method], dependencies=private)
        return router

    def refusal(self, request: Request, status: int, message: str) -> Response:
        if status != 401:
            return self._page(request, "refusal", status, message=message)
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
        back = wanted if request.method == "GET" else "/"
        return self._page(request, "login", status, back=back, error=None)

    async def _admit(self, request: Request) -> None:
        has_token = self._access.has_token(request)
        if not (has_token or self._access.has_session(request)):
            raise HTTPException(401, "Sign in.")
        if request.method == "POST":
            form = request.state.form = await _read_form(request)
            if not (has_token or self._access.is_form_key(request, form.get("form_key", ""))):
                raise HTTPException(403, "This form is not from this session. Reload its page.")

    async def _log_in(self, request: Request) -> Response:
        form = await _read_form(request)
        back = form.get("back", "")
        back = back if re.fullmatch(r"/(?![/\\])[!-~]*", back) else "/"
        if not self._access.is_token(form.get("token", "")):
            return self._page(request, "login", 401, back=back, error="That is not the token.")
        response = RedirectResponse(back, 303)
        response.set_cookie(
            COOKIE,
            self._access.new_session(),
            max_age=SESSION_SECONDS,
            httponly=True,
            secure=self._origin(request).startswith("https:"),
        )
        return response

    def _log_out(self) -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    def _list(self, request: Request, status: str = "", page: str = "") -> Response:
        statuses = get_args(JobStatus)
        chosen = next((each for each in statuses if each == status), None)
        number = int(page) if re.fullmatch("[0-9]{1,6}", page) else 0
        jobs = self._store.newest(_JOBS_ON_A_PAGE + 1, chosen, number * _JOBS_ON_A_PAGE)
        return self._page(
            request,
            "jobs",
            jobs=jobs[:_JOBS_ON_A_PAGE],
            next_page=number + 1 if len(jobs) > _JOBS_ON_A_PAGE else None,
            counts=dict.fromkeys(statuses, 0) | self._store.count_by("status"),
            chosen=chosen,
            today=spent(self._store.database, today()),
        )

    def _new(self, request: Request, ref: str = "") -> Response:
        return self._form(request, 200, ref=ref, predicate="", error=None)

    async def _create(self, request: Request) -> Response:
        ref, predicate = (request.state.form.get(name, "").strip() for name in ("ref", "predicate"))
        try:
            asked = NewJob(ref=ref, predicate=predicate or None)
            submission = await run_in_threadpool(asked.submission, "page")
        except InputError as error:
            return self._form(request, 400, ref=ref, predicate=predicate, error=for_reviewer(error))
        [job_id] = await self._intake.submit([submission])
        return RedirectResponse(f"/jobs/{job_id}", 303)

    def _form(self, request: Request, status: int, **values: Any) -> Response:
        # It only opens this form, so it needs no token, and no other site can start a job with it.
        target = json.dumps(f"{self._origin(request)}/new?ref=")
        bookmarklet = f"javascript:void(window.open({target}+encodeURIComponent(location.href)))"
        return self._page(request, "new", status, bookmarklet=bookmarklet, **values)

    def _job(self, request: Request, job_id: str) -> Response:
        return self._page(request, "job", job=find_job(self._store, job_id))

    def _cancel(self, job_id: str) -> Response:
        self._store.cancel(find_job(self._store, job_id).id)
        return RedirectResponse(f"/jobs/{job_id}", 303)

    def _retry(self, job_id: str) -> Response:
        return RedirectResponse(f"/jobs/{self._store.retry(find_job(self._store, job_id).id)}", 303)

    def _report(self, job_id: str) -> Response:
        headers = _HEADERS | {"Content-Security-Policy": _REPORT_POLICY}
        return Response(self._file(job_id, "report"), headers=headers, media_type="text/html")

    def _package(self, job_id: str) -> Response:
        content = self._file(job_id, "package")
        saved_as = {"Content-Disposition": f'attachment; filename="reproducer-{job_id}.zip"'}
        return Response(content, headers=_HEADERS | saved_as, media_type="application/zip")

    def _file(self, job_id: str, name: FileName) -> bytes:
        content = self._store.file(find_job(self._store, job_id).id, name)
        if content is None:
            raise HTTPException(404, f"This job has no {name}.")
        return content

    def _origin(self, request: Request) -> str:
        return self._config.public_url or str(request.base_url).rstrip("/")

    def _page(self, request: Request, name: str, status: int = 200, **values: Any) -> Response:
        form_key = self._access.form_key(request) if self._access.has_session(request) else ""
        html = self._templates.get_template(f"{name}.html").render(form_key=form_key, **values)
        return Response(html, status, _HEADERS, "text/html")


async def _read_form(request: Request) -> dict[str, str]:
    body = await read_body(request, _LONGEST_FORM)
    return dict(parse_qsl(body.decode(errors="replace")))
