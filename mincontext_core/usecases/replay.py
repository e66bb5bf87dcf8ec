"""Running an agent's code once against a recorded execution."""

from pathlib import Path
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.messages import Setting
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import Aborted, Agent, Mode
from mincontext_core.executions.replayed import Replayed, replayed_text
from mincontext_core.executions.replayer import Approver, Replayer, check_function_name, task_for
from mincontext_core.executions.values import ABSENT
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.options import UseCaseRequest


class AgentRequest(UseCaseRequest):
    bundle: Path
    entrypoint: str
    expect_output: Path | None = None
    mode: Mode = Agent.mode
    live: frozenset[str] = frozenset()
    derive: str | None = None
    timeout: float = Agent.timeout


class ReplayRequest(AgentRequest):
    stand_ins: bool = False
    echo: bool = False
    """Pass on what the agent printed, as a remark."""


def open_agent(request: AgentRequest, listener: Listener) -> tuple[Bundle, Agent, Any]:
    """The recording, the agent to run against it, and the expected output."""
    needs = (("live", "allow_live_tool", request.live), ("derived", "derive", request.derive))
    for mode, name, given in needs:
        if (request.mode == mode) != bool(given):
            both = Setting("mode", mode), " and ", Setting(name)
            raise InputError(*both, " go together: give both or neither.")
    check_function_name(request.entrypoint)
    if request.derive:
        check_function_name(request.derive)
    bundle = Bundle.read(request.bundle)
    for name in sorted(request.live - {call.request.name for call in bundle.calls}):
        listener.warn(f"The bundle has no call to {name!r}.")
    agent = Agent(request.entrypoint, request.mode, request.live, request.derive, request.timeout)
    return bundle, agent, read_json(request.expect_output) if request.expect_output else ABSENT


def replay(
    request: ReplayRequest, approve: Approver, listener: Listener = QUIET
) -> tuple[Replayed, str]:
    """How it ended, as data and in words."""
    bundle, agent, expected = open_agent(request, listener)
    with Replayer(approve) as replayer:
        report = replayer.run(task_for(bundle, agent, stand_ins=request.stand_ins))
    if report.printed and request.echo:
        listener.remark(report.printed.rstrip())
    if isinstance(report.ending, Aborted):
        raise InputError(report.ending.message)
    result = Replayed.of(report, bundle, expected)
    return result, replayed_text(result, bundle, expected)
