"""A case as a search problem, with no server or process: thousands of runs a minute."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from benchmarks.search.cases import Case, Request, prompt_tokens
from mincontext_core.search.driver import search
from mincontext_core.search.found import Found
from mincontext_core.search.planted import Planted
from mincontext_core.search.problem import Cut, Draw, Outcome
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.tree import smallest_left


@dataclass(eq=False)
class Node:
    id: str
    kind: str
    text: str
    weight: int
    children: Sequence[Node] = ()
    has_frame: bool = False

    def parts(self) -> Sequence[Node]:
        return self.children


def node(name: str, kind: str, content: str | Sequence[str] | Sequence[Sequence[str]]) -> Node:
    """A tree from nested lists of texts. Like the real one, it skips chains of single children."""
    if isinstance(content, str):
        return Node(name, kind, content, len(content) // 4 + 1)
    parts = [node(f"{name}.{index}", kind, part) for index, part in enumerate(content)]
    if len(parts) == 1:
        return parts[0]
    text = " ".join(part.text for part in parts)
    return Node(name, kind, text, sum(part.weight for part in parts), parts)


class Simulated(Planted):
    def __init__(self, case: Case, seed: int) -> None:
        roots = [node(unit.name, unit.kind, unit.paragraphs) for unit in case.context.units]
        super().__init__(roots, self.true_rate, seed, sizes=(0, 0))
        self.case = case
        self.waits = 0
        self.kept = cache(self._kept)
        self._rendered: dict[Cut, int] = {}

    def _kept(self, cut: Cut) -> frozenset[str]:
        return frozenset(
            piece.text for piece in smallest_left(self.roots, cut) if not piece.parts()
        )

    def request(self, cut: Cut) -> Request:
        return self.case.context.render(self.kept(cut))

    def true_rate(self, cut: Cut) -> float:
        return self.case.rule(self.kept(cut).__contains__)

    def key(self, cut: Cut) -> Hashable | None:
        return self.kept(cut)

    def size(self, cut: Cut) -> int:
        if cut not in self._rendered:
            self._rendered[cut] = prompt_tokens(self.request(cut))
        return self._rendered[cut]

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        self.waits += 1
        return super().sample(draws)

    def search(self, **settings: Any) -> Found:
        """Search with `settings`, and with the `--min-rate` that the case comes with."""
        if self.case.flags:
            settings.setdefault("min_rate", float(self.case.flags[1]))
        return search(self, SearchSettings(**settings))
