"""Applying a patch to a trace. What no edit touches keeps its bytes."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import function_tool
from mincontext_core.apis.edits import DELETE, Path, apply_edits, value_at
from mincontext_core.apis.outline import Entry
from mincontext_core.apis.tokens import PROMPT_KEYS
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Author, Json, Record
from mincontext_core.context.nodes import Group, Node
from mincontext_core.context.text import JsonContainer
from mincontext_core.context.tree import LATER_RESULTS, QUESTION, Tree
from mincontext_core.patches import patch as edits
from mincontext_core.patches.matching import Wanted, history_of, marker_of, sentences_in, whole_of
from mincontext_core.trace.trace import RecordedResult, Trace


class Change(Record):
    """What one edit did in one place."""

    where: str
    op: str | None = None
    author: Author | None = None
    """Of the text that it changes."""
    before: str = ""
    after: str = ""
    is_shared: bool = False
    """It is in the system prompt or a tool, and so reaches every request."""

    def lines(self) -> list[str]:
        """The sentences that differ, each after - or +."""
        diff = difflib.unified_diff(sentences_in(self.before), sentences_in(self.after), n=0)
        return [f"{line[0]} {line[1:]}" for line in list(diff)[2:] if line[0] != "@"]


@dataclass
class Patched:
    trace: Trace
    changes: list[Change] = field(default_factory=list)
    missed: list[edits.Edit] = field(default_factory=list)
    """The edits that found nothing to change."""

    def warnings(self) -> list[str]:
        return [f"This edit found nothing to change. {_sought(edit)}" for edit in self.missed]


def _sought(edit: edits.Edit) -> str:
    """A rewrite is listed by its new text, but it is the old one that was not found."""
    return f"Replace: {one_line(edit.text, 160)}" if isinstance(edit, edits.Replace) else str(edit)


def apply_patch(patch: edits.Patch, trace: Trace, *, is_excerpt: bool = False) -> Patched:
    """If the request `is_excerpt` of another, each edit does what it can with what is left."""
    prepared, _ = APIS[trace.api].prepare(trace.request)
    request = prepared | {LATER_RESULTS: [result.as_json() for result in trace.later_results]}
    editor = _Editor(trace, request)
    missed = [edit for edit in patch.edits if not editor.make(edit, is_excerpt)]
    editor.cut_pending()
    request = editor.request
    results = [RecordedResult.model_validate(each) for each in request[LATER_RESULTS]]
    # What `prepare` left out or added is for replaying, and no part of the patch.
    sent = {k: v for k, v in trace.request.items() if k in request or k not in prepared}
    sent |= {k: v for k, v in request.items() if k != LATER_RESULTS and v != prepared.get(k)}
    changed = trace.model_copy(update={"request": sent, "later_results": results})
    return Patched(changed, editor.changes, missed)


class _Editor:
    def __init__(self, trace: Trace, request: Json) -> None:
        self._trace, self.request = trace, request
        self.changes: list[Change] = []
        self._op = ""
        self._pending: list[Node] = []
        """Whole passages to remove. They go in one cut, which gives the very request that a
        reduction sampled without them."""
        self._build_tree()

    def make(self, edit: edits.Edit, is_excerpt: bool) -> bool:
        """False if it finds nothing to change."""
        if isinstance(edit, edits.Remove) and (passages := self._whole_passages(edit)):
            self._pending += passages
            return True
        self.cut_pending()
        request, earlier, self._op = self.request, len(self.changes), edit.op
        self._apply(edit, is_excerpt)
        if self.request == request:
            del self.changes[earlier:]
        return self.request != request

    def _apply(self, edit: edits.Edit, is_excerpt: bool) -> None:
        match edit:
            case edits.Remove():
                self._remove(edit, is_excerpt)
            case edits.Replace():
                self._rewrite(edit, is_excerpt)
            case edits.DropDocument():
                self._cut(self._documents(edit))
            case edits.DropTool():
                self._cut(self._tools(edit.tool))
            case edits.DescribeTool():
                self._describe(edit)
            case edits.SetTool():
                self._set_tool(edit)
            case edits.SetParameter():
                self._set_parameter(edit)
            case edits.AddToSystem():
                self._add_to_system(edit.text.strip())
            case edits.Move():
                self._move(edit)
            case edits.Trim():
                self._trim(edit)

    def cut_pending(self) -> None:
        pending, self._pending, self._op = self._pending, [], "remove"
        self._cut(pending)

    def _whole_passages(self, edit: edits.Remove) -> list[Node]:
        """Empty unless each place of its text is a passage that is not cut already."""
        wanted = Wanted(edit.text)
        holders = self._holders(wanted, edit.within)
        outer = (each for node in holders for each in self._outwards(node))
        if all(map(wanted.is_all_of, holders)) and set(self._pending).isdisjoint(outer):
            return [whole_of(node) for node in holders]
        return []

    def _remove(self, edit: edits.Remove, is_excerpt: bool) -> None:
        is_in_parts = is_excerpt and not Wanted(edit.text).is_in(self._tree.entries)
        for text in sentences_in(edit.text) if is_in_parts else [edit.text]:
            self._replace(text, "", edit.within)

    def _rewrite(self, edit: edits.Replace, is_excerpt: bool) -> None:
        """Text that goes beside a passage which an excerpt lacks is added to its system prompt."""
        before, anchor, after = edit.by.partition(edit.text.strip())
        added = (before + after).strip() if anchor else ""
        if added and is_excerpt and not Wanted(edit.text).is_in(self._tree.entries):
            self._add_to_system(added)
        else:
            self._replace(edit.text, edit.by)

    def _holders(self, wanted: Wanted, within: Sequence[Author] | None) -> list[Node]:
        holders = wanted.holders(self._tree.entries)
        return [node for node in holders if within is None or self._author(node) in within]

    def _author(self, node: Node) -> Author:
        known = (each for each in self._outwards(node) if each.unit or each.written_by)
        return next(known).author

    def _replace(self, text: str, by: str, within: Sequence[Author] | None = None) -> None:
        wanted, texts, cut = Wanted(text), {}, []
        for node in self._holders(wanted, within):
            if wanted.is_all_of(node) and not by.strip():
                cut.append(whole_of(node))
            elif not isinstance(node, Group):
                pattern = wanted.pattern if by else re.compile(f"(?:{wanted.pattern.pattern}) ?")
                texts[node] = pattern.sub(lambda _: by, node.text)
        self._commit(cut, texts)

    def _documents(self, edit: edits.DropDocument) -> list[Node]:
        units = [unit for unit in self._tree.units if unit.kind in ("document", "memory")]
        named = [unit for unit in units if edit.id and edit.id in _names(unit)]
        if named or not edit.text:
            return named
        holders = Wanted(edit.text).holders(self._tree.entries)
        return [
            next(outer for outer in self._outwards(node) if outer in units)
            for node in holders
            if not set(units).isdisjoint(self._outwards(node))
        ]

    def _tools(self, name: str) -> list[Node]:
        return [u for u in self._tree.entries if u.kind == "tool_schema" and u.home.name == name]

    def _describe(self, edit: edits.DescribeTool) -> None:
        for tool in self._tools(edit.tool):
            entry = self._tree.entries[tool]
            self._note(tool, "".join(slot.text for slot in entry.slots), edit.description)
            path = entry.slots[0].path[:-1] if entry.slots else _fields_of(self.request, entry)
            fields = value_at(self.request, path) | {"description": edit.description}
            self.request = apply_edits(self.request, {path: fields})
        self._build_tree()

    def _set_tool(self, edit: edits.SetTool) -> None:
        entries, before = self._tree.entries, ""
        paths = [entry.frame[0] for entry in entries.values() if entry.kind == "tool_schema"]
        if named := self._tools(edit.tool):
            before, path = named[0].text, entries[named[0]].frame[0]
            self.request = apply_edits(self.request, {path: edit.definition})
        elif paths:
            tools = [*value_at(self.request, paths[0][:-1]), edit.definition]
            self.request = apply_edits(self.request, {paths[0][:-1]: tools})
        else:
            tool = function_tool(edit.definition, self._trace.api) or edit.definition
            self.request = self._tree.api.with_tools(self.request, [tool])
        self._note_setting(f"tool {edit.tool}", before, edit.definition)

    def _set_parameter(self, edit: edits.SetParameter) -> None:
        if edit.name in (*PROMPT_KEYS, LATER_RESULTS):
            raise InputError(f"{edit.name} is a part of the prompt, and not a parameter.")
        before = json.dumps(self.request[edit.name]) if edit.name in self.request else ""
        value = DELETE if edit.value is None else edit.value
        self.request = apply_edits({edit.name: None} | self.request, {(edit.name,): value})
        self._note_setting(f"parameter {edit.name}", before, edit.value)

    def _note_setting(self, where: str, before: str, value: object) -> None:
        after = "" if value is None else json.dumps(value, ensure_ascii=False)
        change = Change(where=where, op=self._op, before=before, after=after, is_shared=True)
        self.changes.append(change)
        self._build_tree()

    def _add_to_system(self, text: str) -> None:
        entries = [e for e in self._tree.entries.values() if e.kind == "system" and e.slots]
        if any(Wanted(text).pattern.search(slot.text) for e in entries for slot in e.slots):
            return
        where = self._system_prompt()
        self.changes.append(Change(where=where, op=self._op, after=text, is_shared=True))
        if entries:
            slot = [entry for entry in entries if entry.turn == entries[0].turn][-1].slots[-1]
            self.request = apply_edits(self.request, {slot.path: f"{slot.text.rstrip()}\n\n{text}"})
        else:
            self.request = self._tree.api.with_system(self.request, text)
        self._build_tree()

    def _move(self, edit: edits.Move) -> None:
        if not (Wanted(edit.text).is_in(self._tree.entries) and self._question()):
            return
        if edit.op == "move":
            self._replace(edit.text, "")
        if question := self._question():
            text = edit.text.strip()
            self._commit([], {question: f"{text}\n\n{question.text}"})
            where = "just before the question"
            self.changes[-1] = Change(where=where, op=edit.op, after=text, is_shared=True)

    def _trim(self, edit: edits.Trim) -> None:
        tree = self._tree
        needed = {
            outer
            for text in edit.keep
            for node in Wanted(text).holders(tree.entries)
            for outer in self._outwards(node)
        }
        among = history_of(tree) if edit.only_history else tree.units
        units = [unit for unit in among if unit.kind == edit.kind and not unit.holds_pin]
        ranked = units if edit.kind in ("document", "memory") else units[::-1]
        self._cut([unit for unit in ranked[edit.to :] if unit not in needed])

    def _question(self) -> Node | None:
        """The text with which the latest question starts."""
        node = next(reversed(self._tree.matching(QUESTION)), None)
        while isinstance(node, Group):
            node = next(iter(node.children()), None)
        return node

    def _cut(self, nodes: Sequence[Node]) -> None:
        self._commit(list(dict.fromkeys(nodes)), {})

    def _commit(self, cut: Sequence[Node], texts: Mapping[Node, str]) -> None:
        if not (cut or texts):
            return
        try:
            for node, text in texts.items():
                _check_json(node, text)
            request = self._tree.render(cut, texts)
        except ValueError:
            raise InputError("The patch would leave JSON in the request invalid.") from None
        if request is None:
            raise InputError("The patch would leave a request that its API refuses.")
        for node, text in [*((node, "") for node in cut), *texts.items()]:
            self._note(node, node.text, text)
        self.request = request
        self._build_tree()

    def _note(self, node: Node, before: str, after: str) -> None:
        unit = next((outer.unit for outer in self._outwards(node) if outer.unit), None)
        assert unit, "every node is in a unit"
        where = f"{unit.kind.replace('_schema', '').replace('_', ' ')} {unit.name}"
        if unit.origin and unit.origin.id and unit.origin.id != unit.name:
            where += f" (id {unit.origin.id})"
        if (marker := marker_of(before.lstrip())) and after.strip() == marker.strip():
            before, after = before.lstrip().removeprefix(marker), ""
        self.changes.append(
            Change(
                where=self._system_prompt() if unit.kind == "system" else where,
                op=self._op,
                author=self._author(node),
                before=before.strip(),
                after=after.strip(),
                is_shared=unit.kind in ("system", "tool_schema", "output_schema"),
            )
        )

    def _outwards(self, node: Node | None) -> Iterator[Node]:
        """The node and all that it is part of. A lineage is known only where a search has been."""
        while node:
            yield node
            node = self._groups.get(node) or node.container

    def _system_prompt(self) -> str:
        return f"system prompt ({prompt})" if (prompt := self._trace.prompt) else "system prompt"

    def _build_tree(self) -> None:
        trace = self._trace
        self._tree = Tree(
            APIS[trace.api], self.request, labels=trace.labels, question=trace.question
        )
        self._groups: dict[Node, Node] = {}
        pending = list(self._tree.entries)
        while pending:
            if isinstance(group := pending.pop(), Group):
                self._groups |= dict.fromkeys(group.children(), group)
                pending += group.children()


def _names(unit: Node) -> tuple[str | None, ...]:
    origin = unit.home.origin
    return unit.home.name, *((origin.id, origin.title) if origin else ())


def _fields_of(request: Json, tool: Entry) -> Path:
    """Where a tool's name stands, and so where its description would."""
    [path] = tool.frame
    inner = (key for key, value in value_at(request, path).items() if isinstance(value, dict))
    return (*path, *[key for key in inner if "name" in value_at(request, (*path, key))][:1])


def _check_json(node: Node, text: str) -> None:
    """Raises ValueError if `node` is JSON or a member of it, and `text` cannot take its place."""
    if isinstance(node.container, JsonContainer):
        json.loads(("[%s]" if node.container.is_array else "{%s}") % text, strict=False)
    elif isinstance(node, JsonContainer) and not node.text[: node.start].strip():
        json.loads(text, strict=False)
