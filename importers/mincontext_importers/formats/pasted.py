"""A call's input as it is copied from a platform's UI, with no span around it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mincontext_core.base import files
from mincontext_core.trace.last_message import with_likely_last_message
from mincontext_core.trace.logged import REPLY_KEYS
from mincontext_core.trace.trace import Run, Trace
from mincontext_importers.dialects.inputs import read_prompt
from mincontext_importers.dialects.loss import refusing_odd_shapes
from mincontext_importers.dialects.messages import is_conversation
from mincontext_importers.rebuild.calls import build_run
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import first

_FIELDS_OF_SPANS = {"attributes", "context", "start_time", "startTime", "name"}


def read_pasted(path: Path) -> Run | None:
    if path.is_dir() or not files.starts_as_json(path):
        return None
    with refusing_odd_shapes(str(path)):
        recorded = _whole_input(files.json_values(path))
        prompt = read_prompt(recorded)
    if prompt is None or prompt.fields.keys() & _FIELDS_OF_SPANS:
        return None
    if prompt.form == "text" and not (prompt.is_request or "contents" in prompt.fields):
        return None
    output = first(prompt.fields, *REPLY_KEYS)
    if output is not None:
        recorded = {key: value for key, value in recorded.items() if key not in REPLY_KEYS}
    [call] = build_run(
        [Span("1", kind="model", input=recorded, output=output, is_whole=True)], "file"
    ).calls

    def load() -> Trace:
        return with_likely_last_message(call.load().model_copy(update={"source": None}))

    return Run([replace(call, load=load)])


def _whole_input(values: Iterator[Any]) -> Any:
    """A list of messages, or the file's only value. An export is never read to its end here."""
    start = list(islice(values, 1))
    if start and read_prompt(start):
        for value in values:
            start.append(value)
            if not is_conversation([value]):  # A program may print messages before its spans.
                return None
        return start
    is_input = start and read_prompt(start[0])
    return start[0] if is_input and next(values, None) is None else None
