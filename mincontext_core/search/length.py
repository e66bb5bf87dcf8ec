"""Whether a failure comes with the length of the context, and with no passage of it."""

import math
import random

from mincontext_core.search.comparisons import DOUBT, GUESS, Band, estimate, exceeds
from mincontext_core.search.contexts import OF_A_REFERENCE, Contexts
from mincontext_core.search.parts import folds
from mincontext_core.search.passages import Context
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Counts, Series

# To miss a failure of length is to go on searching for a passage that does not exist.
_SURELY_NOT = math.log(DOUBT**2)


def is_length(contexts: Contexts, base: Context) -> bool:
    """Random thirds fail far less than a third as often, and no fifth is needed.

    Passages that each add to the rate would leave a third of it or more, on average. Passages that
    fail only together would be missed with their fifth.
    """
    passages = contexts.passages
    free = [one for one in passages.in_order if one not in base and not one.parts()]
    third = passages.weight(base) + passages.weight(contexts.original - base) / 3
    small = (one for one in contexts.tried(base, contexts.original) if passages.weight(one) < third)
    if _of_a_third(contexts).evidence(sum(map(contexts.counts, small), Counts())) > _SURELY_NOT:
        return False
    contexts.series(contexts.original, fresh=True).fill(OF_A_REFERENCE)
    band, luck, seen = _of_a_third(contexts), random.Random(0), Counts()
    thirds: list[Series[Cut]] = []
    for _ in range(band.usual_samples(DOUBT)):
        shuffled = luck.sample(free, len(free))
        drawn = [contexts.series(passages.framed(base.union(shuffled[n::3]))) for n in range(3)]
        # A third that failed gets another turn. If its passages matter, it will fail again.
        thirds = [*filter(_has_just_failed, thirds), *drawn][:3]
        contexts.samples.draw(dict.fromkeys(thirds, 1))
        seen += Counts(sum(map(_has_just_failed, thirds)), len(thirds))
        if not -math.log(DOUBT) < band.evidence(seen) < _SURELY_NOT:
            break
    if band.evidence(seen) > 0:
        return False
    rate = estimate(contexts.counts(contexts.original))
    removals = (contexts.series(passages.without(fold)) for fold in folds(free))
    kept = Band(rate * 0.6, rate * 0.08)

    def still_fails(series: Series[Cut]) -> bool:
        # Where the test stays undecided, the side that its samples lean to counts.
        exceeds(series, kept, GUESS, DOUBT**2)
        return kept.evidence(series.counts) > 0

    return all(map(still_fails, removals))


def _has_just_failed(series: Series[Cut]) -> bool:
    return series.outcomes[-1:] == [True]


def _of_a_third(contexts: Contexts) -> Band:
    rate = estimate(contexts.counts(contexts.original))
    return Band(rate * 0.42, rate * 0.14)
