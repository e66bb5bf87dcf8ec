"""The routes for programs: webhooks, jobs, health and metrics."""

import time

import sqlalchemy as sa
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from mincontext_core.artifacts.trigger import Webhook, all_triggers
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.frontends.service.access import Access, TokenError
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.intake import Intake, NewJob, json_object, read_body
from mincontext_core.frontends.service.job import Job, Submission
from mincontext_core.frontends.service.metrics import Metrics
from mincontext_core.frontends.service.store import Store

_LONGEST_SIGNED_BODY = 2**20


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_bytes(value), status, media_type="application/json")


def find_job(store: Store, job_id: str) -> Job:
    """Or the job that it joined."""
    job = store.get(job_id)
    if job and job.joined:
        job = store.get(job.joined)
    if job is None:
        raise HTTPException(404, "There is no such job.")
    return job


def webhook_routes(intake: Intake, access: Access, config: Config, metrics: Metrics) -> APIRouter:
    router = APIRouter()
    webhooks = {name: each for name, each in all_triggers().items() if isinstance(each, Webhook)}

    async def accept(webhook: Webhook, request: Request) -> Response:
        has_token, limit = access.has_token(request), config.max_body_bytes
        body = await read_body(request, limit if has_token else min(limit, _LONGEST_SIGNED_BODY))
        if not (has_token or webhook.is_signed(request.headers, body)):
            raise TokenError(", or a valid, fresh signature")
        found = webhook.clicks(json_object(body))
        clicks = found if isinstance(found, list) else await run_in_threadpool(list, found)
        ids = await intake.submit([Submission.of(click, redelivered=True) for click in clicks])
        return json_response({"id": next(iter(ids), None), "ids": ids}, 202)

    @router.post("/webhooks/{platform}")
    async def receive(request: Request) -> Response:
        platform = request.path_params["platform"]
        if platform not in webhooks:
            raise HTTPException(404, f"There are webhooks for: {', '.join(webhooks)}.")
        started, result = time.perf_counter(), "refused"
        try:
            response = await accept(webhooks[platform], request)
            result = "accepted"
        finally:
            metrics.webhooks.labels(platform, result).observe(time.perf_counter() - started)
        return response

    return router


def job_routes(store: Store, intake: Intake, access: Access, config: Config) -> APIRouter:
    router = APIRouter(prefix="/api/jobs", dependencies=[Depends(access.require_token)])

    @router.post("")
    async def create(request: Request) -> Response:
        body = await read_body(request, config.max_body_bytes)
        submission = await run_in_threadpool(
            lambda: NewJob.parse(json_object(body), "The body").submission("api")
        )
        [job_id] = await intake.submit([submission])
        return json_response({"id": job_id}, 202)

    @router.get("/{job_id}")
    def read(job_id: str) -> Response:
        return json_response(find_job(store, job_id).document())

    return router


def monitoring_routes(store: Store, access: Access, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    def health() -> Response:
        store.database.value(sa.select(1))
        return json_response({"status": "ok"})

    @router.get("/metrics", dependencies=[Depends(access.require_token)])
    def expose() -> Response:
        return Response(metrics.text(), media_type="text/plain; version=0.0.4; charset=utf-8")

    return router
