"""mincontext verify"""

from pathlib import Path
from typing import Any

import click

from mincontext_core.base.errors import InputError
from mincontext_core.frontends.cli import INTERRUPTED
from mincontext_core.frontends.cli.model_options import (
    allow_script_option,
    json_option,
    model_options,
)
from mincontext_core.frontends.cli.terminal import show, show_json, warn

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("verify")
@click.argument("package", required=False, type=click.Path(path_type=Path))
@click.option("--from", "platform", metavar="PLATFORM", help="Run a dataset on this platform.")
@click.option("--dataset", metavar="NAME", help="With --from. Default: mincontext.")
@click.option(
    "--expect",
    type=click.Choice(["fails", "fixed"]),
    default="fails",
    show_default=True,
    help="What makes the exit code 0.",
)
@click.option("--system", type=_FILE, help="Try this text as the system prompt.")
@click.option("--tools", type=_FILE, help="Try these tool definitions.")
@click.option(
    "--trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Samples of each package. Default: 30, or more to call a rare failure fixed.",
)
@click.option("--junit", type=_FILE, help="Also write the verdicts as JUnit XML.")
@allow_script_option
@json_option
@model_options
def command(
    package: Path | None,
    platform: str | None,
    dataset: str | None,
    system: Path | None,
    tools: Path | None,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a package, or every item of a dataset, against the model.

    Exits 0 if the expectation holds, 1 if not, 3 if that cannot be told, and 4 if the model or
    the platform cannot be used. The reply cache is never read.
    """
    from mincontext_core.artifacts.exporter import Destination
    from mincontext_core.artifacts.package import Package
    from mincontext_core.base.files import read_text
    from mincontext_core.base.writing import write_file
    from mincontext_core.frontends.cli.verdicts import dataset_text, package_text, tell_progress
    from mincontext_core.usecases.verification.fix import Fix
    from mincontext_core.usecases.verification.junit import junit_xml
    from mincontext_core.usecases.verification.verifier import Verifier

    if bool(package) == bool(platform) or (dataset and not platform):
        raise InputError("Give either a PACKAGE, or --from PLATFORM with --dataset NAME.")
    fix = Fix(read_text(system) if system else None, tools)
    verifier = Verifier(fix=fix, on_item=tell_progress, **options)
    dataset = dataset or Destination.dataset
    if package:
        outcome = verifier.package(Package.read(package))
    else:
        outcome = verifier.dataset(str(platform), dataset)
    for warning in dict.fromkeys(text for item in outcome.items for text in item.warnings):
        warn(warning)
    if as_json:
        show_json(outcome.as_json())
    else:
        show(package_text(outcome) if package else dataset_text(outcome))
    if junit:
        write_file(junit, junit_xml(outcome, dataset))
    raise click.exceptions.Exit(INTERRUPTED if outcome.interrupted else outcome.exit_code)
