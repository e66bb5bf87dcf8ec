"""The one place that reads users' files: as people save them, and within limits."""

import gzip
import io
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError

MEGABYTE = 1 << 20
MAX_VALUE_BYTES = 256 * MEGABYTE
"""Of anything that is held whole: one JSON value, one CSV row, one protobuf file."""
LARGE_ARRAY_BYTES = 24 * MEGABYTE
MAX_EXPANSION = 500
"""Traces shrink 5 to 50 times under gzip, and decompression bombs 1,000 times."""
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
PYTHON_REPR = "a value as Python prints it, and not JSON. Write it with json.dumps."

_IF_REPEATED = "Remove one, or put back the braces between two objects."
_PACKED = {b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2"}
_JSON_START = re.compile(r'(?:\[\s*)*\{\s*(?:"|\Z)')
_OPENING_LINE = re.compile(r"[\[{][\s\[{]{0,99}[\r\n]")
_SPACE = re.compile(r"[\s\ufeff]*")
_CHUNK = MEGABYTE
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*")


def check_size(size: int, what: str) -> None:
    if size > MAX_VALUE_BYTES:
        raise InputError(
            f"{what} is larger than {MAX_VALUE_BYTES // MEGABYTE} MB, which is the limit. "
            "Export fewer traces, or export JSON Lines, which can be of any length."
        )


def check_depth(value: object, what: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return
    raise InputError(f"{what} {TOO_DEEP}.")


class _Gunzipped(gzip.GzipFile):
    def __init__(self, packed: IO[bytes], name: str) -> None:
        super().__init__(fileobj=packed)
        self._packed, self._name = packed, name

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(-1 if size is None else size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        if self.tell() > max(32 * MEGABYTE, MAX_EXPANSION * self._packed.tell()):
            raise InputError(
                f"{self._name} expands more than {MAX_EXPANSION} times, which is the limit for "
                "gzip. If you trust it, unpack it first."
            )
        return data


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzipped. The file must be seekable: see `on_disk`."""
    try:
        with path.open("rb") as file:
            head = file.read(8)
            file.seek(0)
            for magic, packer in _PACKED.items():
                if head.startswith(magic):
                    raise InputError(f"{path} is a {packer} archive. Unpack it first.")
            yield _Gunzipped(file, f"{path}") if head[:2] == b"\x1f\x8b" else file  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"{path} could not be read: {error.strerror or error}.") from None


def read_head(path: Path, size: int = 4096) -> bytes:
    with open_bytes(path) as file:
        return file.read(size)


def read_bytes(path: Path) -> bytes:
    data = bytearray()
    with open_bytes(path) as file:
        while chunk := file.read(MEGABYTE):
            data += chunk
            check_size(len(data), f"{path}")
    return bytes(data)


def head_text(path: Path, size: int = 4096) -> str:
    """The start of a file as text, to tell its form by."""
    head = read_head(path, size)
    return head.decode(json.detect_encoding(head), "replace")


def is_binary(path: Path) -> bool:
    """A protobuf body starts with a line feed and can go on with a bracket, so look further."""
    # The length in front of a framed message would pass for a character of UTF-16 or UTF-32.
    if re.match(b"\0...\n", read_head(path, 5), re.DOTALL):
        return True
    start = head_text(path, 1024)
    return not start.startswith(("{", "[", '"')) and bool(re.search("[\x00-\x06\x10-\x19]", start))


def starts_as_json(path: Path) -> bool:
    return head_text(path).lstrip().startswith(("{", "[")) and not is_binary(path)


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Line ends are left as they are, since inside a CSV cell they are part of a prompt."""
    encoding = json.detect_encoding(read_head(path, 4))
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding, newline="")
        except UnicodeError:
            # A guessed code page would change the prompt without a sign.
            raise InputError(
                f"{path} is not UTF-8 or UTF-16 text. Save it again with the encoding UTF-8."
            ) from None


@contextmanager
def on_disk(path: str | Path) -> Iterator[Path]:
    """A path that can be read twice. Standard input (`-`) and pipes are copied to a file."""
    path = Path(path)
    if str(path) != "-" and not path.is_fifo():
        yield path
        return
    with scratch_file("standard input" if str(path) == "-" else str(path)) as copy:
        pipe = nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
        with pipe as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """A temporary file, which error messages call `name`."""
    with tempfile.TemporaryDirectory(prefix="mincontext-") as folder:
        yield called(name, Path(folder, "input"))


def called(name: str, path: Path) -> Path:
    """The same file, under another name in f-strings, and so in messages."""

    class Called(type(Path())):  # type: ignore[misc]
        def __format__(self, spec: str) -> str:
            return name

    return Called(path)


def read_text(path: str | Path) -> str:
    """The whole file, or standard input for `-`, with `\\n` for every line end."""
    with on_disk(path) as local, open_text(local) as file:
        chunks = []
        while chunk := file.read(MEGABYTE):
            chunks.append(chunk)
            check_size(len(chunks) * MEGABYTE, f"{local}")
    return "".join(chunks).replace("\r\n", "\n").replace("\r", "\n")


def each_key_once(origin: object, pairs: list[tuple[str, Any]], remedy: str) -> dict[str, Any]:
    """JSON and YAML keep only the last of a repeated key, which loses what a person wrote."""
    fields = dict(pairs)
    for key, value in pairs if len(fields) < len(pairs) else ():
        if value != fields[key]:
            raise InputError(
                f"{origin} repeats the key {one_line(key)!r}, which loses its value "
                f"{one_line(str(value), 40)!r}. {remedy}"
            )
    return fields


def read_json(path: str | Path, *, if_repeated: str = _IF_REPEATED) -> Any:
    """The one JSON value that the file holds. `if_repeated` is the remedy for a repeated key."""
    name = "standard input" if str(path) == "-" else str(path)
    once = partial(each_key_once, name, remedy=if_repeated)
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{name} is empty.")
    try:
        value = json.JSONDecoder(strict=False, object_pairs_hook=once).decode(text)
    except (ValueError, RecursionError) as error:
        _refuse(name, error)
    check_depth(value, name)
    return value


def _refuse(name: str, error: Exception, lines_before: int = 0) -> NoReturn:
    if isinstance(error, RecursionError):
        raise InputError(f"{name} {TOO_DEEP}.") from None
    if not isinstance(error, json.JSONDecodeError):
        raise InputError(f"{name} is not valid JSON: it holds a number that is too long.") from None
    last = error.doc.rstrip().count("\n") + 1
    line = f"line {lines_before + min(error.lineno, last):,}"
    if _ran_out(error):
        raise InputError(f"{name} is cut off: its JSON breaks off at {line}.") from None
    reason = error.msg.removesuffix(" at").lower()
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if re.match(r",\s*[\]}]", before[-1:] + after) or "trailing comma" in reason:
        reason = "remove the trailing comma before the closing bracket"
    elif after.startswith(("'", "None", "True", "False")):
        raise InputError(f"{name} has, at {line}, {PYTHON_REPR}") from None
    elif after.startswith(("//", "/*", "#", "```")):
        reason = "remove the comment or Markdown fence"
    elif after.startswith(tuple("“”„")):
        reason = "use straight quotes in place of the curly ones"
    raise InputError(f"{name} is not valid JSON: {reason} at {line}.") from None


def _ran_out(error: json.JSONDecodeError, slack: int = 0) -> bool:
    """Whether more text could mend it. Slack allows for half a literal or half an escape."""
    return error.msg.startswith("Unterminated") or error.pos >= len(error.doc) - slack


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
            each_key_once(path, pairs, _IF_REPEATED)


def text_lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(MAX_VALUE_BYTES + 1):
        check_size(len(line), f"One record of {path}")
        yield line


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
            _refuse(name, error, lines_before)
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
            is_cut = isinstance(error, json.JSONDecodeError) and _ran_out(error, slack=8)
            if not (note and count and is_cut and text[at] == "{") or any(map(str.strip, lines)):
                _refuse(name, error, lines_before)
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
            is_cut = _ran_out(error, slack)
            while is_cut and more.tell() <= len(text) - at and (line := next(lines, "")):
                more.write(line)
            if not more.tell():
                raise
            text += more.getvalue()
            check_size(len(text) - at, f"One record of {name}")
