from importlib.util import find_spec
from pathlib import Path

import click

from mincontext_core.base.errors import InputError
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.sampling.connection import Connection


@click.command("mcp", cls=Sectioned)
@click.option(
    "--folder",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    default=".",
    metavar="DIR",
    help="The only folder that tools may read and write. Default: the current one.",
)
@model_options
def command(folder: Path, connection: Connection) -> None:
    """Serve a coding agent over MCP, on standard input and output.

    No tool call can change these options. --max-calls and --max-cost cap all tool calls together,
    until the server is started again. Without --max-calls, the cap is 2,000 calls.
    """
    if find_spec("mcp") is None:
        raise InputError(
            "This needs the MCP SDK. Install mincontext with its `mcp` extra: "
            "pip install '.[mcp]' in a clone."
        )
    from mincontext_core.frontends.mcp.server import serve

    serve(folder, connection)
