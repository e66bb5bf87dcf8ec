"""The configured LangSmith server, through its SDK."""

import io
import re
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

import httpx
import langsmith
import requests
from langsmith.utils import LangSmithError

from mincontext_core.base.errors import EndpointError, InputError, MincontextError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json
from mincontext_importers.platforms.connection import ServerConnection, Tolerate
from mincontext_importers.platforms.langsmith import links

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

URL_ADVICE = "Check LANGSMITH_ENDPOINT; a self-hosted one ends in /api/v1."
_KEY_ADVICE = (
    "Check LANGSMITH_API_KEY, and that LANGSMITH_ENDPOINT is the key's region. "
    "A key for a whole organisation also needs LANGSMITH_WORKSPACE_ID."
)
_PAGE = 100


class _Session(requests.Session):
    """Hands the SDK's requests to our connection."""

    connection: ServerConnection

    def send(self, request: requests.PreparedRequest, **_: Any) -> requests.Response:
        has_key = request.headers.get("x-api-key") or request.headers.get("authorization")
        if not has_key and links.is_cloud(self.connection.url):
            raise EndpointError("LangSmith needs a key. Set LANGSMITH_API_KEY.")
        body: Any = request.body
        reply = self.connection.handle_request(
            httpx.Request(
                request.method or "GET",
                request.url or "",
                headers=dict(request.headers),
                content=body.read() if hasattr(body, "read") else body,
            )
        )
        response = requests.Response()
        response.status_code, response.raw = reply.status_code, io.BytesIO(reply.content)
        return response


class LangSmithClient:
    """The SDK finds the endpoint and the credentials, in the environment or in a profile.

    Runs and examples are read as plain JSON. The SDK's readers drop inputs that are stored out
    of line, and download every attachment.
    """

    def __init__(self, workspace_id: str | None = None) -> None:
        self._session = _Session()
        self._sdk = self._new_sdk(workspace_id)
        self.connection = self._session.connection = ServerConnection(
            "LangSmith", self._sdk.api_url, URL_ADVICE, _KEY_ADVICE, (self._sdk.api_key,)
        )
        self.ui_url = links.ui_url(self.connection.shown_url)

    def _new_sdk(self, workspace_id: str | None, info: Json | None = None) -> langsmith.Client:
        with warnings.catch_warnings(action="ignore"), _own_errors():
            sdk = langsmith.Client(
                workspace_id=workspace_id,
                session=self._session,
                info=info,
                # Otherwise feedback is queued, hiding errors, or is sampled away.
                auto_batch_tracing=False,
                tracing_sampling_rate=1.0,
                tracing_mode="langsmith",
                disable_prompt_cache=True,
            )
        weakref.finalize(self, sdk.close)
        return sdk

    @contextmanager
    def sdk(self) -> Iterator[langsmith.Client]:
        """The SDK's client. Inside the block, its errors become ours."""
        with _own_errors():
            yield self._informed_sdk

    @cached_property
    def _informed_sdk(self) -> langsmith.Client:
        # When its own request for /info fails, the SDK carries on and drops attachments.
        return self._new_sdk(self._sdk.workspace_id, self.info)

    def request(
        self, method: Method, path: str, params: Json | None = None, body: object = None
    ) -> Any:
        """`path` is a v1 route such as /feedback, or starts with /api/v2."""
        content = {} if body is None else {"data": to_bytes(body)}
        with _own_errors():
            response = self._sdk.request_with_retries(
                method, path, request_kwargs={"params": params, **content}
            )
        return self.connection.decode(response.content)

    def listing(self, path: str, **params: Any) -> Iterator[Json]:
        """Every record of a route that pages by offset."""
        offset = 0
        while True:
            reply = self.request("GET", path, {**params, "limit": _PAGE, "offset": offset})
            rows = self.connection.rows(reply)
            yield from rows
            if len(rows) < _PAGE:
                return
            offset += len(rows)

    @cached_property
    def info(self) -> Json:
        """The server's `version` and `instance_flags`."""
        reply = self.request("GET", "/info")
        if not isinstance(reply, dict) or "version" not in reply:
            raise self.connection.unexpected()
        return {
            "version": str(reply["version"]),
            "instance_flags": reply.get("instance_flags") or {},
        }

    @property
    def has_v2(self) -> bool:
        version = re.match(r"(\d+)\.(\d+)", self.info["version"])
        is_old = version is not None and (int(version[1]), int(version[2])) < (0, 16)
        return not is_old or links.is_cloud(self.connection.url)

    @cached_property
    def workspace_id(self) -> str | None:
        if self._sdk.workspace_id:
            return self._sdk.workspace_id
        projects = self.connection.rows(self.request("GET", "/sessions", {"limit": 1}))
        return projects[0].get("tenant_id") if projects else None

    def find_project(self, name_or_id: str) -> Json | None:
        project = next(self.listing("/sessions", name=name_or_id), None)
        if project is None and (project_id := links.as_uuid(name_or_id)):
            return next(self.listing("/sessions", id=project_id), None)
        return project

    def project(self, name_or_id: str) -> Json:
        project = self.find_project(name_or_id)
        if project is None:
            raise InputError(f"LangSmith has no project {name_or_id!r} in this workspace.")
        return project

    def rules(self, project_id: str) -> list[Json]:
        """The old route ends in April 2027, and older servers lack the new one."""

        def get_page(cursor: str | None) -> Any:
            query = {"project_id": project_id, "cursor": cursor}
            return self.request("GET", "/api/v2/runs/rules", query)

        # Such a server takes `rules` for a run's id.
        with Tolerate(400, 404, 405, 422, 501):
            return list(self.connection.pages(get_page, "items"))
        return self.connection.rows(self.request("GET", "/runs/rules", {"session_id": project_id}))

    def feedback(self, run_ids: list[str], key: str | None = None) -> list[Json]:
        return list(self.listing("/feedback", run=run_ids, key=key))


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except LangSmithError as error:
        if isinstance(error.__cause__, MincontextError):
            raise error.__cause__ from None
        raise EndpointError(f"LangSmith's client failed: {error}") from None


def download(connection: ServerConnection, signed_url: str) -> bytes:
    """A stored file. A self-hosted server gives its URL relative to the endpoint."""
    if not signed_url.startswith(("http://", "https://")):
        signed_url = route_url(connection.url, "/" + signed_url.lstrip("/"))
    return connection.transfer("GET", signed_url).content


def route_url(endpoint: str, path: str) -> str:
    """Paths that start with /api are below the server's root, and the others below `endpoint`."""
    root = endpoint.removesuffix("/api/v1").removesuffix("/api")
    return (root if path.startswith("/api/") else endpoint) + path
