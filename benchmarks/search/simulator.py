"""A stand-in model behind the real tree and predicates, with no server or process."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchmarks.search.cases import Model, Request, prompt_tokens
from mincontext_core.experiments.candidates import Candidates, said_in
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.engine import find_cause
from mincontext_core.search.found import Found
from mincontext_core.search.problem import FULL, Cut, Draw, Guess, Outcome, Said
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.reply import Reply, ToolCall
from mincontext_core.trace.trace import Trace


class Simulated(Candidates):
    repeats = has_judge = False

    def __init__(self, model: Model, request: Request, flags: Sequence[str], seed: int) -> None:
        """`flags` are those of the command line: --predicate, --good and --min-rate."""
        self._options = dict(zip(flags[::2], flags[1::2], strict=True))
        bad, good = (self._options.get(flag) for flag in ("--predicate", "--good"))
        self._good = parse_predicate(good) if good else None
        self._bad = parse_predicate(bad) if bad else parse_predicate(good).absence()
        predicate = self._bad.with_good(self._good) if self._good else self._bad
        super().__init__(Subject(Trace(api="openai-chat", request=request)), predicate)
        self._model, self._seed = model, seed
        self._replies: defaultdict[str, dict[int, Reply]] = defaultdict(dict)
        self.samples = self.tokens = self.waits = 0

    @property
    def prompts(self) -> float:
        """The prompt tokens so far, in units of the full context."""
        return self.tokens / prompt_tokens(self.request(FULL))

    def request(self, cut: Cut) -> Request:
        return self.valid(cut).prompt.request

    def find(self, one_sided: bool = False, observer: Any = None, **settings: Any) -> Found:
        if "--min-rate" in self._options:
            settings.setdefault("min_rate", float(self._options["--min-rate"]))
        return find_cause(self, SearchSettings(**settings), observer, one_sided=one_sided)

    def sample(self, draws: Sequence[Draw[Cut]]) -> list[list[Outcome]]:
        return [[self._bad.holds(reply) for reply in replies] for replies in self._draw(draws)]

    def sample_good(self, draws: Sequence[Draw[Cut]]) -> list[list[Outcome]]:
        return [list(map(self._is_good, replies)) for replies in self._draw(draws)]

    def said(self, cut: Cut) -> dict[int, Said]:
        replies = self._replies[self.key(cut)].items()
        return {index: said_in(reply, bool(self._bad.holds(reply))) for index, reply in replies}

    def guess(self) -> Guess:
        """It is paid for, and never helps: the stand-ins cannot read."""
        self.samples += 1
        self.tokens += self.size(FULL)
        self.waits += 1
        return Guess()

    def _is_good(self, reply: Reply) -> Outcome:
        return not self._bad.holds(reply) and (not self._good or self._good.holds(reply))

    def _draw(self, draws: Sequence[Draw[Cut]]) -> list[list[Reply]]:
        before, drawn = self.samples, []
        for draw in draws:
            key, indexes = self.key(draw.candidate), range(draw.start, draw.start + draw.count)
            for index in set(indexes).difference(self._replies[key]):
                request = self.request(draw.candidate)
                message = self._model.reply(request, random.Random(f"{self._seed}/{index}/{key}"))
                self._replies[key][index] = _reply(message)
                self.samples += 1
                self.tokens += prompt_tokens(request)
            drawn.append([self._replies[key][index] for index in indexes])
        self.waits += -((before - self.samples) // Connection.concurrency)
        return drawn


def _reply(message: Request) -> Reply:
    calls = [ToolCall(id=call["id"], **call["function"]) for call in message.get("tool_calls", ())]
    return Reply(text=message["content"] or "", tool_calls=calls, finish_reason="stop")
