"""The one place that reads users' files: as people save them, and within limits."""

import gzip
import io
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError

MEGABYTE = 1 << 20
MAX_VALUE_BYTES = 256 * MEGABYTE
"""Of anything that is held whole: one JSON value, one CSV row, one protobuf file."""
MAX_EXPANSION = 500
"""Traces shrink 5 to 50 times under gzip, and decompression bombs 1,000 times."""
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
PYTHON_REPR = "a value as Python prints it, and not JSON. Write it with json.dumps."

IF_REPEATED = "Remove one, or put back the braces between two objects."
_PACKED = {b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2"}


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


def text_lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(MAX_VALUE_BYTES + 1):
        check_size(len(line), f"One record of {path}")
        yield line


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


def read_json(path: str | Path, *, if_repeated: str = IF_REPEATED) -> Any:
    """The one JSON value that the file holds. `if_repeated` is the remedy for a repeated key."""
    name = "standard input" if str(path) == "-" else str(path)
    once = partial(each_key_once, name, remedy=if_repeated)
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{name} is empty.")
    try:
        value = json.JSONDecoder(strict=False, object_pairs_hook=once).decode(text)
    except (ValueError, RecursionError) as error:
        refuse_json(name, error)
    check_depth(value, name)
    return value


def refuse_json(name: str, error: Exception, lines_before: int = 0) -> NoReturn:
    if isinstance(error, RecursionError):
        raise InputError(f"{name} {TOO_DEEP}.") from None
    if not isinstance(error, json.JSONDecodeError):
        raise InputError(f"{name} is not valid JSON: it holds a number that is too long.") from None
    last = error.doc.rstrip().count("\n") + 1
    line = f"line {lines_before + min(error.lineno, last):,}"
    if ran_out(error):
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


def ran_out(error: json.JSONDecodeError, slack: int = 0) -> bool:
    """Whether more text could mend it. Slack allows for half a literal or half an escape."""
    return error.msg.startswith("Unterminated") or error.pos >= len(error.doc) - slack
