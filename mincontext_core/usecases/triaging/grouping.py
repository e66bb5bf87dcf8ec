"""The loop of a triage: try the known causes on all that hold them, then reduce one that is left.

Traces are tried side by side, but reduced one at a time, so that no cause is paid for twice.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Never

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.triage import Member, Membership, Triage, Unexplained, Unplaced
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.experiment import FULL
from mincontext_core.sampling.pool import run_jobs
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.search.membership import NEVER_SHOWN, Finding
from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.rates import Rate
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.reduction.searching import run_reduction
from mincontext_core.usecases.triaging.cases import Pending, TriageCase
from mincontext_core.usecases.triaging.folder import TriageFolder
from mincontext_core.usecases.triaging.known import KnownCause, try_cause

_FIRST_BATCH, _LARGEST_BATCH = 4, 32
"""A batch is held to what the batches before it showed, so that threads do not decide a result."""
_SECONDS_BETWEEN_WRITES = 5
_ERRORS_IN_A_ROW = 3  # One may concern only that trace's model. After so many, the run ends.


class _Ticking(Listener):
    """Keeps the triage's progress moving while one trace is reduced."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick

    def progress(self, progress: Progress) -> None:
        self._tick()


class Grouping:
    def __init__(
        self,
        folder: TriageFolder,
        pending: Pending,
        session: Session,
        settings: SearchSettings,
        listener: Listener,
    ) -> None:
        self._folder, self._pending, self._session = folder, pending, session
        self._settings, self._listener = settings, listener
        self._total, self._errors, self._written = len(pending), 0, 0.0
        self._persisted: Counter[str] = Counter()

    def run(self) -> None:
        """Raises what ends sampling. All that was settled until then is in the folder."""
        self._note_progress()
        for name in list(self._folder.causes):
            self._try(name, self._pending.holding(self._folder.known[name]))
        while self._pending:
            case = self._pending.likeliest()
            # A reduction costs ten times as much as a second look at the causes that it holds.
            for name in list(case.looks):
                self._try(name, [case] if case in self._pending else [])
            if case in self._pending and (new := self._reduce(case)):
                self._try(new, self._pending.holding(self._folder.known[new]))
            self._note_progress()

    def write(self, stopped_early: str | None = None) -> Triage:
        self._written, cost = time.monotonic(), self._session.budget.cost
        progress = Triage(pending=self._pending.refs(), stopped_early=stopped_early, cost=cost)
        return self._folder.write(progress)

    def _try(self, name: str, cases: Sequence[TriageCase]) -> None:
        size = _FIRST_BATCH
        while cases:
            self._try_batch(name, cases[:size])
            cases, size = cases[size:], min(2 * size, _LARGEST_BATCH)
            self._note_progress()

    def _try_batch(self, name: str, cases: Sequence[TriageCase]) -> None:
        known, members = self._folder.known[name], self._folder.causes[name].traces
        tried = (member.evidence for member in members if not member.reduced)
        history = known.history(tried, self._persisted[name])
        outcomes: dict[TriageCase, tuple[Finding, Membership] | None] = {}

        errors: list[Exception] = []

        def attempt(case: TriageCase, stopping: threading.Event) -> list[Never]:
            try:
                experiment = case.experiment(Ledger(self._session))
                outcomes[case] = try_cause(experiment, known, history, case.looks.get(name, 0))
            except (InputError, EndpointError) as error:
                errors.append(error)  # Its own reduction will meet the same trouble, and name it.
            return []

        try:
            run_jobs(cases, attempt, self._session.connection.concurrency)
        finally:
            for case in cases:
                if outcome := outcomes.get(case):
                    self._settle(name, case, *outcome)
        outages = [error for error in errors if isinstance(error, EndpointError)]
        if len(outages) >= max(_ERRORS_IN_A_ROW, len(cases)):
            raise outages[0]

    def _settle(self, name: str, case: TriageCase, finding: Finding, evidence: Membership) -> None:
        if finding == "explains":
            self._folder.place(name, Member(**dict(case.entry), evidence=evidence))
            self._pending.remove(case)
        elif finding == "not_reproduced":
            self._leave_unshown(case, evidence.original)
        elif finding == "persists":
            self._persisted[name] += 1
            case.looks.pop(name, None)
        else:
            case.looks[name] = case.looks.get(name, 0) + 1

    def _reduce(self, case: TriageCase) -> str | None:
        """The name of its cause, if that is a new one."""
        try:
            experiment = case.experiment(Ledger(self._session))
            samples = Samples(experiment)
            if Bar(samples, FULL).shows(NEVER_SHOWN) is False:
                self._leave_unshown(case, samples.rate(FULL))
                return None
            reduction = run_reduction(experiment, self._settings, _Ticking(self._note_progress))
            if reduction.stopped_by:
                raise reduction.stopped_by
        except InputError as error:
            self._leave(case, "error", Message(error))
            return None
        except EndpointError as error:
            self._errors += 1
            if self._errors >= min(_ERRORS_IN_A_ROW, len(self._pending)):
                raise
            self._leave(case, "error", Message(error))
            return None
        self._errors = 0
        return self._file(case, reduction)

    def _file(self, case: TriageCase, reduction: Reduction) -> str | None:
        folder, result = self._folder, reduction.result
        package = folder.keep(reduction)
        if (known := KnownCause.of(result)) is None:
            outcomes: dict[str, Unplaced] = {"no_cause": "no_cause", "reduced": "length"}
            reason = Message(result.headline(), " ", reduction.reason or result.remedy() or "")
            self._leave(case, outcomes.get(result.status, "inconclusive"), reason, package)
            return None
        same = next((name for name, other in folder.known.items() if known.is_same(other)), None)
        name = same or folder.add_cause(reduction, known)
        without = result.checks[0].rate if result.checks else None
        evidence = Membership(enough=result.rate, original=result.original_rate, without=without)
        entry = dict(case.entry)
        folder.place(
            name, Member(**entry, evidence=evidence, reduced=True, persists=result.persists)
        )
        self._pending.remove(case)
        self.write()
        return None if same else name

    def _leave_unshown(self, case: TriageCase, rate: Rate) -> None:
        reason = f"The full context failed in {rate}"
        if rate.failures:
            self._leave(case, "inconclusive", f"{reason}, too seldom to reduce at a fair cost.")
        else:
            self._leave(case, "not_reproduced", f"{reason}.")

    def _leave(
        self, case: TriageCase, outcome: Unplaced, reason: str, package: str | None = None
    ) -> None:
        entry = dict(case.entry)
        self._folder.leave(Unexplained(**entry, outcome=outcome, reason=reason, package=package))
        self._pending.remove(case)

    def _note_progress(self) -> None:
        done = self._total - len(self._pending)
        self._listener.traces_done(done, self._total, len(self._folder.causes))
        if time.monotonic() > self._written + _SECONDS_BETWEEN_WRITES:
            self.write()
