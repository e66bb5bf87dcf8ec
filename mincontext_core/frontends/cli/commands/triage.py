from typing import Any

import click

from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import dry_run_option, json_option, options_of
from mincontext_core.frontends.cli.search_options import search_options
from mincontext_core.usecases.requests import TriageRequest


@click.command("triage", cls=Sectioned)
@options_of(TriageRequest)
@dry_run_option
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
