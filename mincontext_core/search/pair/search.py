"""The search for a pair, from the gate to the check on the original.

Shrink for the failure; find what the good reply needs; hold that, and shrink for the failure again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from mincontext_core.base.errors import EndpointError
from mincontext_core.base.messages import Message, advice
from mincontext_core.search.certifier import REPEATS, Certifier
from mincontext_core.search.found import STOPS, Found, Observer, Phase, Status, Step, stop_reason
from mincontext_core.search.inference.locator import Locator
from mincontext_core.search.pair.bar import Bar, UnderTheBarError
from mincontext_core.search.pair.blame import Blame, Removal
from mincontext_core.search.pair.certificate import Certificate
from mincontext_core.search.pair.finding import Diagnosis, Pair
from mincontext_core.search.pair.parts import Kept, holding, kept_by, outside
from mincontext_core.search.pair.passing import PassingSide
from mincontext_core.search.pair.problem import PairProblem
from mincontext_core.search.pair.shrink import Proposal, Shrink
from mincontext_core.search.problem import FULL, Cut, Piece
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.strategies.bisect import shared_wording
from mincontext_core.search.suspects import MOST_CAUSES
from mincontext_core.search.tree import left, smallest_left

_OF_THE_ORIGINAL = 12  # Fresh samples, where the original itself is the failing side.
_SMALL = 1 / 3  # A larger share of the original is not worth a certificate of its own.
_MOST_CAUSES_REMOVED = 3


class PairSearch:
    def __init__(
        self, problem: PairProblem, settings: SearchSettings, observer: Observer | None = None
    ) -> None:
        self._problem, self._settings, self._observer = problem, settings, observer
        self._roots = problem.roots
        self._samples = Samples(problem)
        self._bar = Bar(self._samples, FULL, settings.given_bar)
        self._certificate = Certificate(problem, self._samples, self._bar)
        self._blame = Blame(self._samples, self._bar, self._reporter("control"), problem.copies)
        self._passing = PassingSide(problem, self._samples, self._reporter("support"))
        self._shrinking: Shrink | None = None
        self._pair = Pair()

    def finish(self) -> tuple[Found, Pair]:
        """A budget, an outage or Ctrl-C gives the status `stopped`, not an exception."""
        try:
            found = self._gate() or self._search()
        except UnderTheBarError:
            found, self._pair = self._too_seldom(), Pair()
        except STOPS as stop:
            best = [self._best, *self._certificate.held_to][-1]
            self._pair = Pair(support=self._passing.sources)
            found = replace(self._found("stopped", best, stop_reason(stop)), stopped_by=stop)
        return found, self._pair

    @property
    def _best(self) -> Cut:
        return self._shrinking.best if self._shrinking else FULL

    def _gate(self) -> Found | None:
        shows = self._bar.shows()
        if shows is None:
            raise EndpointError("The full context gave errors, and no reply that could be judged.")
        clears = shows
        if self._bar.given and not self._problem.repeats:
            clears = bool(Certifier(self._samples, self._settings).gate(FULL))
        self._reporter("gate")(FULL, clears)
        return None if clears else self._too_seldom()

    def _too_seldom(self) -> Found:
        seen = f"The full context failed in {self._samples.rate(FULL)}"
        if not self._bar.seen.failures:
            doubt = ". Check that {predicate} describes the replies that it gets"
            rare = ". If it does and the failure is rare, set a low {min_rate}."
            rare = "." if self._problem.repeats else rare
            return self._found("not_reproduced", FULL, Message(seen, advice(doubt + rare)))
        if self._bar.given:
            remedy = ", under the bar that was set. Without {min_rate}, {trials} and {threshold}"
            remedy += ", a result is held to the rate that the original has."
        else:
            remedy = ", too seldom to reduce at a fair cost. Set a low {min_rate} to try anyway."
        return self._found("inconclusive", FULL, Message(seen, advice(remedy)))

    def _search(self) -> Found:
        passing = self._passing
        if passing.find_by_text():
            passing.add_quotes(Kept())
            return self._isolate(self._shrink(passing.free))
        candidates = self._shrink(self._roots)
        first: Proposal = next(candidates, "length")
        failing = self._best if first == "boosters" else None if first == "length" else first
        passing.find(failing, self._without_causes(failing))
        if not passing.kept:
            return self._isolate(chain([first], candidates))
        likely = [] if failing is None else self._pieces(self._roots, failing)
        return self._isolate(self._shrink(passing.free, likely))

    def _shrink(self, roots: Sequence[Piece], likely: Sequence[Piece] = ()) -> Iterator[Proposal]:
        ledgers, reply = [self._samples, self._certificate.fresh], self._problem.failing_text
        report = self._reporter("search")
        self._shrinking = Shrink(ledgers, self._bar, roots, self._settings, report, reply, likely)
        return self._shrinking.candidates()

    def _without_causes(self, failing: Cut | None) -> list[Cut]:
        """The original less each piece of `failing` that it may be better without."""
        if failing is None or not (pieces := self._pieces(self._roots, failing)):
            return []
        removals = self._blame.check(pieces)
        if tool := self._tool_to_blame(failing, removals[0]):
            return [tool.cut]
        better = [one.cut for one in removals if one.better is not False]
        if better or self._problem.knows_good:
            return better
        # The good reply is still to be learned, so further causes have to go as well.
        removed = self._blame.with_copies(pieces)
        for _ in range(_MOST_CAUSES_REMOVED - 1):
            other = Locator([self._samples], self._roots, removed, self._reporter("support"))
            proposals = islice(other.candidates(), 2)  # One hint that it is slow is borne.
            if isinstance(cut := next((one for one in proposals if one != "slow"), "slow"), str):
                break
            removed = removed | self._blame.with_copies(smallest_left(self._roots, cut))
            if self._blame.removal(removed).better:
                return [removed]
        return []

    def _isolate(self, candidates: Iterator[Proposal]) -> Found:
        free, report = self._passing.free, self._reporter("certify")
        for proposal in candidates:
            if proposal == "length":
                if self._blame.is_length(free):
                    return self._of_length()
                continue
            cut = self._best if proposal == "boosters" else proposal
            report(cut, certified := self._certificate.certify(cut))
            if certified and proposal == "boosters":
                return self._conclude(cut, minimal=False)
            if certified:
                return self._conclude(*self._certificate.prune(cut, free, report))
        if self._settings.stats_mode != "adaptive":
            reason = advice("The result fell short of the certificate. Try {stats_mode:adaptive}.")
            return self._found("inconclusive", self._best, reason)
        lead = self._blame.needed(free)
        return self._propped_up(lead) if lead else self._diffuse(self._smallest_certified(Kept()))

    def _conclude(self, failing: Cut, minimal: bool) -> Found:
        passing = self._passing
        pieces = self._pieces(passing.free, failing)
        if not pieces or self._problem.key(failing) == self._problem.key(passing.cut):
            return self._without_cause(failing)
        if not self._contrasts(failing):
            if self._certificate.certify(passing.cut):
                return self._without_cause(passing.cut)
            reason = "The failure was not shown to be rarer without what is left."
            return self._found("inconclusive", failing, reason)
        if passing.take_in_bad_tool(failing):
            pieces = self._pieces(passing.free, failing)
        self._describe(failing, "cause", pieces)
        in_doubt = [piece for piece in pieces if not self._certificate.rests_on(failing, piece)]
        removals = self._blame.check(pieces, in_doubt)
        if tool := self._tool_to_blame(failing, removals[0]):
            removals = [tool, *(one for one in removals if len(one.pieces) == 1)]
        is_diffuse = len(pieces) > MOST_CAUSES and len(removals[0].pieces) > 1
        if is_diffuse and self._blame.is_length(passing.free):
            self._describe(failing, "length", [])
        else:
            self._blame_on(pieces, removals)
        unsure = "Some pieces were kept that the samples could not show to be needed."
        found = self._found("reduced", failing, None if minimal else unsure)
        return replace(found, minimal=minimal)

    def _tool_to_blame(self, failing: Cut, best: Removal) -> Removal | None:
        """A tool's name may be the cause, and what is left of its description only a prop."""
        if best.better and len(best.pieces) == 1:
            return None
        tools = [one for one in left(self._passing.free, failing) if one.kind == "tool_schema"]
        tools.sort(key=lambda tool: not self._problem.is_bad_tool(tool))
        removals = (self._blame.removal(Cut([tool])) for tool in tools if tool.has_frame)
        return next((one for one in removals if one.better), None)

    def _without_cause(self, failing: Cut) -> Found:
        self._describe(failing, None, [])
        self._pair = replace(self._pair, passing=None, passing_bad=None, passing_good=None)
        return replace(self._found("no_cause", failing), minimal=True)

    def _of_length(self) -> Found:
        failing = self._smallest_certified(Kept())
        if not self._contrasts(failing):
            return self._diffuse(failing)
        self._describe(failing, "length", [])
        return self._found("reduced", failing)

    def _diffuse(self, failing: Cut) -> Found:
        reason = "No small cause was isolated: many pieces may each add a little to the rate."
        return self._found("inconclusive", failing, reason)

    def _propped_up(self, lead: Piece) -> Found:
        """The original needs `lead`, but no small context with it fails as often."""
        failing = self._smallest_certified(holding(self._passing.free, [lead]))
        if not self._contrasts(failing):
            return self._diffuse(failing)
        self._describe(failing, "cause", [lead])
        self._blame_on([lead], [self._blame.removal(Cut([lead]))])
        reason = "This result is not minimal: much other text adds a little to the rate."
        return self._found("reduced", failing, reason)

    def _smallest_certified(self, kept: Kept) -> Cut:
        """A small step that is certified, or else the original."""
        free, step = self._passing.free, self._best
        if not self._is_large(step):
            step = Cut(outside(free, kept_by(free, step) | kept))
            if self._certificate.certify(step):
                return step
        if self._bar.given:
            self._bar.settle()
        self._certificate.fresh.fill(FULL, REPEATS if self._problem.repeats else _OF_THE_ORIGINAL)
        return FULL

    def _is_large(self, cut: Cut) -> bool:
        least = self._problem.size(self._passing.cut)
        return self._problem.size(cut) - least > _SMALL * (self._problem.size(FULL) - least)

    def _contrasts(self, failing: Cut) -> bool:
        """What is left counts as a cause only if the failure is rarer without it."""
        free = self._passing.free
        # Where the passing side cannot be sent, a context that shares nothing else stands in.
        removed = sorted((root for root in free if root in failing), key=lambda root: root.weight)
        stand_ins = [self._passing.cut - {root} for root in removed[:3]]
        contrasts = [self._passing.cut, *stand_ins, Cut(smallest_left(free, failing))]
        verdicts = (self._certificate.fails_more(failing, contrast) for contrast in contrasts)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _blame_on(self, pieces: Sequence[Piece], removals: Sequence[Removal]) -> None:
        """Where one piece's removal helps, a piece that the original fails without is a prop."""
        cause, (lead, *others) = list(pieces), removals
        if lead.better and len(lead.pieces) == 1:
            needed = [piece for one in others if one.better is not False for piece in one.pieces]
            cause = [*lead.pieces, *needed]
        self._pair = replace(self._pair, cause=cause, removals=removals)

    def _describe(self, failing: Cut, diagnosis: Diagnosis | None, pieces: Sequence[Piece]) -> None:
        diagnosis = "missing" if self._passing.is_missing else diagnosis
        bar = self._certificate.held_to.get(failing, self._bar.value)
        pair = self._passing.describe(self._certificate.fresh)
        self._pair = replace(pair, diagnosis=diagnosis, cause=pieces, bar=bar)

    def _pieces(self, roots: Sequence[Piece], cut: Cut) -> list[Piece]:
        """What `cut` leaves, with the pieces first that a user is likeliest to want to edit."""
        suspicion = shared_wording(self._problem.failing_text)
        return sorted(
            smallest_left(roots, cut),
            key=lambda piece: (-suspicion([piece]), piece.kind in ("system", "tool_schema")),
        )

    def _reporter(self, phase: Phase) -> Callable[[Cut, bool], None]:
        def report(cut: Cut, accepted: bool) -> None:
            if self._observer:
                best = cut if phase == "certify" and accepted else self._best
                self._observer(Step(phase, cut, accepted, best))

        return report

    def _found(self, status: Status, cut: Cut, reason: str | None = None) -> Found:
        fresh = self._certificate.fresh
        measured = fresh.rate(cut) if fresh.tally(cut).samples else None
        gate, evidence = self._samples.rate(FULL), self._samples.rate(cut)
        return Found(status, cut, gate, evidence, measured, reason=reason)
