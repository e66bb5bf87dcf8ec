"""An export file or folder, read as one platform's spans, in bounded memory."""

import heapq
import pickle
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mincontext_core.base import files
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsonstream import json_values
from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Json
from mincontext_core.trace.loading import runs_in
from mincontext_core.trace.trace import Call, Run, Trace
from mincontext_importers.dialects.attributes import requested_model
from mincontext_importers.dialects.conventions import has_content
from mincontext_importers.dialects.loss import refusing_odd_shapes
from mincontext_importers.dialects.replies import response_id
from mincontext_importers.formats import tables
from mincontext_importers.formats.otlp import protobuf_records
from mincontext_importers.rebuild.calls import Server, build_run, time_order
from mincontext_importers.spans.span import Span
from mincontext_importers.tracers import interpreted

LARGE_EXPORT_BYTES = 24 * files.MEGABYTE
"""A larger export is read twice, first to find the trace and then to keep only that."""
MAX_LISTED_CALLS = 10_000
_USUAL_COMPRESSION = 20
_MAX_FOREIGN_RECORDS = 500

SpansOf = Callable[[Json], list[Span] | None]
"""The spans in one record of a file, or None if the record is not this platform's."""


def read_export(path: Path, call: str | None, platform: str, spans_of: SpansOf) -> Run | None:
    export = _Export(path, platform, spans_of)
    with refusing_odd_shapes(f"A record of {path}"):
        return export.read_large(call) if export.is_large() else export.read_whole(call)


@dataclass
class _Export(Server):
    path: Path
    platform: str
    spans_of: SpansOf
    notes: dict[str, None] = field(default_factory=dict)
    is_recognised: bool = False
    _shelf: "_Shelf | None" = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def is_large(self) -> bool:
        return sum(map(_unpacked_size, self._files())) > LARGE_EXPORT_BYTES

    def read_whole(self, call: str | None) -> Run | None:
        spans = list(self._spans())
        return self._run(spans, call) if self.is_recognised else None

    def read_large(self, call: str | None) -> Run | None:
        newest: list[tuple[Any, int, Span]] = []
        wanted, spellings = None, {call, call.lower().removeprefix("0x")} if call else set()
        for number, span in enumerate(self._spans()):
            if spellings & {span.id, span.trace_id, *span.aliases}:
                wanted = _trace_of(span)
            if interpreted(span).kind == "model":
                head = Span(span.id, span.trace_id, name=span.name, start=span.start, end=span.end)
                head.model = requested_model([span])
                heapq.heappush(newest, ((has_content(span), time_order(span)), number, head))
                if len(newest) > MAX_LISTED_CALLS:
                    heapq.heappop(newest)
                    self._note(
                        f"Only the newest {MAX_LISTED_CALLS:,} calls of this export are listed."
                    )
        if not self.is_recognised:
            return None
        if call and wanted is None:
            raise InputError(f"{self.path} has no span or trace with the id {call!r}.")
        if not newest:
            raise InputError(f"{self.path} has spans, but no model call.")
        wanted = wanted or _trace_of(max(newest)[2])
        spans = [span for span in self._spans() if _trace_of(span) == wanted]
        run = self._run(spans, call, self)
        others = [
            self._unread(head)
            for (filled, _), _, head in sorted(newest)
            if _trace_of(head) != wanted and filled
        ]
        return replace(
            run, calls=sorted(others + run.calls, key=lambda each: each.start_time or "")
        )

    def _run(self, spans: list[Span], call: str | None, server: Server | None = None) -> Run:
        run = build_run(spans, self.platform, server=server, notes=list(self.notes))
        if call is None and self.path.is_file() and tables.csv_layout(self.path):
            _check_order(run, self.path)
        return run

    def _unread(self, head: Span) -> Call:
        start = head.start.isoformat() if head.start else None
        return Call(head.id, partial(self._load, head), head.name, head.model, start, head.trace_id)

    def _load(self, head: Span) -> Trace:
        with self._lock:
            if self._shelf is None:
                self._shelf = _Shelf((_trace_of(span), span) for span in self._spans())
            spans = self._shelf.take(_trace_of(head))
        run = runs_in(self._run(spans, head.id, self), head.id)[-1]
        return run.calls[run.meant[-1] - 1].load()

    def earlier(self, response: str, span: Span) -> list[Span]:
        spans = map(interpreted, self._spans())
        return [each for each in spans if each.kind == "model" and response_id(each) == response]

    def _files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        found = (each.relative_to(self.path) for each in self.path.rglob("*") if each.is_file())
        visible = (each for each in found if not any(p.startswith(".") for p in each.parts))
        # A note on a file goes into packages, so it does not say where the folder is.
        return [files.called(str(each), self.path / each) for each in sorted(visible)]

    def _spans(self) -> Iterator[Span]:
        for file in self._files():
            is_ours = False
            try:
                for number, record in enumerate(file_records(file, self._note)):
                    spans = self.spans_of(record) if isinstance(record, dict) else None
                    if spans is not None:
                        is_ours = self.is_recognised = True
                        yield from spans
                    elif not is_ours and number >= _MAX_FOREIGN_RECORDS:
                        break
            except InputError as error:
                if is_ours or file == self.path:
                    raise
                self._note(f"Skipped: {error}")

    def _note(self, text: str) -> None:
        self.notes[text] = None


def file_records(file: Path, note: Callable[[str], None] = lambda text: None) -> Iterator[Any]:
    """A file's rows, messages or JSON objects. Its form is told by its content."""
    if files.read_head(file, 4) == b"PAR1":
        return tables.parquet_rows(file)
    if files.is_binary(file):
        return protobuf_records(file)
    if layout := tables.csv_layout(file):
        return tables.csv_rows(file, layout)
    return _unnested(json_values(file, note))


def _unnested(values: Iterator[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list) else [value]


def _trace_of(span: Span) -> str:
    return span.trace_id or span.id


def _unpacked_size(file: Path) -> int:
    with file.open("rb") as opened:
        is_packed = opened.read(4).startswith((b"\x1f\x8b", b"PAR1"))
    return file.stat().st_size * (_USUAL_COMPRESSION if is_packed else 1)


def _check_order(run: Run, path: Path) -> None:
    """A spreadsheet rewrites times in its own format, and to the minute or the second."""
    calls = [call for call in run.calls if call.has_content]
    times = [call.start_time for call in calls]
    if len(calls) > 1 and (None in times or (times[-1] == times[-2] and "." not in str(times[-1]))):
        raise InputError(
            f"The start times in {path} are missing or were rewritten, as a spreadsheet "
            "does, so the last call is not known. Use the export as it was downloaded, or "
            "pass ",
            Setting("call"),
            f" with one of: {', '.join(call.id for call in calls[:20])}.",
        )


class _Shelf:
    """The spans of a large export in a temporary file, so that each trace is read in one step."""

    def __init__(self, spans: Iterable[tuple[str, Span]]) -> None:
        # The file has no name and only this process writes it, so it is safe to unpickle.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[str, list[int]] = defaultdict(list)
        for trace, span in spans:
            self._places[trace].append(self._file.tell())
            pickle.dump(span, self._file)

    def take(self, trace: str) -> list[Span]:
        spans = []
        for place in self._places[trace]:
            self._file.seek(place)
            spans.append(pickle.load(self._file))
        return spans
