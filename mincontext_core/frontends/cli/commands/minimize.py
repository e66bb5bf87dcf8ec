"""mincontext minimize"""

import os
import re
from pathlib import Path
from typing import Any

import click

from mincontext_core.base.errors import BudgetError, InputError
from mincontext_core.executions import BUNDLE_SUFFIX
from mincontext_core.executions.bundle import FILES, Bundle
from mincontext_core.executions.minimizer import Minimizer, Options
from mincontext_core.executions.protocol import Agent
from mincontext_core.executions.replayer import Replayer
from mincontext_core.executions.summary import summary_text
from mincontext_core.frontends.cli import INTERRUPTED
from mincontext_core.frontends.cli.agent_options import agent_options, asking_once
from mincontext_core.frontends.cli.terminal import say, show, show_json, warn


@click.command("minimize")
@agent_options
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the result goes.  [default: NAME.min.sftrace]",
)
@click.option("--overwrite", is_flag=True, help="Replace a bundle that is already at --output.")
@click.option(
    "--attempts",
    type=click.IntRange(1),
    default=Options.attempts,
    show_default=True,
    help="Replays of the original, and of the result, that must agree. If not, the code is flaky.",
)
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=Options.max_replays,
    show_default=True,
    help="The most replays to run.",
)
@click.option(
    "--min-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="For flaky code: the lowest failure rate that counts.  [default: half its own]",
)
@click.option(
    "--vary",
    multiple=True,
    metavar="REGEX",
    help="A part of the exception's message that may change, such as a total. Repeatable.",
)
def command(
    path: Path,
    bundle: Bundle,
    agent: Agent,
    expected: Any,
    as_json: bool,
    output: Path | None,
    overwrite: bool,
    attempts: int,
    max_calls: int,
    min_rate: float | None,
    vary: tuple[str, ...],
) -> None:
    """Shrink a recorded agent run to what makes its code fail.

    BUNDLE is a .sftrace folder, recorded with stepfork. It is never changed.
    """
    output = output or Path(f"{path.resolve().stem}.min{BUNDLE_SUFFIX}")
    _check_output(output, path, overwrite)
    options = Options(expected, attempts, max_calls, min_rate, [*map(_compiled, vary)])
    with Replayer(asking_once()) as replayer:
        minimizer = Minimizer(bundle, agent, options, replayer, say)
        best, result = minimizer.run()
    best.write(output)
    result.bundle = str(output)
    if as_json:
        show_json(result.as_json())
    else:
        show(summary_text(result))
    if result.status != "reduced":
        raise SystemExit(INTERRUPTED if minimizer.interrupted else BudgetError.exit_code)


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"--vary {pattern!r} is not a regular expression: {error}.") from None


def _check_output(output: Path, original: Path, overwrite: bool) -> None:
    """Before the search, so that its work is not lost."""
    target, source = output.resolve(), original.resolve()
    if target.is_relative_to(source) or (target.exists() and target.samefile(source)):
        raise InputError(f"{output} would change the original. Choose another --output.")
    if target.exists():
        names = {entry.name for entry in target.iterdir()} if target.is_dir() else None
        if names is None or not names <= set(FILES):
            raise InputError(f"{output} exists and is not a bundle. Choose another --output.")
        if names and not overwrite:
            raise InputError(f"{output} exists. Pass --overwrite to replace it.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write into {folder}. Choose another --output.")
    if output.suffix != BUNDLE_SUFFIX:
        warn(f"stepfork's own commands read only folders named *{BUNDLE_SUFFIX}.")
