"""A comparison as two problems for the search: which change to blame, and what it needs to fail."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from mincontext_core.apis.conversion import function_tool
from mincontext_core.apis.edits import value_at
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.context.nodes import Grain, Node, Unit
from mincontext_core.context.tree import Tree
from mincontext_core.experiments.candidates import nodes
from mincontext_core.experiments.comparison import Comparison, Delta
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.subject import Candidate, Subject
from mincontext_core.patches import Edit, Patch, apply_patch
from mincontext_core.patches import patch as edits
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.problem import FULL, Cut, Guess, Passage, Said
from mincontext_core.trace.trace import Trace


class Isolation(Experiment):
    """Its passages are the differences. Cutting all turns the bad request into the good one."""

    def __init__(self, comparison: Comparison, ledger: Ledger, predicate: Predicate) -> None:
        super().__init__(comparison.bad, ledger, predicate)
        self._comparison, self._results = comparison, self.valid(FULL).results
        self.deltas = list(comparison.deltas)
        self.roots = self.deltas
        self.tie(Cut(), Cut())

    @property
    def model(self) -> Delta | None:
        return next((delta for delta in self.deltas if delta.keys == ("model",)), None)

    def tie(self, only_with_the_model: Cut, always_with_the_model: Cut) -> None:
        """From now on, these are undone only, or always, if the change of model is."""
        self._only, self._always = only_with_the_model, always_with_the_model
        self._facts.clear()
        self.candidate = lru_cache(maxsize=32)(self._undone)

    def undone_by(self, cut: Cut) -> Cut:
        return cut | self._always if self.model in cut else cut - self._only

    def _undone(self, cut: Cut) -> Candidate | None:
        request = self._comparison.request(self.undone_by(cut))
        return Candidate(Prompt(request), self._results) if request else None

    def holders(self, of: Literal["bad", "good"]) -> Sequence[Passage]:
        """Those that bring the words of a bad reply, or take away those of a good one."""

        def holds(kind: str, text: str, other: str) -> bool:
            return any(each(text) and not each(other) for each in self._sought[kind].patterns)

        return [
            delta
            for delta in self.deltas
            if of == "bad"
            and (holds("bad", delta.text, delta.old) or holds("good", delta.old, delta.text))
        ]

    def said(self, cut: Cut) -> dict[int, Said]:
        """Only the bad replies. To answer as the good request does is no sign of being lost."""
        return {index: reply for index, reply in super().said(cut).items() if reply.is_bad}

    def saved_before(self, passage: Passage) -> float:
        return 0

    def signature(self, tool: str) -> Sequence[Passage]:
        return ()

    def copies(self, passage: Passage) -> Sequence[Passage]:
        return ()

    def guess(self) -> Guess:
        return Guess()


class Reproduction(Experiment):
    """The bad request, with the change to blame as one more passage. To cut that is to undo it."""

    def __init__(self, found: Isolation, blamed: Sequence[Delta], undone: Sequence[Delta]) -> None:
        super().__init__(found.subject, found.ledger, found.predicate)
        tree = self.subject.tree
        self.change = _stand_in("change")
        brought = [(delta, _passages(tree, delta)) for delta in blamed]
        self.passages = list(dict.fromkeys(node for _, some in brought for node in some))
        """The text that the change brought."""
        # It goes only when the change is undone. A whole new tool or message can be reduced.
        kept = [
            n for delta, some in brought if delta.how != "added" or len(some) == 1 for n in some
        ]
        self.restored = [delta.old.strip() for delta in undone]
        self.roots = [*_around(tree.roots, kept), self.change]
        self._given: dict[Cut, Candidate] = {Cut([self.change]): found.valid(Cut(undone))}
        cured = Tree(tree.api, found.valid(Cut(undone)).prompt.request)
        # Removed text returns first, while the sentence that it followed is still as it was.
        ordered = [each for each in reversed(undone) if each.how == "removed"]
        ordered += [each for each in undone if each.how != "removed"]
        self._edits = [(each, edit) for each in ordered for edit in _undoing(each, tree, cured)]
        # Text of a tool or a turn that has lost its place is no rule for the system prompt.
        in_place = [(d, e) for d, e in self._edits if e.op != "add_to_system" or d.kind == "system"]
        is_whole = {delta for delta, _ in in_place} == set(undone)
        undoing = [_as_recorded(edit, self.subject) for _, edit in in_place]
        self.undo = Patch(edits=undoing) if is_whole else None
        self.candidate = lru_cache(maxsize=32)(self._rendered)

    def narrowed(self, cut: Cut, request: Json) -> Cut:
        """A cut for `request`, which is that of `cut` with less of the text that was restored."""
        further = cut | {_stand_in("restored")}
        self._given[further] = Candidate(Prompt(request), self.valid(cut).results)
        return further

    def _rendered(self, cut: Cut) -> Candidate | None:
        if cut in self._given:
            return self._given[cut]
        candidate = self.subject.candidate(nodes(cut - {self.change}))
        if not (candidate and self.change in cut):
            return candidate
        trace = Trace(api=self.subject.api, request=candidate.prompt.request)
        with suppress(InputError):
            for _, edit in self._edits:
                trace = apply_patch(Patch(edits=[edit]), trace, is_excerpt=True).trace
            return Candidate(Prompt(trace.request), candidate.results)
        return None

    def holders(self, of: Literal["bad", "good"]) -> Sequence[Passage]:
        return [self.change] if of == "bad" else super().holders(of)

    def copies(self, passage: Passage) -> Sequence[Passage]:
        return () if passage is self.change else super().copies(passage)

    def guess(self) -> Guess:
        return super().guess() if self.has_judge else Guess([self.change])


def _stand_in(name: str) -> Node:
    """For something that can be cut, and is no part of the bad request."""
    node = Node("", Grain.UNIT)
    node.unit = Unit("system", name, id=name)
    return node


def _passages(tree: Tree, delta: Delta) -> list[Node]:
    """The smallest passages of the bad request that hold the new text."""
    if not (delta.node and delta.text):
        return []
    *_, top = delta.node.lineage()
    if top not in tree.entries:
        return []
    new = re.sub(r"\s", "", delta.text)
    is_one = delta.node.text.strip() == delta.text
    return [
        node
        for node in tree.reachable([delta.node if is_one else top])
        if is_one or (text := re.sub(r"\s", "", node.text)) in new or new in text
    ]


def _around(passages: Sequence[Node], kept: Sequence[Node]) -> Iterator[Node]:
    for passage in passages:
        if not any(passage in each.lineage() for each in kept):
            yield passage
        elif passage not in kept:
            yield from _around(passage.parts(), kept)


def _undoing(delta: Delta, bad: Tree, cured: Tree) -> Iterator[Edit]:
    if delta.node and delta.kind == "tool_schema" and not (delta.is_prose and delta.text):
        name = delta.node.home.name
        if definition := definition_of(cured, name):
            yield edits.SetTool(tool=name, definition=definition)
        else:
            yield edits.DropTool(tool=name)
    elif delta.keys[0] not in bad.api.wire.prompt_keys:
        yield edits.SetParameter(name=delta.keys[0], value=cured.request.get(delta.keys[0]))
    elif delta.how == "changed":
        if delta.text.strip():
            yield edits.Replace(text=delta.text, by=delta.old)
    else:
        new = (node.text.strip() for node in _passages(bad, delta))
        yield from (edits.Remove(text=text) for text in new if text)
        before, after = delta.between
        if delta.how == "added" or not (delta.node and delta.old.strip()):
            return
        if before.strip():
            yield edits.Replace(text=before.strip(), by=before.lstrip() + delta.old)
        elif after.strip():
            gap = after[len(after.rstrip()) :]
            yield edits.Replace(text=after.strip(), by=delta.old + gap + after.strip())
        else:
            yield edits.AddToSystem(text=delta.old)


def _as_recorded(edit: Edit, subject: Subject) -> Edit:
    """A patch is for the application's own request, which may be replayed through another API."""
    if not isinstance(edit, edits.SetTool) or subject.api == subject.trace.api:
        return edit
    definition = function_tool(edit.definition, subject.trace.api) or edit.definition
    return edits.SetTool(tool=edit.tool, definition=definition)


def definition_of(tree: Tree, tool: str) -> Json | None:
    named = (e for e in tree.entries.values() if (e.kind, e.name) == ("tool_schema", tool))
    return next((value_at(tree.request, entry.frame[0]) for entry in named), None)
