"""Removals that cost nothing to think of, or one call. Each still has to cure the original."""

from collections import Counter
from collections.abc import Iterator

from mincontext_core.search.contexts import Contexts
from mincontext_core.search.cure import Cure
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import ModelProblem
from mincontext_core.search.support import Support
from mincontext_core.search.wording import MOST_HOLDERS, WordIndex

_MOST_ECHOES = 4
"""Wrong replies in a row that are followed to their words, at a few full prompts each."""


class Guesses:
    def __init__(
        self,
        contexts: Contexts,
        problem: ModelProblem,
        index: WordIndex,
        support: Support,
        cure: Cure,
    ) -> None:
        self._contexts, self._problem, self._index = contexts, problem, index
        self._support, self._cure = support, cure
        self.likely = NOTHING
        """All that was guessed, which is where a search looks first."""

    def __iter__(self) -> Iterator[Context]:
        """The next is asked for only after the last has been tested, and has not cured."""
        passages = self._contexts.passages
        holders = self._removable(Context(self._problem.holders("bad")))
        self.likely = holders | self._echoed(passages.all)
        removal = holders if 0 < len(holders) <= MOST_HOLDERS else self.likely - holders
        for _ in range(_MOST_ECHOES if removal else 0):
            yield removal
            # Once one wrong answer is gone, the next may take over.
            if not (echoed := self._echoed(self._cure.applied(removal))):
                break
            removal |= echoed
        guess = self._problem.guess()
        self._support.suggested = passages.inside(guess.contradicts)
        if named := self._removable(passages.inside(guess.misled_by)):
            self.likely |= named
            yield named

    def _echoed(self, context: Context) -> Context:
        """Where the commonest reply that is not good may have been copied from."""
        wrong = [reply for reply in self._support.replies(context) if reply.is_bad]
        if self._cure.needs_good:
            good = self._contexts.series(context, "good", fresh=True)
            said = self._problem.said(good.candidate)
            wrong += [said[i] for i, one in enumerate(good.outcomes, good.start) if one is False]
        if not wrong:
            return NOTHING
        [(usual, _)] = Counter(wrong).most_common(1)
        return self._index.echoed_by(usual, self._removable(context) - self._support.hints())

    def _removable(self, passages: Context) -> Context:
        return (passages & self._contexts.original) - self._support.held
