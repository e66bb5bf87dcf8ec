"""mincontext replay"""

from pathlib import Path
from typing import Any

import click

from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import Aborted, Agent
from mincontext_core.executions.replayed import Replayed, replayed_text
from mincontext_core.executions.replayer import Replayer, job_for
from mincontext_core.frontends.cli.agent_options import agent_options, asking_once
from mincontext_core.frontends.cli.terminal import say, show, show_json


@click.command("replay")
@agent_options
@click.option(
    "--stand-ins",
    is_flag=True,
    help="Answer a call that was never recorded as a recorded call to the same tool was answered.",
)
def command(
    path: Path, bundle: Bundle, agent: Agent, expected: Any, as_json: bool, stand_ins: bool
) -> None:
    """Run an agent's code once against a recorded run.

    Exits with 0 if it ends as the recorded run did, or with --expect-output, if it returns that.
    """
    with Replayer(asking_once()) as replayer:
        report = replayer.run(job_for(bundle, agent, stand_ins=stand_ins))
    if report.printed and not as_json:
        say(report.printed.rstrip())
    if isinstance(report.ending, Aborted):
        raise InputError(report.ending.message)
    result = Replayed.of(report, bundle, expected)
    if as_json:
        show_json(result.model_dump(mode="json"))
    else:
        show(replayed_text(result, bundle, expected))
    if not (result.as_recorded if result.as_expected is None else result.as_expected):
        raise SystemExit(NotReproducedError.exit_code)
