"""What `minimize` and `replay` share: the agent to run, and how its calls are answered."""

from pathlib import Path
from typing import get_args

import click

from mincontext_core.executions.protocol import Agent, Approval, Identity, Mode, Request
from mincontext_core.executions.replayer import Approver
from mincontext_core.frontends.cli.options import Command, json_option, with_options
from mincontext_core.frontends.cli.terminal import say

_APPROVALS: dict[str, Approval] = {"y": "recorded", "l": "live", "n": "refuse"}
_OPTIONS = [
    click.argument("bundle", type=click.Path(path_type=Path)),
    click.option(
        "--entrypoint",
        "-e",
        required=True,
        metavar="MODULE:FUNCTION",
        help="The function that runs the agent. It really runs: this is no sandbox.",
    ),
    click.option(
        "--expect-output",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A JSON file with the right return value.",
    ),
    click.option(
        "--mode",
        type=click.Choice(get_args(Mode)),
        default=Agent.mode,
        show_default=True,
        help="How calls to tools and models are answered.",
    ),
    click.option(
        "--allow-live-tool",
        "live",
        multiple=True,
        metavar="NAME",
        help="For --mode live: a tool or model that really runs. Can be repeated.",
    ),
    click.option(
        "--derive",
        metavar="MODULE:FUNCTION",
        help="For --mode derived: computes an answer from a call's name and input.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=Agent.timeout,
        show_default=True,
        metavar="SECONDS",
        help="The time limit of one replay.",
    ),
    json_option,
]


def agent_options(command: Command) -> Command:
    """But for `as_json`, they have the names of the fields of an AgentRequest."""
    return with_options(command, _OPTIONS)


def asking_once() -> Approver:
    """Asks about each distinct call, and remembers the answer for later replays."""
    answers: dict[Identity, Approval] = {}

    def approve(request: Request) -> Approval:
        if request.identity not in answers:
            say(f"The agent calls {request}")
            question = "Allow it? y: with the recorded answer, l: live in every replay, n: no"
            choices = click.Choice(list(_APPROVALS), case_sensitive=False)
            try:
                answers[request.identity] = _APPROVALS[
                    click.prompt(question, type=choices, err=True)
                ]
            except click.Abort as abort:
                if isinstance(abort.__context__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                return "refuse"
        return answers[request.identity]

    return approve
