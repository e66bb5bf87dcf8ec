"""The checks that run the user's own code."""

import re
import subprocess
import threading
from pathlib import Path
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_text
from mincontext_core.base.records import Json
from mincontext_core.predicates.checks import (
    command_status,
    load_function,
    run_function,
    takes_request,
)
from mincontext_core.predicates.plain import text_argument
from mincontext_core.predicates.predicate import Ask, Check
from mincontext_core.trace.reply import Reply

_SHELL_COULD_NOT_RUN = (126, 127)


class Script(Check):
    """`FILE.py:FUNCTION`. The file's source is stored, so that the package runs elsewhere."""

    runs_code = True

    def __init__(self, argument: Any) -> None:
        if not isinstance(argument, dict):
            named = re.fullmatch(r"(.+?)(?:::?(\w+))?", text_argument(argument), re.DOTALL)
            path, function = (Path(named[1]), named[2]) if named else (Path(), None)
            if not path.suffix and not path.is_file():
                path = Path(f"{path}.py")
            argument = {
                "file": path.name,
                "function": function or "fails",
                "source": read_text(path),
            }
        super().__init__(argument)
        self._lock = threading.Lock()  # Runs may share the script, which need not be thread-safe.
        try:
            self._function = load_function(argument)
            self.reads_request = takes_request(self._function)
        except (Exception, SystemExit) as error:
            problem = re.sub(r"module 'predicate_\w+'", "the file", str(error))
            raise ValueError(f"{self.describe()} does not load: {problem}") from None

    def holds(self, reply: Reply, ask: Ask) -> bool | None:
        return self.holds_after({}, reply)

    def holds_after(self, request: Json, reply: Reply) -> bool | None:
        with self._lock:
            return run_function(self._function, reply.model_dump(), request)

    def describe(self) -> str:
        return f"{self.argument.get('file', 'script')}:{self.argument.get('function')}"


class ExitCode(Check):
    """`COMMAND` or `CODE:COMMAND`. It is the failure if the command exits with CODE, or 0."""

    runs_code = True

    def __init__(self, argument: Any) -> None:
        if isinstance(argument, dict):
            code, command = text_argument(argument.get("code", 0)), argument.get("command")
        else:
            code, colon, command = text_argument(argument).partition(":")
            if not (colon and code.isdecimal()):
                code, command = "0", argument
        if not code.isdecimal():
            raise ValueError("`code` must be a number")
        super().__init__({"command": text_argument(command), "code": int(code)})

    def holds(self, reply: Reply, ask: Ask) -> bool | None:
        command, code = self.argument["command"], self.argument["code"]
        try:
            status = command_status(command, reply.model_dump())
        except subprocess.TimeoutExpired:
            return None
        if status in _SHELL_COULD_NOT_RUN and status != code:
            raise InputError(f"The shell could not run {command!r} (exit status {status}).")
        return None if status < 0 else bool(status == code)

    def describe(self) -> str:
        return f"{self.argument['code']}:{self.argument['command']}"
