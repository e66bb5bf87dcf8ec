"""What has to stay in a recording, so that its failure keeps its reason."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from mincontext_core.executions.protocol import Ending, Raised, RecordedCall, Returned
from mincontext_core.executions.values import identifying_values, is_identifying, leaves

_UNPARSABLE = re.compile(
    r"(?:could not convert string to float:|invalid literal for int.*?:|Invalid isoformat string:"
    r"|time data) '(.+?)'"
)
# A value that one answer holds more often, such as "ok", points at no record in particular.
_MOST_HOLDERS = 2


@dataclass(frozen=True)
class Pins:
    keys: frozenset[str] = frozenset()
    """Those that the exception names. Without one, any record could raise it."""
    values: frozenset[Any] = frozenset()
    """Those that only the right output has. Without them, no code could give it."""
    places: bool = False
    """Whether the failure is a missing place in a list, which any shortened list could imitate."""

    def holds_value(self, value: Any) -> bool:
        if isinstance(value, str) and " " in value:
            texts = (re.escape(pinned) for pinned in self.values if isinstance(pinned, str))
            return any(re.search(rf"(?<!\w){text}(?!\w)", value) for text in texts)
        return is_identifying(value) and value in self.values

    def holds_record(self, value: Any) -> bool:
        return isinstance(value, dict) and any(map(self.holds_value, value.values()))


def pins_for(ending: Ending, expected: Any, calls: list[RecordedCall]) -> Pins:
    values = identifying_values(expected)
    if isinstance(ending, Returned):
        values -= identifying_values(ending.value)
    for call in calls:
        counts = Counter(leaves(call.output))
        values -= {value for value in values if counts[value] > _MOST_HOLDERS}
    if isinstance(ending, Raised):
        places = any(raised.type == "IndexError" for raised in (ending, *ending.causes))
        return Pins(_named_keys(ending), values, places)
    return Pins(values=values)


def blames_a_value(ending: Ending, calls: list[RecordedCall]) -> bool:
    """Whether Python could not parse a recorded value. No missing data can imitate that."""
    found = isinstance(ending, Raised) and _UNPARSABLE.match(ending.message)
    return bool(found and found[1] in identifying_values([call.output for call in calls]))


def _named_keys(raised: Raised) -> frozenset[str]:
    """Quoted, as by KeyError, or ending a line that is only a path, as by pydantic."""
    found = re.findall(r"'([^'\n]+)'|^(?:\S*\.)?(\w+)$", raised.message, re.MULTILINE)
    named = frozenset(quoted or bare for quoted, bare in found)
    return named.union(*map(_named_keys, raised.causes))
