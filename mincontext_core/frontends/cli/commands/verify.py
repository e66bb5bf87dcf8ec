from pathlib import Path
from typing import Any

import click

from mincontext_core.artifacts.exporter import Destination
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import json_option, options_of
from mincontext_core.frontends.cli.terminal import INTERRUPTED, show, show_json
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.requests import VerifyRequest


@click.command("verify", cls=Sectioned)
@options_of(VerifyRequest)
@click.option(
    "--junit",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write the verdicts as JUnit XML.",
)
@json_option
@model_options
def command(junit: Path | None, as_json: bool, connection: Connection, **fields: Any) -> None:
    """Run packages, or every item of a dataset, against the model.

    A PACKAGE may also be a folder of packages.

    Exits 0 if the expectation holds, 1 if not, 3 if that cannot be told, and 4 if the model or
    the platform cannot be used. The reply cache is never read.
    """
    from mincontext_core.frontends.cli.junit import junit_file, junit_xml
    from mincontext_core.frontends.cli.verdicts import dataset_text, package_text
    from mincontext_core.sampling.session import Session
    from mincontext_core.usecases.verify import verify

    request = VerifyRequest(**fields | {"package": list(fields["package"])})
    report = junit_file(junit) if junit else None
    with Session(connection) as session:
        outcome = verify(request, session, Terminal())
    if as_json:
        show_json(outcome.as_json())
    else:
        is_one = request.package and len(outcome.items) == 1
        show(package_text(outcome) if is_one else dataset_text(outcome))
    if report:
        report.write(junit_xml(outcome, request.dataset or Destination.dataset))
    raise click.exceptions.Exit(INTERRUPTED if outcome.interrupted else outcome.exit_code)
