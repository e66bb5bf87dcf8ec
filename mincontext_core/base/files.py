"""The one place that reads users' files: as people save them, and within limits."""

import codecs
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
from pathlib import Path
from typing import IO, Any, NoReturn

from mincontext_core.base.errors import InputError

MEGABYTE = 1 << 20
MAX_VALUE_BYTES = 256 * MEGABYTE
"""Of anything that is held whole: one JSON value, one CSV row, one protobuf file."""
MAX_EXPANSION = 500
"""Traces shrink 5 to 50 times under gzip, and decompression bombs 1,000 times."""
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"

_PACKED = {b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2"}
_JSON_START = re.compile(r'(?:\[\s*)*\{\s*(?:"|\Z)')
_SPACE = re.compile(r"[\s\ufeff]*")
# Spreadsheets and Langfuse's exports leave raw control characters in strings.
_DECODER = json.JSONDecoder(strict=False)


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
            yield _Gunzipped(file, str(path)) if head[:2] == b"\x1f\x8b" else file  # type: ignore[misc]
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
            check_size(len(data), str(path))
    return bytes(data)


def encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    zeros = [byte == 0 for byte in head[:4]]
    if zeros in ([False, True, False, True], [True, False, True, False]):
        return "utf-16-be" if zeros[0] else "utf-16-le"
    return "utf-8-sig"


def is_binary(head: bytes) -> bool:
    """A protobuf body starts with a line feed and can go on with a bracket, so look further."""
    start = head[:1024].decode(encoding_of(head), "replace")
    return not start.startswith(("{", "[", '"')) and bool(re.search("[\x00-\x06\x10-\x19]", start))


def starts_as_json(path: Path) -> bool:
    head = read_head(path)
    start = head.decode(encoding_of(head), "ignore").lstrip()
    return start.startswith(("{", "[")) and not is_binary(head)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Line ends are left as they are, since inside a CSV cell they are part of a prompt."""
    encoding = encoding_of(read_head(path, 4))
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
        path = Path(folder, "input")
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None


def read_text(path: str | Path) -> str:
    """The whole file, or standard input for `-`, with `\\n` for every line end."""
    with on_disk(path) as local, open_text(local) as file:
        chunks = []
        while chunk := file.read(MEGABYTE):
            chunks.append(chunk)
            check_size(len(chunks) * MEGABYTE, str(local))
    return "".join(chunks).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: str | Path) -> Any:
    """The one JSON value that the file holds."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        _refuse(str(path), error)
    check_depth(value, str(path))
    return value


def _refuse(name: str, error: Exception, lines_before: int = 0) -> NoReturn:
    if isinstance(error, RecursionError):
        raise InputError(f"{name} {TOO_DEEP}.") from None
    if not isinstance(error, json.JSONDecodeError):
        raise InputError(f"{name} is not valid JSON: it holds a number that is too long.") from None
    line = f"line {lines_before + error.lineno:,}"
    if _ran_out(error, slack=0):
        raise InputError(f"{name} is cut off: its JSON breaks off at {line}.") from None
    reason = error.msg.removesuffix(" at").lower()
    raise InputError(f"{name} is not valid JSON: {reason} at {line}.") from None


def _ran_out(error: json.JSONDecodeError, slack: int = 8) -> bool:
    """Whether more text could mend it. The slack covers half a literal or half an escape."""
    return error.msg.startswith("Unterminated") or error.pos >= len(error.doc) - slack


def json_values(path: Path, note: Callable[[str], None] | None = None) -> Iterator[Any]:
    """The objects of a JSON array, of JSON Lines or of a program's output, one at a time.

    Lines of other text are skipped. A cut-off last value is refused, or with `note` reported there.
    """
    with open_text(path) as file:
        yield from _JsonStream(file, str(path), note).values()


class _JsonStream:
    """A window on the text that grows only while a single value needs it."""

    def __init__(self, file: IO[str], name: str, note: Callable[[str], None] | None) -> None:
        self._file, self._name, self._note = file, name, note
        self._text, self._at, self._lines_before = "", 0, 0

    def values(self) -> Iterator[Any]:
        found = False
        while first := self._next_character():
            if len(self._text) - self._at < 4096:
                self._read_more()
            if not _JSON_START.match(self._text, self._at):
                self._skip_line()
                continue
            try:
                yield from self._items() if first == "[" else [self._value()]
            except (ValueError, RecursionError) as error:
                cut = isinstance(error, json.JSONDecodeError) and _ran_out(error)
                if self._note and found and cut and first == "{":
                    self._note("The file's last record is cut off and was skipped.")
                    return
                _refuse(self._name, error, self._lines_before)
            found = True

    def _items(self) -> Iterator[Any]:
        while self._next_character() != "]":
            if self._text[self._at : self._at + 1] not in ("[", ","):
                raise json.JSONDecodeError("Expecting ',' delimiter", self._text, self._at)
            self._at += 1
            self._next_character()
            yield self._value()
        self._at += 1

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                if not (_ran_out(error) and self._read_more()):
                    raise

    def _next_character(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0:
            if not self._read_more():
                end = len(self._text)
                break
        line, self._at = self._text[self._at : end].rstrip(), end
        if self._note and len(line) > 200 and line.endswith("}") and '":' in line:
            self._note("A line that ends like a record, but does not start like one, was skipped.")

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        check_size(held, f"One record of {self._name}")
        # Doubling keeps the repeated parsing of a long value linear.
        more = self._file.read(max(MEGABYTE, min(held, MAX_VALUE_BYTES - held + 1)))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
