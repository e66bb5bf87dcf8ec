"""A dataset in JSON Lines: each line is an item as the platforms get it, package included."""

import json

from mincontext_core.artifacts.package import Package
from mincontext_exporters.files.entries import FileExporter
from mincontext_exporters.item import Item, is_ours


class JsonlExporter(FileExporter):
    default_name = "mincontext.jsonl"

    def _entry(self, package: Package, item: Item) -> str:
        metadata = item.metadata | item.inline_archive
        # In ASCII, since many readers take U+2028 for the end of a line.
        return json.dumps({"id": item.name, "input": item.input, "metadata": metadata}) + "\n"

    def _merged(self, existing: str, name: str, entry: str) -> str | None:
        lines = [f"{line}\n" for line in existing.split("\n") if line.strip()]
        names = list(map(_our_name, lines))
        if lines and not any(names):
            return None
        place = names.index(name) if name in names else len(lines)
        lines[place : place + 1] = [entry]
        return "".join(lines)


def _our_name(line: str) -> object:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row.get("id") if isinstance(row, dict) and is_ours(row.get("metadata")) else None
