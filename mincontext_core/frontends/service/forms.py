"""From what a browser posts to a request, and back to the fields of the form."""

import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from mincontext_core.base import files
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.frontends.service.intake import read_body
from mincontext_core.frontends.service.job import Asked
from mincontext_core.frontends.service.wording import FIELDS
from mincontext_core.trace.loading import load_trace
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.feedback import as_predicate_text

OPTIONS = ("good", "keep", "free", "min_rate", "tools", "param", "last_message")
TYPED = ("ref", "trace", "predicate", *OPTIONS)
"""The fields that hold a user's own text, which a refusal must give back."""


@dataclass
class Form:
    fields: dict[str, str] = field(default_factory=dict)
    file_name: str = ""
    file: bytes = b""

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    @property
    def typed(self) -> dict[str, str]:
        """No page can choose a file for the user, so a file of text comes back as pasted."""
        typed = {name: self[name] for name in TYPED}
        try:
            text = self.file.decode(json.detect_encoding(self.file))
        except UnicodeDecodeError:
            text = ""
        return typed | {"trace": typed["trace"] or text}

    def trace(self) -> Trace | None:
        if not (self.file_name or self["trace"]):
            return None
        if self["ref"]:
            raise InputError("Give a link or a trace of your own, not both.")
        with files.scratch_file(one_line(self.file_name) or "The pasted text") as path:
            path.write_bytes(self.file if self.file_name else self["trace"].encode())
            return load_trace(path)

    def asked(self) -> Asked:
        wrong, good = self["predicate"], self["good"]
        predicate = as_predicate_text(wrong)
        asked = {
            "predicate": predicate,
            "complaint": None if predicate else wrong,
            "good": good and (as_predicate_text(good) or f"contains:{good}"),
            "keep": _lines(self["keep"]),
            "free": _lines(self["free"]),
            "min_rate": self["min_rate"],
            "tools": _tools(self["tools"]),
            "params": dict(map(_parameter, _lines(self["param"]))),
            "last_message": self["last_message"].lower(),
        }
        given = {name: value for name, value in asked.items() if value}
        return Asked.parse(given, "The form", {k: f"“{label}”" for k, label in FIELDS.items()})


def fields_of(asked: Asked) -> dict[str, str]:
    """What a user would have typed to ask this."""
    params, tests = asked.params or {}, (asked.predicate, asked.good)
    bad, good = (each if isinstance(each, str | None) else _as_text(each) for each in tests)
    return dict.fromkeys(TYPED, "") | {
        "predicate": bad or asked.complaint or "",
        "good": good or "",
        "keep": "\n".join(asked.keep or []),
        "free": "\n".join(asked.free or []),
        "min_rate": str(asked.min_rate or ""),
        "tools": _as_text(asked.tools) if asked.tools else "",
        "param": "\n".join(f"{name}={_as_text(value)}" for name, value in params.items()),
        "last_message": asked.last_message or "",
    }


async def read_form(request: Request, limit: int) -> Form:
    body = await read_body(request, limit)
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return Form(dict(parse_qsl(body.decode(errors="replace"))))

    async def chunks() -> AsyncGenerator[bytes]:
        yield body

    try:
        data = await MultiPartParser(request.headers, chunks(), max_part_size=limit).parse()
    except MultiPartException as error:
        raise HTTPException(400, f"The form cannot be read. {error.message}") from None
    form = Form({name: value for name, value in data.items() if isinstance(value, str)})
    if isinstance(upload := data.get("file"), UploadFile):
        form.file_name, form.file = upload.filename or "", await upload.read()
    await data.close()
    return form


def _as_text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = {"all": value}
    return json.dumps(value, ensure_ascii=False)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _tools(text: str) -> list[Json] | None:
    try:
        value = json.loads(text or "null")
    except (ValueError, RecursionError):
        raise InputError(f"“{FIELDS['tools']}” must be a JSON array of tool definitions.") from None
    tools: list[Json] | None = value.get("tools", [value]) if isinstance(value, dict) else value
    return tools


def _parameter(line: str) -> tuple[str, Any]:
    name, equals, text = map(str.strip, line.partition("="))
    if not (name and equals):
        raise InputError(f"Under “{FIELDS['param']}”, {one_line(line)!r} is not NAME=VALUE.")
    try:
        return name, json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return name, text
