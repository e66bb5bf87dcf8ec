"""fix.json: all that `fix` tried. It may quote the whole original, so it is private."""

from typing import Literal

from pydantic import Field

from mincontext_core.base.display import counted, one_line
from mincontext_core.base.records import Record, Text
from mincontext_core.patches import Change, Patch
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.rates import GoodRate, Rate
from mincontext_core.trace.reply import Reply

FixVerdict = Literal[
    "holds",
    "unconfirmed",
    "not_good",
    "moved",
    "lowers",
    "persists",
    "harms",
    "turned_away",
    "unclear",
    "promising",
]
FIX_VERDICTS: dict[FixVerdict, str] = {
    "holds": "passed",
    "unconfirmed": "gone, but unconfirmed",
    "not_good": "no longer bad, but not good",
    "moved": "fails at a later step",
    "lowers": "rarer, but not gone",
    "persists": "still fails",
    "harms": "harms a protected trace",
    "turned_away": "rejected",
    "unclear": "inconclusive",
    "promising": "passed screening, not judged",
}
_DIFF_LINES, _DIFF_PLACES = 12, 8
_WORKAROUND = "It sends less history, so the same text in a newer turn still needs a guard in code."
_OFF_LIMITS = "It may be no fix to ship: it edits text that is not yours, or what the task needs."


class Attempt(Record):
    """One patch, tried on the full original."""

    patch: Patch
    author: Literal["mincontext", "model", "user"]
    verdict: FixVerdict = "unclear"
    detail: str | None = None
    is_workaround: bool = False
    """It sends less history, so the same cause in a newer turn would still bring the failure."""
    is_off_limits: bool = False
    """It is the user's own, and edits what is not theirs or what the task needs."""
    changes: list[Change] = Field(default_factory=list)
    rate: Rate | None = None
    good: GoodRate | None = None
    """Absent if no good reply is known."""
    is_judged: bool = False
    """Whether the rates are from fresh samples. Else they are the few that screened it."""
    reply: str | None = None
    """A reply to the patched original."""
    replies: list[Reply] = Field(default_factory=list)
    """While it is unconfirmed, all that were not bad, so that confirming it costs no sample."""

    @property
    def is_offered(self) -> bool:
        return self.verdict in ("holds", "unconfirmed")

    def reject(self, why: str) -> Literal[False]:
        self.verdict, self.detail = "turned_away", why
        return False

    def title(self) -> str:
        return {"model": "(model's) ", "user": "(yours) "}.get(self.author, "") + str(self.patch)

    def diff(self) -> list[str]:
        """Each place on a line that starts with @, and then its sentences with - or +."""
        lines = []
        for change in self.changes[:_DIFF_PLACES]:
            edited = [one_line(line, 400) for line in change.lines()]
            if (more := len(edited) - _DIFF_LINES) > 0:
                edited[_DIFF_LINES:] = [f"  and {counted(more, 'more line')}"]
            lines += [f"@ {one_line(change.where, 200)}", *edited]
        if (more := len(self.changes) - _DIFF_PLACES) > 0:
            lines.append(f"@ and {counted(more, 'more place')}")
        return lines


