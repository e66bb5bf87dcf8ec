"""The loop of a triage: try the known causes on all that hold them, then reduce one that is left.

Traces are tried side by side, but reduced one at a time, so that no cause is paid for twice.
"""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.triage import Member, Membership, Triage, Unexplained, Unplaced
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.sampling.pool import run_each
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.search.comparisons import reproduces
from mincontext_core.search.membership import NEVER_SHOWN, patience
from mincontext_core.search.problem import FULL, Cut
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import Listener, Progress
from mincontext_core.usecases.reduction.searching import RefusedRequestError, run_reduction
from mincontext_core.usecases.triaging.cases import Pending, TriageCase
from mincontext_core.usecases.triaging.folder import TriageFolder
from mincontext_core.usecases.triaging.known import KnownCause, good_rate, passages_to_remove
from mincontext_core.usecases.triaging.placing import Placement, same_cause

_FIRST_BATCH, _LARGEST_BATCH = 4, 32
"""A batch builds only on the batches before it, so that threads do not decide a result."""
_MOST_CAUSES = 4  # Of one trace.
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

    def run(self) -> None:
        """Raises what ends sampling. All that was settled until then is in the folder."""
        self._note_progress()
        for name in list(self._folder.causes):
            self._try(name)
        while self._pending:
            case = self._pending.likeliest()
            if "not_enough" in case.placement.tried.values():
                self._try_batch([case], partial(Placement.place, causes=self._folder))
            if case in self._pending:
                before = len(self._folder.causes)
                self._reduce(case)
                for new in list(self._folder.causes)[before:]:
                    self._try(new)
            self._note_progress()

    def write(self, stopped_early: str | None = None) -> Triage:
        self._written, cost = time.monotonic(), self._session.budget.cost
        progress = Triage(pending=self._pending.refs(), stopped_early=stopped_early, cost=cost)
        return self._folder.write(progress)

    def _try(self, name: str) -> None:
        folder, size = self._folder, _FIRST_BATCH
        cases = self._pending.holding(folder.known[name])
        while cases:
            batch, cases, size = cases[:size], cases[size:], min(2 * size, _LARGEST_BATCH)
            history = folder.history(name)
            self._try_batch(
                batch, partial(Placement.try_cause, known=folder.known, name=name, history=history)
            )
            folder.persisted[name] += sum(c.placement.tried.get(name) == "persists" for c in batch)
            self._note_progress()

    def _try_batch(
        self, cases: Sequence[TriageCase], trying: Callable[[Placement, Experiment], None]
    ) -> None:
        errors: list[Exception] = []

        def attempt(case: TriageCase) -> None:
            try:
                trying(case.placement, case.experiment(Ledger(self._session)))
            except (InputError, EndpointError) as error:
                errors.append(error)  # Its own reduction will meet the same trouble, and name it.

        try:
            run_each(cases, attempt, self._session.connection.concurrency)
        finally:
            for case in cases:
                if evidence := case.placement.explained:
                    self._place(case, evidence.without, evidence.good)
                elif rate := case.placement.not_reproduced:
                    self._leave_as_not_reproduced(case, rate)
        outages = [error for error in errors if isinstance(error, EndpointError)]
        if len(outages) >= max(_ERRORS_IN_A_ROW, len(cases)):
            raise outages[0]

    def _known(self, case: TriageCase) -> list[KnownCause]:
        return [self._folder.known[name] for name in case.placement.enough]

    def _reduce(self, case: TriageCase) -> None:
        earlier = [m for name in case.placement.enough for m in self._folder.causes[name].current]
        try:
            if any(member.persists for member in earlier):
                self._place(case, persists=True)  # The search for what else it is has failed once.
            elif any(member.others for member in earlier):
                self._reduce_the_rest(case, set())
            else:
                self._reduce_in_full(case)
        except NotReproducedError as error:
            self._leave(case, "inconclusive", Message(error))
        except (InputError, RefusedRequestError) as error:
            self._leave(case, "error", Message(error))
        except EndpointError as error:
            self._errors += 1
            if self._errors >= min(_ERRORS_IN_A_ROW, len(self._pending)):
                raise
            self._leave(case, "error", Message(error))
            return
        self._errors = 0
        self.write()

    def _reduce_in_full(self, case: TriageCase) -> None:
        experiment = case.experiment(Ledger(self._session))
        samples = patience(map(self._folder.history, self._folder.known))
        if (rate := _rate_if_not_reproduced(experiment, samples)) is not None:
            return self._leave_as_not_reproduced(case, rate)
        reduction = self._search(experiment)
        result, package = reduction.result, self._folder.keep(reduction)
        if (known := KnownCause.of(reduction.package)) is None:
            outcomes: dict[str, Unplaced] = {"no_cause": "no_cause", "reduced": "length"}
            reason = Message(result.headline(), " ", result.reason or reduction.finding.next_step)
            return self._leave(case, outcomes.get(result.status, "inconclusive"), reason, package)
        name, evidence = self._file(reduction, known, experiment)
        has_more = result.persists or known.rest
        case.placement.enough = {**(case.placement.enough if has_more else {}), name: evidence}
        if has_more:
            return self._reduce_the_rest(case, {name})
        return self._place(case, evidence.without, evidence.good, {name})

    def _reduce_the_rest(self, case: TriageCase, reduced: set[str]) -> None:
        """Look for further causes in the trace without its known ones, until it stops failing."""
        original = next(iter(case.placement.enough.values())).original
        while True:
            experiment = case.experiment(Ledger(self._session), self._known(case))
            if (rate := _rate_if_not_reproduced(experiment)) is not None:
                persists = not rate.samples or rate.value > original.value / 2
                return self._place(case, rate, good_rate(experiment, FULL), reduced, persists)
            if len(case.placement.enough) >= _MOST_CAUSES:
                return self._place(case, reduced=reduced, persists=True)
            reduction = self._search(experiment)
            self._folder.keep(reduction)
            if (known := KnownCause.of(reduction.package)) is None:
                return self._place(case, reduced=reduced, persists=True)
            name, evidence = self._file(reduction, known, experiment, is_further=True)
            if name in case.placement.enough:
                return self._place(case, reduced=reduced, persists=True)
            case.placement.enough[name] = evidence.model_copy(update={"original": original})
            reduced.add(name)
            if not (reduction.result.persists or known.rest):
                return self._place(case, evidence.without, evidence.good, reduced)

    def _file(
        self,
        reduction: Reduction,
        known: KnownCause,
        experiment: Experiment,
        is_further: bool = False,
    ) -> tuple[str, Membership]:
        """The name of the cause, which is added if it is new, and the evidence for it."""
        name = same_cause(known, experiment, self._folder)
        good = good_rate(experiment, Cut(passages_to_remove(experiment.subject.tree, [known])))
        evidence = known.evidence.model_copy(update={"good": good})
        return name or self._folder.add_cause(reduction, known, is_further), evidence

    def _search(self, experiment: Experiment) -> Reduction:
        reduction = run_reduction(experiment, self._settings, _Ticking(self._note_progress))
        if reduction.stopped_by:
            raise reduction.stopped_by
        return reduction

    def _place(
        self,
        case: TriageCase,
        without: Rate | None = None,
        good: GoodRate | None = None,
        reduced: Collection[str] = (),
        persists: bool = False,
    ) -> None:
        """List the trace under each sufficient cause, with its rates once all are removed."""
        jointly = len(case.placement.enough) > 1 or None
        shown = {"without": without, "good": good, "jointly": jointly} if without else {}
        for name, evidence in case.placement.enough.items():
            member = Member(
                **dict(case.entry),
                evidence=evidence.model_copy(update=shown),
                reduced=name in reduced,
                others=[other for other in case.placement.enough if other != name],
                persists=persists,
            )
            self._folder.place(name, member)
        self._pending.remove(case)

    def _leave_as_not_reproduced(self, case: TriageCase, rate: Rate) -> None:
        reason = f"The full context failed in {rate}"
        if rate.failures:
            self._leave(
                case, "inconclusive", f"{reason}, too seldom to reduce at a reasonable cost."
            )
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


def _rate_if_not_reproduced(experiment: Experiment, samples: int = NEVER_SHOWN) -> Rate | None:
    original = Samples(experiment).series(FULL)
    return original.rate if not reproduces(original, samples) and original.can_grow else None
