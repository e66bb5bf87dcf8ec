"""The web application: its routes, and one answer for each kind of error."""

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import ClientDisconnect

from mincontext_core.artifacts import report
from mincontext_core.base.errors import EndpointError, MincontextError
from mincontext_core.frontends.service.access import COOKIE, SESSION_SECONDS, Access
from mincontext_core.frontends.service.api import (
    job_routes,
    json_response,
    monitoring_routes,
    webhook_routes,
)
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.intake import Intake
from mincontext_core.frontends.service.metrics import Metrics
from mincontext_core.frontends.service.pages import Pages
from mincontext_core.frontends.service.store import Store
from mincontext_core.frontends.service.wording import for_reviewer

_FOR_PROGRAMS = ("/api/", "/webhooks/", "/healthz", "/metrics")


def create_app(store: Store, config: Config, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    access = Access(token, store.database, config)
    intake, metrics = Intake(store), Metrics(store, config)
    # Sessions are signed with the token, so every process knows them and a new token ends them.
    app.add_middleware(
        SessionMiddleware,
        secret_key=token,
        session_cookie=COOKIE,
        max_age=SESSION_SECONDS,
        https_only=(config.public_url or "").startswith("https:"),
    )
    pages = Pages(store, intake, access, config.max_body_bytes)
    app.include_router(webhook_routes(intake, access, config, metrics))
    app.include_router(job_routes(store, intake, access, config))
    app.include_router(monitoring_routes(store, access, metrics))
    app.include_router(access.routes())
    app.include_router(pages.routes())
    app.mount(
        "/static", StaticFiles(packages=[(__package__, "static"), (report.__name__, "static")])
    )

    async def refuse(request: Request, error: Exception) -> Response:
        refusal = _as_refusal(error)
        if request.url.path.startswith(_FOR_PROGRAMS):
            response = json_response({"error": refusal.detail}, refusal.status_code)
        else:
            response = await run_in_threadpool(pages.refusal, request, refusal)
        response.headers.update(refusal.headers or {})
        return response

    for kind in (HTTPException, MincontextError, ClientDisconnect, sa.exc.OperationalError):
        app.add_exception_handler(kind, refuse)
    return app


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, sa.exc.OperationalError):
        return HTTPException(503, "The database cannot be reached.", {"Retry-After": "10"})
    return HTTPException(502 if isinstance(error, EndpointError) else 400, for_reviewer(error))
