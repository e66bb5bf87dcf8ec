"""Exports in rows: CSV, also as a spreadsheet saves it, and Parquet."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from mincontext_core.base import files
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json

_ID_COLUMNS = {"id", "run_id", "context.span_id", "span_id"}
_MAX_TITLE_LINES = 20
_ROWS_AT_ONCE = 64


def csv_layout(path: Path) -> tuple[int, str] | None:
    """The number of lines above the header, and the delimiter. None if this is no export."""
    text = files.head_text(path, 1 << 16)
    if files.starts_as_json(path):
        return None
    for number, line in enumerate(islice(io.StringIO(text, newline=""), _MAX_TITLE_LINES)):
        for delimiter in ",;\t|":
            names = {name.strip(" \"'\r\n").lower() for name in line.split(delimiter)}
            if len(names) > 2 and names & _ID_COLUMNS and "{" not in line:
                return number, delimiter
    return None


def csv_rows(path: Path, layout: tuple[int, str]) -> Iterator[Json]:
    """Empty cells are left out."""
    title_lines, delimiter = layout
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_VALUE_BYTES))
    with files.open_text(path) as file:
        lines = islice(files.text_lines(file, path), title_lines, None)
        reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            header = [name.strip() for name in next(reader)]
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise csv.Error("it has more cells than the header")
                row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
                if len(row) > 2 and cells != header:
                    yield row
        except csv.Error as error:
            raise InputError(
                f"{path} is cut off or is not valid CSV at line {title_lines + reader.line_num:,}: "
                f"{error}. Use the export as it was downloaded. If this is that file, its quotes "
                "were written wrongly, as older Langfuse releases do: export JSON in its place."
            ) from None


def parquet_rows(path: Path) -> Iterator[Json]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{path} is a Parquet file, which needs pyarrow: pip install 'mincontext[parquet]'."
        ) from None
    try:
        with files.open_bytes(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=files.MEGABYTE, pre_buffer=False)
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                files.check_size(batch.nbytes // max(1, batch.num_rows), f"One row of {path}")
                columns = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
                yield from (
                    dict(zip(columns, row, strict=True))
                    for row in zip(*columns.values(), strict=True)
                )
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{path} is a damaged or incomplete Parquet file: {error}") from None


def _values(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        # Python's own times cannot hold nanoseconds.
        column = column.cast(pyarrow.timestamp("us"), safe=False)
    # ClickHouse, behind Langfuse's blob export, can write text as bytes and metadata as a map.
    if pyarrow.types.is_binary(column.type):
        column = column.cast(pyarrow.string())
    values: list[Any] = column.to_pylist()
    return [dict(pairs or ()) for pairs in values] if pyarrow.types.is_map(column.type) else values
