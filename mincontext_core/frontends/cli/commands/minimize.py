from pathlib import Path
from typing import Any

import click

from mincontext_core.executions.minimizer import Options
from mincontext_core.executions.summary import summary_text
from mincontext_core.frontends.cli.agent_options import agent_options, asking_once
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.terminal import exit_unfinished, show, show_json
from mincontext_core.usecases.minimize import MinimizeRequest, minimize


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
def command(as_json: bool, **fields: Any) -> None:
    """Shrink a recorded agent run to what makes its code fail.

    BUNDLE is a .sftrace folder, recorded with stepfork. It is never changed.
    """
    result, interrupted = minimize(MinimizeRequest(**fields), asking_once(), Terminal())
    if as_json:
        show_json(result.as_json())
    else:
        show(summary_text(result))
    if result.status != "reduced":
        exit_unfinished(interrupted)
