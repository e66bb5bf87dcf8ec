"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn, TextIO

import click

from mincontext_core.base.display import visible
from mincontext_core.base.errors import BudgetError

INTERRUPTED = 130


def show(text: str) -> None:
    """Print a result."""
    _write(visible(text), sys.stdout)


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def say(text: str) -> None:
    """Print progress or a remark."""
    _write(visible(text), sys.stderr)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def labelled(facts: Iterable[tuple[str, object]]) -> str:
    """A line for each fact that has a value."""
    return "\n".join(f"{name + ':':9} {value}" for name, value in facts if value)


def exit_unfinished(interrupted: bool) -> NoReturn:
    raise click.exceptions.Exit(INTERRUPTED if interrupted else BudgetError.exit_code)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
