"""Trials: a candidate is sent, through all its turns, and the predicate judges what comes back."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Api
from mincontext_core.experiments.subject import Candidate
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.pool import run_jobs
from mincontext_core.sampling.sampler import NO_ANSWER, Sample
from mincontext_core.sampling.sender import Prompt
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

    def as_proof_of_a_fix(self, predicate: Predicate) -> Self:
        """Unresolved if it lacks the failure only because the model never got to answer."""
        is_unanswered = self.outcome is False and predicate.is_no_answer(self.reply)
        return replace(self, outcome=None) if is_unanswered else self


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
        self._api, self._turns, self._concurrency = api, turns, ledger.connection.concurrency
        self._outcomes: dict[str, Outcome] = {}
        self._ask = None
        if predicate.asks_model:
            judge = ledger.connection.judge_model or predicate.judge_model or model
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
        self._judge(replies)
        for (candidate, index, _), reply in zip(new, replies, strict=True):
            request_hash = candidate.prompt.hash
            sample = self.sampler.samples[request_hash][index]
            trial = Trial(request_hash, index, reply, self._outcomes[wording(reply)], sample)
            self.log[candidate.key][index] = trial
        return [[self.log[each.key][index] for index in indexes] for each, indexes in wanted]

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

    def _judge(self, replies: Sequence[Reply]) -> None:
        """Each distinct reply is judged once."""
        distinct = {wording(reply): reply for reply in replies}
        unjudged = [key for key in distinct if key not in self._outcomes]

        def judge(key: str, stopping: threading.Event) -> list[str]:
            reply = distinct[key]
            lost = (reply.error or "").startswith(NO_ANSWER)
            self._outcomes[key] = None if lost else self.predicate.holds(reply, self._ask)
            return []

        # A user's script need not be safe to run in threads.
        run_jobs(unjudged, judge, 1 if self.predicate.runs_code else self._concurrency)
