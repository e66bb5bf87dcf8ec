"""The one writer of files: atomic, locked where runs may meet, and never over a user's own."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import Setting

DRAFT = ".writing-"
"""How the name of a file begins until it is complete."""


def write_file(path: Path, content: bytes) -> None:
    """A crash or a full disk leaves the old content or the new, never half of it."""
    with failing_as_input(path):
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # A pipe or a device must not be replaced.
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(DRAFT + secrets.token_hex(8))
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def failing_as_input(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def locked(path: Path, on_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Around reading, changing and writing `path`, among all threads and processes of a machine.

    The lock is a temporary file, so that none is left among the user's.
    """
    file = Path(tempfile.gettempdir(), f"mincontext-{digest(str(path.resolve()))[:32]}.lock")
    lock = FileLock(file, mode=0o666, is_singleton=True)
    with failing_as_input(file):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            lock.acquire()
    try:
        yield
    finally:
        # It goes while it is still held. Whoever waits for it then starts again with a new one.
        if lock.lock_counter == 1:
            with suppress(OSError):
                file.unlink()
        lock.release()


class OutputFile:
    """A file that the user named. It is refused, before any work, if it has other content."""

    def __init__(
        self, path: Path, setting: Setting, what: str, is_ours: Callable[[bytes], bool]
    ) -> None:
        self.path, self._setting, self._what, self._is_ours = path, setting, what, is_ours
        check_folder(path.parent, setting)
        self._check()

    def write(self, content: bytes) -> None:
        with locked(self.path):
            self._check(content)
            write_file(self.path, content)

    def remove(self) -> None:
        """Only what we wrote is removed, and never a pipe or a device."""
        with locked(self.path), failing_as_input(self.path):
            if self.path.is_file() and self._is_ours(self.path.read_bytes()):
                self.path.unlink()

    def _check(self, new: bytes = b"") -> None:
        with failing_as_input(self.path):
            old = self.path.read_bytes() if self.path.is_file() else b""
        if self.path.is_dir() or (old.strip() and old != new and not self._is_ours(old)):
            problem = f"{self.path} is not {self._what}, so it is not replaced. Choose another "
            raise InputError(problem, self._setting, ".")


def create_private_folder(folder: Path) -> None:
    """A new folder is closed to other users and ignored by git. An existing one is left alone."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder / ".gitignore").write_text("*\n")


def check_folder(folder: Path, setting: Setting) -> None:
    """Refuse a folder that cannot be made or written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        problem = "cannot be written to" if existing.is_dir() else "is a file"
        raise InputError(f"{existing} {problem}. Choose another place with ", setting, ".")


def with_checksum(text: str) -> str:
    """`text` and a last line, a # comment, by which `has_checksum` later tells an edit."""
    return f"{text}# mincontext checksum: {digest(text)[:12]}\n"


def has_checksum(text: str) -> bool:
    """Whether `with_checksum` returned this text, and nobody has edited it since."""
    text = text.replace("\r\n", "\n")
    return text == with_checksum(text.rpartition("# mincontext checksum: ")[0])
