"""One request, paid from the budget and sent until it is answered."""

import random
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property

from mincontext_core.apis.tokens import estimate_prompt, reply_limit
from mincontext_core.base.errors import BudgetError, EndpointError, InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Json
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.prices import Price, price_of
from mincontext_core.sampling.provider import (
    NoAnswerError,
    Provider,
    RateLimitError,
    TransientError,
)
from mincontext_core.trace.reply import Reply, Usage

FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 8
_LONGEST_HINT_SECONDS = 120
_ASSUMED_REPLY_TOKENS = 2000
"""Held for a reply that has no limit, until replies have been seen."""


@dataclass(eq=False)
class Prompt:
    """A request, with what is costly to work out about it."""

    request: Json = field(repr=False)

    @cached_property
    def hash(self) -> str:
        return digest(self.request)

    @cached_property
    def tokens(self) -> int:
        return estimate_prompt(self.request)


class Sender:
    def __init__(
        self, provider: Provider, budget: Budget, price: tuple[float, float] | None
    ) -> None:
        self._provider, self._budget, self._given_price = provider, budget, price
        self._resume_at = 0.0
        self._prompt_ratio: float | None = None
        self._longest_reply: int | None = None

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
        attempt, own_resume_at = 0, 0.0
        while True:
            while (pause := max(self._resume_at, own_resume_at) - time.monotonic()) > 0:
                if stopping.wait(min(pause, 0.2)) or self._budget.cancelled.is_set():
                    raise BudgetError("The run was cancelled.")
            try:
                return self._send_once(prompt, indexes, reused)
            except TransientError as error:
                attempt += 1
                limited = isinstance(error, RateLimitError)
                if attempt >= error.attempts or not (patient or limited or error.wait == 0):
                    raise
                own_resume_at = time.monotonic() + self._wait_for(error, attempt)
                if limited and error.wait:
                    # The limit is the account's, so the other threads wait too.
                    self._resume_at = max(self._resume_at, own_resume_at)

    def _wait_for(self, error: TransientError, attempt: int) -> float:
        if error.wait is None:
            longest = min(FIRST_BACKOFF_SECONDS * 2 ** (attempt - 1), _LONGEST_BACKOFF_SECONDS)
            return float(longest * random.uniform(0.75, 1))
        if error.wait > _LONGEST_HINT_SECONDS:
            address = self._provider.address
            raise EndpointError(f"{address} asks to wait {error.wait:.0f} s ({error}).")
        return error.wait

    def _send_once(self, prompt: Prompt, indexes: range, reused: bool) -> list[Reply]:
        count = len(indexes)
        with self._budget.reserve(
            count, self._at_most(prompt, count), self._price(prompt)
        ) as charge:
            try:
                replies = self._provider.complete(prompt.request, indexes.start, count, reused)
            except NoAnswerError:
                said = count * (self._longest_reply or 0)
                charge.usage = Usage(prompt_tokens=prompt.tokens, completion_tokens=said)
                charge.unanswered, charge.estimated = count, True
                raise
            replies = replies[:count]
            usage = replies[0].usage
            said = sum(len(reply.summary()) // 4 + 1 for reply in replies)
            charge.replies, charge.estimated = len(replies), usage is None
            charge.usage = usage or Usage(prompt_tokens=prompt.tokens, completion_tokens=said)
            self._learn(prompt, charge.usage, len(replies))
        return replies

    def _price(self, prompt: Prompt) -> Price | None:
        model = str(prompt.request.get("model"))
        price = price_of(model, self._given_price)
        if price is None and self._budget.max_cost is not None:
            raise InputError(
                f"--max-cost needs a price, and none is known for {model!r}. Pass --price IN,OUT "
                "in dollars for a million tokens, or use --max-calls."
            )
        return price

    def _at_most(self, prompt: Prompt, count: int) -> Usage:
        """Generous: bytes/4 can be half the true count, and a cache write costs a quarter more.

        Some endpoints bill the prompt once for each choice.
        """
        ratio = 2.5 if self._prompt_ratio is None else 1.25 * self._prompt_ratio
        seen = _ASSUMED_REPLY_TOKENS if self._longest_reply is None else 3 * self._longest_reply
        reply = reply_limit(prompt.request) or seen
        return Usage(
            prompt_tokens=count * (round(prompt.tokens * ratio) + 1),
            completion_tokens=reply * count,
        )

    def _learn(self, prompt: Prompt, usage: Usage, count: int) -> None:
        ratio = usage.prompt_tokens / max(1, prompt.tokens * count)
        self._prompt_ratio = max(ratio, self._prompt_ratio or 0)
        self._longest_reply = max(usage.completion_tokens // count + 1, self._longest_reply or 0)
