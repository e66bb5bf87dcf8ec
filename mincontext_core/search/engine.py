"""The search for a cause, from the baseline to the reproducer.

1. Check that the original fails.
2. Cure it: remove what is suspected, see what the model says now, and go on until that is good.
   Suspects come from cheap guesses, and else from a search on small prompts.
3. Find the support, which is what the good reply needs.
4. Build the reproducer from the cause and the support, and put back what neither needs.
"""

from dataclasses import replace

from mincontext_core.search.baseline import baseline, best_of
from mincontext_core.search.comparisons import DOUBT, differs
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.cure import Cure, Effect
from mincontext_core.search.found import STOPS, Diagnosis, Found, Observer, Shortfall, Side, Status
from mincontext_core.search.guesses import Guesses
from mincontext_core.search.length import is_length
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import FULL, Cut, ModelProblem, Passage
from mincontext_core.search.proposers import Goal
from mincontext_core.search.rates import GoodRate
from mincontext_core.search.reproducer import Reproducer, Reproducing
from mincontext_core.search.samples import Event
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.support import Support
from mincontext_core.search.suspects import essential, find_suspects
from mincontext_core.search.wording import WordIndex

_MOST_ROUNDS = 12
"""Of removing suspects. A failure that outlasts so many is not one of a few passages."""


def find_cause(
    problem: ModelProblem,
    settings: SearchSettings,
    observer: Observer | None = None,
    *,
    one_sided: bool = False,
    start: Cut = FULL,
) -> Found:
    """In the context less `start`. With `one_sided`, no support is looked for.

    The same outcomes always lead to the same draws, so a second run is served from the cache.
    A budget, an outage or Ctrl-C gives the status `stopped`, not an exception.
    """
    contexts, search = Contexts(problem, observer, start), None
    try:
        if shortfall := baseline(contexts, settings):
            return shortfall
        search = _Search(contexts, problem, settings, one_sided)
        return search.by_guessing() or search.by_searching()
    except STOPS as stop:
        so_far = search.so_far("stopped") if search else best_of(contexts, "stopped")
        return replace(so_far, stopped_by=stop)


