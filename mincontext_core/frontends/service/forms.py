"""From what a browser posts to a request, and back to the fields of the form."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile

from mincontext_core.base import files
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.frontends.service.intake import read_body, target_of
from mincontext_core.frontends.service.job import OPTIONS, Asked, Job, JobRequest
from mincontext_core.patches import Patch
from mincontext_core.trace.loading import load_trace
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.feedback import as_predicate_text
from mincontext_core.usecases.options import Offered, parse_params

MORE = [each for name, each in OPTIONS.items() if name not in ("predicate", "complaint")]
"""The fields under "More options". One field above them takes a predicate or a complaint."""
TYPED = ("ref", "trace", "predicate", *(each.setting for each in MORE))
"""The fields that hold a user's own text, which a refusal must give back."""
_MOST_PROTECTED = 50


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
        return typed | {"trace": text} if self.file_name else typed

    def trace(self) -> Trace | None:
        if not (self.file_name or self["trace"]):
            return None
        if self["ref"]:
            raise InputError("Give a link or a trace of your own, not both.")
        with files.scratch_file(one_line(self.file_name) or "The pasted text") as path:
            path.write_bytes(self.file if self.file_name else self["trace"].encode())
            return load_trace(path)

    def asked(self) -> Asked:
        given: Json = {}
        if wrong := self["predicate"]:
            predicate = as_predicate_text(wrong)
            given = {"predicate": predicate} if predicate else {"complaint": wrong}
        given |= {each.name: _value(each, text) for each in MORE if (text := self[each.setting])}
        return Asked.parse(given, "The form", {n: f"“{each.label}”" for n, each in OPTIONS.items()})

    def asked_fix(self, job_id: str) -> JobRequest:
        protect = self["protect"].split()
        if len(protect) > _MOST_PROTECTED:
            raise InputError(f"At most {_MOST_PROTECTED} traces can be protected.")
        for ref in protect:
            target_of(ref)
        patch = _patch(self["patch"]) if self["patch"] else None
        good = _value(OPTIONS["good"], self["confirm"]) if self["confirm"] else None
        asked = {"protect": protect or None, "patch": patch, "good": good}
        return JobRequest.model_validate(asked | {"via": "page", "fix_of": job_id})


def fields_of_fix(job: Job | None) -> dict[str, str]:
    asked = job.request if job else JobRequest(via="page")
    return {
        "confirm": "",
        "protect": "\n".join(asked.protect or ()),
        "patch": _as_json(asked.patch) if asked.patch else "",
    }


def _patch(text: str) -> Json:
    try:
        return Patch.parse(json.loads(text), "Your patch").as_json()
    except (ValueError, RecursionError):
        raise InputError('Your patch is not JSON of the form {"edits": [...]}.') from None


def fields_of(asked: Asked) -> dict[str, str]:
    """What a user would have typed to ask this."""
    typed = {each.setting: _typed(each, getattr(asked, each.name)) for each in MORE}
    wrong = _typed(OPTIONS["predicate"], asked.predicate) or asked.complaint or ""
    return dict.fromkeys(TYPED, "") | typed | {"predicate": wrong}


async def read_form(request: Request, limit: int) -> Form:
    body = await read_body(request, limit)

    async def receive() -> Json:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, receive).form(max_part_size=limit) as data:
        form = Form({name: value for name, value in data.items() if isinstance(value, str)})
        if isinstance(upload := data.get("file"), UploadFile):
            form.file_name, form.file = upload.filename or "", await upload.read()
    return form


def _value(each: Offered, text: str) -> object:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if each.kind == "predicate":
        return as_predicate_text(text) or f"contains:{text}"
    if each.kind == "tools":
        return _tools(each, text)
    if each.kind == "params":
        try:
            return parse_params(re.sub(r"\s*=\s*", "=", line, count=1) for line in lines)
        except ValueError as error:
            raise InputError(f"Under “{each.label}”, {error}") from None
    if each.is_many:
        return lines
    if each.value_type is float and (percent := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", text)):
        return float(percent[1]) / 100
    return text if each.value_type is str else text.lower()


def _typed(each: Offered, value: Any) -> str:
    if not value or isinstance(value, str):
        return value or ""
    if each.kind == "params":
        return "\n".join(f"{name}={_as_json(given)}" for name, given in value.items())
    if each.is_many:
        return "\n".join(value)
    is_list_of_tests = each.kind == "predicate" and isinstance(value, list)
    return _as_json({"all": value} if is_list_of_tests else value)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _tools(each: Offered, text: str) -> object:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"“{each.label}” must be a JSON array of tool definitions.") from None
    return value.get("tools", [value]) if isinstance(value, dict) else value
