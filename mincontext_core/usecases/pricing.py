"""What a verb is expected to cost, before anything is spent.

Each verb forecasts its `Work`, and `Pricing` turns that into calls, dollars and time.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self

from mincontext_core.apis.tokens import attachments, reply_limit
from mincontext_core.artifacts.result import Result, Size
from mincontext_core.base.records import Record
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.fees import may_use_hosted_tools
from mincontext_core.sampling.prefixes import CACHEABLE_TOKENS
from mincontext_core.sampling.prices import Price, price_of
from mincontext_core.search.comparisons import MAX_RATE
from mincontext_core.search.forecast import Work
from mincontext_core.trace.reply import Usage

# Figures that come in threes are the expected one, the low one and the high one.
_UNKNOWN_REPLY_TOKENS = (200, 5, 600)
_RECORDED_REPLY_SHARE = (1, 0.7, 1.4)
_REPLY_LENGTHS = (20, 200, 2000)
"""In tokens: a sentence or a tool call, a few paragraphs, and a model that thinks at length."""
_FIXING = ((60, 2, 7), (30, 1, 4), (220, 4, 24))
"""The samples, distinct prompts and waits of a fix."""
_FINDING_NONE = (1, 1, 1)
"""The same, where there is no cause to remove and a model proposes nothing either."""
_TOKENS_A_SECOND = (60, 150, 30)
_SECONDS_TO_BEGIN = (2, 0.5, 5)
_JUDGE_TOKENS = 80
_CALLS_FOR_A_MEAN = 10


class Range(Record):
    expected: int | float
    low: int | float
    high: int | float

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        expected, low, high = values
        return cls(expected=expected, low=low, high=high)

    @property
    def values(self) -> tuple[float, float, float]:
        return self.expected, self.low, self.high

    def spread(self, form: Callable[[float], str] = "{:,}".format) -> str:
        expected, low, high = map(form, self.values)
        return f"about {expected} ({low} to {high})"


class AtLength(Record):
    """The cost if each reply has so many tokens, or as many as the request allows."""

    reply_tokens: int
    usd: Range | None = None
    seconds: Range


class Estimate(Record):
    calls: Range
    prompt_tokens: Range
    completion_tokens: Range
    usd: Range | None = None
    """At list price, if that is known. The high end counts on no prompt cache but Claude's."""
    seconds: Range | None = None
    """At the usual speed of a hosted model, with no rate limit."""
    by_reply_length: list[AtLength] | None = None
    """Narrower ranges, where it is not known how many tokens this model writes or thinks."""
    has_uncounted_files: bool | None = None
    """Images or files are billed whose size in tokens is not known, so it may cost far more."""
    has_hosted_tools: bool | None = None
    """The provider runs tools, whose fees are not in the price."""

    def omissions(self) -> list[str]:
        """Why it may cost far more, in a sentence each."""
        sentences = []
        if self.has_uncounted_files:
            sentences.append(
                "The tokens of its images or files are not known, so it may cost far more."
            )
        if self.has_hosted_tools:
            sentences.append("The fees of its hosted tools are left out, so it may cost far more.")
        return sentences


class Quote(Estimate):
    """The output of `--dry-run`. All of it is estimated."""

    format: Literal["mincontext.quote"] = "mincontext.quote"
    version: Literal[1] = 1
    model: str
    units: int
    context_tokens: int
    step_back: Estimate | None = None
    """Of each step through which the failure is followed back, if a model wrote the text to blame.
    For a whole run, the high ends of the other figures allow for one."""
    fix: Estimate | None = None
    """Of a `fix` after this reduction. It is not part of the other figures."""


def sampling(tokens: float, cases: Iterable[tuple[float, float, float]]) -> list[Work]:
    """Each case has the samples, the distinct prompts and the waits of prompts of one size."""
    return [Work(n, n * tokens, prompts * tokens, waits) for n, prompts, waits in cases]


def fix_work(tokens: float, has_cause: bool = True, max_rate: float = MAX_RATE) -> list[Work]:
    """To show that a failure is rarer takes more samples in proportion."""
    strictness = MAX_RATE / max_rate if max_rate else 1
    usual, cheap, dear = (each * strictness for each in sampling(tokens, _FIXING))
    return [usual, cheap, dear] if has_cause else [usual, *sampling(tokens, [_FINDING_NONE]), dear]


def together(*parts: Sequence[Work]) -> list[Work]:
    return [sum((part[case] for part in parts), Work()) for case in range(3)]


