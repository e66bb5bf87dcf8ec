"""The provider for HTTP endpoints of every API."""

import json
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit, urlunsplit

import httpx

from mincontext_core import __version__
from mincontext_core.apis import APIS
from mincontext_core.apis.wire import retry_after
from mincontext_core.apis.wires import is_greedy
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.messages import Message, advice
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
        self._wire, self._base_url = APIS[api].wire, base_url
        named = connection.api_key_env
        self._key_variable = self._wire.key_variable if named is None else named
        self._key = os.environ.get(self._key_variable, "").strip()
        self._sign = None if self._key else APIS[api].signer(base_url)
        self._headers = {"User-Agent": f"mincontext/{__version__}", **connection.headers}
        parts = urlsplit(self._wire.url(base_url, "MODEL"))
        if not parts.hostname:
            raise InputError("The base URL names no host.")
        if not all(
            text.isascii() and text.isprintable() for text in (self._key, *self._headers.values())
        ):
            raise InputError(
                self._key_variable, advice(" or a {header} holds a character that HTTP forbids.")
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
        self.max_choices = connection.max_choices if self._wire.choices_key else 1
        self._gateway = GatewayWatch()
        self._cache_key = self._wire.cache_key
        self._client = httpx.Client(
            timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, 15)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
            # Loading the certificates takes longer than a local request, and plain HTTP has none.
            verify=parts.scheme == "https",
        )

    def complete(self, request: Json, index: int, count: int, reused: bool) -> list[Reply]:
        body = {**request, str(self._wire.choices_key): count} if count > 1 else request
        if mark := reused and self._cache_key:
            body = {**body, mark: {"type": "ephemeral"}}
        response, content = self._post(body)
        if response.status_code in _REJECTIONS and mark and mark.encode() in content:
            self._cache_key = None
            raise TransientError(f"the endpoint does not take {mark}", wait=0)
        if not response.is_success:
            raise self._error(response, content)
        body = _loads(content)
        replies = self._replies(body, content)
        if not is_greedy(request) and self._gateway.sees_a_cache(
            response.request.content, str(body.get("id")), content
        ):
            raise EndpointError(
                f"{self.address} answered several requests with one stored response, so its "
                "samples are not independent. Turn the gateway's cache off, ",
                advice("perhaps with a {header}, and run again with {no_cache}."),
            )
        return replies

    def close(self) -> None:
        self._client.close()

    def _post(self, body: Json) -> tuple[httpx.Response, bytes]:
        url, sent = self._wire.url(self._base_url, str(body.get("model"))), to_bytes(body)
        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self._wire.headers(url, self._key, body))
        headers.update(self._sign(url, sent) if self._sign else {})
        headers.update(self._headers)
        deadline = time.monotonic() + self._timeout
        try:
            with self._client.stream("POST", url, content=sent, headers=headers) as response:
                chunks = []
                for chunk in response.iter_bytes():
                    chunks.append(chunk)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("it trickled")
                return response, b"".join(chunks)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise TransientError(f"cannot connect ({error})", attempts=4) from None
        except httpx.TimeoutException:
            message = Message(f"no reply within {self._timeout:g} s", advice(" (see {timeout})"))
            raise NoAnswerError(message, attempts=3) from None
        except httpx.HTTPError as error:
            raise NoAnswerError(self._scrubbed(f"the connection broke ({error})")) from None
        except httpx.InvalidURL as error:
            raise InputError(f"The base URL is not valid: {error}.") from None

    def _replies(self, body: Any, content: bytes) -> list[Reply]:
        try:
            replies = [Reply.model_validate(each) for each in self._wire.replies(body)]
            first = replies[0]
        except (ValueError, LookupError, TypeError, AttributeError):
            # Gateways answer 200 around an upstream error, or with an empty body.
            problem = f"the answer is not a reply of the {self._api} API: {self._message(content)}"
            raise TransientError(problem, attempts=3) from None
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # It is then estimated.
            usage = Usage(**{name: n for name, n in self._wire.usage(body).items() if n})
            first.usage = usage if usage.prompt_tokens else None
        if any(reply.finish_reason == "error" for reply in replies):
            raise TransientError("the reply ended in an error")
        return replies

    def _error(self, response: httpx.Response, content: bytes) -> Exception:
        status = response.status_code
        problem = f"HTTP {status}: {self._message(content)}"
        if status == 402 or _OUT_OF_MONEY.search(content.decode(errors="replace")):
            return EndpointError(f"The quota or credit at {self.address} is used up ({problem}).")
        hint, wait = response.headers.get("x-should-retry"), retry_after(response.headers)
        if hint == "true" or (hint != "false" and (status in (408, 409, 429) or status >= 500)):
            if status == 429:
                return RateLimitError(problem, attempts=_RATE_LIMIT_ATTEMPTS, wait=wait)
            return TransientError(problem, wait=wait)
        if status in _REJECTIONS:
            return RejectedError(problem)
        remedy: str = advice("Check {base_url}, which often ends in /v1, and {model}")
        if status in (401, 403) and self._key_variable:
            remedy = f"{'Check' if self._key else 'Set'} the key in {self._key_variable}"
        elif status in (401, 403):
            remedy = advice("Name its key with {judge_api_key_env}")
        return EndpointError(f"{self.address} answered {problem.rstrip('.')}. ", remedy, ".")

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
