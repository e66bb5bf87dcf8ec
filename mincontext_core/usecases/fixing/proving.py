"""Whether a patch passes on one full request.

Screening only picks patches. A verdict rests on fresh samples, which are drawn side by side with
samples of the original, so that a model's recovery is not taken for a fix.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from mincontext_core.artifacts.fixing import Attempt, FixVerdict
from mincontext_core.artifacts.result import Result
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.candidates import said_in
from mincontext_core.experiments.doubts import doubts, why_unresolved
from mincontext_core.experiments.replays import Replays, usual_reply
from mincontext_core.experiments.subject import Candidate, Subject
from mincontext_core.experiments.trials import Trial
from mincontext_core.patches import apply_patch
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.comparisons import (
    DOUBT,
    GUESS,
    MAX_RATE,
    PATIENCE_AT_BASELINE,
    Attempts,
    Band,
    Gone,
    differs,
    estimate,
    exceeds,
    is_gone,
    reproduces,
    scale_odds,
    stays_under,
)
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.samples import Counts, Samples, Series
from mincontext_core.search.wording import is_like

_SCREEN = (6, 12)
_SHARE_OF_FIRST = 0.9
"""Of the error rate. The first patch that is judged is nearly always the only one."""
_FOR_PASSING_REPLIES, _FEWEST_PASSING, _SHARE_ALIKE = (8, 12, 18, 24), 3, 0.2
"""The samples in which the original's passing replies are sought, the fewest that show what they
are like, and the share of a patch's replies that must be like one of them."""
_NEARLY_ALWAYS = 0.92


class _SideBySide(Samples[Candidate]):
    """Each batch of fresh samples of a patch ends with a sample of the original."""

    def __init__(self, replays: Replays, original: Candidate) -> None:
        super().__init__(replays)
        self.original = self.series(original, fresh=True)
        self.at_first = 1
        """So many of the original come with the first batch."""
        self.before_last_batch = 0
        """The original's failures before the latest such batch."""

    def draw(self, counts: Mapping[Series[Candidate], int]) -> None:
        if any(series.fresh and series.key != self.original.key for series in counts):
            seen = self.original.counts
            self.before_last_batch = seen.hits
            counts = {**counts, self.original: max(self.at_first - seen.total, 1)}
        super().draw(counts)


