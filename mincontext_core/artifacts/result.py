"""result.json: the finding. It is shared, so of the removed text it holds only the cause."""

from typing import Final, Literal

from pydantic import Field, field_serializer, model_validator

from mincontext_core.artifacts.upgrade import upgraded_result
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Api, Author, Record, UnitKind
from mincontext_core.patches import Patch
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.pair.finding import Diagnosis, FoundBy
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.trace import Origin, Source

VERDICTS = {
    "cures": "Removing it cures the failure.",
    "lowers": "Removing it helps, but the failure still shows.",
    "persists": "The failure persists, so something else causes it too.",
    "unclear": "The samples do not settle it.",
}
Role = Literal["cause", "support", "precondition", "prop"]
"""
cause: text to blame.
support: what makes the reply wrong, such as the right fact, the rule or the right tool.
precondition: what the model needs in order to face the decision at all. Both sides keep it.
prop: contributing text. It raises the reproducer's rate, and is not blamed.
"""
CONTRIBUTING: Final = "prop"
FOUND_BY = {
    "search": "found by search",
    "text": "holds what a good reply says",
    "tool": "a tool to choose from",
    "judge": "the judge's choice",
    "keep": "kept on request",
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
    path: str | None = None
    """Where it stands in the JSON that it is part of."""
    role: Role | None = None
    """Absent from the question, and from what an unfinished run has left."""
    found_by: FoundBy | None = None
    """Of support."""


class InUnit(Record):
    """The unit of the request that something lives in."""

    kind: UnitKind
    name: str
    """A role, a tool's name, or a document's title or id."""
    origin: Origin | None = None
    place: str | None = None
    """Which turn, or which of several calls to one tool."""

    def title(self) -> str:
        """Such as: document Shipping delays (id kb-17, score 0.82)."""
        origin = self.origin or Origin()
        facts = [f"id {origin.id}"] if origin.id and origin.id != self.name else []
        facts += [f"score {origin.score:.3g}"] if origin.score is not None else []
        facts += [self.place] if self.place else []
        name = (
            f"{self.kind.replace('_', ' ')} {self.name}"
            if self.name != self.kind
            else "system prompt"
        )
        return f"{name} ({', '.join(facts)})" if facts else name


class Survivor(InUnit):
    """A unit of which something is left in the reproducer."""

    id: str
    excerpts: list[Excerpt]

    @property
    def causes(self) -> list[Excerpt]:
        return [excerpt for excerpt in self.excerpts if excerpt.role == "cause"]

    def where(self, excerpt: Excerpt) -> str:
        return _at(self.title(), excerpt.path)


class Passage(InUnit):
    """Text of the original request, with who wrote it and where it lives."""

    id: str
    text: str
    author: Author
    path: str | None = None
    """Where it stands in the JSON that it is part of."""

    def where(self) -> str:
        return _at(self.title(), self.path)


def _at(title: str, path: str | None) -> str:
    return f"{title} at {path}" if path else title


class Link(Record):
    """A later step through which the failure was followed back."""

    step: int
    passages: list[Passage]
    """What was blamed there. The model wrote it, in an earlier step."""


class Confirmation(Record):
    """Samples of the original request without the cause."""

    bad: int
    good: int | None = None
    """Absent if no good reply is known."""
    samples: int
    alpha: float | None = None
    """The chance of confirming a cause that is none. Absent from results that stated none."""
    verdict: Literal["cures", "persists", "unclear"] = "cures"

    @property
    def rate(self) -> Rate:
        return Rate(failures=self.bad, samples=self.samples)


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


class Passing(Record):
    """The passing side, passing.json: the question and the support. Its samples are fresh."""

    size: Size
    rate: Rate | None = None
    good: GoodRate | None = None
    """Absent if no good reply is known."""


class Fix(Record):
    """A change that held on the full original, by `mincontext fix`. The rates are fresh."""

    model: str
    before: Rate
    after: Rate
    good: GoodRate | None = None
    """Absent if no good reply is known."""
    protected: int = 0
    """The number of working traces on which it did no harm."""
    proposed_by: str | None = None
    """The model, if one wrote it."""
    patch: Patch | None = None
    """Absent if it quotes text that the reduction removed."""

    def __str__(self) -> str:
        before, after, good = (r and r.counts for r in (self.before, self.after, self.good))
        what = str(self.patch or "A patch that quotes more of the trace")
        what += f" (proposed by {self.proposed_by})" if self.proposed_by else ""
        what += "." * (not what.endswith("."))
        outcome = f"is good in {good}" if good else "is not known to be good"
        harm = f"No harm on {counted(self.protected, 'protected trace')}."
        return (
            f"{what} The original failed {before}; with this it fails {after}, and {outcome}. "
            + (harm if self.protected else "Side effects were not tested.")
        )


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
    version: Literal[2] = 2
    id: str = Field(pattern="^[0-9A-Z]{26}$")
    """The ULID of the run, which names its folder under results/."""
    status: Literal["reduced", "no_cause", "inconclusive", "stopped"]
    """`reduced` means that a cause was confirmed on the original request."""
    reason: Notice | None = None
    """Why it is inconclusive or stopped."""
    step: int | None = None
    """The number of the model call that the package reproduces, counted from 1."""
    cause: list[Passage] = Field(default_factory=list)
    """Every passage to blame, the weightiest first. The reproducer may not need them all."""
    chain: list[Link] = Field(default_factory=list)
    """The later steps through which the failure was followed back to `step`, the latest first."""
    confirmation: Confirmation | None = None
    diagnosis: Diagnosis | None = None
    """Absent from a one-sided result, from one that did not finish, and where the question and
    its support get good replies and yet fail as often as the original."""
    fair: bool | None = None
    """Whether it is passable: the passing side gets a reply that the user calls good.
    Absent from a one-sided result, which never looked."""
    minimal: bool
    """Whether it was checked that no single remaining piece can go."""
    api: Api
    model: str
    predicate: str
    """The failure test in words. predicate.json is the one that runs."""
    good: str | None = None
    """The test of a good reply, in words."""
    good_is_learned: bool | None = None
    complaint: Complaint | None = None
    before: Size
    after: Size
    original_rate: Rate
    """Of the full context, from few samples."""
    rate: Rate | None = None
    """Of the minimal request, from fresh samples. Absent if the run stopped before them."""
    bar: float | None = None
    """The rate that a pair was held to."""
    passing: Passing | None = None
    survivors: list[Survivor]
    controls: Controls | None = None
    fix: Fix | None = None
    settings: SearchSettings
    turns: int = 1
    """Above 1, the loop is replayed with the tool results in turns.json."""
    cost: Cost
    source: Source | None = None
    warnings: list[Notice] = Field(default_factory=list)
    """Only those that may be shared are stored."""
    created_at: str
    tool_version: str

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: object) -> object:
        return upgraded_result(stored)

    @field_serializer("warnings")
    def _shareable(self, warnings: list[Notice]) -> list[Notice]:
        return [warning for warning in warnings if warning.shareable]

    @property
    def held_to(self) -> float:
        return self.settings.min_rate or self.bar or self.settings.bar

    @property
    def is_finished_pair(self) -> bool:
        return self.fair is not None and self.status in ("reduced", "no_cause")

    @property
    def is_of_a_pair(self) -> bool:
        """Whether its pieces have their roles."""
        return self.is_finished_pair or self.diagnosis is not None

    @property
    def holds_kept_text(self) -> bool:
        return any(each.found_by == "keep" for _, each in self.pieces("support"))

    @property
    def causes(self) -> list[Survivor]:
        """The units of the reproducer that hold a cause, the weightiest first."""
        rank = {passage.id: place for place, passage in enumerate(self.cause)}
        units = [survivor for survivor in self.survivors if survivor.causes]
        return sorted(units, key=lambda u: min(rank.get(e.id, len(rank)) for e in u.causes))

    def pieces(self, role: Role) -> list[tuple[Survivor, Excerpt]]:
        if role == "cause":
            return [(unit, excerpt) for unit in self.causes for excerpt in unit.causes]
        return [(u, each) for u in self.survivors for each in u.excerpts if each.role == role]

    @property
    def persists(self) -> bool:
        """Whether the original was seen to fail about as often without the cause."""
        return self.confirmation is not None and self.confirmation.verdict == "persists"

    def headline(self) -> str:
        """The finding in a sentence or two, without any prompt text."""
        about = "about " * (self.before.estimated or self.after.estimated)
        sizes = f"{about}{self.before.tokens:,} to {self.after.tokens:,} tokens"
        missing = " No part of the context that was tried helps to get a good reply."
        missing *= self.diagnosis == "missing"
        if self.status == "no_cause":
            if self.pieces("support"):
                return (
                    "It fails with only the question and the support, so nothing else in the "
                    f"context is the cause.{missing}"
                )
            if self.is_finished_pair:
                return f"It fails with only the question, so the context is not the cause.{missing}"
            return "It fails with all context removed, so no part of the context is the cause."
        if self.status != "reduced":
            opening = "Stopped early" if self.status == "stopped" else "Inconclusive"
            return f"{opening}: from {sizes} so far, with no cause established."
        if not self.causes and self.diagnosis:
            return (
                f"No one piece is the cause: the failure comes with the context's length.{missing}"
            )
        opening = f"Reduced from {sizes}."
        if self.after == self.before:
            opening = f"Nothing could be removed ({self.before})."
            if self.diagnosis and not self.minimal:
                opening = f"No smaller context was found that fails as often ({self.before})."
        places = "; ".join(unit.title() for unit in self.causes)
        if self.persists:
            return (
                f"{opening} One cause is in: {places}. The original still fails without it, so "
                f"there is another.{missing}"
            )
        return f"{opening} The cause is in: {places}.{missing}"

    def remedy(self) -> str | None:
        """What to do where editing the cause is not enough."""
        if self.persists:
            return "Find the other cause: remove this one from the request, and reduce that."
        if self.diagnosis == "length":
            return "Trim the context, or move what a good reply needs next to the question."
        support = [unit for unit, _ in self.pieces("support")]
        if self.diagnosis == "missing" and any(unit.kind != "tool_schema" for unit in support):
            return (
                "The support did not help. If it is all that a good reply needs, say it more "
                "plainly or change the model. If not, add the rest."
            )
        if self.diagnosis == "missing":
            return "Add the fact or rule that a good reply needs, or change the model."
        if self.status != "no_cause" or not self.fair:
            return None
        if not support:
            return "The model gets this right only at times. Add a fact or rule, or change it."
        misread = "What a good reply needs is there. Say it more plainly, or change the model."
        return "The cause may be in what was kept. If not: " * self.holds_kept_text + misread

    def fairness(self) -> str | None:
        if not self.is_finished_pair:
            return None
        if not self.fair:
            return "not shown: the request may lack what makes this reply wrong"
        if_so = "yes, if the learned good reply is right" if self.good_is_learned else "yes"
        if self.pieces("support"):
            return f"{if_so}: the request holds what makes the reply wrong"
        return f"{if_so}: the question alone can get a good reply"

    def facts(self) -> list[tuple[str, str | None]]:
        """The figures by name, in the order that every summary gives them."""
        fresh = f"fails {self.rate} in fresh samples" if self.rate else "rate not measured"
        checked = "no single piece that is left can go" if self.minimal else "not shown"
        learned = ", learned from the model's own replies" if self.good_is_learned else ""
        return [
            ("Failure", self.predicate),
            ("Good", self.good and self.good + learned),
            ("Origin", str(self.complaint) if self.complaint else None),
            ("Model", self.model + (f", up to {self.turns} turns" if self.turns > 1 else "")),
            ("Before", f"{self.before}; fails {self.original_rate}"),
            ("After", f"{self.after}; {fresh}"),
            ("Passing", self._passing_side()),
            ("Fair", self.fairness()),
            ("Minimal", checked if self.status == "reduced" and self.causes else None),
            ("To do", self.remedy()),
            ("Fix", str(self.fix) if self.fix else None),
            ("Reason", str(self.reason) if self.reason else None),
            ("Spent", str(self.cost)),
        ]

    def _passing_side(self) -> str | None:
        if not (side := self.passing):
            return None
        bad = f"; fails {side.rate.failures}/{side.rate.samples}" if side.rate else ""
        return f"{side.size}{bad}" + (f"; good in {side.good}" if side.good else "")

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
