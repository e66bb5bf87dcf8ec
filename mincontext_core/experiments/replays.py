"""Whole requests as a source of samples, for testing whether a failure is gone."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from mincontext_core.apis.wires import WIRES, is_greedy
from mincontext_core.base.display import one_line
from mincontext_core.experiments.subject import Candidate, Subject
from mincontext_core.experiments.trials import Trial, Trials, wording
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.problem import Draw, Outcome
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.samples import Series

# Each has other words, so that neither a cache nor a judge at temperature 0 repeats the verdict.
_APPEALS = ("Read this carefully.\n\n", "Take your time over this.\n\n")


class Replays:
    repeats = False
    """No claim of a fix takes the shortcut for temperature 0."""

    def __init__(
        self,
        subject: Subject,
        predicate: Predicate,
        ledger: Ledger,
        after_each_batch: Callable[[], None] = lambda: None,
    ) -> None:
        self._subject, self._ledger, self._tell = subject, ledger, after_each_batch
        self._runner = Trials(ledger, subject.api, subject.model, predicate, subject.turns)
        self.predicate = self._runner.predicate
        self._trials: dict[tuple[str, int], Trial] = {}

    def key(self, candidate: Candidate, /) -> str:
        return candidate.key

    def sample(self, draws: Sequence[Draw[Candidate]]) -> list[list[Outcome]]:
        wanted = [(draw.candidate, _indexes(draw)) for draw in draws]
        for draw, trials in zip(draws, self._runner.run(wanted), strict=True):
            for trial in trials:
                judged = self._on_appeal(trial).as_proof_of_a_fix()
                self._trials[draw.candidate.key, trial.index] = judged
        self._tell()
        return [[trial.outcome for trial in self._drawn(draw)] for draw in draws]

    def sample_good(self, draws: Sequence[Draw[Candidate]]) -> list[list[Outcome]]:
        return [self._runner.are_good(self._drawn(draw)) for draw in draws]

    def trials(self, series: Series[Candidate]) -> list[Trial]:
        return self._drawn(Draw(series.candidate, series.start, len(series.outcomes)))

    def rate(self, series: Series[Candidate]) -> Rate:
        return Rate.of(series.outcomes, repeats=self._is_one_reply(series))

    def good_rate(self, series: Series[Candidate]) -> GoodRate | None:
        if not (self.predicate.good and series.outcomes):
            return None
        good = replace(series, event="good")
        return GoodRate.of(good.outcomes, repeats=self._is_one_reply(series))

    def check_independence(self, series: Series[Candidate]) -> None:
        """Raises EndpointError if a gateway's cache has answered, so that all samples are one.

        It takes the response to another request to tell that from a server with only one id.
        """
        gateway = getattr(self._runner.sampler.provider, "gateway", None)
        if gateway and gateway.suspects_a_cache:
            gateway.minds_greedy = True
            other = WIRES[self._subject.api].question(self._subject.model, "Reply with OK.")
            # The gateway may need the request's other fields.
            prompt = Prompt(series.candidate.prompt.request | other)
            self._runner.sampler.draw([(prompt, range(1))])

    def _drawn(self, draw: Draw[Candidate]) -> list[Trial]:
        return [self._trials[draw.candidate.key, index] for index in _indexes(draw)]

    def _is_one_reply(self, series: Series[Candidate]) -> bool:
        said = [wording(trial.reply) for trial in self.trials(series)]
        return is_greedy(series.candidate.prompt.request) and len(set(said)) == 1 < len(said)

    def _on_appeal(self, trial: Trial) -> Trial:
        """A judge errs too, so a verdict of bad stands only if two of three verdicts agree."""
        predicate = self.predicate
        if not (trial.outcome and predicate.asks_model) or self._ledger.connection.cassette:
            return trial
        ask = self._ledger.judge(self._subject.api, str(predicate.judge_model))
        replay = self._ledger.replayer(self._subject.model)

        def acquits(preamble: str) -> bool:
            verdict = predicate.holds(
                trial.reply, lambda text: ask(preamble + text), trial.context, replay
            )
            return verdict is False

        return replace(trial, outcome=False) if all(map(acquits, _APPEALS)) else trial


def usual_reply(trials: Sequence[Trial]) -> str | None:
    said = Counter(one_line(trial.reply.summary(), 300) for trial in trials)
    return said.most_common(1)[0][0] if said else None


def _indexes(draw: Draw[Candidate]) -> range:
    return range(draw.start, draw.start + draw.count)
