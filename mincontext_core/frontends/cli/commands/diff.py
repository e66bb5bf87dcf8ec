from pathlib import Path

import click

from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.diff import diff_json, diff_text, differences
from mincontext_core.frontends.cli.options import json_option
from mincontext_core.frontends.cli.terminal import show, show_json


@click.command("diff")
@click.argument("first", type=click.Path(path_type=Path))
@click.argument("second", type=click.Path(path_type=Path))
@json_option
def command(first: Path, second: Path, as_json: bool) -> None:
    """Compare the calls and endings of two recorded runs.

    FIRST and SECOND are .sftrace folders. Exits with 1 if they differ.
    """
    found = differences(Bundle.read(first), Bundle.read(second))
    if as_json:
        show_json(diff_json(found))
    else:
        show(diff_text(found))
    if found:
        raise SystemExit(1)
