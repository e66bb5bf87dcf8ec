"""OTLP as protobuf: request bodies, or the collector's file of length-prefixed messages."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mincontext_core.base import files
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json

_FIRST_FIELD = b"\n"


def protobuf_records(path: Path) -> Iterator[Json]:
    """Each message in the stock JSON mapping. Nothing if the file does not start like OTLP."""
    head = files.read_head(path, 9)
    if head[4:8] == b"\x28\xb5\x2f\xfd":
        raise InputError(f"{path} holds zstd messages. Export it without compression.")
    if head.startswith(_FIRST_FIELD):
        yield _decode(files.read_bytes(path), path)
    elif head[4:5] == _FIRST_FIELD:
        with files.open_bytes(path) as file:
            while prefix := file.read(4):
                size = int.from_bytes(prefix, "big")
                files.check_size(size, f"One message of {path}")
                yield _decode(file.read(size), path)


def _decode(data: bytes, path: Path) -> Json:
    from google.protobuf.json_format import Error, MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    # Nothing says whether a body holds spans or logs. Logs can parse as spans, which then lack ids.
    with suppress(DecodeError, Error):
        traces = TracesData.FromString(data)
        scopes = (scope for resource in traces.resource_spans for scope in resource.scope_spans)
        if all(span.trace_id and span.span_id for scope in scopes for span in scope.spans):
            return MessageToDict(traces)
    with suppress(DecodeError, Error):
        return MessageToDict(LogsData.FromString(data))
    raise InputError(f"{path} starts like OTLP protobuf, but is cut off or damaged.")
