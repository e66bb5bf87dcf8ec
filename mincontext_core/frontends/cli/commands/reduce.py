from typing import Any

import click

from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import (
    dataset_option,
    dry_run_option,
    json_option,
    options_of,
)
from mincontext_core.frontends.cli.search_options import search_options
from mincontext_core.usecases.requests import ReduceRequest


@click.command("reduce", cls=Sectioned)
@options_of(ReduceRequest)
@dataset_option
@dry_run_option
@json_option
@search_options
@model_options
def command(**options: Any) -> None:
    """Find the cause of a bad reply, and write a small request that reproduces it.

    TRACE is a file, a link from a platform's UI, or SOURCE:ID. `--call first-bad` takes the
    earliest call of the run whose replay shows the failure.
    """
    from mincontext_core.frontends.cli.reducing import reduce_and_tell

    reduce_and_tell(Terminal(), **options)
