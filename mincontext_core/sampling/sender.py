"""One request, paid from the budget and sent until it is answered."""

import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential, wait_random

from mincontext_core.apis.tokens import estimate_prompt, reply_limit
from mincontext_core.base.errors import BudgetError, EndpointError, InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.prices import DEARER_TIERS, Price, price_of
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
        self._tier: str | None = None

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

        def is_worth_retrying(error: BaseException) -> bool:
            if not isinstance(error, TransientError):
                return False
            return patient or isinstance(error, RateLimitError) or error.wait == 0

        def pause(seconds: float) -> None:
            own_resume_at = time.monotonic() + seconds
            while (left := max(self._resume_at, own_resume_at) - time.monotonic()) > 0:
                if stopping.wait(min(left, 0.2)) or self._budget.cancelled.is_set():
                    raise BudgetError("The run was cancelled.")

        pause(0)
        retrying = Retrying(
            pause, _is_used_up, self._wait, retry_if_exception(is_worth_retrying), reraise=True
        )
        return retrying(self._send_once, prompt, indexes, reused)

    def _wait(self, state: RetryCallState) -> float:
        error = _error_of(state)
        if error.wait is None or _is_used_up(state):
            growing = wait_exponential(FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            return (growing + wait_random(0, FIRST_BACKOFF_SECONDS))(state)
        if error.wait > _LONGEST_HINT_SECONDS:
            address = self._provider.address
            raise EndpointError(f"{address} asks to wait {error.wait:.0f} s (", error, ").")
        if isinstance(error, RateLimitError):
            # The limit is the account's, so the other threads wait too.
            self._resume_at = max(self._resume_at, time.monotonic() + error.wait)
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
        price = price_of(model, self._given_price, prompt.request)
        if price is None and self._budget.max_cost is not None:
            raise InputError(
                advice("{max_cost} needs a price, and none is known for "),
                repr(model),
                advice(
                    ". Pass {price:IN,OUT} in dollars for a million tokens, or use {max_calls}."
                ),
            )
        return price

    def _at_most(self, prompt: Prompt, count: int) -> Usage:
        """Generous: bytes/4 can be half the true count, and a cache write costs a quarter more.

        Some endpoints bill the prompt once for each choice.
        """
        ratio = 2.5 if self._prompt_ratio is None else 1.25 * self._prompt_ratio
        seen = _ASSUMED_REPLY_TOKENS if self._longest_reply is None else 3 * self._longest_reply
        # Not every server counts thinking towards the limit.
        reply = max(reply_limit(prompt.request) or seen, self._longest_reply or 0)
        return Usage(
            prompt_tokens=count * (round(prompt.tokens * ratio) + 1),
            completion_tokens=reply * count,
            tier=self._tier,
        )

    def _learn(self, prompt: Prompt, usage: Usage, count: int) -> None:
        if usage.tier in DEARER_TIERS:
            self._tier = usage.tier  # An account may have it as its default.
        ratio = usage.prompt_tokens / max(1, prompt.tokens * count)
        self._prompt_ratio = max(ratio, self._prompt_ratio or 0)
        self._longest_reply = max(usage.completion_tokens // count + 1, self._longest_reply or 0)


def _error_of(state: RetryCallState) -> TransientError:
    return cast(TransientError, state.outcome and state.outcome.exception())


def _is_used_up(state: RetryCallState) -> bool:
    return state.attempt_number >= _error_of(state).attempts
