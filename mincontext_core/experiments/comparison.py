"""The differences between a good request and a bad one, and the bad one with some undone."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any, Literal

from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.edits import DELETE, apply_edits, value_at
from mincontext_core.apis.tools import tidy_tools
from mincontext_core.base.jsontext import decoded
from mincontext_core.base.records import Json
from mincontext_core.context.nodes import Grain, Group, Node
from mincontext_core.context.text import Prose
from mincontext_core.experiments.subject import Subject
from mincontext_core.sampling.playback import without_bookkeeping
from mincontext_core.search.problem import Cut, Passage

How = Literal["added", "removed", "changed", "moved"]
_Mix = Callable[[Cut], Any]
"""A part of the request, given the differences that are undone. DELETE if it is then absent."""
_ALIKE = 0.5
"""Passages that share this much of their words are two versions of one."""


@dataclass(eq=False)
class Delta:
    """One difference. It is a passage for the search, and to cut it is to undo it."""

    how: How
    old: str
    text: str
    keys: tuple[str, ...]
    """The fields that lead to it, from the top of the request."""
    node: Node | None
    """What it stands in: in the bad request's tree, or in the good one's if only that has it."""
    is_prose: bool = False
    between: tuple[str, str] = ("", "")
    """The sentences of the bad request before and after the place of the old text, with gaps."""
    id: str = ""
    weight = 1  # Every candidate is a full-size prompt, whatever it undoes.
    has_frame = False

    @property
    def kind(self) -> str:
        return self.node.kind if self.node else "parameter"

    def parts(self) -> Sequence[Passage]:
        return ()


@dataclass(frozen=True)
class _Item:
    """A sentence, or a member of a list or an object."""

    value: Any
    text: str
    node: Node | None = None
    is_prose: bool = False
    is_fixed: bool = False
    """It belongs to the conversation, which is always the bad request's."""
    name: str | None = None
    """A tool's name, a turn's role or a block's type. Two versions of an item share it."""
    identity: str | None = None
    """What makes two items the same one, where that is not their text."""


class _Side:
    """A request, with the passages of its tree found by their values."""

    def __init__(self, subject: Subject, keeps_documents: bool) -> None:
        tree, self._keeps_documents = subject.tree, keeps_documents
        self.request = subject.full.prompt.request
        self.turns: Any = self.request.get(tree.api.turns_key)
        asked = ([*node.lineage()][-1] for node in tree.matching("question"))
        self.asked_at = min((tree.entries[top].turn for top in asked), default=0)
        self.answered_at = {e.turn for e in tree.entries.values() if e.kind == "tool_result"}
        self.results = {
            (entry.name, entry.arguments.text): entry.slots[0]
            for entry in tree.entries.values()
            if entry.arguments and len(entry.slots) == 1 and not entry.slots[0].holds_object
        }
        self._texts: dict[str, Node] = {}
        self._passages: dict[Node, Node] = {}
        self._frames: dict[int, Node] = {}
        for top in tree.entries:
            self._index(top, top, tree.request)

    def _index(self, node: Node, passage: Node, request: Json) -> None:
        self._passages[node] = passage = node if node.owner or node.unit else passage
        passage.inside()  # This gives the next smaller passages of the search their owner.
        for text in (node, node.container):
            if text and text.slot:
                self._texts.setdefault(text.text, text)
                self._passages.setdefault(text, passage)
        if isinstance(node, Group) and node.frame and passage.kind != "tool_result":
            self._frames[id(value_at(request, node.frame[0]))] = passage
        for child in node.children() if isinstance(node, Group) else _finer(node):
            self._index(child, passage, request)

    def sentences(self, value: Any) -> list[_Item]:
        """All that the model reads as text in a part of the request."""
        if isinstance(value, dict | list):
            members = value.values() if isinstance(value, dict) else value
            return [each for member in members for each in self.sentences(member)]
        text = self._texts.get(value) if isinstance(value, str) else None
        return [self._sentence(node) for node in _leaves(text)] if text else []

    def _is_fixed(self, passage: Node) -> bool:
        if any(each.pinned for each in passage.lineage()):
            return True
        return self._keeps_documents and passage.author not in ("application", "tool")

    def _sentence(self, node: Node) -> _Item:
        passage = self._passages[node]
        # The last sentence has no gap after it, and needs one wherever it is not the last.
        value = (
            node.text if node.text[-1:].isspace() or not node.text.isascii() else node.text + "\n"
        )
        return _Item(value, node.text.strip(), passage, True, self._is_fixed(passage))

    def item(self, value: Any, key: str | None = None) -> _Item:
        text = json.dumps({key: value} if key else [value], ensure_ascii=False)[1:-1]
        if framed := self._frames.get(id(value)):
            tool = framed.home.name if framed.kind == "tool_schema" else None
            is_fixed = not tool and self._is_fixed(framed)
            return _Item(value, text, framed, is_fixed=is_fixed, name=tool, identity=tool)
        inside = self.sentences(value)
        name = None
        if isinstance(value, dict):
            name = value.get("role") or value.get("type") or min(value, default=None)
            name = "system" if value.get("role") in SYSTEM_ROLES else name
        if not inside:
            return _Item(value, text, name=name)
        is_fixed, node = any(each.is_fixed for each in inside), inside[0].node
        if isinstance(value, str) or (node and node.kind not in ("tool_schema", "output_schema")):
            text = " ".join(each.text for each in inside)
            return _Item(value, text, node, True, is_fixed, name)
        return _Item(value, text)


