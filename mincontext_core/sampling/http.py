"""The provider for HTTP endpoints of all three APIs."""

import json
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit, urlunsplit

import httpx

from mincontext_core import __version__
from mincontext_core.apis import wire
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.records import Api, Json
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.gateway import GatewayWatch
from mincontext_core.sampling.provider import (
    NoAnswerError,
    RateLimitError,
    RejectedError,
    TransientError,
)
from mincontext_core.trace.reply import Reply, Usage

_OUT_OF_MONEY = re.compile(
    "insufficient_quota|credit_balance|credit balance is too low|spend_limit|API usage limits|"
    "billing_hard_limit"
)
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")
_REJECTIONS = (400, 413, 422)
_RATE_LIMIT_ATTEMPTS = 20


class HttpProvider:
    def __init__(self, base_url: str, api: Api, connection: Connection) -> None:
        self._api, self._timeout = api, connection.timeout
        self._url = wire.endpoint_url(api, base_url)
        named = connection.api_key_env
        self._key_variable = wire.vendor_defaults(api)[0] if named is None else named
        self._key = os.environ.get(self._key_variable, "").strip()
        self._headers = {"User-Agent": f"mincontext/{__version__}", **connection.headers}
        parts = urlsplit(self._url)
        if not parts.hostname:
            raise InputError("The base URL names no host.")
        if not all(
            text.isascii() and text.isprintable() for text in (self._key, *self._headers.values())
        ):
            raise InputError(
                f"{self._key_variable} or a --header holds a character that HTTP forbids."
            )
        host = parts.netloc.rpartition("@")[2]
        self.address = urlunsplit((parts.scheme, host, parts.path, "", ""))
        # A gateway may choose the model by query or header, so those tell endpoints apart too.
        routing = sorted(
            item for item in connection.headers.items() if item[0].lower() not in _KEY_HEADERS
        )
        if parts.query or routing:
            self.address += f"#{digest([parts.query, routing])[:8]}"
        hidden = [self._key, parts.password, *connection.headers.values()]
        hidden += [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        self._secrets = [secret for secret in hidden if secret and len(secret) > 5]
        self.max_choices = connection.max_choices if api == "openai-chat" else 1
        self._gateway = GatewayWatch()
        self._marks_cache = api == wire.ANTHROPIC
        self._client = httpx.Client(
            timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, 15)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
            # Loading the certificates takes longer than a local request, and plain HTTP has none.
            verify=parts.scheme == "https",
        )

    def complete(self, request: Json, index: int, count: int, reused: bool) -> list[Reply]:
        body = {**request, "n": count} if count > 1 else request
        marked = reused and self._marks_cache
        if marked:
            body = {**body, "cache_control": {"type": "ephemeral"}}
        response, content = self._post(body)
        if response.status_code in _REJECTIONS and marked and b"cache_control" in content:
            self._marks_cache = False
            raise TransientError("the endpoint does not take cache_control", wait=0)
        if not response.is_success:
            raise self._error(response, content)
        body = _loads(content)
        replies = self._replies(body, content)
        if request.get("temperature") != 0 and self._gateway.sees_a_cache(
            response.request.content, str(body.get("id")), content
        ):
            raise EndpointError(
                f"{self.address} answered several requests with one stored response, so its "
                "samples are not independent. Turn the gateway's cache off, perhaps with a "
                "--header, and run again with --no-cache."
            )
        return replies

    def close(self) -> None:
        self._client.close()

    def _post(self, body: Json) -> tuple[httpx.Response, bytes]:
        headers = httpx.Headers(wire.request_headers(self._api, self._url, self._key, body))
        headers.update(self._headers)
        deadline = time.monotonic() + self._timeout
        try:
            with self._client.stream(
                "POST", self._url, content=to_bytes(body), headers=headers
            ) as response:
                chunks = []
                for chunk in response.iter_bytes():
                    chunks.append(chunk)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("it trickled")
                return response, b"".join(chunks)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise TransientError(f"cannot connect ({error})", attempts=4) from None
        except httpx.TimeoutException:
            message = f"no reply within {self._timeout:g} s (see --timeout)"
            raise NoAnswerError(message, attempts=3) from None
        except httpx.HTTPError as error:
            raise NoAnswerError(self._scrubbed(f"the connection broke ({error})")) from None
        except httpx.InvalidURL as error:
            raise InputError(f"The base URL is not valid: {error}.") from None

    def _replies(self, body: Any, content: bytes) -> list[Reply]:
        try:
            replies = [Reply.model_validate(each) for each in wire.parse_replies(self._api, body)]
            first = replies[0]
        except (ValueError, LookupError, TypeError, AttributeError):
            # Gateways answer 200 around an upstream error, or with an empty body.
            problem = f"the answer is not a reply of the {self._api} API: {self._message(content)}"
            raise TransientError(problem, attempts=3) from None
        with suppress(ValueError, TypeError, AttributeError):  # It is then estimated.
            first.usage = _usage(body.get("usage"))
        if any(reply.finish_reason == "error" for reply in replies):
            raise TransientError("the reply ended in an error")
        return replies

    def _error(self, response: httpx.Response, content: bytes) -> Exception:
        status = response.status_code
        problem = f"HTTP {status}: {self._message(content)}"
        if status == 402 or _OUT_OF_MONEY.search(content.decode(errors="replace")):
            return EndpointError(f"The quota or credit at {self.address} is used up ({problem}).")
        hint, wait = response.headers.get("x-should-retry"), wire.retry_after(response.headers)
        if hint == "true" or (hint != "false" and (status in (408, 409, 429) or status >= 500)):
            if status == 429:
                return RateLimitError(problem, attempts=_RATE_LIMIT_ATTEMPTS, wait=wait)
            return TransientError(problem, wait=wait)
        if status in _REJECTIONS:
            return RejectedError(problem)
        remedy = "Check --base-url, which often ends in /v1, and --model."
        if status in (401, 403):
            remedy = f"{'Check' if self._key else 'Set'} the key in {self._key_variable}."
            remedy = remedy if self._key_variable else "Name its key with --judge-api-key-env."
        return EndpointError(f"{self.address} answered {problem.rstrip('.')}. {remedy}")

    def _message(self, content: bytes) -> str:
        """Error bodies differ by server, so this takes whatever is there."""
        error = _loads(content)
        error = error[0] if isinstance(error, list) and error else error
        error = error.get("error", error) if isinstance(error, dict) else error
        text = content.decode(errors="replace")
        if isinstance(error, dict) and isinstance(error.get("message"), str):
            kind = error["code"] if isinstance(error.get("code"), str) else error.get("type")
            text = f"{error['message']} ({kind})" if kind else error["message"]
        return one_line(self._scrubbed(text), 500) or "(empty)"

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _loads(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # Anthropic counts cached tokens beside the input tokens, and OpenAI among them.
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    prompt = usage.get("prompt_tokens") or (usage.get("input_tokens") or 0) + read + written
    if not prompt:
        return None
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=usage.get("completion_tokens") or usage.get("output_tokens") or 0,
        cache_read_tokens=read or details.get("cached_tokens") or 0,
        cache_write_tokens=written or details.get("cache_write_tokens") or 0,
    )
