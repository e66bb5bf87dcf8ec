"""The options of every command that takes a TRACE."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.frontends.cli.terminal import say, warn
from mincontext_core.trace.trace import Call, Run, Trace


@dataclass(frozen=True)
class TraceSelection:
    call: str | None = None
    project: str | None = None
    tools: Path | None = None
    params: Json = field(default_factory=dict)


def trace_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and passes them to the command as `selection`."""

    @click.option("--call", metavar="ID", help="A span or trace id. Default: the last model call.")
    @click.option("--project", metavar="NAME", help="The project in which to look up an id.")
    @click.option(
        "--tools",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A JSON array of tool definitions, where the tracer lost them.",
    )
    @click.option(
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parse_params,
        help="Set a request parameter to JSON or text; null removes it. Repeatable.",
    )
    @functools.wraps(command)
    def with_selection(*arguments: Any, **options: Any) -> Any:
        chosen = {name: options.pop(name) for name in ("call", "project", "tools", "params")}
        return command(*arguments, selection=TraceSelection(**chosen), **options)

    return with_selection


def open_trace(ref: str, selection: TraceSelection, source: str | None = None) -> Trace:
    """Loads the trace, and tells the user which call was taken and what it lacks."""
    from mincontext_core.trace.loading import choose_call, load_call, load_run
    from mincontext_core.trace.loss import supply

    if selection.call == "first-bad":
        raise InputError(
            "--call first-bad replays the run, so it goes with `reduce`, or with "
            "`import --reduce` without -o."
        )
    run = load_run(ref, source=source, project=selection.project, call=selection.call)
    call = choose_call(run, selection.call)
    if len(run.calls) > 1 or call.name:
        say(_describe_choice(run, call, chosen_by_user=bool(selection.call or run.selected)))
    trace = supply(load_call(run, call), selection.tools, selection.params)
    for warning in trace.warnings:
        warn(warning)
    return trace


def _describe_choice(run: Run, call: Call, chosen_by_user: bool) -> str:
    about = ", ".join(one_line(fact, 50) for fact in (call.name, call.model) if fact)
    text = f"Taking model call {call.id}" + (f" ({about})" if about else "")
    if len(run.calls) == 1:
        return f"{text}."
    position = run.calls.index(call) + 1
    text += f", number {position:,} of {len(run.calls):,}."
    if not chosen_by_user and (skipped := len(run.calls) - position):
        text += f" No prompt was recorded for the {counted(skipped, 'call')} after it."
    return f"{text} `mincontext import --list` shows them all, and --call picks one."


def _parse_params(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Json:
    params = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{one_line(pair)!r} is not NAME=VALUE.")
        try:
            params[name] = json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            if text.startswith(("{", "[")) and name not in ("system", "instructions"):
                raise click.BadParameter(
                    f"the value of {name} is not valid JSON. Put it in single quotes, so that the "
                    "shell leaves its double quotes."
                ) from None
            params[name] = text
    return params