class Comparison:
    """Both requests get the bad one's conversation. What the application supplied is compared."""

    def __init__(self, bad: Subject, good: Subject) -> None:
        self.bad, self.good = bad, good
        asked = [
            [node.text.strip() for node in each.tree.matching("question") if node.pinned]
            for each in (bad, good)
        ]
        self.same_question = asked[0] == asked[1]
        """If not, the documents were retrieved for another question, and are not compared."""
        self._old, self._new = (_Side(each, not self.same_question) for each in (good, bad))
        self.deltas: list[Delta] = []
        self._places: dict[int, int] = {}
        """The number of each turn that both sides have, by the identity of either version."""
        earlier = without_bookkeeping(self._old.request)
        earlier |= {k: v for k, v in self._new.request.items() if not without_bookkeeping({k: v})}
        if isinstance(self._old.turns, list) and isinstance(self._new.turns, list):
            earlier[bad.tree.api.turns_key] = self._earlier_turns(self._old.turns)
        self._mix = self._fields(earlier, self._new.request, (), None)

    def request(self, undone: Cut) -> Json | None:
        """None if the API would refuse it."""
        bad, api = self._new.request, self.bad.tree.api
        if not undone:
            return bad
        mixed = self._mix(undone)
        if not (mixed.get("tools") or tidy_tools(mixed, bad)):
            return None
        # Only the turns need tidying. The rest may have what the bad request never had.
        return api.tidy(mixed, mixed | {api.turns_key: self._new.turns})

    def _earlier_turns(self, turns: list[Json]) -> list[Json]:
        old, new = self._old, self._new
        # A call that both runs made gets the result that it had in the good one.
        calls = new.results.keys() & old.results.keys()
        results = {new.results[call].path: old.results[call].text for call in calls}
        later = apply_edits(new.request, results)[self.bad.tree.api.turns_key]
        asking = turns[old.asked_at]
        is_supplied = any(not each.is_fixed for each in old.sentences(asking))
        if not is_supplied or old.asked_at in old.answered_at or new.asked_at in new.answered_at:
            asking = later[new.asked_at]
        before = turns[: old.asked_at]
        kept = [*later[: new.asked_at], asking, *later[new.asked_at + 1 :]]
        shared = list(range(new.asked_at, len(kept)))
        # A call and its result span several turns, which cannot be exchanged one by one.
        has_calls = any(at <= side.asked_at for side in (old, new) for at in side.answered_at)
        if has_calls or not self.same_question:
            before = [turn for turn in before if turn.get("role") in SYSTEM_ROLES]
            history = (at for at in range(new.asked_at) if kept[at].get("role") not in SYSTEM_ROLES)
            shared = [*history, *shared]
        for at in shared:
            self._places |= dict.fromkeys((id(kept[at]), id(new.turns[at])), at)
        return [*before, *(kept[at] for at in shared)]

    def _versions(self, old: _Item, new: _Item, keys: tuple[str, ...], within: Node | None) -> _Mix:
        """Exactly the old value once all its differences are undone, and the new one if none is."""
        if old.value == new.value:
            return lambda _: new.value
        first, node = len(self.deltas), new.node or within
        is_opaque = new.is_fixed and not new.is_prose
        mix = None if is_opaque else self._inside(old.value, new.value, keys, node)
        if mix is None or (len(self.deltas) == first and not (old.is_fixed or new.is_fixed)):
            return self._either("changed", old, new, keys, within)
        own = Cut(self.deltas[first:])
        is_exact = not (old.is_fixed or new.is_fixed)

        def mixed(undone: Cut) -> Any:
            if own.isdisjoint(undone):
                return new.value
            return old.value if is_exact and own <= undone else mix(undone)

        return mixed

    def _inside(self, old: Any, new: Any, keys: tuple[str, ...], node: Node | None) -> _Mix | None:
        """None if the two can only be exchanged whole."""
        if isinstance(old, dict) and isinstance(new, dict):
            # An API refuses a schema whose properties do not fit its `required`.
            is_whole = old.get("required") != new.get("required")
            return None if is_whole else self._fields(old, new, keys, node)
        # A text often becomes a list of blocks, or the reverse, when its cache marks change.
        if isinstance(old, str) and _is_text_blocks(new):
            old = [new[0] | {"text": old}]
        if isinstance(old, list) and isinstance(new, list):
            if not all(isinstance(member, dict) for member in (*old, *new)):
                return None
            return self._list(self._items(self._old, old), self._items(self._new, new), keys, node)
        before, after = self._old.sentences(old), self._new.sentences(new)
        is_text = isinstance(old, str) or _is_text_blocks(old)
        if not (is_text and isinstance(new, str) and (before or after)):
            return None
        if all(isinstance(x, str) and isinstance(decoded(x), dict | list) for x in (old, new)):
            data = self._inside(decoded(old), decoded(new), keys, node)
            return data and (lambda undone: json.dumps(data(undone), ensure_ascii=False))
        sentences = self._list(before, after, keys, node)
        return lambda undone: "".join(sentences(undone)).rstrip()

    def _items(self, side: _Side, values: list[Json]) -> list[_Item]:
        items = ((side.item(value), self._places.get(id(value))) for value in values)
        return [item if at is None else replace(item, identity=f"turn {at}") for item, at in items]

    def _fields(self, old: Json, new: Json, keys: tuple[str, ...], within: Node | None) -> _Mix:
        mixes: dict[str, _Mix] = {}
        for key in new | old:
            # A list or a system prompt that one side lacks is compared as an empty one.
            present = new.get(key, old.get(key))
            is_divided = not keys and key in self.bad.tree.api.wire.prompt_keys
            lacking = type(present)() if is_divided and not isinstance(present, dict) else DELETE
            before, after = (
                None if (value := fields.get(key, lacking)) is DELETE else side.item(value, key)
                for side, fields in ((self._old, old), (self._new, new))
            )
            if before and after:
                mix = self._versions(before, after, (*keys, key), within)
                mixes[key] = mix if key in old and key in new else _unless_empty(mix)
            else:
                how: How = "added" if after else "removed"
                mixes[key] = self._either(how, before, after, (*keys, key), within)
        return lambda undone: {k: v for k, mix in mixes.items() if (v := mix(undone)) is not DELETE}

    def _list(
        self, old: list[_Item], new: list[_Item], keys: tuple[str, ...], within: Node | None
    ) -> _Mix:
        pairs, moves = _aligned(old, new)
        mixes: list[_Mix] = []
        moved: dict[tuple[range, range], Delta] = {}
        sentences = ["", *(each.value if isinstance(each.value, str) else "" for each in new), ""]
        place = 0
        for i, j in pairs:
            before, after = (None if i is None else old[i]), (None if j is None else new[j])
            first, between = len(self.deltas), (sentences[place], sentences[place + 1])
            if move := next((each for each in moves if i in each[0] or j in each[1]), None):
                if move not in moved:
                    text = " ".join(new[at].text for at in move[1])
                    item = new[move[1].start]
                    moved[move] = self._add(
                        Delta("moved", text, text, keys, item.node, item.is_prose)
                    )
                if before and i == move[0].start:
                    moved[move].between = between
                mixes.append(_switch(moved[move], before, after))
            elif before and after and before.text == after.text and isinstance(after.value, str):
                mixes.append(_switch(None, None, after))
            elif before and after and not isinstance(after.value, str):
                mixes.append(self._versions(before, after, keys, within))
            else:
                how: How = "changed" if before and after else "added" if after else "removed"
                mixes.append(self._either(how, before, after, keys, within))
                for delta in self.deltas[first:]:
                    delta.between = between
            place += after is not None
        return lambda undone: [value for mix in mixes if (value := mix(undone)) is not DELETE]

    def _either(
        self,
        how: How,
        old: _Item | None,
        new: _Item | None,
        keys: tuple[str, ...],
        within: Node | None,
    ) -> _Mix:
        items = [each for each in (new, old) if each]
        if any(each.is_fixed for each in items):
            return _switch(None, None, new)
        before, after = (each.text if each else "" for each in (old, new))
        delta = Delta(how, before, after, keys, items[0].node or within, items[0].is_prose)
        return _switch(self._add(delta), old, new)

    def _add(self, delta: Delta) -> Delta:
        self.deltas.append(delta)
        delta.id = f"change{len(self.deltas)}"
        return delta


