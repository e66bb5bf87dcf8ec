"""Answers for calls that were never recorded, so that fixed code can run to its end."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from mincontext_core.executions.matching import Matcher
from mincontext_core.executions.protocol import RecordedCall, ReplayTask, Request
from mincontext_core.executions.values import changes, identifying_values, is_identifying


def stand_in(request: Request, matcher: Matcher, task: ReplayTask) -> Any:
    """The answer of a recorded call to the same tool, with the new arguments put into it.

    Raises LookupError if the recording has nothing to go by.
    """
    if model := next((c for c in matcher.waiting(request) if c.answered and not c.error), None):
        matcher.use(model)
    elif task.cut_short and not matcher.waiting():
        # The recording ends at the crash, and this run has come further.
        same = (c for c in task.calls if c.request.name == request.name)
        if not (model := next((c for c in same if c.answered and not c.error), None)):
            return None
    else:
        raise LookupError(request.name)
    new = replacements(model.request.input, request.input)
    return substituted(model.output, rivals(new, task.calls) | new)


def replacements(before: Any, after: Any) -> dict[Any, Any]:
    """The single values of `before` that have another in their place in `after`."""
    return {
        change.before: change.after
        for change in changes(before, after)
        if is_identifying(change.before) and is_identifying(change.after)
    }


def rivals(new: dict[Any, Any], calls: list[RecordedCall]) -> dict[Any, Any]:
    """Where a replacement picks another item of a recorded list, all that differs between the two.

    So with FL123 for FL456 come its destination and its price.
    """
    found: dict[Any, Any] = {}
    for items in _lists([call.output for call in calls]):
        for old, value in new.items():
            before, after = _only_holder(items, old), _only_holder(items, value)
            if (between := replacements(before, after)).get(old) == value:
                found |= between
    return found


def _only_holder(items: list[Any], value: Any) -> Any:
    holders = [item for item in items if value in identifying_values(item)]
    return holders[0] if len(holders) == 1 else None


def _lists(values: Iterable[Any]) -> Iterator[list[Any]]:
    for value in values:
        if isinstance(value, list):
            yield value
        if isinstance(value, dict | list):
            yield from _lists(value.values() if isinstance(value, dict) else value)


def substituted(value: Any, new: dict[Any, Any]) -> Any:
    """`value` with the replacements made, also where they stand as words in a text."""
    if isinstance(value, dict):
        return {key: substituted(item, new) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, new) for item in value]
    if is_identifying(value) and value in new:
        return new[value]
    words = {old: str(word) for old, word in new.items() if isinstance(old, str)}
    if isinstance(value, str) and words:
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)"
        return re.sub(pattern, lambda match: words[match[0]], value)
    return value
