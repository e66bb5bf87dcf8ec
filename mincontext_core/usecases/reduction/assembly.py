"""From what a search found to the result, the package and the record of the run."""

from datetime import UTC, datetime

from ulid import ULID

from mincontext_core import __version__
from mincontext_core.artifacts.contents import build_package
from mincontext_core.artifacts.record import Point, Reduction, RunRecord
from mincontext_core.artifacts.result import Excerpt, Result, Size, Survivor
from mincontext_core.context.ids import as_ranges
from mincontext_core.context.nodes import Grain, Node
from mincontext_core.context.remains import Remains
from mincontext_core.experiments.experiment import FULL, Experiment, nodes
from mincontext_core.search.found import Found
from mincontext_core.search.problem import FRESH, Cut
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.reduction.cautions import cautions
from mincontext_core.usecases.reduction.cxs_run import cxs_run

_OBSERVED = 10


def assemble(
    experiment: Experiment, settings: SearchSettings, found: Found, points: list[Point]
) -> Reduction:
    assert found.status != "not_reproduced"
    subject, minimal = experiment.subject, experiment.valid(found.cut)
    survivors = _survivors(Remains(subject.tree, nodes(found.cut)))
    found_cautions = list(cautions(experiment, found))
    result = Result(
        id=str(ULID()),
        status=found.status,
        reason=found.reason,
        minimal=found.minimal,
        api=subject.api,
        model=subject.model,
        predicate=str(experiment.predicate),
        before=_size(experiment, FULL, len(subject.tree.units)),
        after=_size(experiment, found.cut, len(survivors)),
        original_rate=found.gate,
        rate=found.measured,
        survivors=survivors,
        settings=settings,
        turns=subject.turns,
        cost=experiment.ledger.account.cost,
        source=subject.trace.source,
        warnings=[*subject.trace.warnings, *subject.warnings, *found_cautions],
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        tool_version=__version__,
    )
    failing = [trial for trial in experiment.trials_of(found.cut) if trial.outcome]
    failing.sort(key=lambda trial: trial.index < FRESH)
    cxs = cxs_run(experiment, result, found.cut)
    package = build_package(
        result,
        minimal.prompt.request,
        experiment.predicate.file(),
        observed=[trial.reply for trial in failing[:_OBSERVED]],
        manifest=cxs.shared_manifest,
        later_results=minimal.results,
    )
    removed = as_ranges(piece.id for piece in found.cut)
    record = RunRecord(keep=subject.keep, free=subject.free, removed=removed, search=points)
    return Reduction(package, record, subject, cxs, found.stopped_by, found_cautions, found.reason)


def _survivors(remains: Remains) -> list[Survivor]:
    return [
        Survivor(
            id=unit.id,
            kind=unit.kind,
            name=unit.home.name,
            origin=unit.home.origin,
            excerpts=_excerpts(remains, pieces),
        )
        for unit, pieces in remains.by_unit.items()
    ]


def _excerpts(remains: Remains, pieces: list[Node]) -> list[Excerpt]:
    """The words that are left of a sentence are read, and explained, together."""
    shown: dict[str, Node] = {}
    for piece in pieces:
        if piece.grain == Grain.WORD and piece.owner and piece.container:
            shown[piece.owner.id] = piece.container
        else:
            shown[piece.id] = piece
    return [
        Excerpt(id=piece_id, text=remains.text(node), pinned=node.holds_pin)
        for piece_id, node in shown.items()
    ]


def _size(experiment: Experiment, cut: Cut, units: int) -> Size:
    usages = [trial.first_sample.reply.usage for trial in experiment.trials_of(cut)]
    counts = [usage.prompt_tokens for usage in usages if usage]
    if counts and experiment.subject.turns == 1:
        # Some servers count the prompt once for each choice.
        return Size(units=units, tokens=min(counts), estimated=False)
    return Size(units=units, tokens=experiment.size(cut), estimated=True)
