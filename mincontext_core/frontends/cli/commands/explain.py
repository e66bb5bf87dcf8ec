"""mincontext explain"""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Explanation, OtherCause
from mincontext_core.base.errors import BudgetError, InputError
from mincontext_core.frontends.cli import INTERRUPTED
from mincontext_core.frontends.cli.model_options import (
    allow_script_option,
    json_option,
    model_options,
)
from mincontext_core.frontends.cli.terminal import say, show, show_json
from mincontext_core.sampling.connection import Connection

if TYPE_CHECKING:
    from mincontext_core.artifacts.record import Reduction


@click.command("explain")
@click.argument("folder", metavar="PACKAGE", type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "--all-causes",
    is_flag=True,
    help="If the failure persists, find the other causes. Each gets a package beside this one.",
)
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The --results of the run that made the package. Default: results.",
)
@allow_script_option
@json_option
@model_options
def command(
    folder: Path,
    all_causes: bool,
    results: Path | None,
    allow_script: bool,
    as_json: bool,
    connection: Connection,
) -> None:
    """Test whether removing the cause cures the original context.

    The answer is added to the package and to the report.
    """
    from mincontext_core.artifacts.record import REPORT, Reduction
    from mincontext_core.experiments.experiment import Experiment
    from mincontext_core.frontends.cli.progress import live_progress
    from mincontext_core.predicates import parse_predicate
    from mincontext_core.sampling.session import Session
    from mincontext_core.usecases.reduction.explanation import add_controls, further_causes

    package = Package.read(folder)
    beside = folder.resolve().parent / "results"
    results = results or (beside if (beside / package.result.id).is_dir() else Path("results"))
    reduction = Reduction.open(package, results, connection.api, connection.model)
    predicate = parse_predicate(package.predicate, allow_script=allow_script)
    others: list[tuple[Path, Reduction]] = []
    with Session(connection) as session, live_progress(session.budget) as on_progress:
        experiment = Experiment(reduction.subject, session, predicate)
        controls, stopped_by = add_controls(experiment, reduction, on_progress)
        if not stopped_by:
            reduction.package.write(folder)
            reduction.save(results)
        if all_causes and not stopped_by:
            found, stopped_by, note = further_causes(experiment, reduction.result, on_progress)
            for other in found:
                other.save(results)
                others.append((_write_beside(folder.resolve(), other.package), other))
            say(note)
    if as_json:
        more = [OtherCause(package=str(path), result=other.result) for path, other in others]
        show_json(Explanation(**dict(controls), other_causes=more).as_json())
    else:
        _print(reduction, others, all_causes)
        show(f"\nSpent:    {session.budget.cost}\nReport:   {results / package.result.id / REPORT}")
    if stopped_by:
        interrupted = isinstance(stopped_by, KeyboardInterrupt)
        say(f"Stopped early. {'Interrupted.' if interrupted else stopped_by}")
        raise click.exceptions.Exit(INTERRUPTED if interrupted else BudgetError.exit_code)


def _write_beside(folder: Path, package: Package) -> Path:
    """To the first of FOLDER-2, FOLDER-3 ... that is free, or that holds this same reproducer."""

    def is_free(place: Path) -> bool:
        with suppress(InputError):
            return Package.read(place).fingerprint == package.fingerprint
        return not place.exists()

    place = next(filter(is_free, (folder.with_name(f"{folder.name}-{n}") for n in count(2))))
    package.write(place)
    return place


def _print(
    reduction: "Reduction", others: list[tuple[Path, "Reduction"]], all_causes: bool
) -> None:
    from mincontext_core.frontends.cli.summary import summary

    show("\n".join(reduction.result.control_lines()))
    controls = reduction.result.controls
    verdicts = {control.verdict for control in controls.removals} if controls else set()
    if not all_causes and verdicts & {"persists", "lowers"}:
        show("\n--all-causes looks for what else causes it.")
    for path, other in others:
        show(f"\nAnother cause. {summary(other.package, {'Package': path})}")
