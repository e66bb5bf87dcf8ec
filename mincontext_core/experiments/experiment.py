"""A subject, a model and a predicate, as the problem that a search solves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

from mincontext_core.apis.wires import is_greedy
from mincontext_core.context.nodes import Node
from mincontext_core.experiments.subject import Candidate, Subject
from mincontext_core.experiments.trials import Trial, Trials, fills_the_limit, wording
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.problem import FULL, Cut, Draw, Outcome


def nodes(cut: Cut) -> frozenset[Node]:
    """A search hands back only the pieces that it was given."""
    return cast(frozenset[Node], cut)


class Candidates:
    """The part of a search problem that needs no model: the request and size of each cut."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.roots = subject, subject.tree.roots
        # Requests are large, so only the latest are kept. Their keys and sizes all are.
        self.candidate = lru_cache(maxsize=32)(lambda cut: subject.candidate(nodes(cut)))
        self._facts: dict[Cut, tuple[str | None, int]] = {}

    def key(self, cut: Cut) -> str | None:
        return self._facts_of(cut)[0]

    def size(self, cut: Cut) -> int:
        return self._facts_of(cut)[1]

    def valid(self, cut: Cut) -> Candidate:
        candidate = self.candidate(cut)
        assert candidate, "only cuts with a key are sampled or kept"
        return candidate

    def _facts_of(self, cut: Cut) -> tuple[str | None, int]:
        if cut not in self._facts:
            candidate = self.candidate(cut)
            self._facts[cut] = (candidate.key, candidate.tokens) if candidate else (None, 0)
        return self._facts[cut]


class Experiment(Candidates):
    def __init__(
        self, subject: Subject, ledger: Ledger, predicate: Predicate, *, needs_answers: bool = False
    ) -> None:
        """With `needs_answers`, a reply that is not whole is always unresolved, and no pass."""
        super().__init__(subject)
        self.ledger, self._needs_answers = ledger, needs_answers
        self.trials = Trials(ledger, subject.api, subject.model, predicate, subject.turns)
        self.cuts: dict[str, Cut] = {}
        """A cut for each candidate that was sampled, by key."""
        self.failing_text = ""
        self._is_greedy = is_greedy(subject.tree.request)
        self._repeated = self._differed = self._knows_the_ending = False

    @property
    def predicate(self) -> Predicate:
        """The one that was given, with what this experiment has settled about it."""
        return self.trials.predicate

    @property
    def repeats(self) -> bool:
        return self._is_greedy and self._repeated and not self._differed

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [[trial.outcome for trial in trials] for trials in self.run(draws)]

    def run(self, draws: Sequence[Draw]) -> list[list[Trial]]:
        if not self._knows_the_ending:
            self._allow_for_a_truncated_original(any(draw.cut == FULL for draw in draws))
        wanted = [(self.valid(d.cut), range(d.start, d.start + d.count)) for d in draws]
        for draw, (candidate, _) in zip(draws, wanted, strict=True):
            self.cuts.setdefault(candidate.key, draw.cut)
        drawn = self.trials.run(wanted)
        for draw, trials in zip(draws, drawn, strict=True):
            self._note(draw.cut, trials)
        if self._needs_answers:
            drawn = [[each.as_proof_of_a_fix() for each in some] for some in drawn]
        return drawn

    def trials_of(self, cut: Cut) -> list[Trial]:
        trials = self.trials.log.get(self.key(cut) or "", {})
        return [trials[index] for index in sorted(trials)]

    def _allow_for_a_truncated_original(self, is_sampled: bool) -> None:
        recorded = self.subject.trace.reply
        was_cut = recorded is not None and recorded.finish_reason == "length"
        if recorded is None or recorded.finish_reason is None:
            if not is_sampled:
                return
            # The gate starts with this very sample, so it costs nothing more.
            prompt = self.valid(FULL).prompt
            [[first]] = self.trials.sampler.draw([(prompt, range(1))])
            was_cut = fills_the_limit(first, prompt.request)
        self._knows_the_ending = True
        if was_cut:
            self.trials.predicate = replace(self.predicate, cut_replies_count=True)

    def _note(self, cut: Cut, trials: list[Trial]) -> None:
        if not self.failing_text:
            self.failing_text = next((t.reply.summary() for t in trials if t.outcome), "")
        if self._is_greedy and not self._differed:
            said = [wording(t.reply) for t in self.trials_of(cut) if t.outcome is not None]
            self._repeated |= len(said) > 1
            self._differed |= len(set(said)) > 1
