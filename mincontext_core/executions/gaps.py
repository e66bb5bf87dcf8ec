"""Containers that notice when the agent looks for what was cut from them.

Taking `email` from a healthy record gives the same KeyError, on the same line, as the record that
really lacks it, and an emptied list gives the same "no results" as a broken filter. No signature
can tell these apart, so a candidate in which the agent meets such a gap does not count.
"""

import sys
from collections.abc import Callable
from typing import Any

# Code that only passes a value on, as into a prompt, does not depend on what is missing.
_CARRIERS = ("json", "copy", "stepfork", "mincontext_core")
_watchers: list[Callable[[], None]] = []


def watch(on_gap: Callable[[], None]) -> None:
    _watchers.append(on_gap)


def _noticing(base: type, name: str, meets_gap: Callable[..., bool]) -> Callable[..., Any]:
    method = getattr(base, name)

    def noticing(self: Any, *arguments: Any) -> Any:
        if _watchers and meets_gap(self, *arguments):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.partition(".")[0] not in _CARRIERS:
                _watchers[-1]()
        return method(self, *arguments)

    return noticing


class CutDict(dict[str, Any]):
    removed: frozenset[str] = frozenset()

    def _lacks(self, key: object, *_: object) -> bool:
        return key in self.removed and not dict.__contains__(self, key)

    def _is_empty(self, *_: object) -> bool:
        return not dict.__len__(self)


class CutList(list[Any]):
    length_before = 0

    def _lacks(self, index: object) -> bool:
        if not isinstance(index, int):
            return self._is_empty()
        needed = index + 1 if index >= 0 else -index
        return list.__len__(self) < needed <= self.length_before or self._is_empty()

    def _is_empty(self, *_: object) -> bool:
        return not list.__len__(self)


for _name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    setattr(CutDict, _name, _noticing(dict, _name, CutDict._lacks))
for _name in ("__len__", "__iter__", "__eq__", "keys", "values", "items"):
    setattr(CutDict, _name, _noticing(dict, _name, CutDict._is_empty))
for _name in ("__len__", "__iter__", "__reversed__", "__eq__", "__contains__", "pop"):
    setattr(CutList, _name, _noticing(list, _name, CutList._is_empty))
setattr(CutList, "__getitem__", _noticing(list, "__getitem__", CutList._lacks))  # noqa: B010
# Messages such as "'dict' object has no attribute" must stay as they were.
CutDict.__name__, CutList.__name__ = "dict", "list"
