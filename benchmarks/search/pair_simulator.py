"""A case as the problem of finding a pair, with no server or process."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from benchmarks.search.cases import FAILURE, SUCCESS, Case
from benchmarks.search.pair_cases import BAD, GOOD, NEITHER, PairCase, Rates
from benchmarks.search.simulator import Simulated
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.found import Found
from mincontext_core.search.pair.finding import Pair
from mincontext_core.search.pair.problem import Lesson, Said
from mincontext_core.search.pair.search import PairSearch
from mincontext_core.search.problem import Cut, Draw, Outcome, Piece
from mincontext_core.search.settings import SearchSettings


class SimulatedPair(Simulated):
    """A tool whose description is cut is still offered, as in a real request."""

    def __init__(self, case: Case | PairCase, seed: int) -> None:
        super().__init__(case, seed)
        self.question = case.context.question
        units = zip(self.roots, case.context.units, strict=True)
        self._tools = {root: unit.name for root, unit in units if unit.kind == "tool_schema"}
        for tool in self._tools:
            tool.has_frame = True
        self._calls = getattr(case, "tools", None)
        self._bad_is_given = isinstance(case, Case) or "--predicate" in case.flags
        self.lesson = Lesson("word", "Friday") if "--good" in case.flags else None

    @property
    def knows_good(self) -> bool:
        return self.lesson is not None

    def _kept(self, cut: Cut) -> frozenset[str]:
        offered = {f'"{name}"' for tool, name in self._tools.items() if tool not in cut}
        return super()._kept(cut) | offered

    def true_rates(self, cut: Cut) -> Rates:
        rates = self.case.rule(self.kept(cut).__contains__)
        return rates if isinstance(rates, tuple) else (rates, 1 - rates)

    def true_rate(self, cut: Cut) -> float:
        bad, good = self.true_rates(cut)
        return bad if self._bad_is_given else 1 - good

    def _said(self, cut: Cut, luck: float) -> Said:
        bad, good = self.true_rates(cut)
        kind = 0 if luck < bad else 1 if luck < bad + good else 2
        is_bad = kind == 0 if self._bad_is_given else kind != 1
        if isinstance(self.case, Case):
            return Said(FAILURE if is_bad else SUCCESS, [], is_bad)
        if self._calls and kind < 2:
            return Said("", [self._calls[kind]], is_bad)
        return Said(random.Random(luck).choice((BAD, GOOD, NEITHER)[kind]), [], is_bad)

    def _replies(self, draws: Sequence[Draw]) -> list[list[Said]]:
        before = self.samples
        replies = [[self._said(draw.cut, luck) for luck in self.luck(draw)] for draw in draws]
        self.waits += -((before - self.samples) // Connection.concurrency)
        return replies

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [[said.is_bad for said in replies] for replies in self._replies(draws)]

    def sample_good(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [list(map(self._is_good, replies)) for replies in self._replies(draws)]

    def _is_good(self, said: Said) -> bool:
        if said.is_bad or self.lesson is None:
            return not said.is_bad
        return self.lesson.value in (said.tools if self.lesson.kind == "tool" else said.text)

    def said(self, cut: Cut) -> Sequence[Said]:
        return [self._said(cut, luck) for luck in self._luck[self.key(cut)].values()]

    def adopt(self, lesson: Lesson) -> None:
        self.lesson = lesson

    def hinted(self) -> Sequence[Piece]:
        return [tool for tool, name in self._tools.items() if Lesson("tool", name) == self.lesson]

    def is_bad_tool(self, piece: Piece) -> bool:
        return bool(self._calls) and self._tools.get(piece) == self._calls[0]

    def find(self, **settings: Any) -> tuple[Found, Pair]:
        if "--min-rate" in self.case.flags:
            settings.setdefault("min_rate", float(self.case.flags[1]))
        return PairSearch(self, SearchSettings(**settings)).finish()

    def fault(self, found: Found, pair: Pair) -> str | None:
        """What `pairs.py` would hold against a result."""
        case = self.case
        if pair.diagnosis != case.diagnosis:
            return f"diagnosis {pair.diagnosis}"
        if pair.diagnosis == "missing":
            return None
        if pair.passing is None:
            return "no passing side"
        failing, passing = self.kept(found.cut), self.kept(pair.passing)
        if not failing >= set(case.support):
            return "the failing side lacks its support"
        if self.true_rates(found.cut)[0] < self.true_rates(Cut())[0] / 2:
            return "degraded"
        if self.true_rates(pair.passing)[1] < 0.7 or not passing <= failing:
            return "the passing side is not good"
        if pair.diagnosis == "cause" and not (failing - passing) & set(case.causes):
            return "the difference holds no cause"
        return None
