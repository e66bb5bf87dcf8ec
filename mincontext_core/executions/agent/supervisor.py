"""A process that forks once for each replay, times it, and ends all that it started.

It imports stepfork once, so a replay costs milliseconds and the agent's own imports. It lives in
its own session and leaves when its connection closes, so it cleans up even after mincontext was
killed.
"""

import contextlib
import ctypes
import faulthandler
import os
import re
import signal
import sys
import tempfile
import time
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import IO

from mincontext_core.base.messages import Message, advice
from mincontext_core.executions.agent.execution import execute, preload
from mincontext_core.executions.protocol import (
    Aborted,
    Divergence,
    Ending,
    Made,
    Raised,
    ReplayTask,
    Report,
    Request,
)

_PRINTED_BYTES = 4000
_PR_SET_CHILD_SUBREAPER = 36


def serve(parent: Connection) -> None:
    os.set_inheritable(parent.fileno(), False)
    if sys.platform == "linux":
        # Orphans become our children, even those that left the agent's process group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    preloaded: tuple[str, ...] = ()
    with contextlib.suppress(EOFError, OSError):
        while True:
            task: ReplayTask = parent.recv()
            if task.preload != preloaded:
                preload(preloaded := task.preload)
            parent.send(_replay(task, parent))


def _replay(task: ReplayTask, parent: Connection) -> Report:
    ours, theirs = Pipe()
    with ours, tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as stack:
        started = time.monotonic()
        pid = os.fork()
        if not pid:
            try:
                os.setpgid(0, 0)
                parent.close()
                ours.close()
                os.dup2(printed.fileno(), 1)
                os.dup2(printed.fileno(), 2)
                faulthandler.register(signal.SIGUSR2, stack, all_threads=False)
                execute(task, theirs)
            finally:
                os._exit(1)
        theirs.close()
        run = _Run(pid, ours, parent)
        try:
            ending = run.follow(task.agent.timeout) or _timed_out(task, pid, stack)
        finally:
            _end_processes(pid)
        seconds = time.monotonic() - started
        return Report(ending, run.made, run.divergences, _tail(printed), seconds, run.libraries)


class _Run:
    def __init__(self, pid: int, agent: Connection, parent: Connection) -> None:
        self._pid, self._agent, self._parent = pid, agent, parent
        self.made: list[Made] = []
        self.libraries: tuple[str, ...] = ()
        self.divergences: list[Divergence] = []

    def follow(self, timeout: float) -> Ending | None:
        """Collect the agent's messages until it ends. None if its time runs out first."""
        deadline = time.monotonic() + timeout
        sources = [self._parent, self._agent]
        while time.monotonic() < deadline:
            ready = wait(sources, 0.05)
            if self._parent in ready:
                raise EOFError
            if not ready:
                if (death := self._death()) is not None:
                    return death
                continue
            try:
                message = self._agent.recv()
            except (EOFError, OSError):
                sources.remove(self._agent)
                continue
            if isinstance(message, Request):
                asked = time.monotonic()
                self._parent.send(message)
                self._agent.send(self._parent.recv())
                deadline += time.monotonic() - asked
            elif isinstance(message, Made):
                self.made.append(message)
            elif isinstance(message, Divergence):
                self.divergences.append(message)
            elif isinstance(message, tuple):
                self.libraries = message
            else:
                ending: Ending = message
                return ending
        return None

    def _death(self) -> Raised | None:
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        if not ended:
            return None
        code = os.waitstatus_to_exitcode(status)
        return Raised("ProcessExit", f"signal {-code}" if code < 0 else f"exit status {code}")


def _timed_out(task: ReplayTask, pid: int, stack: IO[bytes]) -> Aborted:
    os.kill(pid, signal.SIGUSR2)
    time.sleep(0.1)
    frame = re.search(r'File "(.+)", line (\d+) in (.+)', _tail(stack))
    where = f" It was in {frame[3]} ({Path(frame[1]).name}:{frame[2]})." if frame else ""
    problem = f"{task.agent.entrypoint} did not finish within {task.agent.timeout:g} seconds"
    remedy = advice(" If it needs longer, raise {timeout}.")
    return Aborted("timeout", Message(problem, f", and was stopped.{where}", remedy))


def _end_processes(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    children = [pid]
    while children:
        for child in children:
            # Only a child that has not been waited for is sure to still own its number.
            with contextlib.suppress(ChildProcessError, PermissionError):
                if not os.waitpid(child, os.WNOHANG)[0]:
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
        children = [child for child in _adopted() if child not in children]


def _adopted() -> list[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return []
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _PRINTED_BYTES))
    return file.read().decode(errors="replace")


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
