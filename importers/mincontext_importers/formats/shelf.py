"""The spans of a large export in a temporary file, so that each trace is read in one step."""

import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable

from mincontext_importers.spans.span import Span


class Shelf:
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
