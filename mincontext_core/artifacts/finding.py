"""A result in plain words. Every front end only lays these fields out, and words none itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mincontext_core.artifacts.result import CONTRIBUTING, Fix, Passage, Result, Role, Size
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.notices import Notice
from mincontext_core.base.records import Author, Json
from mincontext_core.predicates.words import in_words
from mincontext_core.search.rates import Rate

_AUTHORS: dict[Author, str] = {
    "application": "your application's text",
    "document": "retrieved text",
    "tool": "a tool's output",
    "user": "the user's words",
    "model": "written by the model",
}
_WHAT_TO_CHANGE: dict[Author, str] = {
    "application": "Change that text in your prompt or tool definitions.",
    "document": "Correct the retrieved text at its source, or keep it from being retrieved.",
    "tool": "Correct what the tool returns, or tell the model how to treat it.",
    "user": "You cannot edit what users write, so add a rule for such requests to your prompt.",
    "model": "The model wrote that text earlier, so add a rule against it to your prompt.",
}
_FOUND_BY = {"judge": "the judge's choice", "keep": "supplied by you, not tested"}
_REMOVALS = {
    "cures": "Removing it cures the failure.",
    "not_good": "The bad reply goes, but the good one does not come.",
    "lowers": "Removing it helps, but the failure still shows.",
    "persists": "The failure persists, so something else causes it too.",
    "unclear": "The samples do not settle it.",
}


@dataclass(frozen=True)
class Quote:
    """Text of a trace or of a model, which is untrusted."""

    text: str
    where: str = ""


@dataclass(frozen=True)
class Field:
    key: str
    """Its name for programs and style sheets."""
    label: str
    text: str = ""
    """It may advise a setting, which a front end puts in its own terms."""
    quotes: Sequence[Quote] = ()

    def __str__(self) -> str:
        quotes = (
            f"{each.text} ({each.where})" if each.where else each.text for each in self.quotes
        )
        return " ".join([*quotes, self.text]).strip()


@dataclass(frozen=True)
class Finding:
    result: Result
    tests: Json = field(default_factory=dict)
    """The content of predicate.json."""
    bad_reply: str | None = None
    good_reply: str | None = None
    private: Sequence[Notice] = ()
    """The notices that the result leaves out, for a reader who may see the whole trace."""
    asked: str | None = None
    """The question, where it is not the one that the result pins."""

    @property
    def headline(self) -> str:
        return self.result.headline()

    def lead(self) -> list[Field]:
        """What a reader needs in order to act, in the order of reading."""
        result = self.result
        return _filled(
            Field("question", "Asked", quotes=_quoted(self.question)),
            Field("bad_reply", "Bad reply", quotes=_quoted(self.bad_reply)),
            Field("failure", "Wrong if", self.failure),
            self.cause(),
            Field("chain", "Led to", quotes=self._chain(by_model=True)),
            Field("later_cause", "Also blamed", quotes=self._chain(by_model=False)),
            Field("support", "Goes against", quotes=self._with_role("support")),
            Field("reason", "Reason", result.reason.message if result.reason else ""),
            Field("fix", "Fix", fix_in_words(result.fix) if result.fix else ""),
            Field("next", "Next", self.next_step),
        )

    def evidence(self) -> list[Field]:
        regression = self.result.regression
        return _filled(
            Field("original", "Original", self._original()),
            Field("good_call", "Good call", regression.evidence() if regression else ""),
            self._instead(),
            Field("reproducer", "Reproducer", self._reproducer()),
            Field("later", "Also shared", self._later_requests()),
            Field("passable", "Passable", self._passable()),
            self.removals(),
        )

    def details(self) -> list[Field]:
        """The rest, for a page or a file."""
        result = self.result
        turns = f", up to {result.turns} turns" if result.turns > 1 else ""
        return _filled(
            Field("precondition", "Needs", quotes=self._with_role("precondition")),
            Field("contributing", "Contributing", quotes=self._contributing()),
            Field("predicate", "Predicate", result.predicate),
            Field("good", "Good if", self.good),
            Field("predicate_origin", "Origin", str(result.complaint or "")),
            Field("passing", "Passing side", self._passing_side()),
            Field("model", "Model", result.model + turns),
        )

    def fields(self) -> list[Field]:
        return [*self.lead(), *self.evidence(), *self.details()]

    @property
    def warnings(self) -> list[Notice]:
        return [each for each in (*self.result.warnings, *self.private) if each.code != "instead"]

    @property
    def question(self) -> str:
        asked = (unit for unit in self.result.survivors if unit.kind == "message")
        pinned = [
            excerpt.text.strip()
            for unit in asked
            for excerpt in unit.excerpts
            if excerpt.pinned and excerpt.found_by != "keep"
        ]
        return self.asked or " ".join(pinned)

    @property
    def failure(self) -> str:
        return f"it {in_words(self.tests['test'])}" if self.tests else self.result.predicate

    @property
    def good(self) -> str:
        test = (self.tests.get("good") or {}).get("test")
        words = f"it {in_words(test)}" if test else self.result.good or ""
        if words and self.result.good_is_learned:
            return f"{words} (learned from the model's replies, and not confirmed)"
        return words

    def _later_requests(self) -> str:
        """They are shared with the package, and no other field shows their text."""
        if "leads_to" not in self.tests.get("test", {}):
            return ""
        return "the later step's reproducer, with the user's words, in predicate.json"

    def cause(self) -> Field:
        if (regression := self.result.regression) and regression.blamed:
            changes = [Quote(str(each), each.title()) for each in regression.blamed]
            return Field("cause", "Change", quotes=changes)
        label = "Cause" if self.result.is_finished else "Suspect"
        return Field("cause", label, quotes=[_located(each) for each in self.result.cause])

    @property
    def next_step(self) -> str:
        result = self.result
        # A change is confirmed before its reproducer is built, so it stands if that was cut short.
        if result.regression and result.regression.blamed and not (result.fix or result.persists):
            return "Undo that change, or make it another way. The rest of the new version can stay."
        if not result.is_finished:
            return "Do not act on what is left: it is not shown to be the cause."
        if result.persists:
            return "Change this text, and then look for what else is wrong: reduce the new request."
        if result.diagnosis == "length":
            return "Trim the context, or move what a good reply needs next to the question."
        support = [unit for unit, _ in result.passages("support")]
        if result.diagnosis == "missing" and any(unit.kind != "tool_schema" for unit in support):
            return (
                "The support did not help. If it is all that a good reply needs, say it more "
                "plainly or change the model. If not, add the rest."
            )
        if result.diagnosis == "missing":
            return "Add the fact or rule that a good reply needs, or change the model."
        if result.fix:
            return _after(result.fix)
        if result.cause:
            return _WHAT_TO_CHANGE[result.cause[0].author]
        if _has_kept_text(result):
            return "The cause may be in what was kept. If not, say that more plainly."
        if support:
            return "What a good reply needs is there. Say it more plainly, or change the model."
        return "Add a fact or rule for such questions, or change the model."

    def removals(self) -> Field:
        """What `explain` found."""
        quotes, controls = [], self.result.controls
        texts = {each.id: each.text for unit in self.result.survivors for each in unit.excerpts}
        texts |= {passage.id: passage.text for passage in self.result.cause}
        for control in controls.removals if controls else ():
            text = " ".join(one_line(texts.get(name, name), 100) for name in control.without)
            quotes.append(Quote(text, f"fails {control.rate}. {_REMOVALS[control.verdict]}"))
        whole = f"With nothing removed, it fails {controls.original}." if controls else ""
        return Field("removals", "Without", whole, quotes)

    def _chain(self, *, by_model: bool) -> list[Quote]:
        """The cause can have led only to text that a model wrote."""
        return [
            Quote(passage.text, f"{_step(link.step)}, {_located(passage).where}")
            for link in reversed(self.result.chain)
            for passage in link.passages
            if (passage.author == "model") == by_model
        ]

    def _with_role(self, role: Role) -> list[Quote]:
        quotes = []
        for unit, excerpt in self.result.passages(role):
            how = _FOUND_BY.get(excerpt.found_by or "")
            if role == "support" and self.result.good_is_learned:
                how = how or "if the reply that it gives instead is right"
            quotes.append(Quote(excerpt.text, unit.where(excerpt) + (f", {how}" if how else "")))
        return quotes

    def _contributing(self) -> list[Quote]:
        """Without a cause, it would be all of a long context."""
        return self._with_role(CONTRIBUTING) if self.result.cause else []

    def _original(self) -> str:
        text, check = f"fails {self.result.original_rate.counts}", self.result.confirmation
        if not check:
            return f"{text}; not sampled without the cause" if self.result.cause else text
        text += f"; without the cause, fails {check.rate.counts}"
        if check.good is not None:
            text += f" and is good in {check.good}/{check.samples}"
        return text + (f" (error rate at most {100 * check.alpha:.3g}%)" if check.alpha else "")

    def _instead(self) -> Field:
        said = next((each for each in self.private if each.code == "instead"), None)
        if said:
            return Field("good_reply", "Instead", said.message)
        label = "Instead" if self.result.good_is_learned else "Good reply"
        return Field("good_reply", label, quotes=_quoted(self.good_reply))

    def _reproducer(self) -> str:
        result = self.result
        is_smaller = result.after.tokens < result.before.tokens
        gain = f"down from {result.before.tokens:,}" if is_smaller else "as nothing was removed"
        text = f"{_tokens(result.after)}, {gain}; {_fails(result.rate)}"
        return f"{text}; no passage can go" if result.minimal and result.cause else text

    def _passable(self) -> str:
        if lack := not_passable(self.result):
            return Message("not shown.", *(Message(" ", remedy) for remedy in lack.remedies[:1]))
        if not self.result.fair:
            return ""
        if _has_kept_text(self.result):
            return "assumed, from the text that you supplied"
        if self.result.good_is_learned:
            return "only if the reply that it gives instead is right"
        return "yes: a better prompt or model can pass this test"

    def _passing_side(self) -> str:
        if not (side := self.result.passing):
            return ""
        good = f"; good in {side.good}" if side.good else ""
        return f"{_tokens(side.size)}; {_fails(side.rate)}{good}"


def not_passable(result: Result) -> Notice | None:
    """What a test lacks, if no prompt or model is known to be able to pass it."""
    if result.fair is not False or not result.is_finished:
        return None
    remedies = [
        advice("Name the fact or rule that the reply goes against with {keep:TEXT}."),
        advice("Or let a judge quote it, with {judge_model:NAME}."),
    ]
    if result.diagnosis == "missing" and _has_kept_text(result):
        remedies = [advice("What was kept does not help this model. A better one may still pass.")]
    elif (
        result.fix and result.fix.good and result.confirmation and result.confirmation.good is None
    ):
        # Only `fix` was told what is good, so the search for the support did not know it.
        remedies = [advice("Give {good} and reduce the trace again.", good=str(result.good))]
    elif not result.good or result.good_is_learned:
        example = result.good or example_of_good(result.predicate)
        remedy = advice("Say with {good} what a good reply is.", good=example)
        if result.good:  # It was learned from the model, and may be a second wrong answer.
            remedy = advice("Say what a good reply is: {good} only if that is right.", good=example)
        remedies.insert(0, remedy)
    text = "This test is not shown to be passable: it may lack what makes the reply wrong."
    return Notice(code="not_passable", text=text, remedies=list(remedies), shareable=True)


def why_skipped(result: Result) -> str | None:
    """A test of the recorded request may be one that no model can pass."""
    if lack := not_passable(result):
        return lack.message
    unknown = "This test is not shown to be passable: nothing looked into that."
    return None if result.fair else unknown


def example_of_good(failure: str) -> str:
    """The kind of test to advise where no good reply was learned."""
    return "tool_called:NAME" if failure.startswith("tool_called:") else "contains:TEXT"


def fix_in_words(fix: Fix) -> str:
    what = str(fix.patch or "A patch that quotes more of the trace")
    what += f" (proposed by {fix.proposed_by})" if fix.proposed_by else ""
    outcome = f"is good in {fix.good.counts}" if fix.good else "is not known to be good"
    what = f"Only a workaround. {what}" if fix.is_workaround else what
    what = what if fix.good else f"Unconfirmed. {what}"
    harm = "Side effects were not tested."
    if fix.protected:
        harm = f"No harm on {counted(fix.protected, 'protected trace')}."
    return (
        f"{what.removesuffix('.')}. The original failed {fix.before.counts}; with this it fails "
        f"{fix.after.counts}, and {outcome}. {harm}"
    )


def _after(fix: Fix) -> str:
    if not fix.good:
        return "Read what the model says with the fix, and confirm it before you make the change."
    if fix.is_workaround:
        return "Send less history, and add a guard in code for the same text in a newer turn."
    return "Make the change of the fix in your application."


def _filled(*fields: Field) -> list[Field]:
    return [each for each in fields if each.text or each.quotes]


def _quoted(text: str | None) -> list[Quote]:
    return [Quote(text)] if text else []


def _located(passage: Passage) -> Quote:
    where = f"{passage.where()}, {_AUTHORS[passage.author]}"
    if passage.takes_over:
        where += "; it may be right, but misleads the model once the bad reply is gone"
    return Quote(passage.text, where)


def _step(number: int | None) -> str:
    return f"step {number}" if number else "a later turn"


def _has_kept_text(result: Result) -> bool:
    return any(excerpt.found_by == "keep" for _, excerpt in result.passages("support"))


def _tokens(size: Size) -> str:
    return ("about " if size.estimated else "") + counted(size.tokens, "token")


def _fails(rate: Rate | None) -> str:
    return f"fails {rate}" if rate else "rate not measured"
