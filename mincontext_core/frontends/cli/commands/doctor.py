from pathlib import Path

import click

from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import json_option
from mincontext_core.frontends.cli.service_options import config_option, database_option
from mincontext_core.frontends.cli.terminal import show, show_json
from mincontext_core.sampling.connection import Connection


@click.command("doctor", cls=Sectioned)
@database_option
@config_option
@json_option
@model_options
def command(
    database: str | None, config_path: Path | None, as_json: bool, connection: Connection
) -> None:
    """Check keys, endpoints and versions.

    Only what is configured is contacted. Each model that is named gets one short request.
    """
    from mincontext_core.frontends.cli.diagnosis import diagnose

    findings = []
    for finding in diagnose(database, config_path, connection):
        findings.append(finding)
        if not as_json:
            show(f"{finding.state:<7} {finding.subject:<10} {finding.text}")
    if as_json:
        names = ("state", "subject", "text")
        show_json({"checks": [{name: getattr(f, name) for name in names} for f in findings]})
    raise click.exceptions.Exit(max(finding.exit_code for finding in findings))
