"""Parts of the original that may have the support and lack the cause, when neither is known."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise, repeat

from mincontext_core.search.contexts import Contexts
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import Passage

FOLDS = 5
"""A removal of a fifth is the cheapest way to lose one passage and keep up to three others."""
_SHUFFLES = 5
"""Each finds such a removal about half of the time."""


def parts(
    contexts: Contexts, base: Context, suspects: Context, is_lost: Callable[..., bool]
) -> Iterator[list[Context]]:
    """Batches that keep `base`, the cheap ones first. Each is sampled before the next is made.

    They are runs of neighbours alone, then halves, and then small removals.
    """
    passages = contexts.passages

    def free(context: Context) -> list[Passage]:
        return [one for one in passages.ordered(context - base) if not one.parts()]

    rest = passages.without(suspects)
    yield [passages.framed(base.union(run)) for run in folds(free(rest))]
    # A suspect may be needed after all, so every other round leaves that to chance.
    wholes: Iterator[Context] = cycle([rest, passages.all])
    needed = NOTHING
    for shuffle in range(_SHUFFLES):
        whole, luck = next(wholes), random.Random(shuffle)
        # For the same tokens, halves lose several carriers far more often than fifths do.
        count, times = (2, FOLDS - 1) if shuffle == 0 else (FOLDS, 1)
        removable = free(whole)
        orders = (luck.sample(removable, len(removable)) for _ in range(times))
        batch = [whole.difference(fold) for order in orders for fold in folds(order, count)]
        yield [part for part in batch if part & needed or not needed]
        if not any(contexts.counts(part).hits for part in batch):
            # Neither reply came, so the model may be unable to act without the suspects.
            wholes = repeat(passages.all)
            if is_lost(*batch):
                # It gives no second wrong answer either, so a part without them is of no use.
                needed = suspects


def folds(passages: Sequence[Passage], count: int = FOLDS) -> list[Sequence[Passage]]:
    """Runs of about equal length."""
    edges = [len(passages) * number // count for number in range(count + 1)]
    return [passages[start:end] for start, end in pairwise(edges) if start < end]
