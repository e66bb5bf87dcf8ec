"""What a reduction is expected to cost, before anything is spent."""

from collections.abc import Sequence
from typing import Literal, Self

from mincontext_core.apis.tokens import reply_limit
from mincontext_core.base.records import Record
from mincontext_core.experiments.candidates import Candidates
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import price_of
from mincontext_core.search.forecast import Estimate, forecast
from mincontext_core.search.problem import FULL
from mincontext_core.trace.reply import Usage
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.reduction.plan import announce, make_plan
from mincontext_core.usecases.requests import ReduceRequest

_USUAL_REPLY_TOKENS = 200
_JUDGE_TOKENS = 80


class Range(Record):
    expected: int | float
    low: int | float
    high: int | float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        expected, low, high = values
        return cls(expected=expected, low=low, high=high)

    def spread(self, form: str = "{:,}") -> str:
        expected, low, high = map(form.format, (self.expected, self.low, self.high))
        return f"about {expected} ({low} to {high})"


class Quote(Record):
    """The output of `reduce --dry-run`. All of it is estimated."""

    format: Literal["mincontext.quote"] = "mincontext.quote"
    version: Literal[1] = 1
    model: str
    units: int
    context_tokens: int
    calls: Range
    prompt_tokens: Range
    completion_tokens: Range
    usd: Range | None
    """At list price, with no discount for caching or `n`. Absent if the price is unknown."""


def quote(request: ReduceRequest, connection: Connection, listener: Listener = QUIET) -> Quote:
    plan = make_plan(request, connection, listener)
    *earlier, subject = plan.subjects
    if earlier:
        listener.remark(f"Each of the {len(earlier)} earlier calls adds 10 to 25 samples to this.")
    announce(subject, listener)
    problem, judged = Candidates(subject, plan.predicate), plan.predicate.asks_model
    settings, size = request.settings, problem.size(FULL)
    expected = forecast(problem, settings)
    recorded = subject.trace.reply
    usage = recorded.usage if recorded else None
    # The recorded counts, where there are any, correct the estimate from bytes.
    scale = min(max(usage.prompt_tokens / size, 0.5), 3) if usage and usage.prompt_tokens else 1
    said = len(recorded.summary()) // 4 + 1 if recorded else _USUAL_REPLY_TOKENS
    reply_tokens = (usage and usage.completion_tokens) or said
    reply_tokens = min(reply_tokens, reply_limit(subject.tree.request) or reply_tokens)

    samples, turns = _values(expected.samples), subject.turns
    prompt = [
        round(
            tokens * scale * (turns + (judged and plan.predicate.sees_context))
            + judged * count * (reply_tokens + _JUDGE_TOKENS)
        )
        for tokens, count in zip(_values(expected.prompt_tokens), samples, strict=True)
    ]
    completion = [count * turns * reply_tokens for count in samples]
    price = price_of(subject.model, connection.price, subject.tree.request)
    usd = None
    if price:
        # Priced call by call, since a total would fall into the dearer tier for long prompts.
        calls = zip(samples, prompt, completion, strict=True)
        each = [(n, Usage(prompt_tokens=p // n, completion_tokens=c // n)) for n, p, c in calls]
        usd = Range.of([round(count * price(one), 6) for count, one in each])
    return Quote(
        model=subject.model,
        units=len(subject.tree.units),
        context_tokens=round(size * scale),
        calls=Range.of([count * (turns + judged) for count in samples]),
        prompt_tokens=Range.of(prompt),
        completion_tokens=Range.of(completion),
        usd=usd,
    )


def _values(estimate: Estimate) -> list[int]:
    return [estimate.expected, estimate.low, estimate.high]
