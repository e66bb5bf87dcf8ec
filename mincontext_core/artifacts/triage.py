"""triage.json: many traces, grouped by cause. Of prompts, it quotes only causes and fixes."""

from typing import Literal

from pydantic import Field

from mincontext_core.base.display import counted
from mincontext_core.base.records import Record, Text
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.pair.finding import Diagnosis
from mincontext_core.search.rates import Rate, pooled
from mincontext_core.trace.trace import Source

TRIAGE, TRIAGE_PAGE = "triage.json", "triage.html"
CauseState = Literal["new", "ongoing", "gone", "back"]
"""Against the run before on the same folder. A cause is gone if no trace of this run has it."""
Unplaced = Literal[
    "damaged", "no_predicate", "not_reproduced", "no_cause", "length", "inconclusive", "error"
]


class Membership(Record):
    """What shows that a cause is behind a trace, or the sum of that over many."""

    enough: Rate | None = None
    """Of the cause with the trace's own question, as a small prompt."""
    original: Rate
    without: Rate | None = None
    """Of the full context without the cause's first piece."""

    def __str__(self) -> str:
        rates = {
            "the cause alone": self.enough,
            "the original": self.original,
            "without the cause": self.without,
        }
        return "; ".join(
            f"{name} fails {rate.failures}/{rate.samples}" for name, rate in rates.items() if rate
        )


class Entry(Record):
    ref: str
    """What was given, or the call's id."""
    source: Source | None = None
    failure: str | None = None
    """The predicate or the complaint, in words."""
    fingerprint: str | None = None
    """Of the request and the failure. A later run pays again only if this has changed."""


class Member(Entry):
    evidence: Membership
    reduced: bool = False
    """It was reduced in full, rather than tried against a known cause."""
    persists: bool = False
    """It still fails without the cause, so it has another too."""
    annotation: str | None = None
    """A hash of the answer that was left on the trace, so that it is sent only once."""


class Unexplained(Entry):
    outcome: Unplaced
    reason: Text
    package: str | None = None
    """Where its own reduction is, if it had one. Relative to the triage's folder."""


class CausePiece(Record):
    text: str
    where: str


class PatchCheck(Record):
    """The patch of a cause, screened on another of its traces. So few samples are no proof."""

    ref: str
    passed: bool
    rate: Rate | None = None
    detail: str | None = None
    """Why it did not pass."""


class CauseFix(Record):
    headline: Text
    patch: str | None = None
    """The file of the patch that held, relative to the triage's folder."""
    change: str | None = None
    protected: int | None = None
    """The number of working traces on which it did no harm. Absent if none was known."""
    others: list[PatchCheck] = Field(default_factory=list)

    def lines(self) -> list[str]:
        if not self.patch:
            return [self.headline]
        passed, rate = sum(each.passed for each in self.others), pooled(e.rate for e in self.others)
        others = (
            f"It passed on {passed} of {counted(len(self.others), 'other trace')} that it was "
            f"tried on, which failed {rate.failures}/{rate.samples} with it."
        )
        harmless = f"It did no harm to {counted(self.protected or 0, 'working trace')}."
        return [
            self.headline,
            others if self.others else "It was tried on no other trace.",
            harmless if self.protected else "Side effects were not tested.",
        ]


class Cause(Record):
    package: str
    """Relative to the triage's folder. It is the reduction of the first trace."""
    report: str | None = None
    """Of that reduction, likewise."""
    state: CauseState = "new"
    pieces: list[CausePiece]
    """First the one that the traces get better without."""
    diagnosis: Diagnosis | None = None
    fair: bool = False
    traces: list[Member] = Field(default_factory=list)
    evidence: Membership | None = None
    """Pooled over the traces that were tried against it."""
    first_seen: str | None = None
    last_seen: str | None = None
    """ISO 8601, from the traces that have a time."""
    fix: CauseFix | None = None
    item: str | None = None
    """Where it was last exported to."""
    exported: str | None = None
    """A hash of what went there, so that it is sent only once."""


class Triage(Record):
    format: Literal["mincontext.triage"] = "mincontext.triage"
    version: Literal[1] = 1
    causes: list[Cause] = Field(default_factory=list)
    """Ranked by the traces that they explain."""
    unexplained: list[Unexplained] = Field(default_factory=list)
    pending: list[str] = Field(default_factory=list)
    """The refs that have no outcome yet. The same command goes on with them."""
    stopped_early: Text | None = None
    cost: Cost = Field(default_factory=Cost)
    """Of the latest run."""

    def headline(self) -> str:
        placed = sum(len(cause.traces) for cause in self.causes)
        traces = counted(placed + len(self.unexplained) + len(self.pending), "trace")
        verb = "explains" if len(self.causes) == 1 else "explain"
        text = f"{counted(len(self.causes), 'cause')} {verb} {placed:,} of {traces}."
        return text + (f" {len(self.pending):,} have no outcome yet." if self.pending else "")
