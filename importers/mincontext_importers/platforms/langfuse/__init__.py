"""Langfuse: observations by id, by link or from an export file."""

from collections.abc import Iterator
from pathlib import Path

from mincontext_core.trace.query import Query
from mincontext_core.trace.trace import Call, Run
from mincontext_importers.formats.exports import read_export
from mincontext_importers.platforms.langfuse import links, records


class LangfuseImporter:
    def recognises_link(self, url: str) -> bool:
        return links.is_link(url)

    def fetch(self, ref: str, project: str | None = None) -> Run:
        # Imported here, so that reading a file loads no SDK.
        from mincontext_importers.platforms.langfuse.fetch import fetch

        return fetch(ref.strip(), project)

    def find(self, query: Query) -> Iterator[Call]:
        from mincontext_importers.platforms.langfuse.search import find

        return find(query)

    def read(self, path: Path, call: str | None = None) -> Run | None:
        return read_export(path, call, "langfuse", records.spans_of)
