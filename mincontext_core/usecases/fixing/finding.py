"""From a reduction to the smallest patch that holds. Nothing is read or written here."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.fixing import Attempt, Fixing
from mincontext_core.artifacts.record import Reduction
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.patch import DropTool
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.found import STOPS, stop_reason
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.fixing.candidates import candidates, combined
from mincontext_core.usecases.fixing.proposals import propose
from mincontext_core.usecases.fixing.protection import Protected
from mincontext_core.usecases.fixing.proving import Proving
from mincontext_core.usecases.interface import QUIET, Listener, Progress

_MOST_JUDGED = 3
"""Of one round of candidates."""


class FixFinder:
    def __init__(
        self,
        reduction: Reduction,
        predicate: Predicate,
        ledger: Ledger,
        protected: Sequence[tuple[str, Trace]] = (),
        listener: Listener = QUIET,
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
        )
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
            if not self._proving.before[0].samples:
                raise
            self.stopped_by = stop
        return self._fixing()

    def _test_own(self, patch: Patch) -> None:
        self._attempts.append(attempt := Attempt(patch=patch, author="user"))
        if self._proving.admit(attempt):
            self._proving.measure_before()
            if self._is_harmless(attempt):
                self._proving.judge(attempt)

    def _search(self, fix_model: str | None) -> None:
        self._proving.measure_before()
        first = self._ours(candidates(self._reduction))
        if self._try(first + (self._proposed(fix_model) if fix_model else [])):
            return
        helped = [each.patch for each in first if each.verdict in ("not_good", "lowers")]
        if self._try(self._ours(combined(self._reduction, helped))):
            return
        if not (fix_model or self._ledger.connection.cassette):
            self._try(self._proposed(None))

    def _ours(self, patches: Iterable[Patch]) -> list[Attempt]:
        """They are not listed if they repeat one another, or have nothing to work on."""
        made = (Attempt(patch=self._effective(patch), author="mincontext") for patch in patches)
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

    def _try(self, attempts: list[Attempt]) -> bool:
        self._proving.screen(attempts)
        promising = sorted((a for a in attempts if a.verdict == "promising"), key=_preference)
        for attempt in islice(filter(self._is_harmless, promising), _MOST_JUDGED):
            self._proving.judge(attempt)
            if attempt.verdict == "holds":
                self._warnings += (
                    f"This fix drops the tool {one_line(edit.tool)}, so no request could call it."
                    for edit in attempt.patch.edits
                    if isinstance(edit, DropTool)
                )
                return True
        return False

    def _proposed(self, fix_model: str | None) -> list[Attempt]:
        subject, ledger = self._reduction.subject, self._ledger
        self._asked = fix_model or subject.model
        under_test = partial(ledger.ask, subject.api, subject.model)
        ask = ledger.judge(subject.api, fix_model) if fix_model else under_test
        proposals, usable = list(propose(self._reduction, self._predicate, ask)), []
        for patch, fault in proposals:
            self._attempts.append(attempt := Attempt(patch=patch, author="model", detail=fault))
            if fault:
                attempt.verdict = "turned_away"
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
        result, good = self._reduction.result, self._predicate.good
        if any(attempt.verdict == "not_good" for attempt in self._attempts):
            if not self._predicate.good_is_learned:
                return "Removing the bad reply is not enough. Add what a good reply needs."
            return Message(
                f"The good reply ({good}) did not come, but that test was only learned from the ",
                advice("model's own replies. If it is wrong, reduce again with {good}."),
            )
        if result.persists:
            return Message(
                "The original has another cause, and a fix has to change both. ",
                advice("`mincontext explain` with {all_causes} finds it."),
            )
        if [attempt.author for attempt in self._attempts] == ["user"]:
            return "Change the patch, or leave it out to have changes proposed."
        return Message(
            "It needs a change of your own."
            if result.diagnosis == "cause"
            else Finding(result).next_step,
            advice(" `mincontext fix` with {patch} tests one."),
        )

    def _fixing(self) -> Fixing:
        before, good_before = self._proving.before
        held = next((each.patch for each in self._attempts if each.verdict == "holds"), None)
        tested = [each for each in self._protected if not each.doubt]
        learned = " (learned from the model's own replies)" * self._predicate.good_is_learned
        good = self._predicate.good
        return Fixing(
            status="fixed" if held else "stopped" if self.stopped_by else "none_held",
            reason=stop_reason(self.stopped_by) if self.stopped_by else None,
            next_step=None if held or self.stopped_by else self._next_step(),
            model=self._reduction.subject.model,
            fix_model=self._asked,
            failure=str(self._predicate),
            good=f"{good}{learned}" if good else None,
            before=before,
            good_before=good_before,
            gone_below=round(self._proving.not_gone, 4),
            attempts=self._attempts,
            protected=[each.name for each in tested],
            unaffected=[each.name for each in tested if held and each.is_untouched_by(held)],
            warnings=[*self._warnings, *(each.doubt for each in self._protected if each.doubt)],
            cost=self._ledger.account.cost,
        )


def _preference(attempt: Attempt) -> tuple[bool, int]:
    """A document before a prompt that every request shares, and then the smallest change."""
    edited = (line for change in attempt.changes for line in change.lines())
    return any(change.is_shared for change in attempt.changes), sum(map(len, edited))
