"""The provider for HTTP endpoints of every API."""

import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit, urlunsplit

import httpx

from mincontext_core import __version__
from mincontext_core.apis import APIS
from mincontext_core.apis.clouds import variable
from mincontext_core.apis.faults import Fault, holds_error
from mincontext_core.apis.wires import COMPATIBLE, is_greedy
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.network import TRUST, http_client, is_proxied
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

_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_RATE_LIMIT_ATTEMPTS = 20


class HttpProvider:
    def __init__(self, base_url: str, api: Api, connection: Connection) -> None:
        self._api, self._timeout = api, connection.timeout
        self._wire, self._base_url = APIS[api].wire, base_url
        named = connection.api_key_env
        names = self._wire.keys_for(base_url) if named is None else (named,)
        self._key_variable = next(filter(variable, names), names[0])
        self._key = variable(self._key_variable) or ""
        has_key = self._key or any(name.lower() in _KEY_HEADERS for name in connection.headers)
        self._sign = None if has_key else APIS[api].signer(base_url)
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
        self._marks_for_caching = True
        self._client = http_client(
            secure=parts.scheme == "https",
            timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, 15)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
        )

    def complete(self, request: Json, index: int, count: int, reused: bool) -> list[Reply]:
        body = {**request, str(self._wire.choices_key): count} if count > 1 else request
        marked = self._wire.marked_for_caching(body) if reused and self._marks_for_caching else body
        response, content = self._post(marked)
        if marked is not body and response.is_client_error and b"cach" in content.lower():
            self._marks_for_caching = False
            raise TransientError("the endpoint does not take a mark for caching", wait=0)
        answer = _loads(content)
        if not response.is_success or holds_error(answer):
            raise self._error(Fault(response.status_code, response.headers, content))
        replies = self._replies(answer, content)
        named = answer.get("id") or answer.get("responseId")
        response_id = str(named or response.headers.get("x-amzn-requestid"))
        if not is_greedy(request) and self._gateway.sees_a_cache(
            response.request.content, response_id, to_bytes(response_id) + content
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
        url = self._wire.url(self._base_url, str(body.get("model")))
        sent = to_bytes(self._wire.body(self._base_url, body))
        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self._wire.headers(self._base_url, self._key, body))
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
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise EndpointError(f"{self.address} is not trusted ({error}). {TRUST}") from None
            proxy = " through the proxy" * is_proxied(url)
            raise TransientError(f"cannot connect{proxy} ({error})", attempts=4) from None
        except httpx.ProxyError as error:
            raise TransientError(f"the proxy refused ({error})", attempts=4) from None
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
            said = one_line(self._scrubbed(content.decode(errors="replace")), 500) or "(empty)"
            problem = f"the answer is not a reply of the {self._api} API: {said}"
            raise TransientError(problem) from None
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # It is then estimated.
            usage = Usage(**{name: n for name, n in self._wire.usage(body).items() if n})
            first.usage = usage if usage.prompt_tokens else None
        if any(reply.finish_reason == "error" for reply in replies):
            raise TransientError("the reply ended in an error")
        return replies

    def _error(self, fault: Fault) -> Exception:
        problem = one_line(self._scrubbed(fault.message), 500)
        if fault.kind == "quota":
            return EndpointError(f"The quota or credit at {self.address} is used up ({problem}).")
        if fault.kind == "limit":
            return RateLimitError(problem, attempts=_RATE_LIMIT_ATTEMPTS, wait=fault.wait)
        if fault.kind == "passing":
            return TransientError(problem, wait=fault.wait)
        if fault.kind == "rejected":
            return RejectedError(problem)
        remedy: str = advice("Check {base_url}, which often ends in /v1, and {model}")
        if fault.kind == "key" and self._sign:
            remedy = "Check your cloud credentials, and their access to this model"
        elif fault.kind == "key" and self._key_variable:
            remedy = f"{'Check' if self._key else 'Set'} the key in {self._key_variable}"
        elif fault.kind == "key":
            remedy = advice("Name its key with {judge_api_key_env}")
        if self._api != COMPATIBLE and not self._sign:
            instead = advice("pass {api}", api=COMPATIBLE)
            remedy = Message(remedy, f". If it does not speak {self._api}, ", instead)
        return EndpointError(f"{self.address} answered {problem.rstrip('.')}. ", remedy, ".")

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _loads(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
