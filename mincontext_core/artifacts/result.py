"""result.json: the finding. It is shared, so it holds nothing that the reduction removed."""

from typing import Literal

from pydantic import Field

from mincontext_core.base.display import counted, one_line
from mincontext_core.base.records import Api, Record, UnitKind
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.rates import Rate
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.trace import Origin, Source

VERDICTS = {
    "cures": "Removing it cures the failure.",
    "lowers": "Removing it helps, but the failure still shows.",
    "persists": "The failure persists, so something else causes it too.",
    "unclear": "The samples do not settle it.",
}


class Size(Record):
    units: int
    tokens: int
    estimated: bool
    """False if `tokens` is the server's count."""

    def __str__(self) -> str:
        return f"{counted(self.units, 'unit')}, {'about ' * self.estimated}{self.tokens:,} tokens"


class Excerpt(Record):
    """A surviving piece of a unit."""

    id: str
    text: str
    pinned: bool = False
    """It was kept on purpose, like the question, and is not claimed as a cause."""


class Survivor(Record):
    """A unit of which something is left."""

    id: str
    kind: UnitKind
    name: str
    """A role, a tool's name, or a document's title or id."""
    origin: Origin | None = None
    excerpts: list[Excerpt]

    @property
    def causes(self) -> list[Excerpt]:
        return [excerpt for excerpt in self.excerpts if not excerpt.pinned]

    def title(self) -> str:
        """Such as: document Shipping delays (id kb-17, score 0.82)."""
        origin = self.origin or Origin()
        facts = [f"id {origin.id}"] if origin.id and origin.id != self.name else []
        facts += [f"score {origin.score:.3g}"] if origin.score is not None else []
        name = (
            f"{self.kind.replace('_', ' ')} {self.name}"
            if self.name != self.kind
            else "system prompt"
        )
        return f"{name} ({', '.join(facts)})" if facts else name


class Control(Record):
    """How often the original context fails without some surviving pieces."""

    without: list[str]
    """Ids of excerpts."""
    rate: Rate
    verdict: Literal["cures", "lowers", "persists", "unclear"]


class Controls(Record):
    """The control experiment of `mincontext explain`."""

    model: str
    original: Rate
    removals: list[Control]
    """One for each piece, then one for all together if there are several."""
    cost: Cost


class Complaint(Record):
    """The plain words that the predicates stand for."""

    text: str
    drafted_by: str | None = None
    """The model that proposed them. Absent if no draft passed, so that a judge reads the words."""

    def __str__(self) -> str:
        how = "Put to a judge" if self.drafted_by is None else f"Drafted by {self.drafted_by}"
        return f"{how}, from the complaint: {one_line(self.text, 200)}"


class Result(Record):
    """The finding of one reduction."""

    format: Literal["mincontext.result"] = "mincontext.result"
    version: Literal[1] = 1
    id: str = Field(pattern="^[0-9A-Z]{26}$")
    """The ULID of the run, which names its folder under results/."""
    status: Literal["reduced", "no_cause", "inconclusive", "stopped"]
    reason: str | None = None
    minimal: bool
    """Whether it was checked that no single remaining piece can go."""
    api: Api
    model: str
    predicate: str
    """The failure test in words. predicate.json is the one that runs."""
    complaint: Complaint | None = None
    before: Size
    after: Size
    original_rate: Rate
    """Of the full context, from the few samples of the gate."""
    rate: Rate | None = None
    """Of the minimal request, from fresh samples. Absent if the run stopped before them."""
    survivors: list[Survivor]
    controls: Controls | None = None
    settings: SearchSettings
    turns: int = 1
    """Above 1, the loop is replayed with the tool results in turns.json."""
    cost: Cost
    source: Source | None = None
    warnings: list[str] = Field(default_factory=list)
    created_at: str
    tool_version: str

    @property
    def causes(self) -> list[Survivor]:
        return [survivor for survivor in self.survivors if survivor.causes]

    def headline(self) -> str:
        """The finding in one sentence, without any prompt text."""
        places = "; ".join(unit.title() for unit in self.causes)
        about = "about " * (self.before.estimated or self.after.estimated)
        sizes = f"{about}{self.before.tokens:,} to {self.after.tokens:,} tokens"
        if self.status == "reduced" and self.after == self.before:
            return f"Nothing could be removed ({self.before}). The cause is in: {places}."
        if self.status == "reduced":
            return f"Reduced from {sizes}. The cause is in: {places}."
        if self.status == "no_cause":
            return "It fails with all context removed, so no part of the context is the cause."
        opening = "Stopped early" if self.status == "stopped" else "Inconclusive"
        return f"{opening}: from {sizes} so far, with no cause established."

    def facts(self) -> list[tuple[str, str | None]]:
        """The figures by name, in the order that every summary gives them."""
        fresh = f"fails {self.rate} in fresh samples" if self.rate else "rate not measured"
        checked = "no single piece that is left can go" if self.minimal else "not checked"
        return [
            ("Failure", self.predicate),
            ("Origin", str(self.complaint) if self.complaint else None),
            ("Model", self.model + (f", up to {self.turns} turns" if self.turns > 1 else "")),
            ("Before", f"{self.before}; fails {self.original_rate}"),
            ("After", f"{self.after}; {fresh}"),
            ("Minimal", checked if self.status == "reduced" else None),
            ("Reason", self.reason),
            ("Spent", str(self.cost)),
        ]

    def control_lines(self) -> list[str]:
        """The control experiment in words."""
        if not self.controls:
            return []
        named = {
            excerpt.id: f'"{one_line(excerpt.text, 100)}" ({survivor.title()})'
            for survivor in self.survivors
            for excerpt in survivor.excerpts
        }
        lines = [f"The original context fails {self.controls.original}."]
        for control in self.controls.removals:
            single = len(control.without) == 1
            lines.append(f"Without {named.get(control.without[0]) if single else 'all of them'}:")
            lines.append(f"    fails {control.rate}. {VERDICTS[control.verdict]}")
        return lines


class OtherCause(Record):
    package: str
    """The folder that it was written to."""
    result: Result


class Explanation(Controls):
    """What `mincontext explain --json` prints."""

    format: Literal["mincontext.explanation"] = "mincontext.explanation"
    version: Literal[1] = 1
    other_causes: list[OtherCause]
    stopped_early: str | None = None
    """Why, if a budget, an outage or Ctrl-C ended it. The package then keeps what it had."""
