"""How two bundles differ in their calls and their ending. Ids and times are left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from mincontext_core.base.display import counted
from mincontext_core.base.records import Json
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import RecordedCall
from mincontext_core.executions.values import ABSENT, ChangedValue, changes

_SHOWN_CHANGES = 10
_SIGNS = {"removed": "-", "added": "+", "changed": "~"}


@dataclass(frozen=True)
class Difference:
    kind: Literal["removed", "added", "changed"]
    subject: str
    changes: list[ChangedValue] = field(default_factory=list)


def differences(first: Bundle, second: Bundle) -> list[Difference]:
    found = []
    for old, new in _aligned(first.calls, second.calls):
        if old and new:
            found.append(
                Difference("changed", str(old.request), [*changes(_call(old), _call(new))])
            )
        elif call := old or new:
            found.append(Difference("removed" if old else "added", str(call.request)))
    found.append(Difference("changed", "the run", [*changes(_run(first), _run(second))]))
    return [each for each in found if each.kind != "changed" or each.changes]


def _aligned(
    old: list[RecordedCall], new: list[RecordedCall], by_input: bool = True
) -> Iterator[tuple[RecordedCall | None, RecordedCall | None]]:
    """Pair the calls with equal inputs, and between those, the calls with equal names."""
    keys = [[call.request.identity[: 3 if by_input else 2] for call in side] for side in (old, new)]
    for tag, a, b, c, d in SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(old[a:b], new[c:d], strict=True)
        elif by_input:
            yield from _aligned(old[a:b], new[c:d], by_input=False)
        else:
            yield from ((call, None) for call in old[a:b])
            yield from ((None, call) for call in new[c:d])


def _call(call: RecordedCall) -> Json:
    answer = {"error": str(call.error)} if call.error else {"output": call.output}
    return {"input": call.request.input} | (answer if call.answered else {})


def _run(bundle: Bundle) -> Json:
    ending = {"error": str(bundle.failure)} if bundle.failure else {"output": bundle.output}
    return {"input": bundle.start.input} | ending


def diff_json(found: list[Difference]) -> Json:
    def sides(change: ChangedValue) -> Json:
        return {name: value for name, value in vars(change).items() if value is not ABSENT}

    listed = [vars(each) | {"changes": [*map(sides, each.changes)]} for each in found]
    return {"same": not found, "differences": listed}


def diff_text(found: list[Difference]) -> str:
    lines = []
    for each in found:
        lines.append(f"{_SIGNS[each.kind]} {each.subject}")
        lines += [f"    {change}" for change in each.changes[:_SHOWN_CHANGES]]
        if hidden := len(each.changes[_SHOWN_CHANGES:]):
            lines.append(f"    ({counted(hidden, 'more change')}: see --json)")
    return "\n".join(lines) or "The bundles have the same calls and the same ending."
