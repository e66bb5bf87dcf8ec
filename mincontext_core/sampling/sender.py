"""One request, paid from the budget and sent until it is answered."""

import math
import random
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mincontext_core.apis.effects import tools_with_effects
from mincontext_core.apis.tokens import reply_limit
from mincontext_core.apis.wire import Wire, continued
from mincontext_core.base.errors import BudgetError, EndpointError, InputError
from mincontext_core.base.messages import advice
from mincontext_core.sampling.bounds import Bounds
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.fees import (
    most_uses,
    unlisted_fees,
    why_unbounded,
    with_uses,
)
from mincontext_core.sampling.limiter import Limiter, Ticket, limiter_for
from mincontext_core.sampling.prefixes import CACHED_SECONDS
from mincontext_core.sampling.prices import Price, price_of
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.provider import (
    NoAnswerError,
    Provider,
    RateLimitError,
    RejectedError,
    StartOfReply,
    TransientError,
)
from mincontext_core.trace.reply import Reply, Usage

FIRST_BACKOFF_SECONDS = 0.5
PATIENCE_SECONDS = 600
"""For so long a rate limit may let nothing through. Gemini counts dollars over ten minutes."""
_LONGEST_BACKOFF_SECONDS = 8
_LONGEST_REPLY_TOKENS = 128_000
"""The most that hosted models write when a request sets no limit."""
_ROOMY_REPLY_TOKENS, _SHORTEST_REPLY_TOKENS = 4096, 64
"""The range of the limit that a cap may add. Every model takes the first as a limit."""
_ABOUT_THE_LIMIT = re.compile(r"(max|budget)\w*tokens", re.IGNORECASE)


class Endpoint:
    """A provider, with what the runs of one session have learned about it."""

    def __init__(self, provider: Provider, wire: Wire | None) -> None:
        self.provider, self.wire = provider, wire
        """A cassette has no wire: it runs no tool, and must get each request unchanged."""
        self.most_choices = provider.max_choices
        """The largest `n` that it may take."""
        self.has_answered = self.has_stopped_a_run = False
        self.cached_at: dict[str, float] = {}
        """When each prompt last went to the provider's cache, by the wall clock."""
        self._limiters: dict[str, Limiter] = {}

    def has_cached(self, prompt: Prompt) -> bool:
        return time.time() < self.cached_at.get(prompt.hash, 0) + CACHED_SECONDS

    def limiter(self, prompt: Prompt) -> Limiter:
        model = str(prompt.request.get("model"))
        return self._limiters.setdefault(model, limiter_for(self.provider.address, model))


