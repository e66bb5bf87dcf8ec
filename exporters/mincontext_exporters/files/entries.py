"""A file with one entry for each reproducer. Whatever else people add to it is kept."""

import re
import textwrap
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.finding import why_skipped
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.saving import keep_copy
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_text
from mincontext_core.base.records import Json
from mincontext_core.base.writing import has_checksum, locked, with_checksum, write_file
from mincontext_exporters.item import Item


class Merged(NamedTuple):
    text: str
    edited_entry: str | None = None
    """The entry that was replaced, unless it is known to be as an export wrote it."""


class FileExporter(ABC):
    default_name: ClassVar[str]

    @abstractmethod
    def _entry(self, package: Package, item: Item) -> str:
        """Whole lines."""

    @abstractmethod
    def _merged(self, existing: str, package: Package, item: Item) -> Merged | None:
        """The file with the entry added or replaced, or None if it is someone else's."""

    def _warnings(self, package: Package, item: Item) -> list[str]:
        return item.warnings

    def preview(self, package: Package, destination: Destination) -> Json:
        path = destination.output or Path(self.default_name)
        return {"file": str(path), "entry": self._entry(package, Item.of(package))}

    def export(self, package: Package, destination: Destination) -> Exported:
        path, item = destination.output or Path(self.default_name), Item.of(package)
        with locked(path):
            existing = read_text(path) if path.is_file() and path.stat().st_size else ""
            merged = self._merged(existing, package, item)
            if merged is None:
                raise InputError(
                    f"{path} was not written by this export. Choose another file with -o."
                )
            warnings = self._warnings(package, item)
            if merged.edited_entry:
                # As .txt, the copy is not collected as a test.
                what, name = f"this entry of {path}", f"{item.name}.txt"
                warnings = [*warnings, keep_copy(what, name, merged.edited_entry.encode()).message]
            write_file(path, merged.text.encode("utf-8", "backslashreplace"))
        return Exported(str(path), item.name, warnings)


class MarkedFileExporter(FileExporter):
    """For languages with # comments. An entry stands between two lines that name it."""

    header: ClassVar[str]
    """Its first line says that the file is ours."""
    gap: ClassVar[str] = "\n"

    def _merged(self, existing: str, package: Package, item: Item) -> Merged | None:
        text = existing if existing.strip() else self.header
        if self.header.partition("\n")[0] not in text.splitlines():
            return None
        # These words are our own, so they cannot end the comment.
        notes = "".join(
            f"# {line}\n" for line in textwrap.wrap(why_skipped(package.result) or "", 96)
        )
        name, entry = item.name, with_checksum(notes + self._entry(package, item))
        earlier = re.search(rf"(?ms)^# begin {name}\n(.*?)^# end {name}$", text)
        if not earlier:
            return Merged(f"{text.rstrip()}\n{self.gap}# begin {name}\n{entry}# end {name}\n")
        replaced = text[: earlier.start(1)] + entry + text[earlier.end(1) :]
        return Merged(replaced, None if has_checksum(earlier[1]) else earlier[1])