class _Search:
    def __init__(
        self, contexts: Contexts, problem: ModelProblem, settings: SearchSettings, one_sided: bool
    ) -> None:
        self._contexts, self._passages, self._problem = contexts, contexts.passages, problem
        self._settings, self._one_sided = settings, one_sided
        self._knows_good = problem.knows_good and not one_sided
        index = WordIndex(self._passages.in_order, problem.question)
        self._support = Support(contexts, problem, index, one_sided)
        self._cure = Cure(contexts, problem, self._support, self._knows_good)
        self._guesses = Guesses(contexts, problem, index, self._support, self._cure)
        self._reproducing = Reproducing(contexts, settings)
        self._is_length = False
        self._cause = NOTHING
        """A removal that was confirmed on the original."""

    def by_guessing(self) -> Found | None:
        for removal in self._guesses:
            if self._cure.test(removal) != "cured":
                continue
            # A guess at the text that the task itself needs would stop any failure.
            if self._knows_good or not self._support.is_lost(self._cure.applied(removal)):
                self._cause = self._cure.put_back(removal, self._by_weight(removal))
                return self._with_reproducer()
        return None

    def by_searching(self) -> Found:
        """Find what fails in a small prompt, remove it from the original, and repeat."""
        support, removed = self._support, NOTHING
        if self._knows_good and support.hints():
            support.try_beside(NOTHING, self._passages.without(self._guesses.likely))
        for _ in range(_MOST_ROUNDS):
            suspects = self._suspects(removed)
            if suspects is None:
                return self._of_length() if self._is_length else self._in_part(removed)
            effect = self._remove(removed, suspects) if suspects else "not_good"
            if effect == "cured" and (found := self._with_reproducer()):
                return found
            if effect == "unclear":
                return self._inconclusive("not_cured")
            # With the support held, a reply that is neither bad nor good is a second wrong answer.
            if suspects and (effect == "persists" or support.is_established):
                removed |= suspects
                continue
            # It fails with nothing but what is held, or it cannot act without the suspects.
            support.reconsider()
            if self._one_sided or support.is_established or not support.find(removed | suspects):
                return self._without_cure(removed, suspects)
            removed -= support.held
        return self._in_part(removed)

    def _suspects(self, removed: Context) -> Context | None:
        """What makes a small prompt go wrong as the original does without `removed`."""
        contexts, support = self._contexts, self._support
        pool = self._cure.applied(removed) | support.held
        event: Event = "bad"
        if removed and self._knows_good and support.is_established:
            event = "not good"
        goal = Goal(event, support.held, pool, self._guesses.likely, may_be_length=not removed)
        suspects = find_suspects(contexts, goal, self._settings)
        if suspects is None and not removed:
            self._is_length = is_length(contexts, support.held)
        # In what is left of a failure that was lowered, a long search would seldom find anything.
        is_whole = contexts.counts(pool).rate > contexts.counts(contexts.original).rate * 2 / 3
        if suspects is None and is_whole and not (self._is_length or self._settings.is_classic):
            suspects = find_suspects(contexts, goal, self._settings, thorough=True)
        if suspects and not self._one_sided:
            support.take_preconditions_from(self._by_weight(suspects))
            suspects -= support.held
        return suspects

    def _remove(self, removed: Context, suspects: Context) -> Effect:
        """A passage that only adds to the rate can mostly stay, so that is tried first."""
        effect: Effect = "persists"
        for tried in filter(
            None, (essential(self._contexts, self._support.held, suspects), suspects)
        ):
            if (effect := self._cure.test(removed | tried)) == "cured":
                self._cause = removed | tried
                break
        return effect

    def _with_reproducer(self) -> Found | None:
        """None if the cure turns out to have only left the model unable to act."""
        support, cured = self._support, self._cure.applied(self._cause)
        if not self._one_sided:
            support.complete(cured)
        self._sample_both_sides()
        reproducer = self._reproducing.build(support.held, self._cause)
        if support.is_disabled_by(self._cause, cured):
            self._cause = NOTHING
            return None
        shared = self._cause & reproducer.context
        doubtful = self._cause - essential(self._contexts, reproducer.context - shared, shared)
        self._cause = self._cure.put_back(self._cause, self._by_weight(doubtful))
        return self._pair("reduced", "cause", reproducer)

    def _sample_both_sides(self) -> None:
        """Their confirmations will need these samples, and side by side they are one wait."""
        contexts, held = self._contexts, self._support.held
        if len(self._cause) == 1 and not self._problem.repeats:
            sides = {
                held: 7 if self._knows_good else 3,
                self._passages.framed(held | self._cause): 3,
            }
            contexts.samples.fill({contexts.series(c, fresh=True): n for c, n in sides.items()})

    def _without_cure(self, removed: Context, suspects: Context) -> Found:
        """No part of the context is mostly good, or the support fails as often as the original."""
        support, reproducing = self._support, self._reproducing
        if support.is_established:
            support.settle_for(self._contexts.original)
            support.thin_out()
        is_missing = not (support.is_established or self._one_sided)
        if suspects and is_missing and self._knows_good:
            # The suspects bring the bad reply, although nothing is there to take its place.
            self._cure.needs_good = False
            if self._cure.test(removal := removed | suspects) == "cured":
                self._cause = self._cure.put_back(removal, self._by_weight(removal))
                reproducer = reproducing.build(support.held, self._cause)
                return self._pair("reduced", "missing", reproducer)
        if not support.is_established:
            support.hold(suspects, "search")
        if is_missing:
            support.hold(support.hints(), "text")
        if not (reproducing.confirm(support.held) or reproducing.is_no_weaker(support.held)):
            removed = (removed | suspects) - support.held
            return self._in_part(removed, fails_alone=not removed)
        diagnosis: Diagnosis | None = "missing" if is_missing and not suspects else None
        return self._pair("no_cause", diagnosis, reproducing.of(support.held, is_minimal=True))

    def _of_length(self) -> Found:
        if self._knows_good and not self._support.is_established:
            self._support.find(NOTHING)
        found = self._pair("reduced", "length", self._reproducing.original())
        return replace(found, shortfall=None) if found.passing else self._inconclusive()

    def _in_part(self, removed: Context, fails_alone: bool = False) -> Found:
        """The original still goes wrong without `removed`, and nothing more was found there.

        With `fails_alone`, what is held fails by itself too, but less often than the original.
        """
        if not (removed or fails_alone):
            return self._inconclusive()
        # Passages that each add a little stand out best where all of them together fail.
        held = self._support.held
        keeps_half = fails_alone and self._reproducing.keeps_half(held)
        reproducer = self._reproducing.build(held, likely=removed, is_half_enough=keeps_half)
        needed = Context(self._passages.innermost(reproducer.context - held))
        if not (needed and reproducer.is_minimal and self._cure.lowers(needed)):
            if keeps_half and reproducer.context != self._contexts.original:
                return self._pair("no_cause", None, replace(reproducer, shortfall="diffuse"))
            return self._inconclusive("not_cured" if removed else "diffuse")
        self._cause, is_complete = needed, self._cure.test(needed) == "cured"
        return replace(self._pair("reduced", "cause", reproducer), is_complete=is_complete)

    def _inconclusive(self, shortfall: Shortfall = "diffuse") -> Found:
        self._cause = NOTHING
        return replace(self.so_far("inconclusive"), shortfall=shortfall)

    def _pair(self, status: Status, diagnosis: Diagnosis | None, reproducer: Reproducer) -> Found:
        """Measure the passing side against the failing one."""
        contexts, support = self._contexts, self._support
        if reproducer.shortfall == "under_target":
            return self._inconclusive("under_target")
        contexts.best, contexts.phase = reproducer.context, "measure"
        is_good = self._knows_good and support.is_established and support.confirm()
        failing, passing = (contexts.series(c, fresh=True) for c in (contexts.best, support.held))
        is_better = status == "reduced" and differs(failing, passing, DOUBT)
        # A cure that the pair does not bear out may have been luck, so it needs far higher odds.
        if self._cause and not (is_better or self._cure.lowers(self._cause, DOUBT**2)):
            return self._inconclusive()
        has_passing_side = is_better and diagnosis != "missing" and not self._one_sided
        return replace(
            self.so_far(status),
            passing=self._side(support.held) if has_passing_side else None,
            diagnosis=None if self._one_sided else diagnosis,
            passable=is_good,
            target=reproducer.target,
            minimal=reproducer.is_minimal,
            shortfall=reproducer.shortfall,
        )

    def so_far(self, status: Status) -> Found:
        contexts, support = self._contexts, self._support
        later = self._cure.takes_over(self._cause)
        takes_over = self._by_weight(later)
        return Found(
            status,
            original=contexts.series(contexts.original).rate,
            failing=self._side(contexts.best),
            cured=self._side(self._cure.applied(self._cause)) if self._cause else None,
            cause=[*self._by_weight(self._cure.with_copies(self._cause) - later), *takes_over],
            takes_over=takes_over,
            support=dict(support.found_by),
            preconditions=self._passages.ordered(support.preconditions | support.choices),
            lesson=support.lesson,
        )

    def _side(self, context: Context) -> Side:
        bad, good = self._contexts.series(context, fresh=True).rate, None
        if bad.samples and self._knows_good:
            series = self._contexts.series(context, "good", fresh=True)
            good = GoodRate.of(series.outcomes, repeats=series.repeats)
        return Side(self._contexts.cut(context), bad if bad.samples else None, good)

    def _by_weight(self, passages: Context) -> list[Passage]:
        """First those that keep the original failing when all the others are gone."""

        def rank(passage: Passage) -> tuple[float, bool, bool]:
            alone = self._contexts.counts(self._cure.applied(passages - {passage}))
            is_shared = passage.kind in ("system", "tool_schema")
            return -alone.rate, passage not in self._guesses.likely, is_shared

        return sorted(self._passages.ordered(passages), key=rank)
