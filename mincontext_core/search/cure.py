"""Whether the original is cured by removing some passages. Every sample here is a full prompt."""

import math
from collections.abc import Sequence
from typing import Literal

from mincontext_core.search.comparisons import (
    DOUBT,
    GUESS,
    MOSTLY,
    Attempts,
    Band,
    differs,
    estimate,
    exceeds,
    stays_under,
)
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import Cut, ModelProblem, Passage
from mincontext_core.search.samples import Series
from mincontext_core.search.support import Support

Effect = Literal["cured", "persists", "not_good", "unclear"]
"""
not_good: the bad reply is gone, but the good one has not come.
unclear: the bad reply is rare, but was not shown to be rarer than it was.
"""

_FIRST_LOOK = 3
_FOR_THE_UNCOUNTED = 1 / (1 - (1 - MOSTLY.low) ** _FIRST_LOOK)
"""A removal with no good reply at the first look takes no share of the error rate, so a wrong guess
does not make the cure dearer. One that might pass by luck seldom goes that way, and this factor on
the odds allows for the further tries that it then gives."""


class Cure:
    def __init__(
        self, contexts: Contexts, problem: ModelProblem, support: Support, needs_good: bool
    ) -> None:
        self._contexts, self._problem, self._support = contexts, problem, support
        self.needs_good = needs_good
        self._attempts = Attempts(share_of_first=4 / 5)
        self._not_good: list[Context] = []
        self._needed = NOTHING
        """The passages that were seen to spoil a cure when they alone were put back."""

    def with_copies(self, passages: Context) -> Context:
        """A text that stands in several places has to go from all of them."""
        copies = (copy for one in passages for copy in self._problem.copies(one))
        return passages.union(copy for copy in copies if copy in self._contexts.original)

    def applied(self, removal: Context) -> Context:
        return self._contexts.passages.without(self.with_copies(removal))

    def test(self, removal: Context, residue: float = 1 / 2) -> Effect:
        """On fresh samples. A failure that keeps `residue` of its rate persists."""
        contexts, context = self._contexts, self.applied(removal)
        contexts.phase = "control"
        effect = self._effect(removal, residue)
        if effect == "not_good":
            self._not_good.append(removal)
        contexts.report(context, effect == "persists")
        return effect

    def _effect(self, removal: Context, residue: float) -> Effect:
        context = self.applied(removal)
        original = self._contexts.series(self._contexts.original)
        bad = self._contexts.series(context, fresh=True)
        good = self._contexts.series(context, "good", fresh=True)
        rate = estimate(original.counts)
        gone = Band(rate * residue, rate * residue / 6)
        if self.needs_good and good.fill(_FIRST_LOOK) and not good.first(_FIRST_LOOK).hits:
            # Ruling out a rare failure where neither reply comes would take many more samples.
            is_gone = not bad.counts.hits or stays_under(bad, gone, GUESS, 2 * DOUBT)
            return "not_good" if is_gone else "persists"
        odds = self._attempts.odds(bad) * _FOR_THE_UNCOUNTED
        if self.needs_good and not good.counts.misses:
            # This takes the more samples of the two tests, so drawing for it first saves a wait.
            exceeds(good, MOSTLY, odds)
        if not stays_under(bad, gone, GUESS, 2 * DOUBT):
            return "persists"
        if self.needs_good and not exceeds(good, MOSTLY, odds):
            return "not_good"
        # A clear case is not worth a confirmation. The others are judged with the reproducer.
        if self._support.is_disabled_by(removal, context, only_if_clear=True):
            return "not_good"
        # A reply that could not be judged shows no cure, and might have been bad.
        if not (_outweighs_errors(bad, rate * residue / 2) and differs(original, bad, odds)):
            return "unclear"
        # The original's rate may have turned out lower than it seemed.
        is_as_assumed = estimate(original.counts) > rate * 3 / 4
        return "cured" if is_as_assumed else self._effect(removal, residue)

    def lowers(self, removal: Context, further_odds: float = 1) -> bool:
        """Whether the original fails less often without it, whatever is left."""
        original = self._contexts.series(self._contexts.original)
        bad = self._contexts.series(self.applied(removal), fresh=True)
        return differs(original, bad, self._attempts.odds(bad) * further_odds)

    def takes_over(self, cause: Context) -> Context:
        """The passages that were there while the bad reply was gone and the good one not come."""
        stayed = (cause - removal for removal in self._not_good if removal < cause)
        later = NOTHING.union(*stayed)
        # Passages that bring the bad reply only together would all look like that.
        return self.with_copies(later) if later != cause else NOTHING

    def put_back(self, removal: Context, doubtful: Sequence[Passage]) -> Context:
        """`removal`, less those of `doubtful` that the cure does not need.

        A passage that returns may bring back a part of the failure, so the test is stricter.
        """
        doubtful = [passage for passage in doubtful if passage not in self._needed]
        rest = removal.difference(doubtful)
        if doubtful and rest and self.test(rest, residue=1 / 4) == "cured":
            return rest
        if half := len(doubtful) // 2:
            return self.put_back(self.put_back(removal, doubtful[half:]), doubtful[:half])
        if rest:
            self._needed = self._needed.union(doubtful)
        return removal


def _outweighs_errors(series: Series[Cut], share: float) -> bool:
    """Whether the unresolved samples are at most this share, if need be after some more."""
    if errors := series.outcomes.count(None):
        series.fill(math.ceil(min(errors, 2) / share))
    return series.outcomes.count(None) <= share * series.counts.total
