"""result.json: the finding. It is shared, so of the removed text it holds only the cause."""

from typing import Final, Literal

from pydantic import Field, field_serializer, model_validator

from mincontext_core.artifacts.regression import Regression
from mincontext_core.artifacts.upgrade import upgraded_result
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Api, Author, Record, UnitKind
from mincontext_core.patches import Patch
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.found import Diagnosis, FoundBy
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.trace import Origin, Source

Role = Literal["cause", "support", "precondition", "prop"]
"""
cause: text to blame.
support: what makes the reply wrong, such as the right fact, the rule or the right tool.
precondition: what the model needs in order to face the decision at all. Both sides keep it.
prop: contributing text. It raises the reproducer's rate, and is not blamed.
"""
FOUND: Final = ("reduced", "no_cause")
"""The statuses of a finding. The others are of a run that did not finish."""
CONTRIBUTING: Final = "prop"
_NAMED_UNITS = 3
_MOSTLY_GOOD = 0.6


class Size(Record):
    units: int
    tokens: int
    estimated: bool
    """False if `tokens` is the server's count."""


class Excerpt(Record):
    """A surviving passage of a unit."""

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
        if self.kind == "system" == self.name:
            name = "system prompt"
        elif self.kind == "message" and self.name in ("user", "assistant"):
            name = f"{self.name} message"
        else:
            own = "" if self.name == self.kind else self.name
            name = f"{self.kind.replace('_', ' ')} {own}".rstrip()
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
    takes_over: bool | None = None
    """It does not bring the bad reply. Once that is gone, it keeps the good one from coming."""
    lines: list[str] = Field(default_factory=list, exclude=True)
    """Where it stands in the user's files. Their names are not shared."""

    def where(self) -> str:
        where = _at(self.title(), self.path)
        return f"{where} ({', '.join(self.lines)})" if self.lines else where


def _at(title: str, path: str | None) -> str:
    return f"{title} at {path}" if path else title


class Link(Record):
    """A later step through which the failure was followed back."""

    step: int | None = None
    """Absent for a turn of a conversation that the run has only as history."""
    passages: list[Passage]
    """What was blamed there. A model wrote some or all of it, in an earlier step."""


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
    """How often the original context fails without some surviving passages."""

    without: list[str]
    """Ids of excerpts."""
    rate: Rate
    verdict: Literal["cures", "not_good", "lowers", "persists", "unclear"]


class Controls(Record):
    """The control experiment of `mincontext explain`."""

    model: str
    original: Rate
    removals: list[Control]
    """One for each passage, then one for all together if there are several."""
    cost: Cost


class Passing(Record):
    """The passing side, passing.json: the question and the support. Its samples are fresh."""

    size: Size
    rate: Rate | None = None
    good: GoodRate | None = None
    """Absent if no good reply is known."""


class Fix(Record):
    """A change that passed on the full original, by `mincontext fix`. The rates are fresh."""

    model: str
    before: Rate
    after: Rate
    good: GoodRate | None = None
    """Absent if nobody has said what a good reply is. The fix is then unconfirmed."""
    protected: int = 0
    """The number of working traces on which it did no harm."""
    proposed_by: str | None = None
    """The model, if one wrote it."""
    patch: Patch | None = None
    """Absent if it quotes text that the reduction removed."""
    is_workaround: bool = False
    """It sends less history, so the same cause in a newer turn would still bring the failure."""
    patch_digest: str | None = None
    """It tells the patch that passed, also where that is absent."""


class Complaint(Record):
    """The plain words that the predicates stand for."""

    text: str = Field(default="", exclude=True)
    """A person's words may name anyone, so they are not stored."""
    drafted_by: str | None = None
    """The model that proposed them. Absent if no draft passed, so that a judge reads the words."""

    def __str__(self) -> str:
        how = "Put to a judge" if self.drafted_by is None else f"Drafted by {self.drafted_by}"
        return f"{how}, from the complaint" + (f": {one_line(self.text, 200)}" if self.text else "")


