"""The options of every command that takes a TRACE."""

import json
from pathlib import Path

import click

from mincontext_core.base.display import one_line
from mincontext_core.base.records import Json
from mincontext_core.frontends.cli.model_options import Command, with_options


def trace_options(command: Command) -> Command:
    """They have the names of the fields of a LoadRequest."""
    options = [
        click.option(
            "--step",
            type=click.IntRange(min=1),
            metavar="N",
            help="A model call by its number in the run, counted from 1.",
        ),
        click.option("--call", metavar="ID", help="A model call, a span or a run, by its id."),
        click.option("--project", metavar="NAME", help="The project in which to look up an id."),
        click.option(
            "--tools",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="A JSON array of tool definitions, where the tracer lost them.",
        ),
        param_option,
        last_message_option,
    ]
    return with_options(command, options)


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


param_option = click.option(
    "--param",
    "params",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_params,
    help="Set a request parameter to JSON or text; null removes it. Repeatable.",
)
last_message_option = click.option(
    "--last-message",
    type=click.Choice(["reply", "prefill"]),
    help="What a closing assistant message is. Default: reply, or prefill for Claude.",
)
