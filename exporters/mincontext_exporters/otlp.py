"""An OTLP/HTTP receiver, as OpenTelemetry's usual environment variables describe it."""

import base64
import importlib
import os
import re
from typing import Any, Literal
from urllib.parse import unquote

import httpx

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json
from mincontext_importers.platforms.connection import ServerConnection

_PREFIX = "OTEL_EXPORTER_OTLP"
_CONTENT_TYPES = {"http/protobuf": "application/x-protobuf", "http/json": "application/json"}


def pairs(variable: str) -> dict[str, str]:
    """A variable of the form `a=1,b=2`, with percent escapes."""
    split = (pair.partition("=") for pair in os.environ.get(variable, "").split(","))
    return {name.strip(): unquote(value).strip() for name, sign, value in split if sign}


class Receiver:
    def __init__(self, signal: Literal["traces", "logs"]) -> None:
        own, setting = f"{_PREFIX}_{signal.upper()}", os.environ.get
        exact, base = setting(f"{own}_ENDPOINT"), setting(f"{_PREFIX}_ENDPOINT")
        self.is_configured = bool(exact or base)
        self._url = exact or f"{(base or 'http://localhost:4318').rstrip('/')}/v1/{signal}"
        self._headers = pairs(f"{own}_HEADERS") or pairs(f"{_PREFIX}_HEADERS")
        self._protocol = (
            setting(f"{own}_PROTOCOL") or setting(f"{_PREFIX}_PROTOCOL") or "http/protobuf"
        )
        self._stem = "Trace" if signal == "traces" else "Logs"
        if self._protocol not in _CONTENT_TYPES:
            raise InputError(
                f"This export speaks OTLP over HTTP, not {self._protocol}. Set {_PREFIX}_PROTOCOL "
                f"to http/protobuf, and {_PREFIX}_ENDPOINT to the HTTP port (usually 4318)."
            )
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in self._headers):
            raise InputError(f"Write {_PREFIX}_HEADERS as NAME=VALUE,NAME=VALUE.")
        self._connection = ServerConnection(
            "the OTLP receiver",
            self._url,
            f"Check {_PREFIX}_ENDPOINT.",
            f"Check {_PREFIX}_HEADERS.",
            # A server may echo a token without the scheme before it.
            tuple(value.rpartition(" ")[2] for value in self._headers.values())
            + tuple(self._headers.values()),
        )
        self.shown_url = self._connection.shown_url

    def send(self, request: Json) -> None:
        """`request` is OTLP/JSON."""
        from google.protobuf.json_format import ParseDict

        body = to_bytes(request)
        if self._protocol == "http/protobuf":
            body = ParseDict(
                _with_base64_ids(request), self._message("Request")
            ).SerializeToString()
        headers = {**self._headers, "Content-Type": _CONTENT_TYPES[self._protocol]}
        post = httpx.Request("POST", self._url, headers=headers, content=body)
        self._check(self._connection.handle_request(post))

    def _check(self, response: httpx.Response) -> None:
        """A receiver may answer 200 and still drop the data."""
        from google.protobuf.json_format import Parse, ParseError
        from google.protobuf.message import DecodeError

        answer = self._message("Response")
        try:
            if response.content and "json" in response.headers.get("content-type", ""):
                Parse(response.content, answer, ignore_unknown_fields=True)
            else:
                answer.ParseFromString(response.content)
        except (DecodeError, ParseError, UnicodeError):
            raise self._connection.unexpected() from None
        partial = answer.partial_success
        if any(field.name.startswith("rejected") for field, _ in partial.ListFields()):
            reason = one_line(partial.error_message, 300) or "it gave no reason"
            raise EndpointError(f"The OTLP receiver at {self.shown_url} dropped it: {reason}")

    def _message(self, kind: str) -> Any:
        name = self._stem.lower()
        module = importlib.import_module(
            f"opentelemetry.proto.collector.{name}.v1.{name}_service_pb2"
        )
        return getattr(module, f"Export{self._stem}Service{kind}")()


def _with_base64_ids(value: Any) -> Any:
    """OTLP/JSON writes ids in hex, where protobuf's own mapping wants base64."""
    if isinstance(value, list):
        return [_with_base64_ids(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    ids = value.keys() & {"traceId", "spanId"}
    encoded = {key: base64.b64encode(bytes.fromhex(value[key])).decode() for key in ids}
    return {key: _with_base64_ids(inner) for key, inner in value.items()} | encoded
