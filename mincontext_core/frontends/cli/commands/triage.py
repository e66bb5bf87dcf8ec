from datetime import datetime
from pathlib import Path
from typing import Any

import click

from mincontext_core.artifacts.exporter import FROM_SOURCE, Destination
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.model_options import json_option, model_options
from mincontext_core.frontends.cli.search_options import search_options
from mincontext_core.frontends.cli.trace_options import last_message_option, param_option
from mincontext_core.trace.query import parse_time


def _time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    return None if text is None else parse_time(text)


@click.command("triage", cls=Sectioned)
@click.argument("refs", nargs=-1, required=True, metavar="REF... | PLATFORM")
@click.option(
    "-p",
    "--predicate",
    multiple=True,
    metavar="NAME:ARGUMENT",
    help="The failure of all traces. Default: each one's own, from its comments or its tool call.",
)
@click.option("--good", multiple=True, metavar="NAME:ARGUMENT", help="What a good reply has.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="triage",
    show_default=True,
    metavar="DIR",
    help="Where to write. A run on the same folder pays only for new traces.",
)
@click.option("--project", metavar="NAME", help="The project to search.")
@click.option("--feedback", metavar="NAME=VALUE", help="Such as thumbs=down or correctness<0.5.")
@click.option("--since", callback=_time, metavar="TIME", help="Such as 7d, 12h or 2026-12-01.")
@click.option("--until", callback=_time, metavar="TIME", help="Likewise.")
@click.option("--tag", metavar="TAG", help="Only traces with this tag.")
@click.option("--error", "has_error", is_flag=True, help="Only traces that ended in an error.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="At most this many traces.")
@click.option(
    "--tools",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Tool definitions, where the tracer lost them.",
)
@param_option
@last_message_option
@click.option("--fix", is_flag=True, help="Find a fix for each cause, and try it on other traces.")
@click.option(
    "--protect",
    multiple=True,
    metavar="TRACE",
    help="Traces that work today, and that a fix must not spoil. Repeatable.",
)
@click.option(
    "--good-feedback",
    metavar="NAME=VALUE",
    help="On a platform: protect traces with this feedback. Default: the opposite of --feedback.",
)
@click.option(
    "--export",
    is_flag=False,
    flag_value=FROM_SOURCE,
    metavar="[TARGET]",
    help="Make one item for each cause and annotate its traces, by default on their platform.",
)
@click.option("--dataset", default=Destination.dataset, metavar="NAME", help="For --export.")
@click.option("--dry-run", is_flag=True, help="Estimate the cost, and call no model.")
@json_option
@search_options
@model_options
def command(**options: Any) -> None:
    """Group many failing traces by the causes behind them.

    REF is a file, a folder, an export with many traces, or a link. PLATFORM is langsmith, langfuse
    or phoenix. Exits 0 once every trace has an outcome.
    """
    from mincontext_core.frontends.cli.triaging import triage_and_tell

    triage_and_tell(**options)
