"""From a context that shows an event to a small one that does: proposals, and then pruning."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from mincontext_core.search.comparisons import MOSTLY, estimate
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.passages import Context
from mincontext_core.search.proposers import Goal
from mincontext_core.search.proposers.classic import by_strategy
from mincontext_core.search.proposers.probing import by_posterior
from mincontext_core.search.settings import SearchSettings

Test = Callable[[Context], bool | None]

BRIEF = 110
"""Calls, at the price of their prompts, in which the posterior nearly always finds up to three
passages. A search that takes longer is worth a second thought."""
THOROUGH = 1200
"""The same for many passages, or for some that each add only a little."""


def shrink(
    contexts: Contexts, goal: Goal, settings: SearchSettings, shows: Test, *, thorough: bool = False
) -> Context | None:
    """The first proposal that passes `shows`."""
    for candidate in chain([goal.base], _proposals(contexts, goal, settings, thorough)):
        accepted = bool(shows(candidate))
        if accepted and goal.event == "bad":
            contexts.best = candidate
        contexts.report(candidate, accepted)
        if accepted:
            return candidate
    return None


def _proposals(
    contexts: Contexts, goal: Goal, settings: SearchSettings, thorough: bool
) -> Iterator[Context]:
    if settings.is_classic and goal.event == "bad":
        yield from by_strategy(contexts, goal, settings)
    elif not thorough:
        yield from by_posterior(contexts, goal, BRIEF)
    elif (rate := estimate(contexts.counts(goal.pool, goal.event))) <= MOSTLY.high:
        # A lower rate is known too roughly to hold the search to it.
        yield from by_posterior(contexts, goal, THOROUGH)
    else:
        # A part of the passages at a part of the rate would explain the samples nearly as well.
        yield from by_posterior(contexts, replace(goal, least_rate=0.85 * rate), THOROUGH)
        # Bisection assumes less, so it copes with more passages than the posterior has places for.
        # It lets one sample decide each step, which only a frequent event allows.
        yield next(by_strategy(contexts, goal, SearchSettings(strategy="bisect")))


def prune(contexts: Contexts, context: Context, base: Context, shows: Test) -> tuple[Context, bool]:
    """Drop passages while the rest passes `shows`. Also says whether all that stay are needed."""
    while True:
        before, is_minimal = context, True
        for passage in reversed(contexts.passages.innermost(context - base)):
            smaller = context - {passage}
            verdict = shows(smaller)
            contexts.report(smaller, bool(verdict))
            if verdict:
                context = smaller
            elif verdict is None and contexts.series(smaller).key is not None:
                is_minimal = False
        if context == before:
            return context, is_minimal
