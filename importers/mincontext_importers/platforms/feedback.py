"""A reviewer's verdict, from any platform's record of it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Feedback
from mincontext_importers.spans.values import as_name, as_number, as_time, first

_TIMES = ("modified_at", "updated_at", "updatedAt", "created_at", "createdAt", "timestamp")


def oldest_first(rows: list[Json], read: Callable[[Json], Feedback | None]) -> list[Feedback]:
    """A later comment corrects an earlier one, and each platform lists them in its own order."""
    return list(filter(None, map(read, sorted(rows, key=written_at))))


def written_at(row: Json) -> datetime:
    return as_time(first(row, *_TIMES)) or datetime.min.replace(tzinfo=UTC)


def feedback(name: Any, value: Any, comment: Any, automatic: bool = False) -> Feedback | None:
    """None for the answers that mincontext itself left, which say nothing about the failure."""
    name = as_name(name) or "comment"
    if name.startswith("mincontext_"):
        return None
    value = value if isinstance(value, str | bool) else as_number(value)
    return Feedback(name=name, value=value, comment=as_name(comment), automatic=automatic)
