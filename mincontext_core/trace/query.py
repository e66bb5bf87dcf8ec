"""What an importer implements, and which traces of a project it can be asked for."""

import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.trace.trace import Call, Run

_CONDITION = re.compile(r"([^=<>]+?)\s*(?:(<=|>=|=|<|>)\s*([^=<>].*))?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITE_ORDERS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_PRAISE = {
    "-1": "1",
    "0": "1",
    "bad": "good",
    "down": "up",
    "fail": "pass",
    "false": "true",
    "incorrect": "correct",
    "negative": "positive",
    "no": "yes",
}
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Query:
    """A trace must meet every condition that is given."""

    project: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    feedback: str | None = None
    """NAME, NAME=VALUE, or NAME with <, <=, > or >= and a number."""
    tag: str | None = None
    has_error: bool = False
    limit: int | None = None
    wants_feedback: bool = True
    """Whether each trace's own scores and comments are fetched with it. They cost requests."""


@dataclass(frozen=True)
class FeedbackCondition:
    name: str
    sign: str | None = None
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _CONDITION.fullmatch(text.strip())
        if not found or (found[2] in _ORDERS and _number(found[3]) is None):
            raise InputError(
                f"{one_line(text)!r} is no condition on feedback. Write it as in thumbs, "
                "thumbs=down or correctness<0.5."
            )
        return cls(found[1], found[2], found[3] or "")

    @property
    def number(self) -> float | None:
        return _number(self.value)

    def opposite(self) -> str | None:
        """The condition for good traces, where this one for bad traces has an obvious opposite."""
        if self.sign in _OPPOSITE_ORDERS:
            return f"{self.name}{_OPPOSITE_ORDERS[self.sign]}{self.value}"
        praise = _PRAISE.get(self.value.casefold())
        return f"{self.name}={praise}" if praise else None

    def holds(self, *recorded: object) -> bool:
        """Whether any of a feedback's label and score meets it."""
        return self.sign is None or any(self._holds(each) for each in recorded if each is not None)

    def _holds(self, recorded: object) -> bool:
        number, wanted = _number(recorded), self.number
        if number is not None and wanted is not None:
            return bool(_ORDERS.get(self.sign or "", operator.eq)(number, wanted))
        return self.sign == "=" and str(recorded).casefold() == self.value.casefold()


def parse_time(text: str) -> datetime:
    """An age, such as 7d, or a date or time. One without a zone is in UTC."""
    with suppress(ValueError, OverflowError):
        if age := re.fullmatch(r"(\d+) ?([mhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = datetime.fromisoformat(text.strip())
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise InputError(f"{one_line(text)!r} is no time. Write it as in 30m, 12h, 7d or 2026-12-01.")


def _number(value: object) -> float | None:
    """Platforms keep a yes or no as a boolean or as 1 and 0."""
    text = str(value).casefold()
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text, text))
    return None


class Importer(Protocol):
    """It is built with no arguments."""

    def recognises_link(self, url: str) -> bool:
        """Whether this is a link from the platform's UI. Makes no request."""

    def fetch(self, ref: str, project: str | None = None) -> Run:
        """The run that an id or link points at, from the configured host. Never reads a file."""

    def read(self, path: Path, call: str | None = None) -> Run | None:
        """The calls in an export file, or None if the file is not of this importer's kind.

        `call` is a span or trace id that the user asked for, so a large file need not be kept.
        """


@runtime_checkable
class Searchable(Protocol):
    """An importer whose platform can be asked for many traces."""

    def find(self, query: Query) -> Iterator[Call]:
        """Newest first. A trace is fetched only when its call is loaded, from any thread."""
