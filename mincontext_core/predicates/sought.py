"""What a predicate looks for, so that the same can be looked for in the context."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mincontext_core.base.records import Json
from mincontext_core.predicates.calls import HISTORY_CHECKS
from mincontext_core.predicates.plain import Regex
from mincontext_core.predicates.predicate import Predicate


@dataclass(frozen=True)
class Sought:
    patterns: list[Callable[[str], object]] = field(default_factory=list)
    """Each says whether a text holds one thing that is sought."""
    tools: list[str] = field(default_factory=list)


def sought_by(predicate: Predicate) -> Sought:
    """What makes it hold by being there. What it wants absent is left out."""
    sought = Sought()
    _collect(predicate.file().test, False, sought)
    return sought


def _collect(test: Json, negated: bool, sought: Sought) -> None:
    ((name, argument),) = test.items()
    if name in ("all", "any", "not"):
        for part in [argument] if name == "not" else argument:
            _collect(part, negated != (name == "not"), sought)
    elif name == "leads_to":
        _collect(argument["test"], negated, later := Sought())
        sought.patterns.extend(later.patterns)
    elif name == "not_contains":
        _collect({"contains": argument}, not negated, sought)
    elif negated:
        return
    elif name in ("regex", "arguments"):
        sought.patterns.append(Regex(argument).is_in)
    elif name in ("contains", "words", "exact") and argument.strip():
        sought.patterns.append(_finder(argument))
    elif name in HISTORY_CHECKS and argument:
        sought.tools.append(argument.partition(",")[0].strip())
    elif name == "tool_called":
        call: Any = {"name": argument} if isinstance(argument, str) else argument
        sought.tools.append(call["name"])
        texts = [value for value in call.get("arguments", {}).values() if isinstance(value, str)]
        sought.patterns.extend(_finder(text) for text in texts if text.strip())


def _finder(text: str) -> Callable[[str], object]:
    return re.compile(re.escape(text.strip()), re.IGNORECASE).search
