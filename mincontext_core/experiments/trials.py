"""Trials: a candidate is sent, through all its turns, and the predicate judges what comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from mincontext_core.apis.tokens import reply_limit
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Api, Json
from mincontext_core.experiments.subject import Candidate
from mincontext_core.predicates import Predicate
from mincontext_core.predicates.checks import answer_in, is_complete, is_empty
from mincontext_core.sampling.pool import run_each
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.sampler import NO_ANSWER, Sample
from mincontext_core.sampling.session import Ledger
from mincontext_core.sampling.turns import Trajectory
from mincontext_core.search.problem import Outcome
from mincontext_core.trace.reply import Reply


@dataclass(frozen=True)
class Trial:
    request_hash: str
    index: int
    reply: Reply
    outcome: Outcome
    first_sample: Sample
    context: Json | None = None
    """The request, where the predicate reads it."""

    def as_proof_of_a_fix(self) -> Self:
        """Unresolved if it lacks the failure, but the rest of the reply was never seen."""
        is_partial = self.outcome is False and not is_complete(self.reply.model_dump())
        return replace(self, outcome=None) if is_partial else self


def fills_the_limit(reply: Reply, request: Json) -> bool:
    """Whether the request's own token limit cut the answer, rather than thinking or the server.

    The application then gets no more of it either. A token has at least one byte.
    """
    answer = answer_in(reply.text) + "".join(c.name + c.arguments for c in reply.tool_calls)
    limit = reply_limit(request) or math.inf
    return reply.finish_reason == "length" and len(to_bytes(answer)) >= limit


def wording(reply: Reply) -> str:
    """Equal for replies that say the same, whatever their ids and usage."""
    return digest([reply.summary(), reply.text, reply.finish_reason, bool(reply.error)])


class Trials:
    def __init__(
        self, ledger: Ledger, api: Api, model: str, predicate: Predicate, turns: int = 1
    ) -> None:
        if not model and not ledger.connection.cassette:
            raise InputError(advice("The trace does not name a model. Pass {model}."))
        self.predicate, self.sampler = predicate, ledger.sampler(api, predicate)
        self.log: dict[str, dict[int, Trial]] = {}
        """Every trial, by candidate key and repeat index."""
        self.must_call = False
        """Whether the request forces a tool call, so that a reply without one is not finished."""
        self._api, self._turns, self._concurrency = api, turns, ledger.connection.concurrency
        self._outcomes: dict[tuple[str, str, str], Outcome] = {}
        self._ask, self._replay = None, ledger.replayer(model)
        if predicate.asks_model:
            judge = ledger.judge_model(predicate) or model
            self.predicate = replace(predicate, judge_model=judge)
            self._ask = ledger.judge(api, judge)

    def run(self, wanted: Sequence[tuple[Candidate, range]]) -> list[list[Trial]]:
        first = self.sampler.draw([(candidate.prompt, indexes) for candidate, indexes in wanted])
        new = [
            (candidate, index, reply)
            for (candidate, indexes), replies in zip(wanted, first, strict=True)
            for index, reply in zip(indexes, replies, strict=True)
            if index not in self.log.setdefault(candidate.key, {})
        ]
        replies = self._play_on(new) if self._turns > 1 else [reply for _, _, reply in new]
        unjudged = []
        for (candidate, index, _), reply in zip(new, replies, strict=True):
            prompt = candidate.prompt
            sample = self.sampler.samples[prompt.hash][index]
            context = prompt.request if self.predicate.sees_context else None
            unjudged.append(Trial(prompt.hash, index, reply, None, sample, context))
        outcomes = self._judge(self.predicate, unjudged)
        for (candidate, index, _), trial, outcome in zip(new, unjudged, outcomes, strict=True):
            if outcome is False and not self._shows_absence(trial.reply, candidate):
                outcome = None
            self.log[candidate.key][index] = replace(trial, outcome=outcome)
        return [[self.log[each.key][index] for index in indexes] for each, indexes in wanted]

    def are_good(self, trials: Sequence[Trial]) -> list[Outcome]:
        """A good reply is not bad, and meets the good predicate if there is one."""
        passing = [trial for trial in trials if trial.outcome is False]
        good = self.predicate.good
        # What these lack counts as lacking: they would be unresolved if it did not.
        met = self._judge(replace(good, cut_replies_count=True), passing) if good else None
        verdicts = iter(met or [True] * len(passing))
        if_not_passing: dict[Outcome, Outcome] = {True: False, None: None}
        return [next(verdicts) if t.outcome is False else if_not_passing[t.outcome] for t in trials]

    def was_good(self, trial: Trial) -> Outcome:
        """Of a trial that is not bad. None if it was never put to the good predicate."""
        good = self.predicate.good
        if good is None:
            return None
        return self._outcomes.get(_keys(replace(good, cut_replies_count=True), [trial])[0])

    def all(self) -> list[Trial]:
        return [trial for log in self.log.values() for trial in log.values()]

    def _shows_absence(self, reply: Reply, candidate: Candidate) -> bool:
        """A search may count a reply that is cut where the application's own replies are."""
        fields = reply.model_dump()
        if self.must_call and not reply.tool_calls:
            return is_complete(fields)
        like_the_original = self.predicate.cut_replies_count and reply.finish_reason == "length"
        return (
            is_complete(fields)
            or (like_the_original and not is_empty(fields))
            or fills_the_limit(reply, candidate.prompt.request)
        )

    def _play_on(self, started: Sequence[tuple[Candidate, int, Reply]]) -> list[Reply]:
        """All trajectories advance a turn at a time, so that their calls run side by side."""
        runs = []
        for candidate, index, reply in started:
            run = Trajectory(
                self._api, candidate.prompt.request, list(candidate.results), self._turns
            )
            run.advance(reply.model_dump())
            runs.append((run, range(index, index + 1)))
        while going := [(run, Prompt(run.request), index) for run, index in runs if run.request]:
            replies = self.sampler.draw([(prompt, index) for _, prompt, index in going])
            for (run, _, _), [reply] in zip(going, replies, strict=True):
                run.advance(reply.model_dump())
        return [Reply.model_validate(run.reply) for run, _ in runs]

    def _judge(self, predicate: Predicate, trials: Sequence[Trial]) -> list[Outcome]:
        """Each distinct reply is judged once."""
        keys = _keys(predicate, trials)
        distinct = dict(zip(keys, trials, strict=True))

        def judge(key: tuple[str, str, str]) -> None:
            reply, context = distinct[key].reply, distinct[key].context
            lost = reply.finish_reason == NO_ANSWER
            self._outcomes[key] = (
                None if lost else predicate.holds(reply, self._ask, context, self._replay)
            )

        unjudged = [key for key in distinct if key not in self._outcomes]
        # A user's script need not be safe to run in threads.
        run_each(unjudged, judge, 1 if predicate.runs_code else self._concurrency)
        return [self._outcomes[key] for key in keys]


def _keys(predicate: Predicate, trials: Sequence[Trial]) -> list[tuple[str, str, str]]:
    test = digest([predicate.file().test, predicate.cut_replies_count])
    return [(test, wording(t.reply), t.request_hash if t.context else "") for t in trials]