class Proving:
    """`result` sets the standard. `subject` is its original, or another call with its cause."""

    def __init__(
        self,
        subject: Subject,
        result: Result,
        predicate: Predicate,
        ledger: Ledger,
        after_each_batch: Callable[[], None] = lambda: None,
        max_rate: float = MAX_RATE,
    ) -> None:
        self.subject, self._result, self._max_rate = subject, result, max_rate
        self._replays = Replays(subject, predicate, ledger, after_each_batch)
        self._samples = _SideBySide(self._replays, subject.full)
        self._samples.at_first = math.ceil(2 / self._usual_rate)
        self._original = self._samples.original
        self._candidates: dict[int, Candidate] = {}
        self._attempts = Attempts(_SHARE_OF_FIRST)
        self._spent = 0

    @property
    def before(self) -> Rate:
        return self._replays.rate(self._original)

    @property
    def good_before(self) -> GoodRate | None:
        return self._replays.good_rate(self._original)

    @property
    def gone(self) -> Gone:
        return Gone(self._usual_rate, self._max_rate)

    @property
    def _usual_rate(self) -> float:
        rates = self._result.original_rate, self._samples.original.rate
        return max(sum(r.failures for r in rates), 1) / max(sum(r.samples for r in rates), 1)

    def check_original(self, failures: int = 1) -> None:
        """Raises NotReproducedError if it no longer fails, since any patch would then pass."""
        original = self._original
        patience = max(PATIENCE_AT_BASELINE, math.ceil(5 / self._usual_rate))
        if reproduces(original, len(original.outcomes) + patience, failures):
            return
        trials = self._replays.trials(original)
        if not original.counts.total:
            why = (Message(" ", doubt) for doubt in doubts(trials, self.subject))
            raise EndpointError(Message("The original got no reply that could be judged.", *why))
        raise NotReproducedError(
            f"The original no longer fails ({self.before.counts}), so there is nothing to fix. "
            f"It said: {one_line(trials[-1].reply.summary(), 300)}"
        )

    def admit(self, attempt: Attempt) -> bool:
        """Apply its patch. False if that gives nothing new to sample."""
        subject = self.subject
        try:
            patched = apply_patch(attempt.patch, subject.trace)
            keeps_model = patched.trace.request.get("model") == subject.trace.request.get("model")
            model = subject.model if keeps_model else None
            changed = Subject(patched.trace, api=subject.api, model=model, turns=subject.turns)
        except InputError as error:
            return attempt.reject(str(error))
        attempt.changes, candidate = patched.changes, changed.full
        if patched.missed:
            return attempt.reject(" ".join(patched.warnings()))
        asked = (node.text.strip() for node in subject.tree.matching("question"))
        if not all(
            changed.tree.holding(text) or text in changed.question for text in asked if text
        ):
            return attempt.reject("It changes the question.")
        if any(other.key == candidate.key for other in self._candidates.values()):
            return attempt.reject("It gives the same request as another.")
        self._candidates[id(attempt)] = candidate
        return True

    def screen(self, attempts: Sequence[Attempt], fresh: bool = False) -> None:
        """Side by side, on so few samples that the original would fail about three times.

        With `fresh`, they count towards the verdict too, so they must not choose among patches.
        """
        rate = self._usual_rate
        count = min(max(math.ceil(3 / rate), _SCREEN[0]), _SCREEN[1])
        allowed = max(1, int(count * rate / 3))
        going = {self._series(attempt, fresh): attempt for attempt in attempts}
        for batch in [count] if fresh else [count // 2, count - count // 2]:
            self._samples.draw(dict.fromkeys(going, batch))
            for series, attempt in going.items():
                self._record(attempt, series)
                is_rare = len(series.outcomes) - series.counts.misses <= allowed
                attempt.verdict = "promising" if is_rare else self._why_not(attempt, series)
            going = {series: each for series, each in going.items() if each.verdict == "promising"}
        for attempt in going.values():
            if attempt.good and attempt.good.value < self._result.least_good / 2:
                attempt.verdict = "not_good"

    def was_unlucky(self, attempt: Attempt) -> bool:
        """Screening may reject a fix on two failures. It goes on until luck is ruled out."""
        if attempt.verdict not in ("lowers", "persists"):
            return False
        series = self._series(attempt, fresh=False)
        is_rare = stays_under(series, Band(min(self._usual_rate, 0.9), self.gone.limit / 2), DOUBT)
        self._record(attempt, series)
        return bool(is_rare)

    def judge(self, attempt: Attempt) -> None:
        series, attempt.verdict = self._series(attempt, fresh=True), "unclear"
        try:
            gone = is_gone(series, self.gone, self._attempts.odds(series), self._spent)
        finally:
            self._spent += len(series.outcomes)
            if series.outcomes:
                self._record(attempt, series)
                attempt.is_judged = True
        if gone is None and not series.rate.unresolved:
            attempt.detail = f"The samples do not show that it fails under {self.gone.limit:.0%}."
        elif not gone:
            attempt.verdict = self._why_not(attempt, series)
        else:
            self.check_original(self._samples.before_last_batch + 1)
            self._replays.check_independence(series)
            if self._original_fails_more_than(series):
                attempt.verdict = self._how_good(attempt, series)
            else:
                attempt.detail = "The original, sampled beside it, fails hardly more often."
            self._record(attempt, series)

    def _original_fails_more_than(self, gone: Series[Candidate]) -> bool:
        """A frequent failure is over the limit after a few samples. A rare one takes pairs.

        The two tests share one error rate.
        """
        rate, limit = self._result.original_rate, self.gone.limit
        usual = max(estimate(Counts(rate.failures, rate.samples)), scale_odds(limit, 2))
        # It is not given up on a few passes, since the pairs would take more samples than it does.
        is_over = exceeds(self._original, Band(usual, limit), 2 * DOUBT, DOUBT**2, _SCREEN[1])
        return is_over or differs(self._original, gone, 2 * DOUBT)

    def _how_good(self, attempt: Attempt, series: Series[Candidate]) -> FixVerdict:
        if good := self._replays.good_rate(series):
            is_good = good.successes >= self._result.least_good * len(series.outcomes)
            return "holds" if is_good else "not_good"
        trials = self._replays.trials(series)
        passing = self._passing_trials_of_the_original()
        known = [said_in(trial.reply, False) for trial in passing]
        alike = sum(is_like(said_in(trial.reply, False), known) for trial in trials)
        if len(known) >= _FEWEST_PASSING and alike < _SHARE_ALIKE * len(trials):
            attempt.detail = (
                f"It now says: {usual_reply(trials)} That is unlike what the original says when it "
                f"does not fail: {usual_reply(passing)}"
            )
            return "not_good"
        attempt.replies = [
            trial.reply.model_copy(update={"usage": None})
            for trial in trials
            if trial.outcome is False
        ]
        return "unconfirmed"

    def _passing_trials_of_the_original(self) -> list[Trial]:
        """An original that nearly always fails has too few to be worth seeking."""
        for total in _FOR_PASSING_REPLIES:
            if self._original.counts.misses >= _FEWEST_PASSING:
                break
            self._original.fill(total)
            if self._usual_rate > _NEARLY_ALWAYS:
                break
        return [each for each in self._replays.trials(self._original) if each.outcome is False]

    def _why_not(self, attempt: Attempt, series: Series[Candidate]) -> FixVerdict:
        if series.rate.unresolved > series.counts.hits:
            last = next(t for t in reversed(self._replays.trials(series)) if t.outcome is None)
            attempt.detail = f"Replies could not be judged, because of {why_unresolved(last)}."
            return "unclear"
        rate = min(self._usual_rate, 0.9)
        is_rarer = Band(rate, rate / 3).evidence(series.counts) <= -math.log(GUESS)
        return "lowers" if is_rarer else "persists"

    def _series(self, attempt: Attempt, fresh: bool) -> Series[Candidate]:
        return self._samples.series(self._candidates[id(attempt)], fresh=fresh)

    def _record(self, attempt: Attempt, series: Series[Candidate]) -> None:
        attempt.rate = self._replays.rate(series)
        attempt.reply = usual_reply(self._replays.trials(series))
        attempt.good = self._replays.good_rate(series)
