"""The one-sided search: shrink for the failure alone, from gate to measurement."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from mincontext_core.base.errors import EndpointError
from mincontext_core.base.messages import advice
from mincontext_core.search.certifier import REPEATS, Certifier
from mincontext_core.search.descent import Descent, WrongTurnError
from mincontext_core.search.found import STOPS, Found, Observer, Phase, Status, Step, stop_reason
from mincontext_core.search.oracles import AdaptiveOracle, FixedOracle
from mincontext_core.search.problem import FRESH, Cut, Problem
from mincontext_core.search.rates import Rate
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.strategies.bisect import Suspicion, shared_wording
from mincontext_core.search.strategies.chosen import run_strategy
from mincontext_core.search.suspects import MOST_CAUSES, Suspects
from mincontext_core.search.tree import left, smallest_left

# Backtracking is bounded, since a failure that fades with length has no small cause to find.
_MOST_RETREATS = 20
_MOST_SPENT = 15  # The unit is what it would cost to certify the full context.
_PROBES_ON_TRUST = 60  # After so many, the full context is certified, in case it misses the bar.
_MOST_PROBES = 400
_POOLED_PIECES = 5


class OneSidedSearch:
    """The search may guess, and is corrected. What a result claims comes from the certifier."""

    def __init__(
        self, problem: Problem, settings: SearchSettings, observer: Observer | None, start: Cut
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._observer = observer
        self._start = start
        self._samples = Samples(problem)
        self._certifier = Certifier(self._samples, settings)
        self._oracle = (
            AdaptiveOracle(self._samples, settings.bar)
            if settings.stats_mode == "adaptive"
            else FixedOracle(self._samples, self._certifier, settings)
        )
        self._descent = Descent(start, self._oracle, lambda *step: self._report("search", *step))
        self._fresh_index = FRESH

    def finish(self) -> Found:
        try:
            return self._search() if self._gate() else self._found("not_reproduced")
        except STOPS as stop:
            steps, floor = self._descent.steps, self._certifier.band.low
            while len(steps) > 1 and self._samples.tally(steps[-1]).rate < floor:
                steps.pop()  # Its samples so far do not bear this step out.
            return replace(self._found("stopped", stop_reason(stop)), stopped_by=stop)

    @property
    def _best(self) -> Cut:
        return self._descent.steps[-1]

    def _gate(self) -> bool:
        passed = self._certifier.gate(self._start)
        if passed is None:
            raise EndpointError("The full context gave errors, and no reply that could be judged.")
        if passed and isinstance(self._oracle, FixedOracle):
            # A fixed oracle never backtracks, so this is the only test of the full context.
            passed = bool(self._oracle.fails(self._start) or self._certifier.certify(self._start))
        self._report("gate", self._start, passed)
        return passed

    def _search(self) -> Found:
        suspicion = shared_wording(self._problem.failing_text)
        inferred = False
        for _ in range(_MOST_RETREATS):
            if self._descend(suspicion) and (found := self._establish()):
                return found
            if isinstance(self._oracle, FixedOracle):
                reason = advice(
                    "The result fell short of the certificate. Try {stats_mode:adaptive}."
                )
                return replace(self._found("inconclusive", reason), measured=self._measure())
            if not self._descent.retreat(self._oracle) and not self._certify():
                return self._found("not_reproduced")
            if self._oracle.middling and not inferred:
                inferred = True
                if found := self._infer():
                    return found
            if self._overspent:
                break
        return self._settle()

    @property
    def _overspent(self) -> bool:
        return self._samples.spent > _MOST_SPENT * self._certifier.usual_samples

    def _descend(self, suspicion: Suspicion) -> bool:
        """Run the strategy to its end. False if a step of it has to be taken back."""
        descent, roots = self._descent, self._problem.roots
        try:
            if not descent.remove(roots):
                run_strategy(self._settings, descent, roots, suspicion)
        except WrongTurnError:
            return False
        return True

    def _infer(self) -> Found | None:
        """Sample where all samples so far point, until a small candidate is certified.

        Where several pieces each add a little, a single step takes many samples to judge. The
        samples of steps that were taken back still say much about where the pieces are.
        """
        roots = self._problem.roots
        suspects = Suspects(self._samples, roots, self._start, self._certifier.band.high)
        for probes, cut in enumerate(islice(suspects.candidates(), _MOST_PROBES)):
            if probes == _PROBES_ON_TRUST and self._certifier.certify(self._start) is False:
                del self._descent.steps[1:]
                return self._found("not_reproduced")
            certified = self._certifier.probe(cut)
            if certified and len(list(smallest_left(roots, cut))) <= MOST_CAUSES:
                self._descent.advance(cut)
                return self._establish()
            self._report("search", cut, False)
            if certified is None or self._overspent:
                break
        return None

    def _settle(self) -> Found:
        """When backtracking has to end, offer the smallest step that can be certified."""
        reason = "No small cause was isolated: many pieces may each add a little to the rate."
        steps = self._descent.steps
        while len(steps) > 1:
            if self._certify():
                found = self._found("inconclusive", f"{reason} This result is not minimal.")
                return replace(found, measured=self._measure())
            steps.pop()
        return self._found("inconclusive", reason)

    def _establish(self) -> Found | None:
        """The finding, if the best candidate can be certified."""
        repeated = self._problem.repeats
        if not self._certify():
            return None
        minimal = self._prune()
        status, reason = self._attribute()
        measured = self._measure()
        if repeated and not self._problem.repeats:
            return self._establish()  # Replies differ after all, so the full count is needed.
        if status != "inconclusive" and not self._bears_out(measured):
            status, reason = "inconclusive", f"It was certified, but fresh samples gave {measured}."
        if status == "reduced" and not minimal:
            reason = "Some pieces were kept that the samples could not show to be needed."
        minimal = minimal and status != "inconclusive"
        return replace(self._found(status, reason), measured=measured, minimal=minimal)

    def _certify(self) -> bool:
        certified = bool(self._certifier.certify(self._best))
        self._report("certify", self._best, certified)
        return certified

    def _prune(self) -> bool:
        """Drop the pieces that can go after all. Whether every remaining one could be checked."""
        before, checked = None, True
        while before != self._best:
            before, checked = self._best, True
            for piece in smallest_left(self._problem.roots, before):
                without = self._best | {piece}
                can_go = self._certifier.can_go(self._best, without)
                checked &= can_go is not None or not self._samples.tally(without).valid
                if can_go:
                    self._descent.advance(without)
                self._report("certify", without, bool(can_go))
        return checked

    def _attribute(self) -> tuple[Status, str | None]:
        """What is left counts as a cause only if the failure is rarer without it."""
        nothing = self._start.union(self._problem.roots)
        if self._samples.tally(self._best) is self._samples.tally(nothing):
            return "no_cause", None
        pieces = islice(smallest_left(self._problem.roots, self._best), _POOLED_PIECES)
        less_one = [self._best | {piece} for piece in pieces]
        verdicts = (
            self._certifier.fails_more(self._best, contrast, less_one)
            for contrast in chain([nothing], self._stand_ins(nothing))
        )
        if next((verdict for verdict in verdicts if verdict is not None), False):
            return "reduced", None
        if self._certifier.certify(nothing):
            self._descent.advance(nothing)
            return "no_cause", None
        return "inconclusive", "The failure was not shown to be rarer without what is left."

    def _stand_ins(self, nothing: Cut) -> Iterator[Cut]:
        """Contexts that share no piece with the result, for when the empty one cannot be sent."""
        roots = self._problem.roots
        removed = [root for root in left(roots, self._start) if root in self._best]
        for root in sorted(removed, key=lambda root: root.weight)[:3]:
            yield nothing - {root}
        yield self._start.union(smallest_left(roots, self._best))

    def _measure(self) -> Rate:
        fresh = Samples(self._problem, self._fresh_index)
        fresh.fill(self._best, self._fresh_samples)
        rate = fresh.rate(self._best)
        self._fresh_index += rate.samples + rate.unresolved
        self._report("measure", self._best, self._bears_out(rate))
        return rate

    @property
    def _fresh_samples(self) -> int:
        """Under a very low bar, 30 samples might show no failure at all."""
        return REPEATS if self._problem.repeats else max(30, math.ceil(5 / self._settings.bar))

    def _bears_out(self, measured: Rate) -> bool:
        floor = self._certifier.band.low
        return measured.samples >= self._fresh_samples and measured.value >= floor

    def _report(self, phase: Phase, cut: Cut, accepted: bool) -> None:
        if self._observer:
            self._observer(Step(phase, cut, accepted, self._best))

    def _found(self, status: Status, reason: str | None = None) -> Found:
        gate, evidence = self._samples.rate(self._start), self._samples.rate(self._best)
        return Found(status, self._best, gate, evidence, reason=reason)
