"""The control experiment on a finished reduction."""

from mincontext_core import __version__
from mincontext_core.artifacts.contents import with_result
from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.result import Control, Controls, Excerpt, Result
from mincontext_core.base.display import counted
from mincontext_core.base.errors import InputError
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.search.control import control, other_causes
from mincontext_core.search.problem import Cut
from mincontext_core.usecases.reduction.finding import assemble
from mincontext_core.usecases.reduction.job import OnProgress, Plot


def add_controls(
    experiment: Experiment, reduction: Reduction, on_progress: OnProgress | None = None
) -> tuple[Controls, BaseException | None]:
    """Measure the original without each surviving piece, and put that into the package.

    Also returns what stopped it early, which leaves the remaining controls unclear.
    """
    result = reduction.result
    groups = _groups(experiment, result)
    strict = Experiment(
        experiment.subject, experiment.session, experiment.predicate, tests_a_fix=True
    )
    outcome = control(strict, result.settings, groups, Plot(strict, on_progress))
    if outcome.stopped_by and not outcome.original.samples:
        raise outcome.stopped_by
    ids = [excerpt.id for excerpt in _causes(result)]
    pairs = list(zip(([each] for each in ids), outcome.each, strict=True))
    pairs += [(ids, outcome.together)] if outcome.together else []
    controls = Controls(
        model=experiment.subject.model,
        original=outcome.original,
        removals=[Control(without=ids, rate=one.rate, verdict=one.verdict) for ids, one in pairs],
        cost=experiment.session.budget.cost,
    )
    explained = result.model_copy(update={"controls": controls})
    reduction.package = with_result(reduction.package, explained)
    return controls, outcome.stopped_by


def further_causes(
    experiment: Experiment, result: Result, on_progress: OnProgress | None = None
) -> tuple[list[Reduction], BaseException | None, str]:
    """A reduction for each further independent cause, what stopped the hunt, and how it ended."""
    plot, reductions = Plot(experiment, on_progress), list[Reduction]()
    for found in other_causes(experiment, result.settings, _groups(experiment, result), plot):
        if found.status != "reduced":
            reason = found.reason or "What is left fails with all context removed."
            return reductions, found.stopped_by, f"The search for other causes ended. {reason}"
        reductions.append(assemble(experiment, result.settings, found, plot.points))
        plot.points = []
    return reductions, None, f"Found {counted(len(reductions), 'other cause')}."


def _causes(result: Result) -> list[Excerpt]:
    if result.status != "reduced":
        raise InputError(f"There is no cause to explain. {result.headline()}")
    return [excerpt for survivor in result.survivors for excerpt in survivor.causes]


def _groups(experiment: Experiment, result: Result) -> list[Cut]:
    """By id, or by text where another release or API numbers the pieces differently."""
    tree = experiment.subject.tree
    same_tree = (result.tool_version, result.api) == (__version__, experiment.subject.api)
    groups: list[Cut] = []
    for excerpt in _causes(result):
        node = tree.find(excerpt.id)
        if not (node and (same_tree or excerpt.text in node.text)):
            node = next(iter(tree.holding(excerpt.text)), node)
        if node is None:
            raise InputError(f"The piece {excerpt.id} is not in this trace. Reduce it again.")
        groups.append(frozenset({node}))
    return groups
