"""What a search gives back, and what it reports on the way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mincontext_core.base.errors import BudgetError, EndpointError
from mincontext_core.base.messages import Message
from mincontext_core.search.problem import Cut
from mincontext_core.search.rates import Rate

Status = Literal["reduced", "no_cause", "inconclusive", "stopped", "not_reproduced"]
"""
reduced: certified, and the fresh samples bear it out.
no_cause: it fails with everything removable gone, so no piece is to blame.
inconclusive: the best candidate fell short of the certificate or of the fresh samples, was not
    shown to fail more often than the empty context, or is where the search gave up.
stopped: a budget, Ctrl-C or an outage ended the search; this is the best candidate so far.
not_reproduced: the full context did not clear the gate.
"""
Phase = Literal["gate", "search", "support", "certify", "measure", "control", "fix"]


@dataclass(frozen=True)
class Step:
    """One judged candidate."""

    phase: Phase
    cut: Cut
    accepted: bool
    best: Cut
    """The best candidate after this step. It can grow again when the search backtracks."""


Observer = Callable[[Step], None]


@dataclass(frozen=True)
class Found:
    status: Status
    cut: Cut
    gate: Rate
    """Of the full context."""
    evidence: Rate
    """Of `cut`, over the samples that decisions used. It flatters the result."""
    measured: Rate | None = None
    """Of `cut`, over fresh samples."""
    minimal: bool = False
    """Whether it was checked that no single remaining piece can go."""
    reason: str | None = None
    """For people: why it is inconclusive, stopped or not reproduced, and what to try."""
    stopped_by: BaseException | None = None


STOPS = (BudgetError, EndpointError, KeyboardInterrupt)
"""What ends sampling early, and leaves the best result so far."""


def stop_reason(stop: BaseException) -> str:
    return Message(stop) or "Interrupted."