class Pricing:
    """What the samples of one request are like. It does not keep the request."""

    def __init__(
        self,
        subject: Subject,
        predicate: Predicate | None,
        to: Connection,
        other_model: str | None = None,
        reduced: Result | None = None,
        size: Size | None = None,
    ) -> None:
        """`other_model` answers some of the samples, as the good call's does in a regression.

        `reduced` is a reduction that has sampled this request, and `size` what it measured of it.
        """
        request, recorded, full = subject.tree.request, subject.trace.reply, subject.full
        self.model, self.units, self.tokens = subject.model, len(subject.tree.units), full.tokens
        self._price = price_of(subject.model, to.price, request)
        self._other_price = price_of(other_model, to.price, request) if other_model else None
        self._turns, self._concurrency = subject.turns, to.concurrency
        self._judges = int(bool(predicate and predicate.asks_model))
        self._is_shown_to_judge = bool(self._judges and predicate and predicate.sees_context)
        usage = (recorded and recorded.usage) or Usage()
        seen = (
            _seen(reduced, size, self._judges)
            if reduced and reduced.model == self.model
            else Usage()
        )
        # The counts, where there are any, correct the estimate from bytes. That is seldom far off
        # for text, but says nothing about a file.
        counted, has_files = seen.prompt_tokens or usage.prompt_tokens, bool(attachments(request))
        self._scale = max((counted or self.tokens) / self.tokens, 0.5)
        self._scale = self._scale if has_files else min(self._scale, 3)
        self._has_uncounted_files = has_files and not counted
        self._has_hosted_tools = may_use_hosted_tools(request)
        written = seen.completion_tokens or usage.completion_tokens
        self._knows_length = bool(seen.completion_tokens) or (
            bool(written) and self.model == subject.trace.request.get("model")
        )
        said = [written * share for share in _RECORDED_REPLY_SHARE]
        if not written:  # The model may have thought at length.
            said = list(_UNKNOWN_REPLY_TOKENS)
            if recorded:
                shown = len(recorded.summary()) / 4
                said = [max(shown, said[0]), shown / 2, shown + said[2]]
        self._reply_tokens, self._longest_reply = said, reply_limit(request) or math.inf

    def quote(self, cases: Sequence[Work]) -> Quote:
        size, estimate = round(self.tokens * self._scale), self.estimate(cases)
        return Quote(**dict(estimate), model=self.model, units=self.units, context_tokens=size)

    def estimate(self, cases: Sequence[Work]) -> Estimate:
        estimate = self._estimate(cases, self._reply_tokens)
        estimate.has_uncounted_files = self._has_uncounted_files or None
        estimate.has_hosted_tools = self._has_hosted_tools or None
        if not self._knows_length:
            estimate.by_reply_length = [
                _at_length(tokens, self._estimate(cases, [tokens] * len(cases)))
                for tokens in _REPLY_LENGTHS
            ]
        return estimate

    def _estimate(self, cases: Sequence[Work], replies: Sequence[float]) -> Estimate:
        calls, prompts, completions, dollars, seconds = zip(
            *(self._cost(work, case, replies[case]) for case, work in enumerate(cases)), strict=True
        )
        return Estimate(
            calls=Range.of(map(round, calls)),
            prompt_tokens=Range.of(map(round, prompts)),
            completion_tokens=Range.of(map(round, completions)),
            usd=Range.of(round(each, 6) for each in dollars) if self._price else None,
            seconds=Range.of(map(round, seconds)),
        )

    def _cost(self, work: Work, case: int, reply: float) -> tuple[float, ...]:
        reply, steps = min(reply, self._longest_reply), self._turns + self._judges
        calls, completion = work.samples * steps, work.samples * self._turns * reply
        sent = work.tokens * self._scale * self._turns
        prompt = sent + self._judges * work.samples * (reply + _JUDGE_TOKENS)
        if self._is_shown_to_judge:
            prompt += work.tokens * self._scale
        repeated = sent * (1 - work.new_tokens / work.tokens) if work.tokens else 0
        is_counted_on = case != 2 or "claude" in self.model.lower()
        is_cached = is_counted_on and self.tokens * self._scale >= CACHEABLE_TOKENS
        read = repeated if is_cached else 0
        usd = 0.0
        if self._price and calls:
            written = sent - read if is_cached and case != 1 else 0
            prices = (self._price, self._other_price or self._price)
            both = [_dollars(each, calls, prompt, completion, read, written) for each in prices]
            usd = (sum(both) / 2, min(both), max(both))[case]
        waits = max(work.waits, work.samples / self._concurrency) * steps
        seconds = waits * (_SECONDS_TO_BEGIN[case] + reply / _TOKENS_A_SECOND[case])
        return calls, prompt, completion, usd, seconds


def _seen(reduced: Result, size: Size | None, judges: int) -> Usage:
    """The server's counts for one sample of this request, as far as its reduction shows them."""
    seen, cost = Usage(), reduced.cost
    if size and not size.estimated:
        seen.prompt_tokens = size.tokens
    # A judge's short answers are among the calls too, and would lower the mean.
    if cost.calls >= _CALLS_FOR_A_MEAN and not (judges or cost.tokens_estimated):
        seen.completion_tokens = math.ceil(cost.completion_tokens / cost.calls)
    return seen


def _at_length(tokens: int, estimate: Estimate) -> AtLength:
    return AtLength.model_validate(
        {"reply_tokens": tokens, "usd": estimate.usd, "seconds": estimate.seconds}
    )


def _dollars(price: Price, calls: float, *tokens: float) -> float:
    """Call by call, since a total would fall into the dearer tier for long prompts."""
    prompt, completion, read, written = (round(each / calls) for each in tokens)
    return calls * price(
        Usage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
    )


def total(estimates: Sequence[Estimate]) -> Estimate:
    """The dollars are unknown if those of any part are."""
    names = ("calls", "prompt_tokens", "completion_tokens", "usd", "seconds")
    whole = Estimate.model_validate(_summed(estimates, names))
    whole.has_uncounted_files = any(each.has_uncounted_files for each in estimates) or None
    whole.has_hosted_tools = any(each.has_hosted_tools for each in estimates) or None
    if any(each.by_reply_length for each in estimates):
        whole.by_reply_length = []
        for row, tokens in enumerate(_REPLY_LENGTHS):
            # A part whose replies were counted costs the same in every row.
            parts = [
                each.by_reply_length[row] if each.by_reply_length else each for each in estimates
            ]
            figures = _summed(parts, ("usd", "seconds"))
            whole.by_reply_length.append(
                AtLength.model_validate(figures | {"reply_tokens": tokens})
            )
    return whole


def _summed(records: Sequence[Record], names: Iterable[str]) -> dict[str, object]:
    sums: dict[str, object] = {}
    for name in names:
        parts = [getattr(each, name) for each in records]
        if all(parts):
            sums[name] = Range.of(
                round(sum(part.values[case] for part in parts), 6) for case in range(3)
            )
    return sums
