"""From a reduction to the smallest patch that passes. Nothing is read or written here."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.fixing import Attempt, Fixing
from mincontext_core.artifacts.record import Reduction
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.repository import Repository
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.found import STOPS, stop_reason
from mincontext_core.search.rates import GoodRate
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.fixing.candidates import (
    candidates,
    combined,
    removal,
    shorter_history,
    wrong_statements,
)
from mincontext_core.usecases.fixing.later_steps import LaterSteps
from mincontext_core.usecases.fixing.ownership import Ownership, guard_for
from mincontext_core.usecases.fixing.passable import are_good
from mincontext_core.usecases.fixing.proposals import propose
from mincontext_core.usecases.fixing.protection import Protected
from mincontext_core.usecases.fixing.proving import Proving
from mincontext_core.usecases.interface import Listener, Progress

_MOST_JUDGED = 3
"""Of one round of candidates."""


class FixFinder:
    def __init__(
        self,
        reduction: Reduction,
        predicate: Predicate,
        ledger: Ledger,
        protected: Sequence[tuple[str, Trace]],
        listener: Listener,
        repository: Repository | None,
        max_rate: float,
    ) -> None:
        self._reduction, self._predicate, self._ledger = reduction, predicate, ledger
        self._protected = [Protected(*each, predicate.good, ledger) for each in protected]
        size = reduction.result.before.tokens
        self._proving = Proving(
            reduction.subject,
            reduction.result,
            predicate,
            ledger,
            lambda: listener.progress(Progress("fix", size, size)),
            max_rate,
        )
        later = reduction.record.later_predicate
        own = (
            parse_predicate(later.as_json(), allow_script=predicate.runs_code)
            if later
            else predicate
        )
        self._later = LaterSteps(reduction, own, ledger)
        self._ownership = Ownership(reduction, repository)
        self._attempts: list[Attempt] = []
        self._warnings: list[str] = []
        self._asked: str | None = None
        self.stopped_by: BaseException | None = None
        """The budget, outage or Ctrl-C that ended it."""

    def run(self, own: Patch | None = None, fix_model: str | None = None) -> Fixing:
        """With the user's `own` patch, no other is tried, so that the verdict is about theirs.

        Raises NotReproducedError if the original no longer fails.
        """
        result = self._reduction.result
        if own is None and result.status not in ("reduced", "no_cause"):
            raise InputError(f"There is no finding to make a fix from. {result.headline()}")
        try:
            if own:
                self._test_own(own)
            else:
                self._search(fix_model)
        except STOPS as stop:
            if not self._proving.before.samples:
                raise
            self.stopped_by = stop
        return self._fixing()

    def _test_own(self, patch: Patch) -> None:
        self._attempts.append(attempt := Attempt(patch=patch, author="user"))
        if self._proving.admit(attempt):
            if fault := self._ownership.fault(patch):
                attempt.is_off_limits = True
                self._warnings.append(f"Check that this patch can be shipped. {fault}")
            self._try_alone(attempt)

    def _search(self, fix_model: str | None) -> None:
        reduction, own = self._reduction, self._ownership.own
        for attempt in self._ours([reduction.record.undo] if reduction.record.undo else []):
            if self._try_alone(attempt):
                return
        if self._try(self._ours(wrong_statements(reduction, self._predicate))):
            return
        # The reduction has confirmed this removal, and its samples are taken over.
        for attempt in self._ours([removal(reduction, own)] if own else []):
            if self._try_alone(attempt):
                return
        others = self._ours(candidates(reduction, self._ownership))
        if self._try(others + (self._proposed(fix_model) if fix_model else [])):
            return
        ours = (each for each in self._attempts if each.author == "mincontext")
        helped = [each.patch for each in ours if each.verdict in ("not_good", "lowers")]
        if self._try(self._ours(combined(reduction, helped))):
            return
        self._proving.check_original()
        if not (fix_model or self._ledger.connection.cassette) and self._try(self._proposed(None)):
            return
        for attempt in self._ours(shorter_history(reduction, self._ownership)):
            attempt.is_workaround = True
            if self._try_alone(attempt):
                attempt.detail = guard_for(self._ownership.foreign, self._predicate.in_words())

    def _ours(self, patches: Iterable[Patch]) -> list[Attempt]:
        """They are not listed if they repeat one another, or could not be shipped."""
        allowed = (
            each for each in map(self._effective, patches) if not self._ownership.fault(each)
        )
        made = (Attempt(patch=patch, author="mincontext") for patch in allowed)
        admitted = [attempt for attempt in made if self._proving.admit(attempt)]
        self._attempts += admitted
        return admitted

    def _effective(self, patch: Patch) -> Patch:
        """Without idle edits, such as a removal of text that another has already taken."""
        with suppress(InputError):
            missed = apply_patch(patch, self._reduction.subject.trace).missed
            needed = [edit for edit in patch.edits if not any(edit is each for each in missed)]
            return Patch(edits=needed or patch.edits)
        return patch

    def _try_alone(self, attempt: Attempt) -> bool:
        self._proving.screen([attempt], fresh=True)
        self._proving.check_original()
        # Two failures in a few samples may be bad luck, so the full test decides.
        if attempt.verdict not in ("not_good", "unclear") and self._is_harmless(attempt):
            return self._passes(attempt)
        return False

    def _try(self, attempts: list[Attempt]) -> bool:
        if attempts:
            self._proving.check_original()
        self._proving.screen(attempts)
        promising = sorted((a for a in attempts if a.verdict == "promising"), key=_preference)
        rejected = [attempt for attempt in attempts if attempt.verdict != "promising"]
        ranked = chain(promising, filter(self._proving.was_unlucky, rejected))
        return any(map(self._passes, islice(filter(self._is_harmless, ranked), _MOST_JUDGED)))

    def _passes(self, attempt: Attempt) -> bool:
        self._proving.judge(attempt)
        if attempt.is_offered:
            # A run that is stopped during this check offers nothing.
            verdict, attempt.verdict = attempt.verdict, "unclear"
            attempt.detail = self._later.failing_step(attempt.patch)
            attempt.verdict = "moved" if attempt.detail else verdict
        return attempt.is_offered

    def _proposed(self, fix_model: str | None) -> list[Attempt]:
        subject, ledger = self._reduction.subject, self._ledger
        self._asked = fix_model or subject.model
        under_test = partial(ledger.ask, subject.api, subject.model)
        ask = ledger.judge(subject.api, fix_model) if fix_model else under_test
        proposals, usable = list(propose(self._reduction, self._predicate, ask)), []
        for patch, fault in proposals:
            self._attempts.append(attempt := Attempt(patch=patch, author="model"))
            if why := fault or self._ownership.fault(patch):
                attempt.reject(why)
            elif self._proving.admit(attempt):
                usable.append(attempt)
        if not usable:
            other = advice(" A stronger {fix_model} may do better.")
            self._warnings.append(
                Message(f"{self._asked} proposed nothing that could be used.", other)
            )
        return usable

    def _is_harmless(self, attempt: Attempt) -> bool:
        harms: Iterable[str | None] = (each.harm(attempt.patch) for each in self._protected)
        if harm := next(filter(None, harms), None):
            attempt.verdict, attempt.detail = "harms", harm
        return not harm

    def _next_step(self) -> str:
        result, limit = self._reduction.result, self._proving.gone.limit
        if [attempt.author for attempt in self._attempts] == ["user"]:
            return "Change the patch, or leave it out to have changes proposed."
        if any(attempt.verdict == "moved" for attempt in self._attempts):
            return Message(
                "The failure comes back at a later step, which has a cause of its own. ",
                advice("Reduce that one too, with {step:N}."),
            )
        if any(each.is_judged and _is_near(each, limit) for each in self._attempts):
            return Message(
                f"A change made it rarer, but was not shown to bring it under {limit:.0%}. ",
                advice("If a higher rate will do, pass {max_rate}. Otherwise add to that change."),
            )
        if result.persists:
            return "This package names only a part of the cause. Reduce the trace again."
        if foreign := self._ownership.foreign:
            return guard_for(foreign, self._predicate.in_words())
        if any(attempt.verdict == "not_good" for attempt in self._attempts):
            if self._predicate.good:
                return "Removing the bad reply is not enough. Add what a good reply needs."
            return Message(
                "The bad reply can be stopped, but what comes in its place is in doubt. ",
                advice("Say what a good reply has, with {good:contains:TEXT}."),
            )
        return Message(
            "It needs a change of your own."
            if result.diagnosis == "cause"
            else Finding(result).next_step,
            advice(" `mincontext fix` with {patch} tests one."),
        )

    def _fixing(self) -> Fixing:
        best = next((each for each in self._attempts if each.is_offered), None)
        tested = [each for each in self._protected if not each.doubt]
        good = self._predicate.good
        replayed = sorted(link.step for link in self._reduction.result.chain if link.step)
        fixing = Fixing(
            status="stopped" if self.stopped_by else "none_held",
            reason=stop_reason(self.stopped_by) if self.stopped_by else None,
            model=self._reduction.subject.model,
            fix_model=self._asked,
            failure=self._predicate.in_words(),
            good=good.in_words() if good else None,
            before=self._proving.before,
            good_before=None if self.stopped_by else self._proving.good_before,
            gone_below=round(self._proving.gone.limit, 4),
            attempts=self._attempts,
            step=self._reduction.result.step,
            replayed_steps=replayed if self._predicate.replays else [],
            later_steps=self._later.tested if best else [],
            protected=[each.name for each in tested],
            unaffected=[each.name for each in tested if best and each.is_untouched_by(best.patch)],
            warnings=[*self._warnings, *(each.doubt for each in self._protected if each.doubt)],
            cost=self._ledger.account.cost,
        )
        if best and best.verdict == "holds":
            fixing.status = "fixed"
        elif best:
            fixing.status = "unconfirmed"
            calls = best.replies[0].tool_calls if best.replies else []
            fixing.next_step = Message(
                "Read the reply. ",
                advice(
                    "If it is right, run fix again with {good}, which confirms the patch on these "
                    "samples for free.",
                    good=f"tool_called:{calls[0].name}" if calls else "contains:TEXT",
                ),
            )
        elif not self.stopped_by:
            fixing.next_step = self._next_step()
        return fixing


def confirmed(reduction: Reduction, predicate: Predicate, ledger: Ledger) -> Fixing | None:
    """The unconfirmed fix on record, if its stored replies are what the user now calls good."""
    fixing, good, subject = reduction.fixing, predicate.good, reduction.subject
    if not (fixing and fixing.status == "unconfirmed" and fixing.model == subject.model and good):
        return None
    fixing = fixing.model_copy(deep=True)
    best = fixing.winner
    assert best and best.rate, "it was judged"
    request = apply_patch(best.patch, subject.trace).trace.request
    verdicts = are_good(good, best.replies, subject, request, ledger)
    verdicts += [False] * best.rate.failures
    if verdicts.count(True) < reduction.result.least_good * len(verdicts):
        return None
    best.good = GoodRate.of(verdicts, repeats=not best.rate.interval)
    best.verdict, best.replies = "holds", []
    changes = {"status": "fixed", "good": good.in_words(), "next_step": None, "no_diff": None}
    return fixing.model_copy(update=changes | {"cost": ledger.account.cost})


def _is_near(attempt: Attempt, limit: float) -> bool:
    rate = attempt.rate
    is_undecided = attempt.verdict in ("lowers", "unclear")
    return bool(is_undecided and rate and not rate.unresolved and 0 < rate.value < 2 * limit)


def _preference(attempt: Attempt) -> tuple[bool, int]:
    """A document before a prompt that every request shares, and then the smallest change."""
    edited = (line for change in attempt.changes for line in change.lines())
    return any(change.is_shared for change in attempt.changes), sum(map(len, edited))
