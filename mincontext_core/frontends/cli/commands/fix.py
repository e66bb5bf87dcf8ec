from pathlib import Path
from typing import Any

import click

from mincontext_core.artifacts.exporter import FROM_SOURCE, Destination
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.model_options import (
    allow_script_option,
    json_option,
    model_options,
    results_option,
)
from mincontext_core.frontends.cli.terminal import exit_unfinished, say, show, show_json
from mincontext_core.frontends.cli.trace_options import param_option
from mincontext_core.sampling.connection import Connection

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("fix", cls=Sectioned)
@click.argument("package", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=_FILE, help="Write the patch that held here too.")
@click.option(
    "--protect",
    multiple=True,
    metavar="TRACE",
    help="Traces that work today, and that a fix must not spoil. Repeatable.",
)
@click.option("--patch", type=_FILE, help="Test this patch of your own, and no other.")
@click.option(
    "--fix-model",
    metavar="NAME",
    help="The model that proposes rewrites and rules. Default: the one under test, and only if "
    "no simpler change holds.",
)
@click.option(
    "--export",
    is_flag=False,
    flag_value=FROM_SOURCE,
    metavar="[TARGET]",
    help="Export the package with its fix, by default to the platform that the trace came from.",
)
@click.option("--dataset", default=Destination.dataset, metavar="NAME", help="For --export.")
@results_option
@param_option
@allow_script_option
@json_option
@model_options
def command(dataset: str, as_json: bool, connection: Connection, **fields: Any) -> None:
    """Find a change that fixes the original call, and prove it on fresh samples.

    Exits 0 with a patch that held, and 1 if none did. Your own prompts and documents are never
    changed.
    """
    from mincontext_core.frontends.cli.exporting import export_and_tell
    from mincontext_core.frontends.cli.fixes import fixing_text
    from mincontext_core.sampling.session import Session
    from mincontext_core.usecases.export import ExportRequest
    from mincontext_core.usecases.fix import FixRequest, fix

    request, terminal = FixRequest(**fields), Terminal()
    with Session(connection) as session, terminal.showing_progress(session.budget):
        fixed = fix(request, session, terminal)
    fixing, target = fixed.fixing, fixed.reduction.export_target
    show_json(fixing.as_json()) if as_json else show(fixing_text(fixed))
    if fixing.status == "stopped":
        say(f"{fixing.reason}" + " Run the same command again to go on." * connection.cache)
        exit_unfinished(isinstance(fixed.stopped_by, KeyboardInterrupt))
    if not fixing.winner:
        raise click.exceptions.Exit(1)
    if target:
        package = fields["package"] if fields["package"].is_dir() else fixed.reduction.package
        exporting = ExportRequest(target=target, package=package, dataset=dataset)
        export_and_tell(exporting, connection, terminal, as_json)
