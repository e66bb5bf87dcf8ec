"""Writing a file so that a crash leaves the old content or the new, never half of it."""

import os
import shutil
from pathlib import Path

from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Setting


def write_file(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # A pipe or a device must not be replaced.
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def check_folder(folder: Path, setting: Setting) -> None:
    """Refuse a folder that cannot be made or written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        problem = "cannot be written to" if existing.is_dir() else "is a file"
        raise InputError(f"{existing} {problem}. Choose another place with ", setting, ".")
