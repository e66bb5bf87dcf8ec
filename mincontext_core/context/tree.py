"""The unit tree: a view of one request, which renders it with any passages removed."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from mincontext_core.apis import ModelApi
from mincontext_core.apis.edits import DELETE, Path, apply_edits
from mincontext_core.apis.outline import Entry, Slot
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import decoded
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.context.build import UnitBuilder
from mincontext_core.context.nodes import Grain, Group, Node, removable
from mincontext_core.search.problem import Depth
from mincontext_core.trace.trace import Label

QUESTION = "question"
"""The selector for whatever was pinned as the user's question."""
LATER_RESULTS = "mincontext_results"
"""The key of the recorded tool results that answer later turns. They are reduced with the request,
and taken out of it before it is sent."""
_DISTINCTIVE = 20


class Tree:
    def __init__(
        self,
        api: ModelApi,
        request: Json,
        *,
        labels: Sequence[Label] = (),
        question: str | None = None,
        keep: Sequence[str] = (),
        free: Sequence[str] = (),
        depth: Depth = "sentence",
    ) -> None:
        self.api, self.request = api, request
        built = UnitBuilder(
            request, [*api.outline(request), *_later_results(request)], labels, question
        )
        self.units: list[Node] = built.units
        """Every typed unit, also those inside another."""
        self.entries = built.entries
        self.pins: dict[Node, str] = {}
        """What cannot be removed, and why."""
        self._question, self._answer = built.question, built.answer
        self._pin(keep, free)
        finest = Grain[depth.upper()]
        for unit in self.entries:
            unit.finest = finest
        self.roots: list[Node] = removable(list(self.entries), finest)

    @property
    def question(self) -> str:
        """The person's request that still stands, without an assent that came after it."""
        return "\n".join(node.text for node in self._question)

    def pin_call(self, tool: str | None, arguments: Any, reason: str) -> None:
        """The last such call, but not its result. With no `tool`, it is a command in a text."""
        for unit, entry in reversed(self.entries.items()):
            if entry.arguments and (entry.name, decoded(entry.arguments.text)) == (tool, arguments):
                own = [part for part in unit.inside() if part.author == "model"]
            elif tool is None and entry.role == "assistant" and arguments in unit.text:
                own = list(_smallest_holding([unit], lambda text: f"{arguments}\n```" in text)) or [
                    unit
                ]
            else:
                continue
            unit.pin_frame()
            for node in own:
                node.pin()
            self.pins |= dict.fromkeys(own or [unit], reason)
            self.roots = removable(list(self.entries), unit.finest)
            return

    def render(self, cut: Iterable[Node], texts: Mapping[Node, str] = {}) -> Json | None:
        """The request without `cut`, or None if the API would refuse every such request."""
        edits = self.edits(cut, texts)
        if not edits:
            return self.request
        return self.api.tidy(apply_edits(self.request, edits), self.request)

    def edits(self, cut: Iterable[Node], texts: Mapping[Node, str] = {}) -> dict[Path, Any]:
        edits: dict[Path, Any] = {}
        removed: set[Node] = set()
        pending = list(cut)
        while pending:
            node = pending.pop()
            if not isinstance(node, Group):
                removed.add(node)
            elif node.frame:
                edits |= dict.fromkeys(node.frame, DELETE)
            else:
                pending += node.children()
        changed = containers([*removed, *texts])
        for node in changed.union(removed, texts):
            if slot := node.slot:
                text = node.render(removed, changed, texts)
                if not text and slot.erased_with is not None:
                    edits[slot.erased_with] = DELETE
                else:
                    edits[slot.path] = json.loads(text or "{}") if slot.holds_object else text
        return edits

    def find(self, passage_id: str) -> Node | None:
        unit_id, *numbers = passage_id.split(".")
        node = next((unit for unit in self.units if unit.id == unit_id), None)
        for number in numbers:
            node = node.numbered(int(number)) if node and number.isdecimal() else None
        return node

    def holding(self, text: str) -> list[Node]:
        """The smallest passages that have `text` in them."""
        return self.satisfying(re.compile(re.escape(text)).search)

    def satisfying(self, test: Callable[[str], object]) -> list[Node]:
        """The smallest passages whose text meets `test`."""
        return list(_smallest_holding(self.entries, test))

    def spanning(self, text: str | re.Pattern[str]) -> list[Node]:
        """The smallest passages that `text`, or a match of it, runs over."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        return [
            passage
            for node in self.satisfying(pattern.search)
            for match in dict.fromkeys(each[0] for each in pattern.finditer(node.text))
            for passage in _spanned(node, match)
        ]

    def copies(self, passage: Node) -> list[Node]:
        """The other removable passages with its text. A few words may well recur by chance."""
        text = passage.text.strip()
        if len(text) < _DISTINCTIVE or passage.has_frame:
            return []
        return [
            n
            for n in self.reachable(self.holding(text))
            if n.text.strip() == text and n is not passage
        ]

    def reachable(self, nodes: Iterable[Node]) -> list[Node]:
        """The smallest passages that a search can remove for each of `nodes`, unless pinned."""
        found: list[Node] = []
        for node in nodes:
            lineage = list(node.lineage())
            finest = lineage[-1].finest
            if not any(each.pinned for each in lineage):
                reached = next(each for each in lineage if each.unit or each.grain <= finest)
                found += _leaves(removable([reached], finest))
        return list(dict.fromkeys(found))

    def matching(self, selector: str) -> list[Node]:
        """By id, kind, name or origin id, or else the smallest passages that have the text."""
        if selector == QUESTION:
            return [*self._question, *self._answer]
        if node := self.find(selector):
            return [node]
        named = [unit for unit in self.units if selector in _names(unit)]
        return named or (self.spanning(selector) if selector else [])

    def select(self, selector: str) -> list[Node]:
        found = self.matching(selector)
        if not found and selector != QUESTION:
            raise InputError(
                f"Nothing in the context matches {selector!r}. Give some of its text, a kind or a "
                "unit's name. An id from `mincontext show` works too."
            )
        return found

    def _pin(self, keep: Sequence[str], free: Sequence[str]) -> None:
        freed = {node for selector in free for node in self.select(selector)}
        reasons = dict.fromkeys(self._question, "the question")
        reasons |= dict.fromkeys(self._answer, "the user's last answer")
        self.pins = {node: why for node, why in reasons.items() if not _related(node, freed)}
        self.kept = [node for selector in keep for node in self.select(selector)]
        self.pins |= dict.fromkeys(self.kept, advice("{keep}"))
        word = self.api.required_word(self.request)
        spoken = [node for node, entry in self.entries.items() if entry.role and entry.turn >= 0]
        if word and not any(word.search(node.text) for node in self.pins):
            for node in list(_smallest_holding(spoken, word.search))[:1]:
                self.pins[node] = "JSON mode needs the word"
        for node in self.pins:
            node.pin()
        for node, entry in self.entries.items():
            if entry.required_because and node not in self.pins:
                node.pin_frame()
                self.pins[node] = entry.required_because


def _later_results(request: Json) -> Iterator[Entry]:
    """A removed result becomes empty and stays, so that its call can still be answered."""
    for index, result in enumerate(request.get(LATER_RESULTS, ())):
        if result["output"]:
            slot = Slot((LATER_RESULTS, index, "output"), result["output"])
            yield Entry("tool_result", result["name"], slots=[slot])


def containers(nodes: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in nodes:
        while node.container and node.container not in found:
            node = node.container
            found.add(node)
    return found


def _leaves(nodes: Sequence[Node]) -> list[Node]:
    return [leaf for node in nodes for leaf in _leaves(node.parts()) or [node]]


def _names(node: Node) -> tuple[str | None, ...]:
    unit = node.home
    return unit.kind, unit.name, unit.origin.id if unit.origin else None


def _related(node: Node, others: Collection[Node]) -> bool:
    return any(node in other.lineage() for other in others)


def _smallest_holding(nodes: Iterable[Node], test: Callable[[str], object]) -> Iterator[Node]:
    for node in nodes:
        if node.grain < Grain.WORD and test(node.text):
            yield from list(_smallest_holding(node.inside(), test)) or [node]


def _spanned(node: Node, text: str) -> list[Node]:
    """The parts of `node` that `text` runs over, or all of it if they cannot be told."""
    parts = [part for part in node.inside() if part.grain < Grain.WORD]
    start = "".join(part.text for part in parts).find(text)
    if start < 0:
        return [node]
    edges = pairwise(accumulate((len(part.text) for part in parts), initial=0))
    return [
        passage
        for part, (begin, end) in zip(parts, edges, strict=True)
        if (shared := text[max(0, begin - start) : max(0, end - start)].strip())
        for passage in _spanned(part, shared)
    ]
