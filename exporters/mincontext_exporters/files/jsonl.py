"""A dataset in JSON Lines: each line is an item as the platforms get it, package included."""

import json

from mincontext_core.artifacts.package import Package
from mincontext_core.base.records import Json
from mincontext_exporters.files.entries import FileExporter, Merged
from mincontext_exporters.item import Item, is_ours


class JsonlExporter(FileExporter):
    default_name = "mincontext.jsonl"

    def _entry(self, package: Package, item: Item) -> str:
        output = {"expected_output": item.output} if item.output else {}
        metadata = item.metadata | item.inline_archive
        row = {"id": item.name, "input": item.input, **output, "metadata": metadata}
        # In ASCII, since many readers take U+2028 for the end of a line.
        return json.dumps(row) + "\n"

    def _merged(self, existing: str, package: Package, item: Item) -> Merged | None:
        lines = [f"{line}\n" for line in existing.split("\n") if line.strip()]
        rows = list(map(_our_row, lines))
        if lines and not any(rows):
            return None
        for place, row in enumerate(rows):
            if row.get("id") == item.name:
                item = item.over(row.get("expected_output"), row["metadata"])
                earlier, lines[place] = lines[place], self._entry(package, item)
                # The expected output and the metadata that people added are carried over.
                has_other_fields = row.keys() - {"id", "input", "expected_output", "metadata"}
                is_edited = has_other_fields or row.get("input") != item.input
                return Merged("".join(lines), earlier if is_edited else None)
        return Merged("".join([*lines, self._entry(package, item)]))


def _our_row(line: str) -> Json:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) and is_ours(row.get("metadata")) else {}
