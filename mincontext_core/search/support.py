"""The passing side: what the model needs in order to act at all, and to give a good reply."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from mincontext_core.search.bare import OF_THE_BARE_QUESTION, BareQuestion
from mincontext_core.search.comparisons import (
    DOUBT,
    GUESS,
    MOSTLY,
    Attempts,
    Band,
    estimate,
    exceeds,
    reproduces,
)
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.found import FoundBy, Lesson
from mincontext_core.search.parts import FOLDS, parts
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import ModelProblem, Passage, Said
from mincontext_core.search.proposers import Goal
from mincontext_core.search.samples import Counts
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.shrinking import prune, shrink
from mincontext_core.search.wording import MOST_HOLDERS, WordIndex, follows, learn


class Support:
    def __init__(
        self, contexts: Contexts, problem: ModelProblem, index: WordIndex, one_sided: bool
    ) -> None:
        self._contexts, self._problem, self._index = contexts, problem, index
        self._one_sided = one_sided
        self._attempts = Attempts()
        bad = [reply for reply in self.replies(contexts.original) if reply.is_bad]
        calls = Counter(name for reply in bad for name in dict.fromkeys(reply.tools))
        self.preconditions = self._signatures([t for t in calls if calls[t] > len(bad) / 2])
        """Without the tool that it calls, the model would not face the decision at all."""
        self.choices = NOTHING if problem.good_tools() else self._signatures(problem.forced_tools)
        """Where a call is forced, any of them may be the right one until a reply shows which."""
        self.found_by: dict[Passage, FoundBy] = {}
        self.is_established = False
        """Whether the passing side was seen to get good replies."""
        self.lesson: Lesson | None = None
        self.suggested = NOTHING
        """What a model says that the bad reply goes against."""
        self._bare = BareQuestion(contexts, problem, self.held)
        self._lowered: Band | None = None
        self.hold(self._signatures(problem.good_tools()), "tool")

    @property
    def held(self) -> Context:
        """What both sides keep."""
        return self._contexts.passages.framed(self.preconditions.union(self.choices, self.found_by))

    def hold(self, passages: Context, source: FoundBy) -> None:
        self.found_by |= dict.fromkeys(
            self._contexts.passages.ordered(passages - self.held), source
        )

    def hints(self) -> Context:
        """The passages with the words of the good reply, unless so many have them by chance."""
        holders = Context(self._problem.holders("good")) & self._contexts.original
        if self.lesson and self.lesson.kind == "tool":
            return self._signatures([self.lesson.value])
        if self.lesson:
            holders = self._index.holders(self.lesson.value)
        return self.suggested | (holders if len(holders) <= MOST_HOLDERS else NOTHING)

    def complete(self, cured: Context) -> None:
        """Find what the replies to the cured original need, unless that is known by now."""
        contexts, problem = self._contexts, self._problem
        if not problem.knows_good:
            self._learn_from(cured)
        # Where any reply that is not bad counts, an empty request needs no support.
        is_moot = not (problem.knows_good or self.lesson or contexts.series(self.held).can_grow)
        if (self.lesson or not self.is_established) and not is_moot:
            self.is_established = False
            self._find_within(cured)
        # Sampling cannot find a rule that barely moves the rate, so a judge may supply it.
        if problem.has_judge:
            self.hold(contexts.passages.inside(problem.guess().contradicts) & cured, "judge")

    def take_preconditions_from(self, suspects: Sequence[Passage]) -> None:
        """The bad reply needs all of `suspects`, and the good one may need all but one too."""
        passages = self._contexts.passages
        for suspect in suspects if len(suspects) > 1 else ():
            if self.is_established:
                return
            rest = passages.framed(self.held.union(suspects) - {suspect})
            if not self._problem.knows_good:
                self._contexts.series(rest).fill(2)
                if not self._bare.can_act(rest):
                    continue
                self._bare.demand_action()
            self.try_beside(rest, passages.without([suspect]))

    def try_beside(self, passages: Context, within: Context) -> bool:
        """Whether these and the hints are the support. That takes only small prompts."""
        context = self._contexts.passages.framed(self.held | passages | self.hints() & within)
        self._contexts.phase = "support"
        if self._is_good(context):
            self._establish(context)
        return self.is_established

    def _find_within(self, good: Context) -> bool:
        """Shrink a context that gets good replies."""
        contexts = self._contexts
        if self.try_beside(NOTHING, good):
            return True
        goal = Goal("good", self.held, good | self.held, self.hints())
        found = shrink(contexts, goal, SearchSettings(), self._is_good)
        if found is None and self._is_worth_a_long_search(good):
            found = shrink(contexts, goal, SearchSettings(), self._is_good, thorough=True)
        if found is not None:
            self._establish(found)
        return self.is_established

    def _is_worth_a_long_search(self, good: Context) -> bool:
        """Not for what was merely learned, nor in a context that was only lucky."""
        series = self._contexts.series(good, "good")
        return not self.lesson and bool(exceeds(series, self._band, DOUBT**2))

    def reconsider(self) -> None:
        """Later samples may show that a passage of the support was pruned by luck.

        A guess at what is good is too rough to tell that.
        """
        if self._problem.knows_good and self.is_established and not self._is_good(self.held):
            self.found_by = {p: by for p, by in self.found_by.items() if by in ("tool", "judge")}
            self.is_established = False

    def find(self, suspects: Context) -> bool:
        """Look for any part of the original that gets good replies, and shrink that."""
        contexts = self._contexts
        contexts.phase = "support"
        base = self.held | self.hints() - suspects
        smallest = [self.held, contexts.passages.framed(base)]
        for batch in chain([smallest], parts(contexts, base, suspects, self.is_lost)):
            contexts.samples.fill({contexts.series(part): 1 for part in batch})
            for part in batch:
                # Where good replies come at times, many parts get one. A second tells them apart.
                good = contexts.series(part, "good")
                is_likely = good.counts.rate > 1 / 2 and good.fill(2) and good.counts.rate > 1 / 2
                is_good = is_likely and self._is_good(part, GUESS) and self._stands_out(part)
                contexts.report(part, bool(is_good))
                if is_good and self._find_within(part):
                    return True
        # Good replies that come only at times lead to a support that no part was lucky to hold.
        best = max(contexts.tried(NOTHING, contexts.original), key=self._good_replies)
        if self._good_replies(best) <= 2 and self._good_replies(contexts.original):
            best = contexts.original
        if not (self.settle_for(best) and self._find_within(best)):
            return False
        if exceeds(contexts.series(self.held, "good"), MOSTLY, GUESS):
            self._lowered = None
        return self._lowered is None

    def _stands_out(self, part: Context) -> bool:
        """Whether it gets more good replies than the original.

        Where that gets some, one of many parts has a run of them by luck, so the odds are high.
        """
        contexts = self._contexts
        usual = contexts.counts(contexts.original, "good")
        band = Band(MOSTLY.high, min((usual.hits + 1) / (usual.total + 2), MOSTLY.low))
        return exceeds(contexts.series(part, "good"), band, DOUBT * FOLDS, GUESS) is not False

    def _good_replies(self, context: Context) -> int:
        return self._contexts.counts(context, "good").hits

    def settle_for(self, context: Context) -> bool:
        """From now on, ask only for its rate of good replies. False if it has none."""
        contexts = self._contexts
        tried = contexts.tried(NOTHING, contexts.original)
        if not self._problem.knows_good or sum(map(self._good_replies, tried)) < 2:
            return False
        if reproduces(good := contexts.series(context, "good"), patience=10):
            self._lowered = _about_as_often(good.counts)
        return self._lowered is not None

    def thin_out(self) -> None:
        """A support that is good only at times was pruned on luck, and so has needless passages."""
        contexts = self._contexts
        band = _about_as_often(contexts.counts(self.held, "good"))

        def is_as_good(context: Context) -> bool | None:
            return exceeds(contexts.series(context, "good"), band, DOUBT)

        found = Context(one for one, by in self.found_by.items() if by == "search")
        least, _ = prune(contexts, self.held, self.held - found, is_as_good)
        self.found_by = {one: by for one, by in self.found_by.items() if one in least}

    def confirm(self) -> bool:
        """Whether the passing side gets good replies, on fresh samples."""
        fresh = self._contexts.series(self.held, "good", fresh=True)
        return bool(exceeds(fresh, self._band, self._attempts.odds(fresh)))

    @property
    def _band(self) -> Band:
        if self._problem.knows_good or self._contexts.samples.guide:
            return self._lowered or MOSTLY
        # Any reply that is not bad counts, and of a rare failure the original has many of those.
        low = max(MOSTLY.low, 1 - estimate(self._contexts.counts(self._contexts.original)))
        return Band(1 - (1 - low) / 3, low)

    def _is_good(self, context: Context, doubt: float = DOUBT) -> bool | None:
        series, band = self._contexts.series(context, "good"), self._band
        verdict = exceeds(series, band, GUESS, doubt, most=2 * band.usual_samples(GUESS))
        return band.evidence(series.counts) > 0 if verdict is None else verdict

    def _establish(self, good: Context) -> None:
        least, _ = prune(self._contexts, good, self.held, self._is_good)
        hints = self.hints()
        for passage in self._contexts.passages.innermost(least - self.held):
            self.found_by[passage] = "text" if passage in hints else "search"
        self.is_established = True

    def _learn_from(self, cured: Context) -> None:
        """Guess what a good reply is, from what the model says without the cause."""
        better = [reply for reply in self.replies(cured) if not reply.is_bad]
        bad = [reply for reply in self.replies(self._contexts.original) if reply.is_bad]
        # The bare question is sampled only while there is something to rule out.
        lesson = learn(better, bad, self._bare.replies(), self._index)
        for count in (3, OF_THE_BARE_QUESTION):
            lesson = lesson and learn(better, bad, self._bare.replies(count), self._index)
        if lesson:
            self._adopt(lesson)

    def _adopt(self, lesson: Lesson) -> None:
        said = self._problem.said
        self._contexts.samples.guide = lambda cut, index: follows(said(cut)[index], lesson)
        self.lesson = lesson
        if lesson.kind == "tool":
            self.choices = NOTHING
            self.found_by = {p: by for p, by in self.found_by.items() if by != "tool"}
            for passage in self._signatures([lesson.value]):
                self.found_by[passage] = "tool"

    def is_lost(self, *contexts: Context) -> bool:
        """Whether the model mostly replies as it does to the bare question, and so cannot act."""
        return not self.lesson and self._bare.is_lost(*contexts)

    def is_disabled_by(self, removal: Context, cured: Context, only_if_clear: bool = False) -> bool:
        """Whether `cured` only leaves the model unable to act, which would stop any failure.

        If so, the support is to be found anew, and the model has to act on it.
        """
        contexts = self._contexts
        if self._problem.knows_good or self._one_sided or not self.is_lost(cured):
            return False
        if only_if_clear and self._bare.ever_acts(cured):
            return False
        # Where the model fails it also passes at times, and those replies show what acting is.
        tried = contexts.tried(removal, contexts.original)
        if not self._bare.can_act(*(each for each in tried if contexts.counts(each).hits)):
            return False
        self._bare.demand_action()
        self.is_established = False
        return True

    def replies(self, context: Context) -> list[Said]:
        return list(self._problem.said(self._contexts.cut(context)).values())

    def _signatures(self, tools: Sequence[str]) -> Context:
        passages = (passage for tool in tools for passage in self._problem.signature(tool))
        return Context(passages) & self._contexts.original


def _about_as_often(seen: Counts) -> Band:
    """Tells a context that keeps a rate of good replies from one that has lost most of it."""
    rate = estimate(seen)
    return Band(0.8 * rate, rate / 6)
