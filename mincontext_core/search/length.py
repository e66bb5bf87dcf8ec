"""Whether a failure comes with the length of the context, and with no passage of it."""

import math
import random

from mincontext_core.search.comparisons import DOUBT, GUESS, Band, estimate, exceeds
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.passages import Context
from mincontext_core.search.samples import Counts
from mincontext_core.search.support import folds


def is_length(contexts: Contexts, base: Context) -> bool:
    """Random thirds fail far less than a third as often, and no fifth is needed.

    Passages that each add to the rate would leave a third of it or more, on average. Passages that
    fail only together would be missed with their fifth.
    """
    passages, rate = contexts.passages, estimate(contexts.counts(contexts.original))
    free = [one for one in passages.in_order if one not in base and not one.parts()]
    band, luck, seen = Band(rate * 0.36, rate * 0.1), random.Random(0), Counts()
    third = passages.weight(base) + passages.weight(contexts.original - base) / 3
    small = (one for one in contexts.tried(base, contexts.original) if passages.weight(one) < third)
    if band.evidence(sum(map(contexts.counts, small), Counts())) > math.log(DOUBT):
        return False
    while abs(band.evidence(seen)) < math.log(DOUBT) and seen.total < 4 * band.usual_samples(DOUBT):
        shuffled = luck.sample(free, len(free))
        thirds = [passages.framed(base.union(shuffled[start::3])) for start in range(3)]
        before = [contexts.counts(each) for each in thirds]
        contexts.samples.draw({contexts.series(each): 1 for each in thirds})
        hits = sum(contexts.counts(t).hits - b.hits for t, b in zip(thirds, before, strict=True))
        seen += Counts(hits, len(thirds))
    if band.evidence(seen) > 0:
        return False
    removals = (contexts.series(passages.without(fold)) for fold in folds(free))
    kept = Band(rate * 0.6, rate * 0.08)
    return all(exceeds(each, kept, GUESS, DOUBT**2) is not False for each in removals)
