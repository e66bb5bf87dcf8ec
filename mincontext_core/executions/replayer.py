"""Runs replays, each in a child process of its own. This is no sandbox."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Hashable
from multiprocessing.connection import Connection, Pipe
from typing import Self

from mincontext_core.base.errors import InputError
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import Agent, Approval, ReplayTask, Report, Request

Approver = Callable[[Request], Approval]

# Forks of one interpreter share its hash seed. Repeats take turns on a few, so that code which
# depends on the order of a set is seen to be flaky.
_INTERPRETERS = 3


def check_function_name(name: str) -> None:
    module, _, function = name.rpartition(":")
    if not module or not all(part.isidentifier() for part in function.split(".")):
        raise InputError(
            f"{name!r} does not name a function. Write MODULE:FUNCTION, as in agent:run."
        )


def task_for(bundle: Bundle, agent: Agent, *, stand_ins: bool = False) -> ReplayTask:
    cut_short = bundle.manifest.status != "completed"
    return ReplayTask(
        agent, bundle.calls, bundle.start.input, stand_ins=stand_ins, cut_short=cut_short
    )


class Replayer:
    """A context manager. When it is left, every process that a replay started has ended."""

    def __init__(self, approve: Approver) -> None:
        if importlib.util.find_spec("stepfork") is None:
            raise InputError(
                "Replaying a bundle needs stepfork: pip install 'mincontext[stepfork]'"
            )
        if not hasattr(os, "fork"):
            raise InputError("Replaying a bundle needs Linux or macOS. On Windows, use WSL.")
        self._approve = approve
        self._supervisors: dict[Hashable, tuple[subprocess.Popen[bytes], Connection]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _process, connection in self._supervisors.values():
            connection.close()
        for process, _connection in self._supervisors.values():
            process.wait()

    def run(self, task: ReplayTask, repeat: int = 0) -> Report:
        connection = self._connection((repeat % _INTERPRETERS, bool(task.preload)))
        try:
            connection.send(task)
            while isinstance(message := connection.recv(), Request):
                connection.send(self._approve(message))
        except (EOFError, ConnectionError):
            raise InputError("The process that runs the replays ended unexpectedly.") from None
        report: Report = message
        return report

    def _connection(self, slot: Hashable) -> Connection:
        if slot not in self._supervisors:
            ours, theirs = Pipe()
            with theirs:
                supervisor = "mincontext_core.executions.agent.supervisor"
                process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", supervisor, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._supervisors[slot] = process, ours
        return self._supervisors[slot][1]
