from typing import Any

import click

from mincontext_core.base.errors import NotReproducedError
from mincontext_core.frontends.cli.agent_options import agent_options, asking_once
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.terminal import show, show_json
from mincontext_core.usecases.replay import ReplayRequest, replay


@click.command("replay")
@agent_options
@click.option(
    "--stand-ins",
    is_flag=True,
    help="Answer a call that was never recorded as a recorded call to the same tool was answered.",
)
def command(as_json: bool, **fields: Any) -> None:
    """Run an agent's code once against a recorded run.

    Exits with 0 if it ends as the recorded run did, or with --expect-output, if it returns that.
    """
    result, text = replay(ReplayRequest(**fields, echo=not as_json), asking_once(), Terminal())
    if as_json:
        show_json(result.model_dump(mode="json"))
    else:
        show(text)
    if not (result.as_recorded if result.as_expected is None else result.as_expected):
        raise SystemExit(NotReproducedError.exit_code)
