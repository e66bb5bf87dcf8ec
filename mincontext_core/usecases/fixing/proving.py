"""Whether a patch holds on one full request.

Screening only picks patches. A verdict of `holds` rests on fresh samples, in a sequential
probability ratio test (Wald, 1945) of a rate that is gone against one that is not.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mincontext_core.apis.wires import is_greedy
from mincontext_core.artifacts.fixing import Attempt, FixVerdict
from mincontext_core.artifacts.result import Result
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.doubts import doubts, why_unresolved
from mincontext_core.experiments.subject import Candidate, Subject
from mincontext_core.experiments.trials import Trial, Trials, wording
from mincontext_core.patches import apply_patch
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.comparisons import Band, evidence_of_difference
from mincontext_core.search.problem import FRESH, Outcome
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.samples import Counts
from mincontext_core.usecases.verification.standard import Standard

_ALPHA = 0.05
"""The chance that any patch of a run holds although it fails at the rate that is not gone."""
_NOT_GONE, _GONE_SHARE = 0.15, 1 / 6
_GIVE_UP = math.log(50)
_BATCH, _MOST_BEFORE = 8, 40
_FAILURES_BEFORE = 3
_SCREEN = (6, 12)


@dataclass
class _Samples:
    candidate: Candidate
    start: int
    trials: list[Trial] = field(default_factory=list)
    good: list[Outcome] = field(default_factory=list)

    @property
    def not_clean(self) -> int:
        """A reply that could not be judged shows no fix, so it counts like a failure."""
        return sum(trial.outcome is not False for trial in self.trials)

    @property
    def repeats(self) -> bool:
        said = {wording(trial.reply) for trial in self.trials}
        return is_greedy(self.candidate.prompt.request) and len(said) == 1 < len(self.trials)

    @property
    def rate(self) -> Rate:
        return Rate.of([trial.outcome for trial in self.trials], repeats=self.repeats)

    @property
    def good_rate(self) -> GoodRate | None:
        return GoodRate.of(self.good, repeats=self.repeats) if self.good else None


class Proving:
    """`result` sets the standard. `subject` is its original, or another call with its cause."""

    def __init__(
        self,
        subject: Subject,
        result: Result,
        predicate: Predicate,
        ledger: Ledger,
        after_each_batch: Callable[[], None] = lambda: None,
    ) -> None:
        self.subject, self._result, self._tell = subject, result, after_each_batch
        self._trials = Trials(ledger, subject.api, subject.model, predicate, subject.turns)
        self._least_good = Standard.of(result).least_good if predicate.good else None
        full = subject.candidate()
        assert full, "nothing was cut"
        self._before = _Samples(full, FRESH)
        self._candidates: dict[int, Candidate] = {}
        self._judged = 0

    @property
    def before(self) -> tuple[Rate, GoodRate | None]:
        """The rates of the bad and of the good reply without a patch."""
        return self._before.rate, self._before.good_rate

    @property
    def not_gone(self) -> float:
        """The lowest rate at which a patch must not hold."""
        return min(_NOT_GONE, self._usual_rate / 2)

    @property
    def _usual_rate(self) -> float:
        rates = self._result.original_rate, self._before.rate
        return max(sum(r.failures for r in rates), 1) / max(sum(r.samples for r in rates), 1)

    def measure_before(self) -> None:
        """Raises NotReproducedError if it no longer fails, since any patch would then hold."""
        before, most = self._before, max(_MOST_BEFORE, math.ceil(5 / self._usual_rate))
        while before.rate.failures < _FAILURES_BEFORE and len(before.trials) < most:
            self._draw([(before, _BATCH)])
            if before.rate.samples and not before.rate.interval:
                break
        if not before.rate.samples:
            why = (Message(" ", doubt) for doubt in doubts(before.trials, self.subject))
            raise EndpointError(Message("The original got no reply that could be judged.", *why))
        if not before.rate.failures:
            said = one_line(before.trials[-1].reply.summary(), 300)
            raise NotReproducedError(
                f"The original failed in {before.rate}, so there is nothing to fix. It said: {said}"
            )

    def admit(self, attempt: Attempt) -> bool:
        """Apply its patch. False if that gives nothing new to sample."""
        subject = self.subject
        try:
            patched = apply_patch(attempt.patch, subject.trace)
            changed = Subject(
                patched.trace, api=subject.api, model=subject.model, turns=subject.turns
            )
        except InputError as error:
            return _turn_away(attempt, str(error))
        attempt.changes, candidate = patched.changes, changed.candidate()
        if patched.missed:
            return _turn_away(attempt, " ".join(patched.warnings()))
        asked = (node.text.strip() for node in subject.tree.matching("question"))
        if not all(
            changed.tree.holding(text) or text in changed.question for text in asked if text
        ):
            return _turn_away(attempt, "It changes the question.")
        assert candidate, "nothing was cut"
        if any(other.key == candidate.key for other in self._candidates.values()):
            return _turn_away(attempt, "It gives the same request as another.")
        self._candidates[id(attempt)] = candidate
        return True

    def screen(self, attempts: Sequence[Attempt]) -> None:
        """Side by side, on so few samples that the original would fail about three times."""
        rate = self._usual_rate
        count = min(max(math.ceil(3 / rate), _SCREEN[0]), _SCREEN[1])
        allowed = max(1, int(count * rate / 3))
        going = [(each, _Samples(self._candidates[id(each)], 0)) for each in attempts]
        for step in (count // 2, count - count // 2):
            self._draw([(samples, step) for _, samples in going])
            for attempt, samples in going:
                _record(attempt, samples)
                is_rare = samples.not_clean <= allowed
                attempt.verdict = "promising" if is_rare else self._why_not(attempt, samples)
            going = [pair for pair in going if pair[0].verdict == "promising"]
        for attempt, samples in going:
            if not self._is_good(samples, leniency=0.5):
                attempt.verdict = "not_good"

    def judge(self, attempt: Attempt) -> None:
        """The nth patch that is judged gets 1/(n(n+1)) of the error. These shares add up to 1."""
        self._judged += 1
        needed = math.log(self._judged * (self._judged + 1) / _ALPHA)
        rates = Band(high=self.not_gone, low=self.not_gone * _GONE_SHARE)
        most = 4 * math.ceil(needed / -rates.per_miss)
        samples = _Samples(self._candidates[id(attempt)], FRESH)
        attempt.verdict, evidence = "unclear", 0.0
        while -_GIVE_UP < evidence < needed:
            lacking = math.ceil((needed - evidence) / -rates.per_miss)
            if len(samples.trials) + lacking > most:
                break
            self._draw([(samples, lacking if samples.trials else _BATCH)])
            _record(attempt, samples)
            attempt.is_judged, failures = True, samples.not_clean
            evidence = -rates.evidence(Counts(failures, len(samples.trials)))
            if not (failures or samples.rate.interval or self._before.rate.interval):
                evidence = needed  # Replies repeat, so further ones would show nothing new.
        if evidence >= needed:
            attempt.verdict = "holds" if self._is_good(samples) else "not_good"
        elif evidence <= -_GIVE_UP:
            attempt.verdict = self._why_not(attempt, samples)
        else:
            attempt.detail = f"The samples do not show that it fails under {self.not_gone:.0%}."

    def _why_not(self, attempt: Attempt, samples: _Samples) -> FixVerdict:
        rate, before = samples.rate, self._before.rate
        if rate.unresolved > rate.failures:
            last = next(trial for trial in reversed(samples.trials) if trial.outcome is None)
            attempt.detail = f"Replies could not be judged, because of {why_unresolved(last)}."
            return "unclear"
        tallies = (Counts(each.failures, each.samples) for each in (before, rate))
        return "lowers" if evidence_of_difference(*tallies) > 0 else "persists"

    def _is_good(self, samples: _Samples, leniency: float = 1) -> bool:
        least = self._least_good
        return least is None or samples.good.count(True) >= leniency * least * len(samples.good)

    def _draw(self, wanted: Sequence[tuple[_Samples, int]]) -> None:
        firsts = [samples.start + len(samples.trials) for samples, _ in wanted]
        draws = [(s.candidate, range(i, i + n)) for (s, n), i in zip(wanted, firsts, strict=True)]
        for (samples, _), drawn in zip(wanted, self._trials.run(draws), strict=True):
            whole = [trial.as_proof_of_a_fix() for trial in drawn]
            samples.good += self._trials.are_good(whole) if self._least_good else []
            samples.trials += whole
        self._tell()


def _turn_away(attempt: Attempt, why: str) -> bool:
    attempt.verdict, attempt.detail = "turned_away", why
    return False


def _record(attempt: Attempt, samples: _Samples) -> None:
    said = Counter(one_line(trial.reply.summary(), 300) for trial in samples.trials)
    attempt.rate, attempt.good = samples.rate, samples.good_rate
    attempt.reply = said.most_common(1)[0][0]