class Result(Record):
    """The finding of one reduction."""

    format: Literal["mincontext.result"] = "mincontext.result"
    version: Literal[2] = 2
    id: str = Field(pattern="^[0-9A-Z]{26}$")
    """The ULID of the run, which names its folder under results/."""
    status: Literal["reduced", "no_cause", "inconclusive", "stopped"]
    """`reduced` means that a cause was confirmed on the original request."""
    reason: Notice | None = None
    """Why it is inconclusive or stopped, or why `no_cause` explains only a part of the rate."""
    step: int | None = None
    """The number of the model call that the package reproduces, counted from 1."""
    cause: list[Passage] = Field(default_factory=list)
    """Every passage to blame, the weightiest first. The reproducer may not need them all."""
    chain: list[Link] = Field(default_factory=list)
    """The later steps through which the failure was followed back to `step`, the latest first."""
    regression: Regression | None = None
    """Of a comparison with a good call. A change to blame need not be a passage of `cause`."""
    confirmation: Confirmation | None = None
    diagnosis: Diagnosis | None = None
    """Absent from a one-sided result, from one that did not finish, and where the question and
    its support get good replies and yet fail as often as the original."""
    fair: bool | None = None
    """Whether it is passable: the passing side gets a reply that the user calls good.
    Absent from a one-sided result, which never looked."""
    minimal: bool
    """Whether it was checked that no single remaining passage can go."""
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
    """The target rate that the search chose for the reproducer."""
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
    def target_rate(self) -> float:
        return self.settings.min_rate or self.bar or self.settings.target_rate

    @property
    def least_good(self) -> float:
        """The share of good replies that a fix needs. None has to beat the passing side."""
        shown = self.passing.good if self.passing and self.fair else None
        return min(_MOSTLY_GOOD, 0.7 * shown.value) if shown else _MOSTLY_GOOD

    @property
    def is_finished(self) -> bool:
        return self.status in FOUND

    @property
    def causes(self) -> list[Survivor]:
        """The units of the reproducer that hold a cause, the weightiest first."""
        rank = {passage.id: place for place, passage in enumerate(self.cause)}
        units = [survivor for survivor in self.survivors if survivor.causes]
        return sorted(units, key=lambda u: min(rank.get(e.id, len(rank)) for e in u.causes))

    def passages(self, role: Role) -> list[tuple[Survivor, Excerpt]]:
        if role == "cause":
            return [(unit, excerpt) for unit in self.causes for excerpt in unit.causes]
        return [(u, each) for u in self.survivors for each in u.excerpts if each.role == role]

    @property
    def persists(self) -> bool:
        """Whether the original was seen to fail about as often without the cause."""
        return self.confirmation is not None and self.confirmation.verdict == "persists"

    def headline(self) -> str:
        """The outcome in a sentence that is true by itself, and quotes no prompt."""
        if not self.regression:
            return self._about_the_cause()
        verdict = self.regression.headline()
        if not self.regression.blamed:
            is_stopped = self.status == "stopped" and self.regression.verdict == "unclear"
            return self._about_the_cause() if is_stopped else f"{verdict} {self._about_the_cause()}"
        if not self.is_finished:
            return f"{verdict} No small reproducer was established."
        return f"{verdict} With that undone, it still fails at times." if self.persists else verdict

    def _about_the_cause(self) -> str:
        if not self.is_finished:
            opening = "Stopped early" if self.status == "stopped" else "Inconclusive"
            return f"{opening}: no cause was established."
        if self.status == "no_cause":
            needed = "the question"
            if self.passages("support"):
                needed += " and the support"
            elif self.passages("precondition"):
                needed += " and what it needs to act"
            but = ", though less often" if self.reason else ""
            return f"No cause was found in the context: it fails with only {needed}{but}."
        if not self.cause:
            return "No one passage is the cause: the failure comes with the context's length."
        units = list(dict.fromkeys(each.title() for each in self.cause if not each.takes_over))
        if more := len(units[_NAMED_UNITS:]):
            units[_NAMED_UNITS:] = [f"and {more:,} more"]
        place = f"in: {'; '.join(units)}"
        if self.step and (self.chain or self.step > 1):
            place = f"at step {self.step}, {place}"
        if self.persists:
            return f"One cause is {place}. Removing it is not enough to cure the original."
        if self.diagnosis == "missing":
            return f"The bad reply needs text {place}. Removing that brings no good reply."
        is_confirmed = self.confirmation and self.confirmation.verdict == "cures"
        headline = f"The {'cause' if is_confirmed else 'likely cause'} is {place}."
        if later := sum(bool(each.takes_over) for each in self.cause):
            headline += f" A good reply also needs {counted(later, 'other passage')} gone."
        return headline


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
