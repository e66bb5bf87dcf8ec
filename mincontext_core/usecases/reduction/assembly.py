"""From what a search found to the result, the package and the record of the run."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ulid import ULID

from mincontext_core import __version__
from mincontext_core.artifacts.contents import build_package
from mincontext_core.artifacts.record import Point, Reduction, RunRecord
from mincontext_core.artifacts.result import Confirmation, Passage, Passing, Result, Size, Survivor
from mincontext_core.base.notices import Notice
from mincontext_core.context.ids import as_ranges
from mincontext_core.context.remains import Remains
from mincontext_core.context.tree import Tree
from mincontext_core.experiments.experiment import Experiment, nodes
from mincontext_core.search.found import Found
from mincontext_core.search.pair.finding import Pair
from mincontext_core.search.problem import FRESH, FULL, Cut
from mincontext_core.search.rates import GoodRate
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.reply import Reply
from mincontext_core.usecases.reduction.cautions import about_the_pair, cautions
from mincontext_core.usecases.reduction.cxs_run import cxs_run
from mincontext_core.usecases.reduction.survivors import Survivors, excerpt_id, passage_of

_OBSERVED = 10


def assemble(
    experiment: Experiment,
    settings: SearchSettings,
    found: Found,
    points: list[Point],
    pair: Pair | None = None,
    good: Sequence[Reply] = (),
) -> Reduction:
    assert found.status != "not_reproduced"
    subject, minimal = experiment.subject, experiment.valid(found.cut)
    is_reduced = found.status == "reduced"
    survivors = Survivors(subject.tree, found.cut, pair, is_reduced and not pair).units()
    is_finished = found.status in ("reduced", "no_cause")
    of_pair = _of_pair(experiment, pair, is_finished) if pair else {}
    result = Result(
        id=str(ULID()),
        status=found.status,
        reason=Notice.of(found.reason, found.status, shareable=True) if found.reason else None,
        cause=_cause(subject.tree, survivors, pair) if is_reduced else [],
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
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        tool_version=__version__,
        **of_pair,
    )
    found_cautions = list(cautions(experiment, found))
    if pair and is_finished:
        found_cautions += about_the_pair(experiment, pair)
    of_the_call = [*subject.trace.warnings, *subject.warnings]
    warnings = [Notice.of(text, "request", shareable=True) for text in of_the_call]
    result = result.model_copy(update={"warnings": [*warnings, *found_cautions]})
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
        passing=experiment.valid(pair.passing) if pair and pair.passing is not None else None,
        good=good[:_OBSERVED],
    )
    removed = as_ranges(piece.id for piece in found.cut)
    record = RunRecord(keep=subject.keep, free=subject.free, removed=removed, search=points)
    record.warnings = [each for each in found_cautions if not each.shareable]
    return Reduction(package, record, subject, cxs, found.stopped_by)


def _cause(tree: Tree, survivors: list[Survivor], pair: Pair | None) -> list[Passage]:
    """Each copy of a blamed text is a passage of its own."""
    lead = set(map(excerpt_id, nodes(pair.removals[0].pieces))) if pair and pair.removals else ()
    excerpts = [excerpt for unit in survivors for excerpt in unit.causes]
    excerpts.sort(key=lambda excerpt: excerpt.id not in lead)
    found = [(node, each.text) for each in excerpts if (node := tree.find(each.id))]
    passages = {node: passage_of(tree, node, text) for node, text in found}
    copies = [copy for node in passages for copy in tree.copies(node) if copy not in passages]
    return [*passages.values(), *(passage_of(tree, copy) for copy in dict.fromkeys(copies))]


def _of_pair(experiment: Experiment, pair: Pair, is_finished: bool) -> dict[str, Any]:
    """The fields that only the result of a pair has."""
    good, passing, tree = experiment.predicate.good, None, experiment.subject.tree
    if pair.passing is not None:
        size = _size(experiment, pair.passing, len(Remains(tree, nodes(pair.passing)).by_unit))
        good_rate = pair.passing_good and GoodRate.model_validate(pair.passing_good.as_json())
        passing = Passing(size=size, rate=pair.passing_bad, good=good_rate)
    return {
        "diagnosis": pair.diagnosis,
        "fair": is_finished and pair.diagnosis != "missing" and (pair.fair or bool(tree.kept)),
        "good": good and str(good),
        "good_is_learned": good and experiment.predicate.good_is_learned,
        "bar": pair.bar,
        "passing": passing,
        "confirmation": _confirmation(pair) if pair.removals else None,
    }


def _confirmation(pair: Pair) -> Confirmation:
    lead = pair.removals[0]
    confirmation = Confirmation(bad=lead.rate.failures, samples=lead.rate.samples)
    if not lead.better:
        persists = all(each.better is False for each in pair.removals)
        confirmation.verdict = "persists" if persists else "unclear"
    return confirmation


def _size(experiment: Experiment, cut: Cut, units: int) -> Size:
    usages = [trial.first_sample.reply.usage for trial in experiment.trials_of(cut)]
    counts = [usage.prompt_tokens for usage in usages if usage]
    if counts and experiment.subject.turns == 1:
        # Some servers count the prompt once for each choice.
        return Size(units=units, tokens=min(counts), estimated=False)
    return Size(units=units, tokens=experiment.size(cut), estimated=True)
