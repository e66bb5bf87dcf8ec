"""Fresh samples of one package."""

from collections import Counter

from mincontext_core.apis.wires import is_greedy
from mincontext_core.artifacts.package import Package
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.doubts import about_the_limit, why_unresolved
from mincontext_core.experiments.subject import Subject
from mincontext_core.experiments.trials import Trial, Trials, wording
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.found import STOPS
from mincontext_core.search.problem import FRESH, Outcome
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.usecases.verification.replacements import Replacements
from mincontext_core.usecases.verification.standard import USUAL_SAMPLES, Standard

_BATCH = 10


class Rerun:
    def __init__(
        self, package: Package, ledger: Ledger, changes: Replacements, allow_script: bool
    ) -> None:
        result, connection = package.result, ledger.connection
        predicate = parse_predicate(package.predicate, allow_script=allow_script)
        if result.turns > 1 and "turns.json" not in package.files:
            raise InputError(f"{package.origin} replays several turns, but has no turns.json.")
        self.subject = Subject(
            changes.applied_to(package),
            api=connection.api,
            model=connection.model,
            turns=result.turns,
        )
        candidate = self.subject.candidate()
        assert candidate, "nothing was cut"
        self.candidate, self.standard = candidate, Standard.of(result)
        self.trials: list[Trial] = []
        self._good: list[Outcome] = []
        self.stopped_by: BaseException | None = None
        """The budget, outage or Ctrl-C that ended the sampling."""
        self._runner = Trials(ledger, self.subject.api, self.subject.model, predicate, result.turns)
        self.predicate = self._runner.predicate
        self._batch = max(_BATCH, connection.concurrency)

    def sample(self, count: int | None = None) -> None:
        """Draw `count` samples, or as many as a verdict needs."""
        try:
            if count:
                self._fill(count)
                return
            self._fill(5 if self._is_greedy else 0)
            if not (self._repeats and self.rate.failures):
                self._fill(USUAL_SAMPLES)
            while self._is_clean and len(self.trials) < self.standard.most_samples:
                self._fill(min(len(self.trials) + USUAL_SAMPLES, self.standard.most_samples))
        except STOPS as stop:
            self.stopped_by = stop

    @property
    def rate(self) -> Rate:
        return Rate.of((trial.outcome for trial in self.trials), repeats=self._repeats)

    @property
    def good_rate(self) -> GoodRate | None:
        return GoodRate.of(self._good, repeats=self._repeats) if self._good else None

    def telling_reply(self) -> str | None:
        failing = [trial for trial in self.trials if trial.outcome]
        said = Counter(one_line(trial.reply.summary(), 300) for trial in failing or self.trials)
        return said.most_common(1)[0][0] if said else None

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
        if None in self._good:
            return f"It could not be told of every reply whether {self.predicate.good} holds."
        return Message(
            f"It did not show in {counted(len(self.trials), 'sample')}, which could be luck. ",
            advice("A fix takes at least {trials}.", trials=self.standard.least_for_a_fix),
        )

    @property
    def _is_greedy(self) -> bool:
        return is_greedy(self.candidate.prompt.request)

    @property
    def _repeats(self) -> bool:
        said = [wording(trial.reply) for trial in self.trials]
        return self._is_greedy and len(said) > 1 and len(set(said)) == 1

    @property
    def _is_clean(self) -> bool:
        return all(trial.outcome is False for trial in self.trials)

    def _fill(self, total: int) -> None:
        """In batches, so that a stop loses few. The indexes are those that a cassette holds."""
        while (done := len(self.trials)) < total:
            indexes = range(FRESH + done, FRESH + min(done + self._batch, total))
            [drawn] = self._runner.run([(self.candidate, indexes)])
            drawn = [trial.as_proof_of_a_fix() for trial in drawn]
            self._good += self._runner.are_good(drawn) if self.predicate.good else []
            self.trials += drawn
