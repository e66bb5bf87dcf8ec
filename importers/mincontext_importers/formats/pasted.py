"""Inputs with no span around them: saved conversations, or a call copied from a platform's UI."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mincontext_core.base import files
from mincontext_core.base.jsonstream import json_values
from mincontext_core.trace.last_message import with_likely_last_message
from mincontext_core.trace.logged import REPLY_KEYS
from mincontext_core.trace.trace import Call, Run, Trace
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
    with refusing_odd_shapes(f"{path}"):
        records = _records(json_values(path))
    return Run([_call(record, n) for n, record in enumerate(records, 1)]) if records else None


def _call(recorded: Any, number: int) -> Call:
    prompt = read_prompt(recorded)
    output = first(prompt.fields, *REPLY_KEYS) if prompt else None
    if output is not None:
        recorded = {key: value for key, value in recorded.items() if key not in REPLY_KEYS}
    span = Span(str(number), kind="model", input=recorded, output=output, is_whole=True)
    [call] = build_run([span], "file").calls

    def load() -> Trace:
        return with_likely_last_message(call.load().model_copy(update={"source": None}))

    return replace(call, load=load, read_reply=None, is_conversation=output is None)


def _records(values: Iterator[Any]) -> list[Any]:
    """Each holds one conversation. An export is never read to its end here."""
    start = list(islice(values, 1))
    if start and read_prompt(start):
        for value in values:
            start.append(value)
            if not is_conversation([value]):  # A program may print messages before its spans.
                return []
        return [start]
    records = []
    for value in chain(start, values):
        listed = value if isinstance(value, list) and not _is_input(value) else [value]
        if not all(map(_is_input, listed)):
            return []
        records += listed
    return records


def _is_input(value: Any) -> bool:
    prompt = read_prompt(value)
    if prompt is None or prompt.fields.keys() & _FIELDS_OF_SPANS:
        return False
    return prompt.form != "text" or prompt.is_request or "contents" in prompt.fields