class Fixing(Record):
    """What `mincontext fix --json` prints."""

    format: Literal["mincontext.fixing"] = "mincontext.fixing"
    version: Literal[1] = 1
    status: Literal["fixed", "unconfirmed", "none_held", "stopped"]
    """`unconfirmed`: the failure is gone, and nobody has said what a good reply is."""
    reason: Text | None = None
    next_step: Text | None = None
    model: str
    fix_model: str | None = None
    """The model that was asked for proposals."""
    failure: str
    good: str | None = None
    """The predicates in words."""
    before: Rate
    good_before: GoodRate | None = None
    """Of the unpatched original, from fresh samples."""
    gone_below: float
    """A patch that passed was shown, with 95% confidence, to fail less often than this."""
    attempts: list[Attempt]
    step: int | None = None
    """The model call of the run on which the patches were tested."""
    replayed_steps: list[int] = Field(default_factory=list)
    """The later calls that were replayed with that call's new reply, in order to judge it."""
    later_steps: list[int] = Field(default_factory=list)
    """The later recorded calls on which the winner was tested too."""
    places: list[str] = Field(default_factory=list)
    """Where the text that the winner changes stands in the user's files, as FILE:LINE."""
    no_diff: Text | None = None
    """Why the diff that was asked for could not be written."""
    protected: list[str] = Field(default_factory=list)
    """The traces on which side effects were tested."""
    unaffected: list[str] = Field(default_factory=list)
    """Those of them whose request the winning patch does not change, so none was sampled."""
    passing_replies: list[Reply] = Field(default_factory=list)
    """While the winner is unconfirmed, fresh replies to the passing side that were not bad. With
    them, confirming it can show at no cost that the package's test is passable."""
    warnings: list[Text] = Field(default_factory=list)
    cost: Cost

    @property
    def winner(self) -> Attempt | None:
        return next((each for each in self.attempts if each.is_offered), None)

    @property
    def patch(self) -> Patch | None:
        return self.winner.patch if self.winner else None

    def refutes(self, patch: Patch | None) -> bool:
        against = ("not_good", "moved", "lowers", "persists", "harms")
        return any(each.patch == patch and each.verdict in against for each in self.attempts)

    def headline(self) -> str:
        if best := self.winner:
            rates = f"The full original failed {counts(self.before)} before and {counts(best.rate)}"
            limit = f" {_WORKAROUND}" if best.is_workaround else ""
            if best.is_off_limits:
                limit = f" {_OFF_LIMITS}"
            but = ", but no diff could be written" if self.no_diff else ""
            if self.status == "unconfirmed":
                doubt = "the bad reply is gone, but nobody has called the new one good"
                return f"Unconfirmed{but}: {doubt}. {rates} with the patch.{limit}"
            good = f", and the good reply came in {counts(best.good)}" if best.good else ""
            what = "Only a workaround" if best.is_workaround else "A fix"
            if best.is_off_limits:
                what = "Your patch"
            return f"{what} passed{but}. {rates} with it{good}.{limit}"
        if self.status == "stopped":
            return "Stopped early, before any fix had passed."
        if [each.author for each in self.attempts] == ["user"]:
            return f"The patch did not pass: {FIX_VERDICTS[self.attempts[0].verdict]}."
        return f"No fix passed, of {counted(len(self.attempts), 'change')} tried."

    def rows(self) -> list[tuple[str, str, str, str]]:
        """For each change: its name, its bad and its good replies, and its verdict."""
        return [("Nothing", counts(self.before), counts(self.good_before), "")] + [
            (each.title(), counts(each.rate), counts(each.good), FIX_VERDICTS[each.verdict])
            for each in self.attempts
        ]

    def facts(self) -> list[tuple[str, str | None]]:
        """The evidence for the winner."""
        if not (best := self.winner):
            return []
        # Replies that repeat are no independent samples, so they bound no rate.
        bound = f", so under {self.gone_below:.0%}" if best.rate and best.rate.interval else ""
        idle, sampled = len(self.unaffected), len(self.protected) - len(self.unaffected)
        harm = [f"none seen on {counted(sampled, 'protected trace')}"] if sampled else []
        if idle:
            harm.append(f"{counted(idle, 'protected trace')} unaffected: no edit applies")
        steps = f"step {self.step}" if self.step else "call"
        if self.replayed_steps:
            steps += f", with its new reply passed on to {_numbered(self.replayed_steps)}"
        if self.later_steps:
            steps += f", and then {_numbered(self.later_steps)}"
        return [
            ("Now says", best.reply),
            ("After", f"fails {best.rate} in fresh samples{bound}"),
            (
                "Good",
                f"{self.good}, in {best.good}" if best.good else "nobody has said what is good",
            ),
            ("Author", f"proposed by {self.fix_model}" if best.author == "model" else None),
            ("Tested on", f"the recorded {steps}. The live application was not run"),
            ("Harm", "; ".join(harm) or "side effects were not tested"),
            ("Source", ", ".join(self.places) or None),
            ("No diff", self.no_diff),
        ]


def _numbered(steps: list[int]) -> str:
    return f"{'steps' if len(steps) > 1 else 'step'} {', '.join(map(str, steps))}"


def counts(rate: Rate | GoodRate | None) -> str:
    return rate.counts if rate and rate.samples else "-"
