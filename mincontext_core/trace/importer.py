"""What an importer implements. It is built with no arguments."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

from mincontext_core.trace.query import Query
from mincontext_core.trace.trace import Call, Run


class Importer(Protocol):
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
