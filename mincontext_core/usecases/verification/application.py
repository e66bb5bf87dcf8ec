"""The request that the user's own code builds today."""

import asyncio
import inspect
import pkgutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Trace

App = Callable[..., Any]
"""From a question, and perhaps its `history`, to a request body, a list of messages or a Trace.
It may be async."""


def load_app(name: str) -> App:
    """Only the user ever names one: no package or trace does."""
    if ":" not in name:
        raise InputError(f"{name!r} does not name a function. Write MODULE:FUNCTION.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    module, _, function = name.rpartition(":")
    dotted = module.removesuffix(".py").replace("/", ".").strip(".")
    try:
        with redirect_stdout(sys.stderr):
            app: App = pkgutil.resolve_name(f"{dotted}:{function}")
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} could not be imported: {_described(error)}") from error
    if not callable(app):
        raise InputError(f"{name} is not a function.")
    return app


def takes_history(app: App) -> bool:
    """By that name, or as a second argument that it cannot do without."""
    parameters = inspect.signature(app).parameters
    positional = (p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD)
    return "history" in parameters or sum(p.default is p.empty for p in positional) > 1


def ask_app(app: App, question: str, history: list[Json]) -> Json | list[Any] | Trace:
    try:
        # Standard output is for the result.
        with redirect_stdout(sys.stderr):
            if "history" in inspect.signature(app).parameters:
                built = app(question, history=history)
            else:
                built = app(question, history) if takes_history(app) else app(question)
            if inspect.iscoroutine(built):
                with ThreadPoolExecutor(1) as thread:  # A notebook's own loop is running.
                    built = thread.submit(asyncio.run, built).result()
    except (Exception, SystemExit) as error:
        raise InputError(f"The application raised {_described(error)}") from error
    if not isinstance(built, dict | list | Trace):
        raise InputError(
            f"The application returned a {type(built).__name__}. It has to return the request "
            "that it would send: its body as a dict, or its messages as a list."
        )
    return built


def _described(error: BaseException) -> str:
    return one_line(f"{type(error).__name__}: {error}", 400)
