from pathlib import Path

import click

from mincontext_core.artifacts.contents import reproduce_script
from mincontext_core.artifacts.exporter import Platform
from mincontext_core.artifacts.package import check_destination
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.frontends.cli.terminal import say, show, warn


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
    exporter = plugins.load("exporters", platform)()
    if not isinstance(exporter, Platform):
        raise InputError(f"{platform} keeps no datasets, so there is nothing to pull from it.")
    check_destination(out)
    package = exporter.pull(item, dataset)
    package.write(out)
    # The checksum is no signature: whoever can edit the item can replace both.
    script = package.files.get("reproduce.py")
    if script and script != reproduce_script().encode():
        warn(
            f"{out / 'reproduce.py'} is not the script that this release writes: it was edited, or "
            "is from another release. Read it before you run it. `mincontext verify` never runs it."
        )
    say(package.result.headline())
    show(str(out))
