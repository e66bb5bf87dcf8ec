from typing import Any

import click

from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.options import options_of
from mincontext_core.frontends.cli.terminal import say, show
from mincontext_core.usecases.pull import pull
from mincontext_core.usecases.requests import PullRequest


@click.command("pull")
@options_of(PullRequest)
def command(**fields: Any) -> None:
    """Download the package of a dataset item.

    PLATFORM is langsmith, langfuse or phoenix. ITEM is the item's link or id.
    """
    package = pull(PullRequest(**fields), Terminal())
    say(package.result.headline())
    show(str(fields["out"]))
