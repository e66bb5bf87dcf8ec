"""Whether the model can act, where nobody has said what a good reply is.

A model that lacks what the task needs replies as it does to the bare question.
"""

from collections.abc import Iterable, Sequence

from mincontext_core.search.contexts import Contexts
from mincontext_core.search.passages import Context
from mincontext_core.search.problem import ModelProblem, Said
from mincontext_core.search.wording import is_like

OF_THE_BARE_QUESTION = 10
"""Samples, before a word or a reply is taken to be one that the bare question never gets."""


class BareQuestion:
    def __init__(self, contexts: Contexts, problem: ModelProblem, context: Context) -> None:
        self._contexts, self._problem, self._context = contexts, problem, context

    def replies(self, at_least: int = 0) -> list[Said]:
        series = self._contexts.series(self._context)
        series.fill(min(at_least, 1) if series.repeats else at_least)
        return list(self._problem.said(series.candidate).values())

    def is_lost(self, *contexts: Context) -> bool:
        """Whether the model mostly replies to these as it does to the bare question."""
        passing = self._passing(contexts)
        if 2 * len(self._unlike(passing)) >= len(passing):
            return False
        # Where the bare question gets the bad reply, the model can act on it.
        return self._contexts.counts(self._context).rate < 1 / 2

    def ever_acts(self, context: Context) -> bool:
        return bool(self._unlike(self._passing([context])))

    def can_act(self, *contexts: Context) -> bool:
        """Whether the model has replies here that are neither bad nor like the bare question's."""
        passing = self._passing(contexts)
        unlike = self._unlike(passing)
        # An empty request cannot be sampled, and then there is nothing to be unlike.
        return bool(self.replies()) and len(unlike) > max(1, len(passing) / 2)

    def demand_action(self) -> None:
        """From now on, a reply like the bare question's does not count as good."""
        said, bare = self._problem.said, self.replies()
        self._contexts.samples.guide = lambda cut, index: not is_like(said(cut)[index], bare)

    def _unlike(self, replies: Sequence[Said]) -> list[Said]:
        def unlike_after(count: int) -> list[Said]:
            bare = self.replies(at_least=count)
            return [reply for reply in replies if not is_like(reply, bare)]

        unlike = unlike_after(1) and unlike_after(OF_THE_BARE_QUESTION)
        # Where only some are unlike, theirs may be a wording that it has not yet come up with.
        return unlike_after(2 * OF_THE_BARE_QUESTION) if 0 < len(unlike) < len(replies) else unlike

    def _passing(self, contexts: Iterable[Context]) -> list[Said]:
        said = (self._problem.said(self._contexts.cut(each)).values() for each in contexts)
        return [reply for replies in said for reply in replies if not reply.is_bad]
