"""From a failing recording to the smallest one that fails in the same way."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mincontext_core.base.display import counted
from mincontext_core.base.errors import BudgetError, InputError, NotReproducedError
from mincontext_core.base.messages import Message, Setting, advice
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import Aborted, Agent, ReplayTask, Report
from mincontext_core.executions.rebuild import rebuild
from mincontext_core.executions.recording import Recording, RecordingProblem, problems
from mincontext_core.executions.replayer import Replayer, task_for
from mincontext_core.executions.signature import (
    NUMBER,
    Signature,
    Varying,
    ending_text,
    ends_as_recorded,
    signature_of,
)
from mincontext_core.executions.summary import (
    BundleSize,
    Minimized,
    MinimizeStatus,
    surviving_calls,
)
from mincontext_core.executions.values import ABSENT
from mincontext_core.search.baseline import shrink_failure
from mincontext_core.search.found import STOPS, stop_reason
from mincontext_core.search.problem import FRESH, Cut
from mincontext_core.search.rates import Rate
from mincontext_core.search.settings import SearchSettings

_FLAKY_SAMPLES = 30
_QUIET_SECONDS = 10
_SLOW_SECONDS = 0.3


@dataclass(frozen=True)
class Options:
    expected: Any = ABSENT
    attempts: int = 5
    max_replays: int = 5000
    min_rate: float | None = None
    varying: Varying = ()


class Minimizer:
    def __init__(
        self,
        bundle: Bundle,
        agent: Agent,
        options: Options,
        replayer: Replayer,
        remark: Callable[[str], None],
    ) -> None:
        """Replays the original, and raises NotReproducedError if it does not fail."""
        self.interrupted = False
        self._bundle, self._options = bundle, options
        self._replayer, self._remark = replayer, remark
        self._settings = SearchSettings()
        self._sign = partial(signature_of, expected=options.expected, varying=options.varying)
        self._replays = 0
        self._last_remark = time.monotonic()
        self._minimal = False
        self._confirmed: Rate | None = None
        self._original_rate: Rate | None = None
        task = task_for(bundle, agent)
        reports = [self._replay_original(task, repeat) for repeat in range(options.attempts)]
        while len(reports) < _enough_to_show(options.min_rate) and not self._failure(reports):
            reports.append(self._replay_original(task, len(reports)))
        if not (signature := self._failure(reports)):
            raise NotReproducedError(self._no_failure(reports))
        failing = [r for r in reports if self._sign(r) == signature]
        self._signature, self._original = signature, failing[0]
        # A cut can send the agent into an endless loop, which need not cost the whole time limit.
        patience = 5 + 20 * max(report.seconds for report in reports)
        live = (made for report in failing for made in report.made if made.answered_by == "live")
        self._task = replace(
            task,
            agent=replace(agent, timeout=min(agent.timeout, patience)),
            live_calls=frozenset(made.request.identity for made in live),
        )
        self._uncut = partial(
            Recording, self._quickened(), failing, options.expected, options.varying, self._replay
        )
        self._recording = self._uncut()
        self._recording.repeats = len(failing) == len(reports)
        remark(f"Failure: {signature}")
        for name in sorted({*agent.live} - {m.request.name for r in reports for m in r.made}):
            unused = Setting("allow_live_tool", name)
            remark(Message("Warning: ", unused, " has no effect, as the agent never calls it."))
        if bundle.failure and not ends_as_recorded(self._original, bundle, options.varying):
            remark(f"Warning: the recorded run failed otherwise: {bundle.failure}")

    def run(self) -> tuple[Bundle, Minimized]:
        """The best bundle that was found, also when a budget or Ctrl-C ends the search."""
        status: MinimizeStatus
        try:
            status, reason = self._reduce()
        except NotReproducedError as error:
            if not self._recording.is_cut:
                raise
            status, reason = "inconclusive", str(error)
        except STOPS as stop:
            self.interrupted = isinstance(stop, KeyboardInterrupt)
            status, reason = "stopped", stop_reason(stop)
        if other := self._recording.smaller_with_other_numbers():
            found = f"A smaller recording fails at the same place with other numbers: {other}\n"
            hint = advice(
                "If that is the same failure, run again with {vary}.", vary=NUMBER.pattern
            )
            self._remark(Message(found, hint))
        best, rates = self._best(), (self._original_rate, self._confirmed)
        measured = [rate.failures < rate.samples for rate in rates if rate]
        return best, Minimized(
            status=status,
            reason=reason,
            failure=self._signature.parts,
            flaky=any(measured) if self._original_rate else not self._recording.repeats,
            original_rate=self._original_rate,
            min_rate=self._settings.min_rate,
            minimal=self._minimal and status == "reduced",
            confirmed=self._confirmed,
            replays=self._replays,
            before=BundleSize.of(self._bundle),
            after=BundleSize.of(best),
            calls=surviving_calls(best),
        )

    def _reduce(self) -> tuple[MinimizeStatus, str | None]:
        if self._recording.repeats:
            self._shrink()
            confirmed = self._confirm()
            if confirmed.failures < confirmed.samples:
                # Each cut was judged by one replay, so any of them may have been luck.
                self._remark(
                    f"The result failed in only {confirmed}. "
                    "Starting over, with several replays for each cut."
                )
                self._recording = self._uncut()
                self._recording.repeats = False
        if not self._recording.repeats:
            self._allow_for_flakiness()
            self._shrink()
            confirmed = self._confirm()
        # The search has enforced the target rate. Fresh replays need only be consistent with it.
        highest = confirmed.interval[1] if confirmed.interval else confirmed.value
        if confirmed.failures and highest >= self._settings.target_rate:
            return "reduced", None
        return "inconclusive", f"Fresh replays of the result showed the failure in {confirmed}."

    def _allow_for_flakiness(self) -> None:
        """Measure the original, and set the rate that a cut has to keep."""
        self._confirmed = None
        count = max(_FLAKY_SAMPLES, _enough_to_show(self._options.min_rate))
        # The replay at 0 was picked because it failed.
        rate = Rate.of(self._recording.outcome(Cut(), 1 + repeat) for repeat in range(count))
        flaky = rate.failures < rate.samples
        target, why = self._options.min_rate, advice("from {min_rate}")
        if target is None:
            target = _well_below(rate) if flaky else self._settings.target_rate
            why = Message(
                "half of that" if flaky else "the default", advice("; {min_rate} sets another")
            )
        self._original_rate, self._settings = rate, SearchSettings(min_rate=target)
        seen = f"{'The code is flaky: the' if flaky else 'The'} original fails in {rate}. "
        rule = f"A cut counts if it fails at a rate of {target:.0%} or more ("
        self._remark(Message(seen, rule, why, ")."))

    def _shrink(self) -> None:
        """Search each stage in turn, until none of them can cut anything more."""
        recording = self._recording
        settled: dict[str | None, bool] = {}
        searched: Counter[str | None] = Counter()
        while waiting := [stage for stage in recording.stages() if stage not in settled]:
            stage = min(waiting, key=lambda stage: searched[stage])
            searched[stage] += 1
            before = recording.best
            checked = [self._search(problem) for problem in problems(recording, stage)]
            if recording.best is before:
                settled[stage] = all(checked)
            else:
                settled.clear()
                self._remark(f"{counted(self._replays, 'replay')}: {BundleSize.of(self._best())}")
        self._minimal = all(settled.values())

    def _search(self, problem: RecordingProblem) -> bool:
        """Whether it was checked that none of its parts can go."""
        found = shrink_failure(problem, self._settings.model_copy(update={"strategy": "bisect"}))
        if found.status in ("not_reproduced", "inconclusive"):
            raise NotReproducedError(
                f"The code is flaky: the failure showed in {found.original}, too seldom for these ",
                advice("settings. Try {min_rate}.", min_rate=_well_below(found.original)),
            )
        problem.commit(found.failing.cut)
        if found.stopped_by:
            raise found.stopped_by
        return found.minimal

    def _confirm(self) -> Rate:
        """Replay the result as it will be written, with no allowance for cuts."""
        repeats, task = self._recording.repeats, replace(self._task, calls=self._best().calls)
        count = self._options.attempts
        if not repeats:
            count = max(count, _FLAKY_SAMPLES, _enough_to_show(self._settings.min_rate))
        outcomes = [self._recording.judge(self._replay(task, FRESH + n)) for n in range(count)]
        self._confirmed = Rate.of(outcomes, repeats=repeats and len(set(outcomes)) == 1)
        return self._confirmed

    def _quickened(self) -> ReplayTask:
        """For the search only: libraries imported once, if that is seen to change nothing."""
        if self._original.seconds > _SLOW_SECONDS and self._original.libraries:
            task = replace(self._task, preload=self._original.libraries)
            if self._sign(self._replay(task, 0)) == self._signature:
                return task
        return self._task

    def _best(self) -> Bundle:
        undone = next((divergence.instead for divergence in self._original.divergences), None)
        return rebuild(self._bundle, self._recording.best, undone)

    def _replay(self, task: ReplayTask, repeat: int) -> Report:
        if self._replays >= self._options.max_replays:
            limit = counted(self._replays, "replay")
            raise BudgetError(f"The limit of {limit}", advice(" was reached ({max_calls})."))
        if time.monotonic() > self._last_remark + _QUIET_SECONDS:
            self._last_remark = time.monotonic()
            self._remark(f"{counted(self._replays, 'replay')} so far")
        self._replays += 1
        return self._replayer.run(task, repeat)

    def _replay_original(self, task: ReplayTask, repeat: int) -> Report:
        report = self._replay(task, repeat)
        if isinstance(report.ending, Aborted):
            raise InputError(report.ending.message)
        return report

    def _failure(self, reports: list[Report]) -> Signature | None:
        """The most common one."""
        seen = Counter(filter(None, map(self._sign, reports)))
        if len(seen) == len(reports) > 2:
            first, second, *_ = seen
            raise NotReproducedError(
                "The code is flaky: every replay failed in another way, so there is no one "
                "failure to keep. ",
                advice("Take times and random values out of it, or name them with {vary}."),
                f"\n  {first}\n  {second}",
            )
        return max(seen, key=lambda signature: seen[signature], default=None)

    def _no_failure(self, reports: list[Report]) -> str:
        ending = reports[0].ending
        assert not isinstance(ending, Aborted)
        if self._bundle.failure:
            hint: str = Message(
                f"The recorded run ended in {ending_text(self._bundle.ending)}. ",
                advice("If that is rare rather than fixed, set {min_rate}."),
            )
        elif self._options.expected is ABSENT:
            hint = advice("If that answer is wrong, give the right one with {expect_output}.")
        else:
            hint = "That is the expected output."
        replays = counted(len(reports), "replay")
        return Message(f"The run did not fail in {replays}: it {ending_text(ending)}. ", hint)


def _enough_to_show(rate: float | None) -> int:
    """Replays in which a failure at this rate shows, 99 times in 100."""
    return math.ceil(5 / rate) if rate else 0


def _well_below(rate: Rate) -> float:
    """A target rate that the failure clears with room to spare, which makes each verdict quick."""
    return max(round(rate.value / 2, 2), 0.02)
