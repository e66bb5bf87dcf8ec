"""How a request declares an option, once, for the command line, Python, MCP and the form.

A field's name is the flag and the keyword, its docstring the help, and its type what it takes.
Every front end offers it, unless an `Option` in its annotation says otherwise.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Json

FrontEnd = Literal["cli", "python", "mcp", "form"]
LOCAL: tuple[FrontEnd, ...] = ("cli", "python")
"""For what only the user may choose, such as running code. An agent and a form are not trusted."""
NO_FORM: tuple[FrontEnd, ...] = (*LOCAL, "mcp")

Kind = Literal[
    "plain",
    "path",
    "package",
    "trace",
    "ref",
    "good",
    "predicate",
    "params",
    "tools",
    "patch",
    "text",
]
"""What a value is, where front ends take it in different ways or must not trust it.

trace: a link, an id or a file with one call. ref: likewise, but it may hold many.
good: a trace, or the word PREVIOUS. The service takes no file for it.
tools, patch, text: a file on the command line, and elsewhere the content too.
"""
PREVIOUS = "previous"
_READS_FILES: tuple[Kind, ...] = ("path", "package", "trace", "ref", "patch")


@dataclass(frozen=True)
class Option:
    metavar: str | None = None
    kind: Kind = "plain"
    only: tuple[FrontEnd, ...] = (*NO_FORM, "form")
    positional: bool = False
    flag: str | None = None
    """The name of its flag, its form field and its `Setting`, where that is not its own."""
    short: str | None = None
    label: str | None = None
    """In the form."""
    bare: str | None = None
    """Its value where the flag is given with none."""
    suggested: str | None = None
    """Its default on the command line, which writes files where Python would not."""
    is_rare: bool = False
    """It is left out of the short help."""


class UseCaseRequest(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    if not TYPE_CHECKING:  # Type checkers keep the signature that the fields give.

        def __init__(self, **fields):
            """None stands for the default, so that a front end can pass on what was left out."""
            known = type(self).model_fields
            given = {k: v for k, v in fields.items() if v is not None or k not in known}
            try:
                super().__init__(**given)
            except ValidationError as error:
                first = error.errors()[0]
                raise InputError(Setting(str(first["loc"][0])), f": {first['msg']}.") from None


@dataclass(frozen=True)
class Offered:
    """A field of a request, as a front end needs to know it."""

    name: str
    field: FieldInfo
    option: Option

    @property
    def setting(self) -> str:
        return self.option.flag or self.name

    @property
    def is_switch(self) -> bool:
        return self.value_type is bool

    @property
    def label(self) -> str:
        return self.option.label or self.name.replace("_", " ").capitalize()

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())

    @property
    def is_many(self) -> bool:
        return get_origin(self.field.annotation) is tuple

    @property
    def value_type(self) -> Any:
        """Of one value. For a union, its first member."""
        annotation = self.field.annotation
        while get_origin(annotation) in (Union, UnionType, tuple):
            annotation = next(each for each in get_args(annotation) if each is not NoneType)
        return annotation

    @property
    def kind(self) -> Kind:
        """A path is known by its type, so that none goes unchecked for want of an `Option`."""
        is_path = self.option.kind == "plain" and _mentions(self.field.annotation, Path)
        return "path" if is_path else self.option.kind

    @property
    def limits(self) -> list[Any]:
        """Its bounds, for a front end that publishes a schema."""
        bounds = ("ge", "gt", "le", "lt", "max_length")
        return [each for each in self.field.metadata if any(hasattr(each, b) for b in bounds)]


def offered(request: type[UseCaseRequest], front_end: FrontEnd) -> Iterator[Offered]:
    for name, field in request.model_fields.items():
        option = next((each for each in field.metadata if isinstance(each, Option)), Option())
        each = Offered(name, field, option)
        # The service reads and writes no files.
        if front_end in option.only and not (front_end == "form" and each.kind in _READS_FILES):
            yield each


def parse_params(pairs: Iterable[str]) -> Json:
    """Each is NAME=VALUE, where the value is JSON or else text. Raises ValueError."""
    params = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and (name := name.strip())):
            raise ValueError(f"{one_line(pair)!r} is not NAME=VALUE.")
        try:
            params[name] = json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            if text.startswith(("{", "[")) and name not in ("system", "instructions"):
                raise ValueError(
                    f"the value of {name} is not valid JSON. In a shell, put it in single quotes."
                ) from None
            params[name] = text
    return params


def _mentions(annotation: Any, wanted: type) -> bool:
    return annotation is wanted or any(_mentions(each, wanted) for each in get_args(annotation))
