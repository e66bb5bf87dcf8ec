"""Fresh samples of one package, and what they show."""

import math

from mincontext_core.artifacts.package import Package, as_stated
from mincontext_core.artifacts.result import Result
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.doubts import about_the_limit, why_unresolved
from mincontext_core.experiments.replays import Replays, usual_reply
from mincontext_core.experiments.subject import Subject
from mincontext_core.experiments.trials import Trial
from mincontext_core.patches import apply_patch
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.comparisons import (
    MAX_RATE,
    Band,
    Gone,
    is_gone,
    scale_odds,
    stays_under,
)
from mincontext_core.search.found import STOPS, stop_reason
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.samples import Counts, Samples
from mincontext_core.usecases.verification.conversation import holds, replayed_cause
from mincontext_core.usecases.verification.replacements import Replacements
from mincontext_core.usecases.verification.verdicts import Verdict

_BATCH = 10
_MOST_SAMPLES, _FOR_A_LOOK = 3000, 30
"""Where a fix would take more than the most, there is only a look at whether it still fails."""
_ODDS_OF_RARER = 1000.0


def lowest_rate(result: Result) -> float:
    """The lowest true rate at which the package could have been made."""
    measured = result.rate.value if result.rate and result.rate.value > 0 else 1
    return max(scale_odds(min(result.target_rate, measured), 0.6), 1e-9)


class Rerun:
    def __init__(
        self,
        package: Package,
        ledger: Ledger,
        changes: Replacements,
        allow_script: bool,
        max_rate: float = MAX_RATE,
    ) -> None:
        result, connection = package.result, ledger.connection
        predicate = parse_predicate(as_stated(package.predicate), allow_script=allow_script)
        if result.turns > 1 and "turns.json" not in package.files:
            raise InputError(f"{package.origin} replays several turns, but has no turns.json.")
        trace, self._replayed = changes.applied_to(package)
        self.subject = Subject(
            trace, api=connection.api, model=connection.model, turns=result.turns
        )
        self.candidate, self._result = self.subject.full, result
        self._gone = Gone(lowest_rate(result), max_rate)
        self.stopped_by: BaseException | None = None
        """The budget, outage or Ctrl-C that ended the sampling."""
        self._replays = Replays(self.subject, predicate, ledger)
        self.predicate = self._replays.predicate
        # The fresh indexes are those that a cassette holds.
        self._series = Samples(self._replays).series(self.candidate, fresh=True)
        self._batch = max(_BATCH, connection.concurrency)
        # The cassette of a reduction has as many samples of this request as the package records.
        is_played_back = connection.cassette and changes == Replacements()
        self._recorded = result.rate.samples if is_played_back and result.rate else None
        self.good_rate: GoodRate | None = None

    @property
    def trials(self) -> list[Trial]:
        return self._replays.trials(self._series)

    @property
    def rate(self) -> Rate:
        return self._replays.rate(self._series)

    def telling_reply(self) -> str | None:
        return usual_reply([trial for trial in self.trials if trial.outcome] or self.trials)

    def sample(self, count: int) -> None:
        """In batches, so that a stop loses few."""
        while self._series.can_grow and (lacking := count - len(self._series.outcomes)):
            self._series.samples.draw({self._series: min(lacking, self._batch)})

    def judge(self, count: int | None = None) -> tuple[Verdict, str | None]:
        """On `count` samples, or as many as a verdict needs. The second value is its detail."""
        count = count or self._recorded
        if not count and self._gone.clean_samples() > _MOST_SAMPLES:
            count = _FOR_A_LOOK
        try:
            verdict = self._verdict(count)
        except STOPS as stop:
            self.stopped_by, rate = stop, self.rate
            if rate.failures and rate.value >= self._gone.was:
                return "fails", Message("Sampling ended early. ", stop_reason(stop))
            return verdict_on_stop(stop), stop_reason(stop)
        recorded = self._result.rate
        if verdict == "fixed" and recorded and recorded.samples and not recorded.failures:
            return "unclear", "The package's own samples never failed, so there is no fix to show."
        if verdict == "fixed":
            return verdict, f"It is shown to be rarer than {100 * self._gone.limit:.2g}%."
        if verdict in ("fails", "lowered"):
            return self._in_view_of_the_record(verdict)
        if verdict != "unclear":
            return verdict, None
        is_refused = any(trial.reply.error for trial in self.trials)
        return "error" if is_refused else "unclear", self.why_unclear()

    def _in_view_of_the_record(self, verdict: Verdict) -> tuple[Verdict, str | None]:
        """A recorded tool result stays as it was, even once the tool or its documents are fixed."""
        trace, fix = self.subject.trace, self._result.fix
        if not (cause := replayed_cause(self._result, trace, self._replayed)):
            return verdict, None
        sources = one_line("; ".join(dict.fromkeys(each.title() for each in cause)), 200)
        detail = (
            f"The cause is in recorded text ({sources}), which was sent as it was. To test a "
            "change to it, have your function fetch it again, and return the call with its result."
        )
        if fix and fix.patch and not fix.is_workaround:
            patched = apply_patch(fix.patch, trace, is_excerpt=True).trace
            if not all(holds(patched, each.text) for each in cause):
                return "unclear", f"This cannot show whether the fix was made. {detail}"
        return verdict, detail

    def _verdict(self, count: int | None) -> Verdict:
        series, was = self._series, self._gone.was
        if count:
            self.sample(count)
            gone = self._gone.is_shown_by(Counts(count - series.counts.misses, count))
        else:
            gone = bool(is_gone(series, self._gone))
        failures = series.counts.hits
        if not gone and failures and failures >= self.rate.unresolved:
            rarer = Band(was, was / 3)
            if count:
                is_rarer = rarer.evidence(series.counts) <= -math.log(_ODDS_OF_RARER)
            else:
                is_rarer = bool(stays_under(series, rarer, _ODDS_OF_RARER))
            self.good_rate = self._replays.good_rate(series)
            return "lowered" if is_rarer else "fails"
        good = self.good_rate = self._replays.good_rate(series)
        if not gone:
            return "unclear"
        self._replays.check_independence(series)
        if good and good.successes < self._result.least_good * len(series.outcomes):
            return (
                "not_good" if good.samples and good.value < self._result.least_good else "unclear"
            )
        return "fixed"

    def why_unclear(self) -> str:
        if unresolved := [trial for trial in self.trials if trial.outcome is None]:
            last = unresolved[-1].reply
            why = last.error or f"{last.summary()} (finish reason: {last.finish_reason})"
            trials = counted(len(unresolved), "trial")
            limit = about_the_limit(self.subject) if last.finish_reason == "length" else ""
            return Message(
                f"{trials} could not be judged, because of {why_unresolved(unresolved[-1])}. ",
                *((limit, " ") if limit else ()),
                f"The last: {one_line(why, 400)}",
            )
        if self.good_rate and self.good_rate.unresolved:
            return f"It could not be told of every reply whether {self.predicate.good} holds."
        return Message(
            f"It did not show in {counted(len(self.trials), 'sample')}, which could be luck. ",
            advice("A fix takes at least {trials}.", trials=self._gone.fewest_samples),
        )


def verdict_on_stop(stop: BaseException) -> Verdict:
    return "error" if isinstance(stop, EndpointError) else "unclear"
