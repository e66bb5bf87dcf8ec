"""The search for a cause, from the baseline to the reproducer.

1. Check that the original fails.
2. Cure it: remove what is suspected, see what the model says now, and go on until that is good.
   Suspects come from cheap guesses, and else from a search on small prompts.
3. Find the support, which is what the good reply needs.
4. Build the reproducer from the cause and the support, and put back what neither needs.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from mincontext_core.base.errors import EndpointError
from mincontext_core.search.comparisons import (
    DOUBT,
    GUESS,
    MOSTLY,
    PATIENCE_AT_BASELINE,
    Band,
    differs,
    estimate,
    exceeds,
    reproduces,
)
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.cure import Cure
from mincontext_core.search.found import STOPS, Diagnosis, Found, Observer, Shortfall, Side, Status
from mincontext_core.search.length import is_length
from mincontext_core.search.passages import NOTHING, Context
from mincontext_core.search.problem import FULL, Cut, ModelProblem, Piece, Problem, Said
from mincontext_core.search.proposers import Goal
from mincontext_core.search.proposers.posterior import MOST_NEEDED
from mincontext_core.search.rates import GoodRate
from mincontext_core.search.reproducer import Reproducer, Reproducing
from mincontext_core.search.samples import Counts, Event
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.shrinking import shrink
from mincontext_core.search.support import Support
from mincontext_core.search.wording import RARE, WordIndex

_MOST_ROUNDS = 12
"""Of removing suspects. A failure that outlasts so many is not one of a few passages."""
_MOST_ECHOES = 4
"""Wrong replies in a row that are followed to their words, at a few full prompts each."""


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
        return search.run()
    except STOPS as stop:
        if search:
            return replace(search.so_far("stopped"), stopped_by=stop)
        return replace(_bare_finding(contexts, "stopped", contexts.best), stopped_by=stop)


def shrink_failure(problem: Problem, settings: SearchSettings) -> Found:
    """Only the reproducer, for a failure that has no reply to make good."""
    contexts = Contexts(problem)
    try:
        if shortfall := baseline(contexts, settings):
            return shortfall
        reproducer = Reproducing(contexts, settings).build(NOTHING)
    except STOPS as stop:
        return replace(_bare_finding(contexts, "stopped", contexts.best), stopped_by=stop)
    status: Status = "inconclusive" if reproducer.shortfall == "under_target" else "reduced"
    found = _bare_finding(contexts, status, reproducer.context)
    return replace(found, minimal=reproducer.is_minimal)


def baseline(contexts: Contexts, settings: SearchSettings) -> Found | None:
    """Why there is nothing to search for, if so."""
    original = contexts.series(contexts.original)
    patience = max(PATIENCE_AT_BASELINE, round(4 / (settings.min_rate or 1)))
    shortfall: Shortfall | None = None
    if not reproduces(original, patience):
        shortfall = "too_seldom"
    elif (bar := settings.given_bar) and exceeds(original, Band(bar, bar / 2), GUESS) is False:
        shortfall = "under_target"
    if not original.counts.total:
        raise EndpointError("The full context gave errors, and no reply that could be judged.")
    contexts.report(contexts.original, not shortfall)
    if not shortfall:
        return None
    status: Status = "inconclusive" if original.counts.hits else "not_reproduced"
    return replace(_bare_finding(contexts, status, contexts.original), shortfall=shortfall)


class _Search:
    def __init__(
        self, contexts: Contexts, problem: ModelProblem, settings: SearchSettings, one_sided: bool
    ) -> None:
        self.contexts = contexts
        self._problem, self._settings, self._one_sided = problem, settings, one_sided
        self._knows_good = problem.knows_good and not one_sided
        self._passages = contexts.passages
        self._index = WordIndex(contexts.passages.in_order, problem.question)
        self._support = Support(contexts, problem, self._index)
        self._cure = Cure(contexts, problem, self._knows_good)
        self._reproducing = Reproducing(contexts, settings)
        self._likely = NOTHING
        self._cause = NOTHING
        """A removal that was confirmed to cure the original."""

    def run(self) -> Found:
        for removal in self._guesses():
            if self._cures(removal):
                self._cause = self._cure.put_back(removal, self._by_weight(removal))
                if found := self._conclude():
                    return found
                break
        if self._knows_good and self._support.hints():
            self._support.try_beside(NOTHING, self._passages.without(self._likely))
        return self._search()

    def _guesses(self) -> Iterator[Context]:
        """Removals that cost nothing to think of, or one call."""
        holders = self._removable(Context(self._problem.holders("bad")))
        self._likely = holders | self._echoed(self.contexts.original)
        removal = holders if 0 < len(holders) <= 2 * RARE else self._likely - holders
        for _ in range(_MOST_ECHOES if removal else 0):
            yield removal
            # Once one wrong answer is gone, the next may take over.
            if not (echoed := self._echoed(self._cure.applied(removal))):
                break
            removal |= echoed
        guess = self._problem.guess()
        self._support.suggested = self._passages.inside(guess.contradicts)
        if named := self._removable(self._passages.inside(guess.misled_by)):
            self._likely |= named
            yield named

    def _echoed(self, context: Context) -> Context:
        """Where the commonest reply that is not good may have been copied from."""
        replies = self._support.replies(context)
        wrong = [reply for reply in replies if reply.is_bad]
        if self._knows_good:
            good = self.contexts.series(context, "good", fresh=True)
            said = self._problem.said(good.candidate)
            wrong += [said[i] for i, one in enumerate(good.outcomes, good.start) if one is False]
        if not wrong:
            return NOTHING
        usual: Said = Counter(wrong).most_common(1)[0][0]
        return self._index.echoed_by(usual, self._removable(context) - self._support.hints())

    def _cures(self, removal: Context) -> bool:
        if self._cure.test(removal) != "cured":
            return False
        # A guess at the text that the task itself needs would stop any failure.
        return self._knows_good or not self._support.is_lost(self._cure.applied(removal))

    def _search(self) -> Found:
        """Find what fails in a small prompt, remove it from the original, and repeat."""
        support, removed = self._support, NOTHING
        for _ in range(_MOST_ROUNDS):
            suspects = self._suspects(removed, thorough=False)
            if suspects is None and not removed and is_length(self.contexts, support.held):
                return self._of_length()
            if suspects is None and not removed and not self._settings.is_classic:
                suspects = self._suspects(removed, thorough=True)
            if suspects is None:
                break
            if suspects := self._without_preconditions(suspects):
                # A passage that only adds to the rate can mostly stay, so that is tried first.
                essential = self._essential(suspects)
                if essential and self._cure.test(removed | essential) == "cured":
                    suspects = essential
                effect = self._cure.test(removed | suspects)
                if effect == "cured":
                    self._cause = removed | suspects
                    if found := self._conclude():
                        return found
                elif effect == "unclear":
                    return self._inconclusive("not_cured")
                elif effect == "persists" or support.is_established:
                    removed |= suspects
                    if self._is_faint(removed):
                        break
                    continue
            # It fails with nothing but what is held, or it cannot act without the suspects.
            if self._one_sided or support.is_established or not support.find(removed | suspects):
                return self._without_cure(removed, suspects)
            removed -= support.held
        return self._in_part(removed)

    def _suspects(self, removed: Context, thorough: bool) -> Context | None:
        """The fewest passages that make it go wrong as the original does without `removed`."""
        contexts, base = self.contexts, self._support.held
        pool = self._cure.applied(removed) | base
        event: Event = "bad"
        if removed and self._knows_good and self._support.is_established:
            event = "not good"

        def shows(context: Context) -> bool | None:
            series, rate = contexts.series(context, event), estimate(contexts.counts(pool, event))
            # To find that nothing is to blame ends the search, so that needs a rate nearer by.
            band = Band(rate, rate / 2) if context == base else Band(rate * 0.7, rate / 6)
            verdict = exceeds(series, band, DOUBT, GUESS)
            if not verdict and contexts.looks_again(pool, series):
                return shows(context)
            return verdict

        contexts.phase = "search"
        goal = Goal(event, base, pool, self._likely, may_be_length=not (removed or thorough))
        found = shrink(contexts, goal, self._settings, shows, thorough=thorough)
        if found is None:
            # It may have been sought in vain, for a rate that the pool had only by luck.
            whole, alone = (contexts.series(each, event) for each in (pool, base))
            is_as_bad = alone.counts.hits > 2 and not differs(whole, alone, DOUBT)
            return NOTHING if is_as_bad else None
        # A search always finds something, also where `base` alone fails about as often.
        with_them, alone = (contexts.series(each, event) for each in (found, base))
        if found == base or (alone.can_grow and not differs(with_them, alone, GUESS)):
            return NOTHING
        return Context(self._passages.innermost(found - base))

    def _is_faint(self, removed: Context) -> bool:
        """Whether so little goes wrong without them that a search for more would be hopeless."""
        event: Event = "not good" if self._knows_good else "bad"
        return self.contexts.counts(self._cure.applied(removed), event).rate < 1 / 3 and (
            estimate(self.contexts.counts(self.contexts.original)) > MOSTLY.high
        )

    def _without_preconditions(self, suspects: Context) -> Context:
        """The bad reply needs all of `suspects`, and the good one may need some of them too."""
        support = self._support
        if len(suspects) < 2 or support.is_established or self._one_sided:
            return suspects
        for suspect in self._by_weight(suspects):
            rest = self._passages.framed(support.held | suspects - {suspect})
            if not self._knows_good:
                self.contexts.series(rest).fill(2)
                if not support.can_act(rest):
                    continue
                support.demand_action()
            if support.try_beside(rest, self._passages.without([suspect])):
                break
        return suspects - support.held

    def _conclude(self) -> Found | None:
        """None if the cure turns out to have only left the model unable to act."""
        support, cured = self._support, self._cure.applied(self._cause)
        if not self._one_sided:
            if not self._knows_good:
                support.learn_from(cured)
            # Where any reply that is not bad counts, an empty request needs no support.
            is_moot = not (self._knows_good or support.lesson or self._can_send(support.held))
            if (not support.is_established or support.lesson) and not is_moot:
                support.is_established = False
                support.find_within(cured)
            # Sampling cannot find a rule that barely moves the rate, so a judge may supply it.
            if self._problem.has_judge:
                quoted = self._passages.inside(self._problem.guess().contradicts)
                support.hold(quoted & cured, "judge")
        reproducer = self._reproducing.build(support.held, self._cause)
        # Where the model fails it also passes at times, and those replies show what acting is.
        witnesses = (reproducer.context, self.contexts.original)
        is_unknown = not (self._knows_good or self._one_sided)
        if is_unknown and support.is_lost(cured) and any(map(support.can_act, witnesses)):
            support.demand_action()
            support.is_established, self._cause = False, NOTHING
            return None
        doubtful = self._cause - self._essential(self._cause & reproducer.context)
        self._cause = self._cure.put_back(self._cause, self._by_weight(doubtful))
        return self._pair("reduced", "cause", reproducer)

    def _essential(self, together: Context) -> Context:
        """Those without which the others have hardly ever failed, in the samples so far."""
        contexts = self.contexts
        if len(together) > MOST_NEEDED:
            return NOTHING
        rate = estimate(contexts.counts(contexts.original))

        def is_essential(passage: Piece) -> bool:
            lacking = contexts.tried(together - {passage}, contexts.original - {passage})
            seen = sum(map(contexts.counts, lacking), Counts())
            return Band(rate / 2, rate / 10).evidence(seen) < math.log(GUESS)

        return Context(filter(is_essential, together)) if len(together) > 1 else together

    def _without_cure(self, removed: Context, suspects: Context) -> Found:
        """No removal was found that makes the original good."""
        support = self._support
        if self._knows_good:
            support.settle_for_the_original()
        is_missing = not (support.is_established or self._one_sided)
        if suspects and is_missing and self._knows_good:
            # The suspects bring the bad reply, although nothing is there to take its place.
            self._cure = Cure(self.contexts, self._problem, needs_good=False)
            if self._cure.test(removed | suspects) == "cured":
                self._cause = self._cure.put_back(removed | suspects, self._by_weight(removed))
                reproducer = self._reproducing.build(support.held, self._cause)
                return self._pair("reduced", "missing", reproducer)
        support.hold(suspects, "search")
        if not support.is_established and not self._one_sided:
            support.hold(support.hints(), "text")
        reproducing = self._reproducing
        if not (reproducing.confirm(support.held) or reproducing.is_no_weaker(support.held)):
            return self._in_part(removed)
        reproducer = reproducing.of(support.held, is_minimal=True)
        return self._pair(
            "no_cause", "missing" if is_missing and not suspects else None, reproducer
        )

    def _of_length(self) -> Found:
        if self._knows_good and not self._support.is_established:
            self._support.find(NOTHING)
        found = self._pair("reduced", "length", self._reproducing.original())
        if found.passing is None:
            return self._inconclusive()
        return replace(found, shortfall=None)

    def _in_part(self, removed: Context) -> Found:
        """The original still fails without `removed`, and nothing more could be found."""
        if not removed:
            return self._inconclusive()
        # Passages that each add a little stand out best where all of them together fail.
        held = self._support.held
        reproducer = self._reproducing.build(held, likely=removed)
        needed = Context(self._passages.innermost(reproducer.context - held))
        if not (needed and reproducer.is_minimal and self._cure.lowers(needed)):
            return self._inconclusive("not_cured")
        self._cause, is_complete = needed, self._cure.test(needed) == "cured"
        return replace(self._pair("reduced", "cause", reproducer), is_complete=is_complete)

    def _inconclusive(self, shortfall: Shortfall = "diffuse") -> Found:
        return replace(self.so_far("inconclusive"), shortfall=shortfall)

    def _pair(self, status: Status, diagnosis: Diagnosis | None, reproducer: Reproducer) -> Found:
        contexts, support = self.contexts, self._support
        if reproducer.shortfall == "under_target":
            return self._inconclusive("under_target")
        contexts.best, contexts.phase = reproducer.context, "measure"
        is_good = self._knows_good and support.is_established and support.confirm()
        failing, passing = (contexts.series(c, fresh=True) for c in (contexts.best, support.held))
        is_better = status == "reduced" and passing.fill(2) and differs(failing, passing, DOUBT)
        # A cure that the pair does not bear out may have been luck, so it needs far higher odds.
        if self._cause and not (is_better or self._cure.lowers(self._cause, DOUBT**2)):
            self._cause = NOTHING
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
        contexts, support = self.contexts, self._support
        return Found(
            status,
            original=contexts.series(contexts.original).rate,
            failing=self._side(contexts.best),
            cured=self._side(self._cure.applied(self._cause)) if self._cause else None,
            cause=self._by_weight(self._cure.with_copies(self._cause)),
            support=dict(support.found_by),
            preconditions=[one for one in self._passages.in_order if one in support.preconditions],
            lesson=support.lesson,
        )

    def _side(self, context: Context) -> Side:
        contexts = self.contexts
        bad, good = contexts.series(context, fresh=True).rate, None
        if bad.samples and self._knows_good:
            series = contexts.series(context, "good", fresh=True)
            good = GoodRate.of(series.outcomes, repeats=series.repeats)
        return Side(contexts.cut(context), bad if bad.samples else None, good)

    def _by_weight(self, passages: Context) -> list[Piece]:
        """First those that keep the original failing when all the others are gone."""

        def rank(passage: Piece) -> tuple[float, bool, bool]:
            alone = self.contexts.counts(self._cure.applied(passages - {passage}))
            is_shared = passage.kind in ("system", "tool_schema")
            return -alone.rate, passage not in self._likely, is_shared

        return sorted((one for one in self._passages.in_order if one in passages), key=rank)

    def _can_send(self, context: Context) -> bool:
        return self.contexts.series(context).key is not None

    def _removable(self, passages: Context) -> Context:
        return passages & self.contexts.original - self._support.held


def _bare_finding(contexts: Contexts, status: Status, context: Context) -> Found:
    original = contexts.series(contexts.original).rate
    return Found(status, original, Side(contexts.cut(context)))
