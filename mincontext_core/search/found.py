"""What a search gives back, and what it reports on the way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mincontext_core.base.errors import BudgetError, EndpointError
from mincontext_core.base.messages import Message
from mincontext_core.search.problem import Cut, Passage
from mincontext_core.search.rates import GoodRate, Rate

Status = Literal["reduced", "no_cause", "inconclusive", "stopped", "not_reproduced"]
"""
reduced: the finding was confirmed on the original.
no_cause: it fails with only the question, its preconditions and its support.
inconclusive: the samples confirm neither of those.
stopped: a budget, Ctrl-C or an outage ended the search.
not_reproduced: the original never failed.
"""
Diagnosis = Literal["cause", "length", "missing"]
"""
cause: these passages bring the failure.
length: no passage does. The support is overlooked as the context grows.
missing: no part of the context that was tried gives a good reply.
"""
Shortfall = Literal["too_seldom", "under_target", "diffuse", "not_cured", "weaker", "not_minimal"]
"""
too_seldom: the original fails too seldom to be reduced at a reasonable cost.
under_target: it fails less often than the settings demand.
diffuse: no few passages could be isolated. With `no_cause`, the others add to the rate.
not_cured: passages that bring the failure were found, but the original also fails without them.
weaker: the reproducer fails less often than the original, though at least half as often.
not_minimal: the reproducer has passages that were not shown to be needed.
"""
FoundBy = Literal["search", "text", "tool", "judge", "keep"]
Phase = Literal["gate", "search", "support", "certify", "measure", "control", "fix"]
"""As stored: `gate` is the baseline, `control` a test of a cure, and `certify` a reproducer's."""


@dataclass(frozen=True)
class Step:
    """One judged candidate."""

    phase: Phase
    cut: Cut
    accepted: bool
    best: Cut
    """The smallest context so far that was seen to fail."""


Observer = Callable[[Step], None]


@dataclass(frozen=True)
class Side:
    """A request, and its fresh samples. A rate is None where none were drawn."""

    cut: Cut
    bad: Rate | None = None
    good: GoodRate | None = None


@dataclass(frozen=True)
class Lesson:
    """What the replies without the cause have in common."""

    kind: Literal["tool", "word"]
    value: str


@dataclass(frozen=True)
class Found:
    status: Status
    original: Rate
    failing: Side
    """The reproducer. In a run that was stopped, the smallest context that was seen to fail."""
    passing: Side | None = None
    """The failing side without the cause."""
    cured: Side | None = None
    """The original without the cause."""
    diagnosis: Diagnosis | None = None
    cause: Sequence[Passage] = ()
    """The weightiest first. What else the failing side adds to the passing one only contributes."""
    takes_over: Sequence[Passage] = ()
    """Those of `cause` that do not bring the bad reply, but another wrong one once it is gone."""
    is_complete: bool = True
    """False if the original only fails less often without the cause."""
    support: Mapping[Passage, FoundBy] = field(default_factory=dict)
    preconditions: Sequence[Passage] = ()
    passable: bool = False
    """Whether the passing side was shown to get the reply that the user calls good."""
    lesson: Lesson | None = None
    target: float | None = None
    """The rate that the failing side was shown to exceed."""
    minimal: bool = False
    """Whether it was checked that no single passage of the failing side can go."""
    shortfall: Shortfall | None = None
    stopped_by: BaseException | None = None


STOPS = (BudgetError, EndpointError, KeyboardInterrupt)
"""What ends sampling early, and leaves the best result so far."""


def stop_reason(stop: BaseException) -> str:
    return Message(stop) or "Interrupted."
