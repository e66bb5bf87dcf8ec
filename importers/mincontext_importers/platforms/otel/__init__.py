"""OpenTelemetry spans from files. It has no API to fetch them from."""

from pathlib import Path

from mincontext_core.base.errors import InputError
from mincontext_core.trace.trace import Run


class OtelImporter:
    def recognises_link(self, url: str) -> bool:
        return False

    def fetch(self, ref: str, project: str | None = None) -> Run:
        raise InputError(
            f"There is no file {ref[:200]!r}, and OpenTelemetry has no API to fetch a trace from. "
            "Download the trace as OTLP or Jaeger JSON, and pass that file."
        )

    def read(self, path: Path, call: str | None = None) -> Run | None:
        from mincontext_importers.platforms.otel.records import read

        return read(path, call)
