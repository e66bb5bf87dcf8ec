"""Answers the agent's calls. stepfork's wrappers ask this in place of their own replay session."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from stepfork import ReplayMismatchError
from stepfork.trace.redaction import redact_json

from mincontext_core.executions import gaps
from mincontext_core.executions.agent.exceptions import rebuild
from mincontext_core.executions.matching import Matcher
from mincontext_core.executions.protocol import (
    Aborted,
    Approval,
    Divergence,
    Ending,
    Made,
    RecordedCall,
    ReplayTask,
    Request,
)
from mincontext_core.executions.stand_ins import stand_in


@dataclass(frozen=True)
class _Decision:
    execute: bool = False
    value: Any = None


def redacted(value: Any) -> Any:
    """As the recorder would have stored it: plain JSON types, and no credentials."""
    return redact_json(json.loads(json.dumps(value))).value


class Interceptor:
    def __init__(self, task: ReplayTask, supervisor: Connection) -> None:
        self.derive: Callable[[str, Any], Any] | None = None
        self._task = task
        self._supervisor = supervisor
        self._matcher = Matcher(task.calls, task.shrunk)
        self._lock = threading.RLock()
        if task.shrunk and task.shrunk.watch_gaps:
            gaps.watch(lambda: self.end(Aborted("cut", "The agent looked for data that was cut.")))

    def before_tool(self, *, name: str, input: Any) -> _Decision:
        with self._lock:
            return self._answer(Request("tool", name, redacted(input)))

    def before_llm(self, *, provider: str | None, model: str, input: Any) -> _Decision:
        with self._lock:
            return self._answer(Request("model", model, redacted(input)))

    def send(self, message: object) -> None:
        with self._lock:
            self._supervisor.send(message)

    def end(self, ending: Ending) -> NoReturn:
        """Leave at once, since the agent could catch any exception."""
        with self._lock:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            self.send(ending)
            os._exit(0)

    def _answer(self, request: Request) -> _Decision:
        recorded = self._matcher.take(request)
        recorded_id = recorded.id if recorded else None
        if self._approval(request, recorded) == "live":
            self._matcher.enter(recorded_id)
            self.send(Made(request, "live", recorded_id))
            return _Decision(execute=True)
        if (value := self._derived(request)) is not NotImplemented:
            self.send(Made(request, "derived", recorded_id, redacted(value)))
            return _Decision(value=value)
        if recorded and recorded.answered:
            self.send(Made(request, "recording", recorded_id))
            if recorded.error:
                raise rebuild(recorded.error)
            return _Decision(value=recorded.output)
        if self._task.stand_ins:
            with contextlib.suppress(LookupError):
                value = stand_in(request, self._matcher, self._task)
                self.send(Made(request, "stand-in", None))
                return _Decision(value=value)
        raise self._diverged(Divergence(request, recorded or self._matcher.due(request)))

    def _approval(self, request: Request, recorded: RecordedCall | None) -> Approval:
        agent, live_calls = self._task.agent, self._task.live_calls
        policy = recorded.policy if recorded else None
        if agent.mode == "forbidden":
            self._refuse(request, "--mode forbidden allows no outside call")
        if policy == "forbidden":
            self._refuse(request, "its recorded replay_policy is forbidden")
        if policy == "manual" and agent.mode != "manual":
            self._refuse(request, "its recorded replay_policy needs --mode manual")
        approval: Approval = "live" if request.name in agent.live else "recorded"
        if live_calls is not None:
            if request.identity in live_calls:
                return "live"
            changed = not recorded or recorded.request.identity != request.identity
            if changed and any(name == request.name for _, name, _ in live_calls):
                self._blame_cut(request)
            return "recorded"
        if agent.mode == "manual":
            self.send(request)
            approval = self._supervisor.recv()
        if approval == "refuse":
            self._refuse(request, "you did not approve it")
        return approval

    def _refuse(self, request: Request, reason: str) -> NoReturn:
        self.end(Aborted("refused", f"The agent made the call {request}, and {reason}."))

    def _blame_cut(self, request: Request) -> NoReturn:
        self.end(Aborted("cut", f"A cut led to the call {request}."))

    def _derived(self, request: Request) -> Any:
        if self.derive is None:
            return NotImplemented
        try:
            value = self.derive(request.name, request.input)
            if value is not NotImplemented:
                json.dumps(value)
        except Exception as error:
            problem = f"{self._task.agent.derive} failed on {request}: {error!r}"
            self.end(Aborted("setup", problem))
        return value

    def _diverged(self, divergence: Divergence) -> Exception:
        if (shrunk := self._task.shrunk) and divergence.request.identity not in shrunk.unrecorded:
            self._blame_cut(divergence.request)
        self.send(divergence)
        return ReplayMismatchError(f"the call {divergence.request} has no recorded answer")