class Sender:
    def __init__(self, endpoint: Endpoint, budget: Budget, connection: Connection) -> None:
        self._endpoint, self._budget, self._connection = endpoint, budget, connection
        self._bounds = Bounds(is_billed=endpoint.wire is not None)
        self._takes_a_limit = True

    def send(
        self,
        prompt: Prompt,
        indexes: range,
        stopping: threading.Event,
        *,
        reused: bool = False,
        patient: bool = True,
    ) -> list[Reply]:
        """Raises the last TransientError when its attempts are used up.

        Unless `patient`, only a rate limit is waited out.
        """
        self._check_consent(prompt)
        self._check_hosted_cost(prompt)
        limiter, attempts = self._endpoint.limiter(prompt), 0
        while True:
            ticket = self._wait_for_turn(limiter, prompt, stopping)
            try:
                replies = self._send_within_the_cap(prompt, indexes, reused)
            except RateLimitError as error:
                self._check_hint(error)
                limiter.refused(ticket, error.wait, FIRST_BACKOFF_SECONDS)
                refusal = self._described(error, prompt)
                if limiter.blocked_seconds > PATIENCE_SECONDS:
                    problem = f"for {PATIENCE_SECONDS / 60:g} minutes it let nothing through"
                    raise RateLimitError(f"{problem}, and answered {refusal}") from None
                self._budget.tell_of_waiting(
                    f"{self._endpoint.provider.address} answered {refusal}"
                )
            except TransientError as error:
                attempts += 1
                if attempts >= error.attempts or not (patient or error.wait == 0):
                    raise
                self._check_hint(error)
                self._pause(_backoff(attempts) if error.wait is None else error.wait, stopping)
            else:
                limiter.answered(ticket)
                self._endpoint.has_answered = True
                if reused:
                    self._endpoint.cached_at[prompt.hash] = time.time()
                return [self._completed(reply, prompt, stopping) for reply in replies]

    def _described(self, error: RateLimitError, prompt: Prompt) -> str:
        """Many endpoints refuse a request that can never fit just as they do one that can."""
        refusal = f"{str(error).rstrip('.')}."
        if self._endpoint.has_answered:
            return refusal
        return (
            f"{refusal} No request has got through yet. This one has about {prompt.tokens:,} "
            "tokens, so waiting cannot help if the account's limit for a minute is lower."
        )

    def _completed(self, reply: Reply, prompt: Prompt, stopping: threading.Event) -> Reply:
        """The rest of a reply is a request like any other, under the caps and the rate limit."""
        if not isinstance(reply, StartOfReply):
            return reply
        asking = replace(prompt, request=prompt.request | reply.goes_on_with)
        [rest] = self.send(asking, range(1), stopping)
        return Reply.model_validate(continued(reply.model_dump(), rest.model_dump()))

    def _check_consent(self, prompt: Prompt) -> None:
        is_harmless = self._connection.allow_hosted_tools or not self._endpoint.wire
        if not is_harmless and (tools := tools_with_effects(prompt.request)):
            raise InputError(
                f"The provider would run this request's {' and '.join(tools)} for real on every "
                "trial, which could change your data. Nothing of it was sent. ",
                advice("If that is safe, pass {allow_hosted_tools}."),
            )

    def _check_hosted_cost(self, prompt: Prompt) -> None:
        if not (self._bounds.runs_hosted_tools(prompt) and self._price(prompt)):
            return
        if not self._budget.must_bound_cost:
            self._budget.tell_once(
                "The provider runs tools for this request, and their cost is not known before a "
                "reply. So only the cap on calls is sure to hold, and not the default in dollars."
            )
        elif reason := why_unbounded(prompt.request):
            raise InputError(
                advice("This request was not sent, since {max_cost} could not be kept: "),
                reason,
                advice(" To run it as it is, use {max_calls} with no cap in dollars."),
            )

    def _check_hint(self, error: TransientError) -> None:
        if error.wait and error.wait > PATIENCE_SECONDS:
            address = self._endpoint.provider.address
            raise EndpointError(f"{address} asks to wait {error.wait:.0f} s (", error, ").")

    def _wait_for_turn(self, limiter: Limiter, prompt: Prompt, stopping: threading.Event) -> Ticket:
        is_cached = self._endpoint.has_cached(prompt)
        tokens = self._bounds.likely_prompt_tokens(prompt)
        since = time.monotonic()
        while not isinstance(turn := limiter.admit(tokens, is_cached), Ticket):
            # Each request that goes ahead of this one adds a wait, which may be short in itself.
            if time.monotonic() - since + turn > _LONGEST_BACKOFF_SECONDS:
                address = self._endpoint.provider.address
                why = f"{address} takes the next request in {math.ceil(turn)} s."
                self._budget.tell_of_waiting(why)
            self._pause(min(turn, 1), stopping)
        return turn

    def _pause(self, seconds: float, stopping: threading.Event) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if stopping.wait(min(left, 0.2)) or self._budget.cancelled.is_set():
                raise BudgetError("The run was cancelled.")

    def _send_within_the_cap(self, prompt: Prompt, indexes: range, reused: bool) -> list[Reply]:
        *larger, smallest = self._limits(prompt, len(indexes))
        for limit in larger:
            with suppress(BudgetError):
                return self._send_once(prompt, indexes, reused, limit)
        try:
            return self._send_once(prompt, indexes, reused, smallest)
        except BudgetError as refusal:
            price, tokens = self._price(prompt), self._bounds.most_hidden_tokens(prompt)
            if price and tokens and not self._budget.cancelled.is_set():
                usd = price(self._at_most(prompt, 1, 0))
                if usd > self._budget.usd_left:
                    refusal.add(f" Its images, files or hosted tools could cost up to ${usd:,.2f}.")
            raise

    def _limits(self, prompt: Prompt, count: int) -> Iterator[int | None]:
        """The token limits to try against the budget, in order. None leaves the request as it is.

        The longest reply that a request allows is held from the budget. Where that is a large
        part of what is left, a lower limit lets requests go on side by side.
        """
        price, limit = self._price(prompt), max(_ROOMY_REPLY_TOKENS, 2 * self._bounds.longest_reply)
        if not (price and self._endpoint.wire and self._takes_a_limit):
            yield None
            return
        own = self._own_limit(prompt)
        if own <= limit or price(self._at_most(prompt, 1, own)) <= self._budget.usd_left / 4:
            yield None
        elif count > 1:
            yield limit
        if count > 1:
            return  # Fewer choices are tried before a tighter limit.
        while limit > max(self._bounds.longest_reply, _SHORTEST_REPLY_TOKENS):
            if limit < own:
                yield limit
            limit = limit * 3 // 4

    def _send_once(
        self, prompt: Prompt, indexes: range, reused: bool, limit: int | None
    ) -> list[Reply]:
        count, request, wire = len(indexes), prompt.request, self._endpoint.wire
        if wire and (sent_limit := limit or prompt.limit):
            request = wire.with_limit(request, sent_limit)
        at_most = self._at_most(prompt, count, limit or self._own_limit(prompt))
        with self._budget.reserve(count, at_most, self._price(prompt)) as charge:
            is_hosted = self._bounds.runs_hosted_tools(prompt)
            charge.has_unlisted_fees = is_hosted and bool(unlisted_fees(request))
            try:
                replies = self._endpoint.provider.complete(request, indexes.start, count, reused)
            except NoAnswerError:
                said = count * self._bounds.longest_reply
                read = (
                    self._bounds.most_prompt_tokens(prompt) if prompt.attachments else prompt.tokens
                )
                likely = Usage(prompt_tokens=read, completion_tokens=said)
                charge.usage = at_most if is_hosted else likely
                charge.unanswered, charge.estimated = count, True
                raise
            except RejectedError as error:
                if not (limit and _ABOUT_THE_LIMIT.search(str(error))):
                    raise
                self._takes_a_limit = False
                raise TransientError(str(error), wait=0) from None
            replies = replies[:count]
            usage = replies[0].usage
            said = sum(len(reply.summary()) // 4 + 1 for reply in replies)
            charge.replies, charge.estimated = len(replies), usage is None
            charge.usage = usage or Usage(prompt_tokens=prompt.tokens, completion_tokens=said)
            self._bounds.learn(prompt, charge.usage, len(replies))
        ends = (reply.finish_reason for reply in replies if not isinstance(reply, StartOfReply))
        if limit and "length" in ends:
            # The application would have got more, so this is no sample of its request.
            self._bounds.longest_reply = max(self._bounds.longest_reply, limit)
            raise TransientError("the reply was longer than the cap allows", attempts=20, wait=0)
        return replies

    def _own_limit(self, prompt: Prompt) -> int:
        usual = _LONGEST_REPLY_TOKENS if self._endpoint.wire else 0
        return prompt.limit or reply_limit(prompt.request) or usual

    def _price(self, prompt: Prompt) -> Price | None:
        model = str(prompt.request.get("model"))
        price = price_of(model, self._connection.price, prompt.request)
        if price is None and self._budget.must_bound_cost:
            raise InputError(
                advice("{max_cost} needs a price, and none is known for "),
                repr(model),
                advice(
                    ". Pass {price:IN,OUT} in dollars for a million tokens, or use {max_calls}."
                ),
            )
        return price

    def _at_most(self, prompt: Prompt, count: int, limit: int) -> Usage:
        usage = self._bounds.at_most(prompt, count, limit)
        # The true bound is so far above the usual cost that the default cap might refuse the first
        # request. So it is reserved only under a cap that the user set.
        if self._budget.must_bound_cost and self._bounds.runs_hosted_tools(prompt):
            return with_uses(usage, prompt.request, most_uses(prompt.request) or 0)
        return usage


def _backoff(attempts: int) -> float:
    growing = min(FIRST_BACKOFF_SECONDS * 2.0 ** (attempts - 1), _LONGEST_BACKOFF_SECONDS)
    return growing + random.uniform(0, FIRST_BACKOFF_SECONDS)
