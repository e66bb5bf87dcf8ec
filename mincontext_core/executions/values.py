"""Recorded JSON values: comparing them, walking them and showing them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from mincontext_core.base.display import one_line


class _Absent:
    def __repr__(self) -> str:
        return "(absent)"


ABSENT = _Absent()


def canonical(value: Any) -> str:
    """The JSON text that stepfork hashes."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def comparable(value: Any) -> str:
    """Canonical JSON in which 2.0 is 2, as in RFC 8785. `true` and 1 stay apart."""

    def number(text: str) -> float:
        return int(parsed) if (parsed := float(text)).is_integer() else parsed

    return canonical(json.loads(canonical(value), parse_float=number))


def preview(value: Any, width: int = 100) -> str:
    return (
        repr(value) if value is ABSENT else one_line(json.dumps(value, ensure_ascii=False), width)
    )


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def is_identifying(value: Any) -> bool:
    """Whether meeting this value in two places suggests that it was copied."""
    return isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""


def identifying_values(value: Any) -> frozenset[Any]:
    return frozenset(filter(is_identifying, leaves(value)))


def pointer(path: str, key: str | int) -> str:
    """One more step of a JSON Pointer (RFC 6901)."""
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


@dataclass(frozen=True)
class ChangedValue:
    path: str
    before: Any
    after: Any

    def __str__(self) -> str:
        before, after = self.before, self.after
        if isinstance(before, str) and isinstance(after, str):
            pairs = enumerate(zip_longest(before, after))
            skip = next(index for index, (old, new) in pairs if old != new) - 20
            if skip > 10:
                before, after = f"...{before[skip:]}", f"...{after[skip:]}"
        return f"{self.path or '/'}: {preview(before, 60)} -> {preview(after, 60)}"


def changes(before: Any, after: Any, path: str = "") -> Iterator[ChangedValue]:
    """The innermost places where two values differ. Lists are compared by position."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from changes(before.get(key, ABSENT), after.get(key, ABSENT), pointer(path, key))
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip_longest(before, after, fillvalue=ABSENT)):
            yield from changes(old, new, pointer(path, index))
    elif before is ABSENT or after is ABSENT or comparable(before) != comparable(after):
        yield ChangedValue(path, before, after)
