"""What `minimize` and `replay` share: the agent to run, and how its calls are answered."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import Agent, Approval, Identity, Mode, Request
from mincontext_core.executions.replayer import Approver, check_function_name
from mincontext_core.executions.values import ABSENT
from mincontext_core.frontends.cli.model_options import json_option
from mincontext_core.frontends.cli.terminal import say, warn

_APPROVALS: dict[str, Approval] = {"y": "recorded", "l": "live", "n": "refuse"}
_OPTIONS = [
    click.argument("path", metavar="BUNDLE", type=click.Path(path_type=Path)),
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


def agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `path`, `bundle`, `agent`, `expected` and `as_json`."""

    @wraps(command)
    def with_agent(
        path: Path,
        entrypoint: str,
        expect_output: Path | None,
        mode: Mode,
        live: tuple[str, ...],
        derive: str | None,
        timeout: float,
        **rest: Any,
    ) -> None:
        for needs, flag, given in (
            ("live", "--allow-live-tool", live),
            ("derived", "--derive", derive),
        ):
            if (mode == needs) != bool(given):
                raise InputError(f"--mode {needs} and {flag} go together: give both or neither.")
        check_function_name(entrypoint)
        if derive:
            check_function_name(derive)
        bundle = Bundle.read(path)
        for name in sorted(set(live) - {call.request.name for call in bundle.calls}):
            warn(f"The bundle has no call to {name!r}.")
        agent = Agent(entrypoint, mode, frozenset(live), derive, timeout)
        expected = read_json(expect_output) if expect_output else ABSENT
        command(path=path, bundle=bundle, agent=agent, expected=expected, **rest)

    decorated: Callable[..., None] = with_agent
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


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
