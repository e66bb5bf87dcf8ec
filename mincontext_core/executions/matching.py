"""Which recorded call answers a call that the agent makes.

Calls match by name and input, in any order, and each recorded call answers once. In a recording
that was cut, an input may also have shrunk with the answers that it was built from.
"""

import re
from collections import defaultdict
from typing import Any

from mincontext_core.executions.protocol import RecordedCall, Request, Shrunk
from mincontext_core.executions.values import canonical, identifying_values, is_identifying

_WORD = re.compile(r"\w+")
# A count of 50 may equal an id by chance.
_QUANTITY = re.compile(r"(?:^|_)(?:count|total|size|length|num|offset)(?:_|$)")
_ESCAPE = re.compile(r"\\[nrt]")


class Matcher:
    def __init__(self, calls: list[RecordedCall], shrunk: Shrunk | None = None) -> None:
        self._shrunk = shrunk
        self._unused = {call.id: call for call in calls}
        self._entered: set[str | None] = {None}
        self._by_identity: dict[object, list[RecordedCall]] = defaultdict(list)
        for call in calls:
            self._by_identity[call.request.identity].append(call)

    def enter(self, call_id: str | None) -> None:
        """This call's body really runs, so the calls nested in it can come."""
        self._entered.add(call_id)

    def waiting(self, like: Request | None = None) -> list[RecordedCall]:
        """The calls that can still come: all, or those to the same tool or model."""
        return [
            call
            for call in self._unused.values()
            if call.inside in self._entered
            and (not like or (call.request.kind, call.request.name) == (like.kind, like.name))
        ]

    def due(self, request: Request) -> RecordedCall | None:
        return next(iter(self.waiting(request) or self.waiting()), None)

    def use(self, call: RecordedCall) -> None:
        del self._unused[call.id]

    def take(self, request: Request) -> RecordedCall | None:
        call = self._equal(request) or self._reordered(request) or self._shrunken(request)
        while call:
            self.use(call)
            if not self._shrunk or call.id not in self._shrunk.skipped:
                return call
            call = self._unused.get(self._shrunk.successors[call.id])
        return None

    def _equal(self, request: Request) -> RecordedCall | None:
        equal = self._by_identity[request.identity]
        return next((c for c in equal if c.id in self._unused and c.inside in self._entered), None)

    def _reordered(self, request: Request) -> RecordedCall | None:
        """stepfork sorts keys when it saves, so an answer printed into a prompt reads otherwise."""
        wanted = _unordered(request.input)
        alike = (c for c in self.waiting(request) if _unordered(c.request.input) == wanted)
        return next(alike, None)

    def _shrunken(self, request: Request) -> RecordedCall | None:
        shrunk = self._shrunk
        if not shrunk or request.identity in shrunk.unrecorded:
            return None
        waiting = [c for c in self.waiting(request) if _same_parameters(request, c.request)]
        fitting = [c for c in waiting if _fits(request.input, c.request.input, shrunk.copied[c.id])]
        if len(fitting) > 1:
            words = _words(canonical(request.input))
            return min(fitting, key=lambda c: len(words - _words(canonical(c.request.input))))
        # An answer that says nothing cannot be the wrong one for another input.
        return next(iter(fitting or filter(_says_nothing, waiting)), None)


def successors(calls: list[RecordedCall]) -> dict[str, str]:
    """For each call, the next that repeats it or carries on its conversation.

    Only such a call can go while the agent still makes it, as its successor answers in its place.
    """
    found: dict[str, str] = {}
    latest: dict[object, RecordedCall] = {}
    conversations: list[RecordedCall] = []
    for call in (call for call in calls if call.inside is None):
        earlier = latest.get(call.request.identity)
        latest[call.request.identity] = call
        if call.request.kind == "model":
            continued = (c for c in reversed(conversations) if _continues(call, c, found))
            earlier = next(continued, None)
            conversations.append(call)
        if earlier:
            found[earlier.id] = call.id
    return found


def copied_values(calls: list[RecordedCall]) -> dict[str, frozenset[Any]]:
    seen: set[Any] = set()
    copied = {}
    for call in calls:
        copied[call.id] = identifying_values(call.request.input) & seen
        seen |= identifying_values(call.output)
    return copied


def _continues(call: RecordedCall, earlier: RecordedCall, taken: dict[str, str]) -> bool:
    same_model = call.request.name == earlier.request.name and earlier.id not in taken
    return same_model and _begins_with(call.request.input, earlier.request.input)


def _begins_with(value: Any, start: Any) -> bool:
    if isinstance(value, dict) and isinstance(start, dict):
        return value.keys() == start.keys() and all(_begins_with(value[k], start[k]) for k in start)
    if isinstance(value, list) and isinstance(start, list):
        return value[: len(start)] == start
    if isinstance(value, str) and isinstance(start, str) and "\n" in value:
        return value.startswith(start)
    return bool(value == start)


def _fits(value: Any, recorded: Any, copied: frozenset[Any]) -> bool:
    """Whether `value` is `recorded` with parts left out, and counts and sums worked out anew."""
    if isinstance(value, dict) and isinstance(recorded, dict):
        return value.keys() <= recorded.keys() and all(
            _fits(item, recorded[key], frozenset() if _QUANTITY.search(key) else copied)
            for key, item in value.items()
        )
    if isinstance(value, list) and isinstance(recorded, list):
        rest = iter(recorded)
        return all(any(_fits(item, other, copied) for other in rest) for item in value)
    if value == recorded:
        return True
    if not (is_identifying(value) and is_identifying(recorded)):
        return False
    if isinstance(value, str) and isinstance(recorded, str):
        new_words = _words(value) - _words(recorded)
        if len(recorded.split(maxsplit=1)) > 1:
            return all(word.isdigit() for word in new_words)
        return not new_words and recorded not in copied
    return not isinstance(value, str) and not isinstance(recorded, str) and recorded not in copied


def _same_parameters(request: Request, recorded: Request) -> bool:
    """Other names mean arguments that the tool would have rejected."""
    ours, theirs = request.input, recorded.input
    named = request.kind == "tool" and isinstance(ours, dict) and isinstance(theirs, dict)
    return not named or ours.keys() == theirs.keys()


def _says_nothing(call: RecordedCall) -> bool:
    return not call.error and canonical(call.output) in ("null", "true", "{}", "[]", '""')


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_ESCAPE.sub(" ", text)))


def _unordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unordered(item) for item in value]
    if isinstance(value, str) and "{" in value:
        return _sorted_braces(value)
    return value if isinstance(value, str) else (canonical(value),)


def _sorted_braces(text: str) -> str:
    """`text` with the entries between each pair of braces sorted. Lists keep their order."""
    open_groups = [[""]]
    for token in re.split(r"([{}\[\],])", text):
        entries = open_groups[-1]
        if token in ("{", "["):
            open_groups.append([""])
        elif token in ("}", "]") and len(open_groups) > 1:
            open_groups.pop()
            inside = ",".join(sorted(entries) if token == "}" else entries)
            open_groups[-1][-1] += f"({inside}{token}"
        elif token == ",":
            entries.append("")
        else:
            entries[-1] += token.strip()
    return repr(open_groups)
