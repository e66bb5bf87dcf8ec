"""An experiment that also knows the good reply, as the problem of finding a pair."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import cast

from mincontext_core.apis.conversion import convert
from mincontext_core.apis.wires import COMPATIBLE
from mincontext_core.base.errors import InputError
from mincontext_core.context.nodes import Node
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.subject import Subject
from mincontext_core.experiments.trials import Trial
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.checks import reply_text
from mincontext_core.predicates.quoting import contradicted
from mincontext_core.predicates.sought import Sought, sought_by
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.pair.problem import Lesson, Said
from mincontext_core.search.problem import FRESH, FULL, Cut, Draw, Outcome, Piece


class PairExperiment(Experiment):
    def __init__(
        self,
        subject: Subject,
        ledger: Ledger,
        predicate: Predicate,
        on_learning: Callable[[Predicate], None] = lambda good: None,
    ) -> None:
        super().__init__(subject, ledger, predicate)
        self.question, self._on_learning = subject.question, on_learning

    @property
    def knows_good(self) -> bool:
        return self.predicate.good is not None

    def sample_good(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [self.trials.are_good(trials) for trials in self.run(draws)]

    def good_trials(self, cut: Cut) -> list[Trial]:
        """Among the fresh ones, which have all been judged."""
        trials = [trial for trial in self.trials_of(cut) if trial.index >= FRESH]
        return [one for one, good in zip(trials, self.trials.are_good(trials), strict=True) if good]

    def said(self, cut: Cut) -> Sequence[Said]:
        return [
            Said(
                reply_text(trial.reply.model_dump()),
                [call.name for call in trial.reply.tool_calls],
                trial.outcome,
            )
            for trial in self.trials_of(cut)
            if trial.outcome is not None
        ]

    def adopt(self, lesson: Lesson) -> None:
        test = {"tool_called": lesson.value}
        # A name is seldom a part of another word, and a script without spaces has no word ends.
        if lesson.kind == "word" and re.fullmatch("[A-Z][a-z]{4,}|[^\0-\u0dff]+", lesson.value):
            test = {"contains": lesson.value}
        elif lesson.kind == "word":
            test = {"regex": rf"(?i)\b{re.escape(lesson.value)}\b"}
        good = parse_predicate(test)
        self.trials.predicate = self.predicate.with_good(good, learned=True)
        self._on_learning(good)

    def hinted(self) -> Sequence[Piece]:
        if (good := self.predicate.good) is None:
            return []
        sought, tree = sought_by(good), self.subject.tree
        holders = [node for pattern in sought.patterns for node in tree.satisfying(pattern)]
        return [*self._tools(lambda name: name in sought.tools), *tree.reachable(holders)]

    def quoted(self) -> Sequence[Piece]:
        return self._quoted

    @cached_property
    def _quoted(self) -> list[Node]:
        judge = self.ledger.connection.judge_model or self.predicate.judge_model
        bad = next((trial.reply for trial in self.trials_of(FULL) if trial.outcome), None)
        if not judge or not bad:
            return []
        tree, ask = self.subject.tree, self.ledger.judge(self.subject.api, judge)
        context = [unit.text for unit in tree.entries]
        quotes = contradicted(context, bad, str(self.predicate), ask)
        return tree.reachable(node for quote in quotes for node in tree.spanning(quote))

    def rivals(self) -> Sequence[Piece]:
        if not self._bad.tools:
            return []
        with suppress(InputError):
            request, _ = convert(self.valid(FULL).prompt.request, self.subject.api, COMPATIBLE)
            if request.get("tool_choice") == "required":
                return self._tools(lambda name: name not in self._bad.tools)
        return []

    def is_bad_tool(self, piece: Piece) -> bool:
        return piece in self._tools(lambda name: name in self._bad.tools)

    def copies(self, piece: Piece) -> Sequence[Piece]:
        return self.subject.tree.copies(cast(Node, piece))

    @cached_property
    def _bad(self) -> Sought:
        return sought_by(self.predicate)

    def _tools(self, chosen: Callable[[str], bool]) -> list[Node]:
        tools = [root for root in self.subject.tree.roots if root.kind == "tool_schema"]
        return [tool for tool in tools if tool.unit and chosen(tool.unit.name)]
