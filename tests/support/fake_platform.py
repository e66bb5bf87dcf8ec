"""What the LangSmith and Langfuse fakes share: routing, a request log and fault injection.

To add a route, subclass a fake and mark a method with `@route`. It gets the request and the
path's parameters, and returns a JSON value or a `Response`, or raises `Refusal`.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from mincontext_importers.platforms import connection
from tests.support.openapi import Spec


@dataclass
class Request:
    method: str
    path: str
    params: dict
    """Each name has a list of values."""
    headers: object
    body: bytes

    def param(self, name, default=None):
        return self.params.get(name, [default])[0]

    @cached_property
    def json(self):
        return json.loads(self.body)

    def __str__(self):
        return f"{self.method} {self.path}"


@dataclass
class Response:
    body: object = None
    """Bytes are sent as they are, and anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, detail):
        self.response = Response({"detail": detail}, status)


@dataclass
class _Fault:
    pattern: str
    response: Response | None
    times: float
    skip: int
    after_effect: bool


def route(method, template):
    def mark(handler):
        pattern = re.sub(r"\{\w+\}", "([^/]+)", template)
        handler.routes = [*getattr(handler, "routes", []), (method, re.compile(pattern))]
        return handler

    return mark


class FakePlatform:
    """A loopback server. On leaving it, any exchange that broke the OpenAPI spec fails the test."""

    spec: Spec

    def __init__(self):
        self.requests = []
        self.violations = []
        self._faults = []
        self._lock = threading.Lock()
        self._routes = [
            (method, pattern, getattr(self, name))
            for name in dir(type(self))
            for method, pattern in getattr(getattr(type(self), name), "routes", [])
        ]
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, self.violations

    def configure(self, monkeypatch):
        """Point this process at the fake."""
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return self

    def fail(self, pattern="", status=503, *, times=None, skip=0, after_effect=False, **response):
        """Break requests whose "METHOD /path" matches `pattern`, after letting `skip` through.

        A status of None drops the connection. With `after_effect` the server does the work first.
        """
        answer = status and Response(**{"body": {"detail": "injected"}, **response}, status=status)
        self._faults.append(_Fault(pattern, answer, times or float("inf"), skip, after_effect))

    def recover(self):
        self._faults.clear()

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, str(request))]

    def admit(self, request):
        """Raises Refusal if the request may not go on."""

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            fault = self._take_fault(request)
            if fault and not fault.after_effect:
                return fault.response
            try:
                response = self._dispatch(request)
            except Refusal as refusal:
                response = refusal.response
            except Exception as error:
                self.violations.append(f"{request}: the fake raised {error!r}")
                response = Response({"detail": repr(error)}, 400)
            else:
                self.violations += self.spec.violations(request, response)
            return fault.response if fault else response

    def _take_fault(self, request):
        for fault in self._faults:
            if fault.times and re.search(fault.pattern, str(request)):
                fault.skip -= 1
                if fault.skip < 0:
                    fault.times -= 1
                    return fault
        return None

    def _dispatch(self, request):
        self.admit(request)
        # A fixed path, such as /runs/rules, goes before one with a parameter in its place.
        for method, pattern, handler in sorted(self._routes, key=lambda entry: entry[1].groups):
            if method == request.method and (found := pattern.fullmatch(request.path)):
                result = handler(request, *map(unquote, found.groups()))
                return result if isinstance(result, Response) else Response(result)
        raise Refusal(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        request = Request(self.command, url.path, parse_qs(url.query), self.headers, body)
        response = self.server.fake.answer(request)
        if response is None:
            return
        content, headers = response.body, response.headers
        if response.status == 204:
            content = b""
        elif not isinstance(content, bytes):
            content = json.dumps(content).encode()
            headers = {"Content-Type": "application/json", **headers}
        self.send_response(response.status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass


def page(rows, cursor, size):
    """Some rows, and the cursor of the next ones or None."""
    start = int(cursor or 0)
    return rows[start : start + size], str(start + size) if start + size < len(rows) else None


@pytest.fixture
def pauses(monkeypatch):
    """Retries and waits for ingestion take no time. The list collects their lengths."""
    lengths = []
    monkeypatch.setattr(connection, "pause", lengths.append)
    return lengths
