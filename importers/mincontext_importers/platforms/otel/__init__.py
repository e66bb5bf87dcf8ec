"""OpenTelemetry spans from files. It has no API to fetch them from."""

from pathlib import Path

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Run
from mincontext_importers.formats.exports import read_export
from mincontext_importers.formats.otlp import is_from_phoenix, otlp_spans
from mincontext_importers.formats.viewers import console_spans, jaeger_spans
from mincontext_importers.spans.span import Span


class OtelImporter:
    def recognises_link(self, url: str) -> bool:
        return False

    def fetch(self, ref: str, project: str | None = None) -> Run:
        raise InputError(
            f"There is no file {ref[:200]!r}, and OpenTelemetry has no API to fetch a trace from. "
            "Download the trace as OTLP or Jaeger JSON, and pass that file."
        )

    def read(self, path: Path, call: str | None = None) -> Run | None:
        return read_export(path, call, "otel", spans_of)


def spans_of(record: Json) -> list[Span] | None:
    if is_from_phoenix(record):
        return None
    forms = (read_form(record) for read_form in (otlp_spans, console_spans, jaeger_spans))
    return next((spans for spans in forms if spans is not None), None)
