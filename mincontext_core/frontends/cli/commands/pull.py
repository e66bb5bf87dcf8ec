from pathlib import Path

import click

from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.terminal import say, show
from mincontext_core.usecases.pull import PullRequest, pull


@click.command("pull")
@click.argument("platform")
@click.argument("item")
@click.option("--dataset", metavar="NAME", help="The item's dataset, for a bare id on Phoenix.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="reproducer",
    show_default=True,
    metavar="DIR",
    help="The folder to write the package to.",
)
def command(platform: str, item: str, dataset: str | None, out: Path) -> None:
    """Download the package of a dataset item.

    PLATFORM is langsmith, langfuse or phoenix. ITEM is the item's link or id.
    """
    package = pull(PullRequest(platform=platform, item=item, dataset=dataset, out=out), Terminal())
    say(package.result.headline())
    show(str(out))
