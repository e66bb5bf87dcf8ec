"""The one way to a platform's server: retries, rate limits, and a message for each failure."""

import json
import logging
import time
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from mincontext_core.apis.wire import retry_after
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json

log = logging.getLogger("mincontext")

_TIMEOUT = httpx.Timeout(60, connect=10)
_OUTAGE_PAUSES = (0.5, 1.0, 2.0)
_TRANSIENT = (408, 500, 502, 503, 504)
# The platforms count requests by the minute, so a limit can last that long.
_RATE_LIMIT_PATIENCE = 90.0


class RefusedError(EndpointError):
    """The server answered with an error status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def pause(seconds: float) -> None:
    time.sleep(seconds)


def segment(text: str) -> str:
    """`text` as exactly one segment of a URL's path."""
    escaped = quote(text, safe="", errors="replace")
    return escaped.replace(".", "%2E") if text in (".", "..") else escaped


@dataclass
class Connection(httpx.BaseTransport):
    """Also carries the SDKs' requests. It follows no redirect, which could take a key elsewhere."""

    name: str
    url: str
    url_advice: str
    key_advice: str
    secrets: tuple[str | None, ...] = ()
    """Never repeated in a message, even if the server echoes them."""

    def __post_init__(self) -> None:
        self.url = self.url.rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise EndpointError(
                f"The address of {self.name} is not an http or https URL. {self.url_advice}"
            )
        self.shown_url = str(address.copy_with(userinfo=b"", query=None)).rstrip("/")
        if not all(secret.isascii() and secret.isprintable() for secret in self.secrets if secret):
            raise EndpointError(
                f"The key for {self.name} holds a character that no key has. {self.key_advice}"
            )

    def request(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        params: Json | None = None,
        body: object = None,
    ) -> Any:
        """The JSON reply to a request for a path below the server's URL."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        content = None if body is None else to_bytes(body)
        if content:
            headers = {**headers, "Content-Type": "application/json"}
        request = httpx.Request(
            method, self.url + path, params=given, headers=headers, content=content
        )
        return self.decode(self.handle_request(request).content)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """A successful response. Every request that comes here must be safe to repeat."""
        request.extensions["timeout"] = _TIMEOUT.as_dict()
        outage_pauses, limited_for = list(_OUTAGE_PAUSES), 0.0
        while True:
            try:
                response = _pool().send(request)
            except httpx.RequestError as error:
                if isinstance(error, httpx.TimeoutException) or not outage_pauses:
                    raise self._unreachable(error) from None
                pause(outage_pauses.pop(0))
                continue
            if response.is_success:
                return response
            asked = retry_after(response.headers)
            wait = min(max(limited_for, 2.0), 15.0) if asked is None else max(1.0, asked)
            if response.status_code == 429 and limited_for + wait <= _RATE_LIMIT_PATIENCE:
                log.warning("%s is limiting requests. Waiting %.0f s.", self.name, wait)
                limited_for += wait
                pause(wait)
            elif response.status_code in _TRANSIENT and outage_pauses:
                pause(outage_pauses.pop(0))
            else:
                raise RefusedError(self._explain(response), response.status_code)

    def decode(self, content: bytes) -> Any:
        try:
            return json.loads(content) if content else None
        except (ValueError, RecursionError):
            raise self.unexpected() from None

    def rows(self, reply: Any, key: str | None = None) -> list[Json]:
        """The list of records that a reply is, or holds under `key`."""
        found = reply.get(key) if key and isinstance(reply, dict) else reply
        if not isinstance(found, list) or not all(isinstance(row, dict) for row in found):
            raise self.unexpected()
        return found

    def unexpected(self) -> EndpointError:
        return EndpointError(
            f"{self.shown_url} did not answer as the {self.name} API does. {self.url_advice}"
        )

    def transfer(
        self,
        method: str,
        signed_url: str,
        headers: dict[str, str] | None = None,
        content: bytes | None = None,
    ) -> httpx.Response:
        """Read or write a file at a URL that the server signed. No key goes with it."""
        advice = "Its address comes from the server's storage settings."
        storage = Connection(f"{self.name}'s file storage", signed_url, advice, advice)
        address = httpx.URL(signed_url)
        storage.shown_url = f"{address.scheme}://{address.netloc.decode()}"
        return storage.handle_request(
            httpx.Request(method, address, headers=headers, content=content)
        )

    def _unreachable(self, error: httpx.RequestError) -> EndpointError:
        reason = "it did not answer in time" if isinstance(error, httpx.TimeoutException) else error
        return EndpointError(
            f"Cannot reach {self.name} at {self.shown_url}: {self._safe(str(reason))}. "
            f"{self.url_advice}"
        )

    def _explain(self, response: httpx.Response) -> str:
        status, server = response.status_code, f"{self.name} at {self.shown_url}"
        is_page = "html" in response.headers.get("content-type", "")
        detail = "" if is_page else self._safe(response.text)
        answer = f"{status}: {detail}" if detail else str(status)
        if status in (401, 403):
            return f"{server} refused access ({answer}). {self.key_advice}"
        if status == 429:
            return f"{server} is still limiting requests ({answer}). Try again later."
        if status == 413:
            return f"{server} refused the request as too large ({answer})."
        if 300 <= status < 400:
            target = self._safe(response.headers.get("location", "").partition("?")[0])
            return f"{server} redirects to {target}, and no key is sent there. {self.url_advice}"
        if status == 404:
            return f"{server} has no such route or record ({answer}). {self.url_advice}"
        return f"{server} {'failed' if status >= 500 else 'rejected the request'} ({answer})."

    def _safe(self, text: str) -> str:
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "***")
        return one_line(text, 300).rstrip(".")


@cache
def _pool() -> httpx.Client:
    return httpx.Client()


class Tolerate:
    """`with Tolerate(404):` carries on after a refusal with one of the given statuses."""

    def __init__(self, *statuses: int) -> None:
        self.statuses = statuses

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        return isinstance(error, RefusedError) and error.status in self.statuses
