"""How one API's requests are read into a common form, and written from it.

The common form is that of Chat Completions. Its *turns* take two liberties that save them from
losing anything: a content part may be in any API's form, and a tool turn may have `is_error`.
Every method adds to `lost` what it cannot carry over.
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from mincontext_core.apis.gemini.wire import camel
from mincontext_core.base.records import Json

TEXT_TYPES = ("text", "input_text", "output_text")
_GEMINI_TYPES = ("OBJECT", "ARRAY", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "NULL")
_ONLY_GEMINIS = ("nullable", "propertyOrdering")


@dataclass(frozen=True)
class Media:
    is_image: bool
    url: str
    """A link or a data URI."""
    detail: str | None = None
    filename: str | None = None

    @property
    def inline(self) -> tuple[str, str] | None:
        """The media type and the base64 text of a data URI."""
        header, _, data = self.url.removeprefix("data:").partition(",")
        return (header.split(";")[0], data) if self.url.startswith("data:") else None


class Converter(ABC):
    keeps: tuple[str, ...] = ()
    """Which of a turn's `name` and `is_error` the API has a place for."""

    @abstractmethod
    def read(self, request: Json, lost: list[str]) -> list[Json]:
        """The conversation as turns."""

    @abstractmethod
    def write(self, turns: list[Json], lost: list[str]) -> Json:
        """The fields that hold the conversation, from turns whose parts are this API's."""

    @abstractmethod
    def owns(self, part: Json) -> bool:
        """Whether this content part, other than plain text, is in this API's form."""

    @abstractmethod
    def read_part(self, part: Json, lost: list[str]) -> str | Media | None:
        """None for what means nothing to another provider, such as a file id."""

    @abstractmethod
    def write_text(self, text: str, part: Json, role: str) -> Json | None: ...

    @abstractmethod
    def write_media(self, media: Media) -> Json | None: ...

    @abstractmethod
    def read_settings(self, settings: Json) -> Json:
        """All but the conversation and the model, under the names of Chat Completions."""

    @abstractmethod
    def place(self, request: Json, name: str, value: object) -> bool:
        """Sets a parameter given under its Chat name. False if the API has no such thing."""

    @abstractmethod
    def write_tool(self, about: Json, schema: Json | None, strict: bool | None) -> Json:
        """`about` is a function's name and description."""

    @abstractmethod
    def write_choice(self, mode: str | None, name: str | None, parallel: bool | None) -> Json:
        """The fields that choose among the tools. `mode` is auto, none or required."""

    def write_schema(self, schema: Json | None) -> Json | None:
        written: Json | None = as_json_schema(schema)
        return written

    def write_tools(self, tools: list[Json], choice: Json) -> Json:
        return {"tools": tools, **choice}

    def finish(self, request: Json, lost: list[str]) -> Json:
        """The converted request, with what the API demands beyond its source."""
        return request


def arguments_object(call: Json, lost: list[str]) -> Json:
    """For the APIs that take a call's arguments as an object, and not as text."""
    text = call["function"]["arguments"]
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict):
        return arguments
    lost.append('tool arguments that are not a JSON object were put under the key "arguments"')
    return {"arguments": text}


def object_schema(schema: Json | None) -> Json:
    """Claude and Converse want a schema for every tool, and want it to name its type."""
    if not schema:
        return {"type": "object", "properties": {}}
    return schema if "type" in schema else {"type": "object", **schema}


def as_json_schema(schema: Any) -> Any:
    """Gemini's own schemas have their types in capitals, and `nullable`."""
    if isinstance(schema, list):
        return list(map(as_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: as_json_schema(value) for key, value in schema.items()}
    if not (isinstance(kind := schema.get("type"), str) and kind in _GEMINI_TYPES):
        return inner
    inner["type"] = [kind.lower(), "null"] if schema.get("nullable") else kind.lower()
    return {camel(key): value for key, value in inner.items() if camel(key) not in _ONLY_GEMINIS}


def chat_format(output: Json | None) -> Json | None:
    """An output format that holds its schema directly, as `response_format`."""
    if not output or output["type"] != "json_schema":
        return output
    schema = {"name": "output", **{k: v for k, v in output.items() if k != "type"}}
    return {"type": "json_schema", "json_schema": schema}
