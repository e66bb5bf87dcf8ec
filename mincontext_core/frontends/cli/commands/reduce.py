from pathlib import Path
from typing import Any

import click

from mincontext_core.artifacts.exporter import FROM_SOURCE
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.model_options import (
    Command,
    allow_script_option,
    json_option,
    model_options,
    with_options,
)
from mincontext_core.frontends.cli.search_options import pin_options, search_options
from mincontext_core.frontends.cli.trace_options import trace_options

_PATH = click.Path(path_type=Path)


def reduce_options(command: Command) -> Command:
    """Every option of `reduce` but those that pick the trace."""
    options = [
        click.option(
            "-p",
            "--predicate",
            "predicates",
            multiple=True,
            metavar="NAME:ARGUMENT",
            help="The failure, such as contains:TEXT. Several must all hold. Default: the same "
            "tool call as recorded.",
        ),
        click.option(
            "--good",
            multiple=True,
            metavar="NAME:ARGUMENT",
            help="What a good reply has. Alone, the failure is its absence. Default: learned from "
            "the model's own replies.",
        ),
        click.option(
            "--complaint",
            metavar="TEXT",
            help="What is wrong, in plain words. A model drafts the predicates.",
        ),
        click.option(
            "--predicate-file", type=_PATH, metavar="FILE", help="The failure, in JSON or YAML."
        ),
        allow_script_option,
        click.option(
            "--out",
            type=_PATH,
            default="reproducer",
            show_default=True,
            metavar="DIR",
            help="Where to write the package.",
        ),
        click.option(
            "--results",
            type=_PATH,
            default="results",
            show_default=True,
            metavar="DIR",
            help="Where to write the private record of the run.",
        ),
        click.option(
            "--export",
            is_flag=False,
            flag_value=FROM_SOURCE,
            metavar="[TARGET]",
            help="Export the result, by default to the platform that the trace came from.",
        ),
        click.option(
            "--dataset",
            default="mincontext",
            show_default=True,
            metavar="NAME",
            help="For --export.",
        ),
        click.option("--dry-run", is_flag=True, help="Estimate the cost, and call no model."),
        click.option(
            "--record", type=_PATH, metavar="FILE", help="Save the replies as a cassette."
        ),
        click.option(
            "--turns",
            type=click.IntRange(min=1),
            default=1,
            metavar="N",
            help="Replay up to N turns, answering tool calls from the recorded results.",
        ),
        click.option(
            "--one-sided",
            is_flag=True,
            help="Shrink for the failure alone, which may cut what makes the reply wrong.",
        ),
        json_option,
        pin_options,
        search_options,
        model_options,
    ]
    return with_options(command, options)


@click.command("reduce", cls=Sectioned)
@click.argument("trace", metavar="TRACE")
@reduce_options
@trace_options
def command(**options: Any) -> None:
    """Shrink a failing call to the smallest context that still fails and still should not.

    TRACE is a file, a link from a platform's UI, or SOURCE:ID. `--call first-bad` takes the
    earliest call of the run whose replay shows the failure.
    """
    from mincontext_core.frontends.cli.reducing import reduce_and_tell

    reduce_and_tell(Terminal(), **options)
