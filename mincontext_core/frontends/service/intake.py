"""From a request's body to stored jobs."""

import asyncio
import json
import re
from typing import Any

from fastapi import HTTPException, Request
from pydantic import ConfigDict

from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json, Record
from mincontext_core.frontends.service.failure import untrusted_predicate
from mincontext_core.frontends.service.job import JobRequest, Submission
from mincontext_core.frontends.service.store import Store
from mincontext_core.trace.loading import load_trace

_LONGEST_REF = 4000
_MOST_DISCARDED = 64 * 2**20


class NewJob(Record):
    """The body of POST /api/jobs."""

    model_config = ConfigDict(extra="forbid")

    ref: str | None = None
    """A link from a platform's UI, or SOURCE:ID. Never a file."""
    trace: Any = None
    """A trace, a request body, an array of messages or an export, as a JSON value."""
    predicate: Any = None

    def submission(self, via: str) -> Submission:
        """Raises InputError for all that can be seen without a request to anyone."""
        ref = (self.ref or "").strip() or None
        if (ref is None) == (self.trace is None):
            raise InputError("Give either `ref`, which is a link or SOURCE:ID, or `trace`.")
        if self.predicate is not None:
            check_depth(self.predicate, "The predicate")
            untrusted_predicate(self.predicate)
        request = JobRequest(via=via, ref=ref, predicate=self.predicate)
        if ref:
            _check_ref(ref)
            return Submission(request)
        if not isinstance(self.trace, dict | list):
            raise InputError("`trace` must be a JSON object or array. A link or id goes in `ref`.")
        return Submission(request, to_bytes(load_trace(self.trace).as_json()))


def _check_ref(ref: str) -> None:
    platforms = plugins.names("triggers")
    prefix, _, rest = ref.partition(":")
    is_link = re.match("https?://", ref, re.IGNORECASE) and any(
        plugins.load("importers", name)().recognises_link(ref) for name in platforms
    )
    if not (is_link or (rest and prefix in platforms)) or len(ref) > _LONGEST_REF:
        raise InputError(
            "That is neither a link to a trace nor SOURCE:ID, where SOURCE is one of: "
            f"{', '.join(platforms)}. The service reads no files."
        )


async def read_body(request: Request, limit: int) -> bytes:
    body, size = bytearray(), 0
    # A client that is cut off while it sends never sees why, so the excess is read and dropped.
    async for chunk in request.stream():
        size += len(chunk)
        if size <= limit:
            body += chunk
        elif size > limit + _MOST_DISCARDED:
            break
    if size > limit:
        raise HTTPException(413, f"The body is larger than {limit:,} bytes.")
    return bytes(body)


def json_object(body: bytes) -> Json:
    try:
        value = json.loads(body, parse_constant=int)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError("The body must be a JSON object.")
    return value


class Intake:
    """What arrives while one transaction runs shares the next, so a burst needs only a few."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[list[Submission], asyncio.Future[list[str | None]]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def submit(self, submissions: list[Submission]) -> list[str]:
        """Returns once the jobs are stored."""
        stored: asyncio.Future[list[str | None]] = asyncio.get_running_loop().create_future()
        self._waiting.append((submissions, stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        ids = [job_id for job_id in await asyncio.shield(stored) if job_id]
        if len(ids) < len(submissions):
            # Not 429: LangSmith sends a webhook again only after a 5xx.
            raise HTTPException(503, "The queue is full. Try again later.", {"Retry-After": "60"})
        return ids

    async def _write(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            together = [each for submissions, _ in batch for each in submissions]
            try:
                ids = iter(await asyncio.to_thread(self._store.submit, together))
            except Exception as error:
                for _, stored in batch:
                    stored.set_exception(error)
            else:
                for submissions, stored in batch:
                    stored.set_result([next(ids) for _ in submissions])
