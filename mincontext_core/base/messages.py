"""Text for users. A setting that it advises is kept as data, for each front end to word."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import LiteralString, Self


@dataclass(frozen=True)
class Setting:
    """Something that the user can set, under the name of its flag, such as `max_calls`."""

    name: str
    value: str | float | None = None
    """The value to try, or a placeholder in capitals."""

    def __str__(self) -> str:
        flag = "--" + self.name.replace("_", "-")
        return flag if self.value is None else f"{flag} {shlex.quote(str(self.value))}"


Wording = Callable[[Setting], str]
Words = Callable[[object], str]
"""Puts a whole message in a front end's terms. The command line's is `str`."""


class Message(str):
    """Joins text, settings, other messages and errors.

    Its text is never parsed, so a trace or a reply cannot pose as a remedy. As a string it has
    the command line's wording, which is also what files store. An f-string keeps only that.
    """

    clauses: tuple[str | Setting, ...]
    """As `parts`, but with each remedy whole."""

    def __new__(cls, *parts: object) -> Self:
        clauses = tuple(each for part in parts for each in _clauses_of(part))
        message = super().__new__(cls, "".join(map(str, clauses)))
        message.clauses = clauses
        return message

    @property
    def parts(self) -> tuple[str | Setting, ...]:
        nested = (each.parts if isinstance(each, Remedy) else (each,) for each in self.clauses)
        return tuple(part for parts in nested for part in parts)


class Remedy(Message):
    """Whole sentences of advice, which a front end leaves out if its user cannot follow them."""


def advice(template: LiteralString, **values: str | float) -> Message:
    """Our own words, with each setting in braces: "Pass {model} or {param:NAME=VALUE}."

    The template is never an f-string. A value that varies is given under its setting's name.
    """
    parts: list[str | Setting] = []
    for text, name, value, _ in Formatter().parse(template):
        parts += [text, Setting(name, values.get(name, value or None))] if name else [text]
    return Remedy(*parts)


def worded(text: object, wording: Wording) -> str:
    """A message, an error or plain text, with each setting in a front end's own words."""
    parts = Message(text).parts
    return "".join(wording(part) if isinstance(part, Setting) else part for part in parts)


def _clauses_of(value: object) -> tuple[str | Setting, ...]:
    message = getattr(value, "message", value)
    if isinstance(message, Remedy):
        return (message,)
    if isinstance(message, Message):
        return message.clauses
    return (value if isinstance(value, Setting) else str(value),)
