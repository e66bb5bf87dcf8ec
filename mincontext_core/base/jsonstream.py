"""The JSON values of a file of any length, one at a time."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import (
    IF_REPEATED,
    MEGABYTE,
    check_size,
    each_key_once,
    head_text,
    open_text,
    ran_out,
    read_head,
    refuse_json,
    text_lines,
)

LARGE_ARRAY_BYTES = 24 * MEGABYTE
_JSON_START = re.compile(r'(?:\[\s*)*\{\s*(?:"|\Z)')
_OPENING_LINE = re.compile(r"[\[{][\s\[{]{0,99}[\r\n]")
_SPACE = re.compile(r"[\s\ufeff]*")
_CHUNK = MEGABYTE
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*")


def json_values(path: Path, note: Callable[[str], None] | None = None) -> Iterator[Any]:
    """The objects of a JSON array, of JSON Lines or of a program's output, one at a time.

    With `note`, other text is skipped, and a damaged or cut-off last record is reported there.
    Without it they are refused, other text only once all objects have been read. So is a repeated
    key.
    """
    losing: list[tuple[str, list[tuple[str, Any]]]] = []

    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs) and not losing:
            losing.extend((key, pairs) for key, given in pairs if given != value[key])
        return value

    # Spreadsheets and Langfuse's exports leave raw control characters in strings.
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=fields)
    is_array = re.match(r'\s*\[\s*\{\s*"', head_text(path))
    with open_text(path) as file:
        if is_array and len(read_head(path, LARGE_ARRAY_BYTES)) == LARGE_ARRAY_BYTES:
            yield from _by_item(file, f"{path}", decoder)
        else:
            yield from _by_line(text_lines(file, path), f"{path}", note, decoder)
    for key, pairs in losing[:1]:
        if note:  # It goes into packages, so it quotes no value.
            note(f"The file repeats the key {one_line(key, 40)!r}, which loses one of its values.")
        else:
            each_key_once(path, pairs, IF_REPEATED)


def _by_item(file: IO[str], name: str, decoder: json.JSONDecoder) -> Iterator[Any]:
    """The items of arrays that are too large to hold."""
    chunks, text, at, lines_before = iter(partial(file.read, _CHUNK), ""), "", 0, 0
    is_closed = False
    while True:
        start, at = at, _BETWEEN_ITEMS.match(text, at).end()  # type: ignore[union-attr]
        if marks := text[start:at].strip():
            is_closed = marks.endswith("]")
        if at > len(text) // 2:
            text, at, lines_before = text[at:], 0, lines_before + text.count("\n", 0, at)
        if at == len(text):
            if text := next(chunks, ""):
                continue
            if is_closed:
                return
        try:
            value, text, at = _decoded(text, at, chunks, name, decoder, slack=8)
        except (ValueError, RecursionError) as error:
            refuse_json(name, error, lines_before)
        is_closed = False
        yield value


def _by_line(
    lines: Iterator[str],
    name: str,
    note: Callable[[str], None] | None,
    decoder: json.JSONDecoder,
) -> Iterator[Any]:
    text, at, lines_before, count, stray, damaged = "", 0, 0, 0, 0, 0
    while True:
        if (at := _SPACE.match(text, at).end()) == len(text):  # type: ignore[union-attr]
            lines_before += text.count("\n")
            text, at = next(lines, ""), 0
            if not text:
                break
            continue
        if at > len(text) // 2:
            text, at, lines_before = text[at:], 0, lines_before + text.count("\n", 0, at)
        # Only the first value, or one that is indented, goes on past the end of its line.
        may_go_on = not count or _OPENING_LINE.match(text, at)
        while _OPENING_LINE.fullmatch(text, at) and (line := next(lines, "")):
            text += line
        if not _JSON_START.match(text, at):
            line, number = text[at:].partition("\n")[0], lines_before + text.count("\n", 0, at) + 1
            is_record = line.rstrip().endswith("}") and ('":' in line or "':" in line)
            if is_record and not damaged:
                damaged = number
            stray, at = stray or number, at + len(line)
            continue
        try:
            value, text, at = _decoded(text, at, lines if may_go_on else iter(()), name, decoder)
        except (ValueError, RecursionError) as error:
            is_cut = isinstance(error, json.JSONDecodeError) and ran_out(error, slack=8)
            if not (note and count and is_cut and text[at] == "{") or any(map(str.strip, lines)):
                refuse_json(name, error, lines_before)
            note("The file's last record is cut off and was skipped.")
            break
        count += 1
        yield from value if isinstance(value, list) else [value]
    if note and damaged:
        note(f"Line {damaged:,} looks like a record, but is not JSON, and was skipped.")
    elif not note and count and (damaged or (stray and count > 1)):
        raise InputError(f"{name} is not valid JSON at line {damaged or stray:,}.")


def _decoded(
    text: str, at: int, lines: Iterator[str], name: str, decoder: json.JSONDecoder, slack: int = 0
) -> tuple[Any, str, int]:
    """The value that starts at `at`, the text with any lines that it needed, and its end there."""
    while True:
        try:
            value, end = decoder.raw_decode(text, at)
            return value, text, end
        except json.JSONDecodeError as error:
            # Doubling keeps the repeated parsing of a long value linear.
            more = io.StringIO()
            is_cut = ran_out(error, slack)
            while is_cut and more.tell() <= len(text) - at and (line := next(lines, "")):
                more.write(line)
            if not more.tell():
                raise
            text += more.getvalue()
            check_size(len(text) - at, f"One record of {name}")