def _is_text_blocks(value: Any) -> bool:
    blocks = value if isinstance(value, list) else []
    return bool(blocks) and all(isinstance(each, dict) and "text" in each for each in blocks)


def _switch(delta: Delta | None, old: _Item | None, new: _Item | None) -> _Mix:
    before, after = (each.value if each else DELETE for each in (old, new))
    return lambda undone: before if delta in undone else after


def _unless_empty(mix: _Mix) -> _Mix:
    return lambda undone: mix(undone) or DELETE


def _aligned(
    old: list[_Item], new: list[_Item]
) -> tuple[list[tuple[int | None, int | None]], list[tuple[range, range]]]:
    """The positions of both sides in one order, and the runs that moved."""
    before: list[object] = [each.identity or each.text for each in old]
    after: list[object] = [each.identity or each.text for each in new]
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    # Matched items get a key that matches nothing, so that the next search skips them.
    left = [(i, j, k, n) for tag, i, j, k, n in blocks if tag == "equal"]
    moves: list[tuple[range, range]] = []
    while True:
        for i, j, k, n in left:
            before[i:j], after[k:n] = [0] * (j - i), [1] * (n - k)
        i, k, size = SequenceMatcher(None, before, after, autojunk=False).find_longest_match()
        if not size:
            break
        left = [(i, i + size, k, k + size)]
        if not any(each.is_fixed for each in (*old[i : i + size], *new[k : k + size])):
            moves.append((range(i, i + size), range(k, k + size)))
    pairs: list[tuple[int | None, int | None]] = []
    for tag, start, end, first, last in blocks:
        if tag == "equal":
            pairs += zip(range(start, end), range(first, last), strict=True)
            continue
        for i in range(start, end):
            free = (j for j in range(first, last) if before[i] != 0 and after[j] != 1)
            likeness, partner = max(((_likeness(old[i], new[j]), -j) for j in free), default=(0, 0))
            if likeness < _ALIKE:
                pairs.append((i, None))
                continue
            pairs += [*((None, j) for j in range(first, -partner)), (i, -partner)]
            first = 1 - partner
        pairs += ((None, j) for j in range(first, last))
    return pairs, moves


def _likeness(old: _Item, new: _Item) -> float:
    if old.name != new.name or (old.is_fixed != new.is_fixed and isinstance(old.value, str)):
        return 0
    before, after = (set(each.text.lower().split()) for each in (old, new))
    shared = 2 * len(before & after) / (len(before) + len(after) or 1)
    # Two turns or blocks in one place are compared sentence by sentence, however they differ.
    return shared + (old.is_prose and not isinstance(old.value, str))


def _finer(node: Node) -> Sequence[Node]:
    parts = node.children() if isinstance(node, Prose) else ()
    return parts if parts and parts[0].grain < Grain.WORD else ()


def _leaves(node: Node) -> Iterator[Node]:
    if not _finer(node):
        yield node
    for part in _finer(node):
        yield from _leaves(part)
