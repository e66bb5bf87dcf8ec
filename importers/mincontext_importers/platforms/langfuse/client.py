"""The configured Langfuse project, through its SDK."""

import base64
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import httpx
from langfuse.api import LangfuseAPI
from langfuse.api.core.api_error import ApiError
from pydantic import ValidationError

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.records import Json
from mincontext_importers.platforms.connection import ServerConnection, Tolerate, segment

_DEFAULT_URL = "https://cloud.langfuse.com"
_URL_ADVICE = "Check LANGFUSE_BASE_URL."
_KEY_ADVICE = (
    "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that LANGFUSE_BASE_URL is their "
    "region, such as https://us.cloud.langfuse.com."
)


class LangfuseClient:
    """Uses `LangfuseAPI`. The SDK's `Langfuse` class starts threads and traces our own calls."""

    def __init__(self) -> None:
        self._public = _setting("LANGFUSE_PUBLIC_KEY")
        self._secret = _setting("LANGFUSE_SECRET_KEY")
        if not (self._public and self._secret):
            raise EndpointError(
                "Langfuse needs a project's keys. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY."
            )
        url = _setting("LANGFUSE_BASE_URL") or _setting("LANGFUSE_HOST") or _DEFAULT_URL
        self.connection = ServerConnection(
            "Langfuse", url, _URL_ADVICE, _KEY_ADVICE, (self._secret, self._public)
        )
        self.ui_url = self.connection.shown_url

    def call(self, send: Callable[[LangfuseAPI], object]) -> Any:
        """Make one request with the SDK, and return the reply as plain JSON.

        The SDK's reply models reject what older servers send, even after a write has succeeded.
        """
        replies: list[httpx.Response] = []
        http = httpx.Client(transport=self.connection, event_hooks={"response": [replies.append]})
        api = LangfuseAPI(
            base_url=self.connection.url,
            username=self._public,
            password=self._secret,
            httpx_client=http,
        )
        try:
            send(api)
        except (ValidationError, ApiError):
            if not replies:
                raise
        return self.connection.decode(replies[-1].content)

    def get(self, path: str, **params: Any) -> Any:
        """For the routes below /api/public that the SDK no longer has."""
        token = base64.b64encode(f"{self._public}:{self._secret}".encode()).decode()
        headers = {"Authorization": f"Basic {token}"}
        return self.connection.request("GET", f"/api/public{path}", headers, params)

    def numbered_pages(self, send: Callable[[LangfuseAPI, int], object]) -> Iterator[Json]:
        page = 1
        while True:
            reply = self.call(lambda api: send(api, page))  # noqa: B023
            yield from self.connection.rows(reply, "data")
            if page >= (reply.get("meta") or {}).get("totalPages", 0):
                return
            page += 1

    @cached_property
    def project(self) -> Json:
        """The project that the keys belong to."""
        projects = self.connection.rows(self.call(lambda api: api.projects.get()), "data")
        if not projects:
            raise EndpointError(f"The Langfuse keys belong to no project. {_KEY_ADVICE}")
        return projects[0]

    def check_project(self, wanted: str | None) -> None:
        own = self.project
        if wanted and wanted not in (own.get("id"), own.get("name")):
            raise InputError(
                f"The Langfuse keys belong to the project {own.get('name')!r} ({own.get('id')}), "
                f"not to {wanted!r}. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to its keys."
            )

    def scores(self, trace_id: str) -> list[Json]:
        """Empty on a server without the v3 route, whose traces hold their scores."""
        with Tolerate(404):
            return list(self.scores_where(trace_id=trace_id))
        return []

    def scores_where(self, **conditions: Any) -> Iterator[Json]:
        def get_page(cursor: str | None) -> Any:
            return self.call(
                lambda api: api.scores.get_many(
                    **conditions, fields="details,subject", limit=100, cursor=cursor
                )
            )

        return self.connection.pages(get_page, "data")

    def environment(self, trace_id: str) -> str | None:
        """None if the server does not say."""
        with Tolerate(404, 405, 501):
            reply = self.call(
                lambda api: api.observations.get_many(trace_id=trace_id, fields="basic", limit=1)
            )
            return next(
                (row.get("environment") for row in self.connection.rows(reply, "data")), None
            )
        return None

    def comments(self, object_type: str, object_id: str) -> list[Json]:
        """`object_type` is TRACE or OBSERVATION."""
        return list(
            self.numbered_pages(
                lambda api, page: api.comments.get(
                    object_type=object_type, object_id=object_id, page=page, limit=100
                )
            )
        )

    def media(self, media_id: str) -> bytes | None:
        with Tolerate(404):
            url = self.call(lambda api: api.media.get(segment(media_id)))["url"]
            return self.connection.transfer("GET", url).content
        return None


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().strip("\"'")
