"""Caps and costs. A call is reserved before it is sent, so a cap holds with many threads."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from mincontext_core.base.errors import BudgetError
from mincontext_core.base.messages import advice
from mincontext_core.sampling.connection import DEFAULT_CALLS, DEFAULT_USD, Connection
from mincontext_core.sampling.cost import Cost
from mincontext_core.sampling.prices import Price
from mincontext_core.trace.reply import Usage

_SECONDS_BETWEEN_NOTES = 60
_WAITING_SECONDS = 10
"""For so long after a request was last held up, a run is shown as waiting."""


@dataclass
class Charge:
    """What one request turned out to cost. Left empty, it was refused and cost nothing."""

    replies: int = 0
    unanswered: int = 0
    """Replies that were asked for and may have been billed, but never arrived."""
    usage: Usage | None = None
    estimated: bool = False
    has_unlisted_fees: bool = False
    """Its price is then only a part of what it cost."""
    withdrawn: bool = False
    """It was not sent after all."""

    @property
    def counted(self) -> int:
        """Towards a cap on calls."""
        return 0 if self.withdrawn else self.replies or max(1, self.unanswered)


class DefaultCapError(BudgetError):
    """The cap is one that the user did not choose, so they may be asked to raise it."""

    def __init__(self, *parts: object, cap: float) -> None:
        super().__init__(*parts)
        self.cap = cap


class Budget:
    """Every request counts towards `max_calls`, a refused one too, and `n` choices count as n."""

    def __init__(
        self,
        max_calls: int | None = None,
        max_cost: float | None = None,
        *,
        used_calls: int = 0,
        used_usd: float = 0.0,
    ) -> None:
        """What an earlier run has `used` counts towards the caps, but not in `cost`."""
        self.max_calls, self.max_cost = max_calls, max_cost
        self.cancelled = threading.Event()
        """Set it from any thread to stop the spending."""
        self.tell: Callable[[str], object] = logging.getLogger("mincontext").warning
        """Says why a run is waiting, or what its caps do not cover. Any thread may call it."""
        self.ask: Callable[[str], bool] | None = None
        """Puts a question to the user, where there is one to answer it."""
        self._has_default_calls = self._has_default_cost = False
        self._asking, self._told_at = threading.Lock(), -math.inf
        self._told: set[str] = set()
        self._held_up_at = -math.inf
        self._changed = threading.Condition()
        self._cost = Cost(usd=0.0)
        self._counted, self._used_usd = used_calls, used_usd
        self._held_calls, self._held_usd = 0, 0.0

    @classmethod
    def of(cls, connection: Connection) -> Self:
        """With the default for each cap that is not given. A cassette costs nothing."""
        budget = cls(connection.max_calls, connection.max_cost)
        if not connection.cassette:
            budget._has_default_calls = connection.max_calls is None
            budget._has_default_cost = connection.max_cost is None
            budget.expect(DEFAULT_CALLS, DEFAULT_USD)
        return budget

    @property
    def must_bound_cost(self) -> bool:
        """Whether the user set the cap in dollars. The default covers only what has a price."""
        return self.max_cost is not None and not self._has_default_cost

    @property
    def usd_left(self) -> float:
        return math.inf if self.max_cost is None else self.max_cost - self._used_usd

    def expect(self, calls: float, usd: float | None = None) -> None:
        """Raise the default caps to what a run of many parts is quoted at."""
        with self._changed:
            if self._has_default_calls:
                self.max_calls = max(self.max_calls or 0, math.ceil(calls))
            if self._has_default_cost:
                self.max_cost = max(self.max_cost or 0, math.ceil(usd or 0))

    def may_go_on(self, refusal: BudgetError) -> bool:
        """Whether the user raises the cap. They are asked once, however many threads meet it."""
        if not isinstance(refusal, DefaultCapError):
            return False
        with self._asking:
            is_of_calls = refusal.cap == self.max_calls
            if not is_of_calls and refusal.cap != self.max_cost:
                return True
            more = f"{DEFAULT_CALLS:,} calls" if is_of_calls else f"${DEFAULT_USD:g}"
            if not (self.ask and self.ask(f"Spent so far: {self.cost}. Allow another {more}?")):
                self.ask = None
                return False
            if is_of_calls:
                self.expect(refusal.cap + DEFAULT_CALLS)
            else:
                self.expect(0, refusal.cap + DEFAULT_USD)
            return True

    def tell_once(self, text: str) -> None:
        with self._changed:
            is_new = text not in self._told
            self._told.add(text)
        if is_new:
            self.tell(text)

    @property
    def is_waiting(self) -> bool:
        """Whether a rate limit is what holds the run up."""
        return time.monotonic() < self._held_up_at + _WAITING_SECONDS

    def tell_of_waiting(self, why: str) -> None:
        with self._changed:
            self._held_up_at = time.monotonic()
            if time.monotonic() < self._told_at + _SECONDS_BETWEEN_NOTES:
                return
            self._told_at = time.monotonic()
        self.tell(f"Waiting for the rate limit: {why}")

    @property
    def cost(self) -> Cost:
        with self._changed:
            return self._cost.model_copy()

    def with_earlier_attempts(self, cost: Cost) -> Cost:
        """What a run reports as its cost. A budget that outlives its process adds to it."""
        return cost

    def count_cached(self, replies: int, oldest: datetime) -> None:
        with self._changed:
            self._cost.cached_calls += replies
            since = oldest.isoformat(timespec="minutes")
            self._cost.cached_since = min(since, self._cost.cached_since or since)

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        usd = price(at_most) if price and self.max_cost is not None else 0.0
        with self._changed:
            # What is in flight may cost less than was held for it, so wait before refusing.
            while (refusal := self._refusal(calls, usd)) and self._held_calls:
                self._changed.wait()
            if refusal:
                raise refusal
            self._held_calls += calls
            self._held_usd += usd
        charge = Charge()
        try:
            yield charge
        finally:
            with self._changed:
                self._held_calls -= calls
                self._held_usd -= usd
                self._changed.notify_all()
                self._settle(charge, price)

    def _refusal(self, calls: int, usd: float) -> BudgetError | None:
        if self.cancelled.is_set():
            return BudgetError("The run was cancelled.")
        if self.max_calls is not None and self._counted + self._held_calls + calls > self.max_calls:
            problem = f"The budget of {self.max_calls:,} calls is used up."
            if not self._has_default_calls:
                return BudgetError(problem)
            remedy = advice(" That is the default, and {max_calls} sets another.")
            return DefaultCapError(problem, remedy, cap=self.max_calls)
        if self.max_cost is not None and self._held_usd + usd > self.usd_left:
            problem = f"The next call could pass the budget of ${self.max_cost:g}."
            if not self._has_default_cost:
                return BudgetError(problem)
            remedy = advice(" That is the default, and {max_cost} sets another.")
            return DefaultCapError(problem, remedy, cap=self.max_cost)
        return None

    def _settle(self, charge: Charge, price: Price | None) -> None:
        cost = self._cost
        self._counted += charge.counted
        cost.failed_calls += charge.counted - charge.replies
        cost.calls += charge.replies
        if usage := charge.usage:
            cost.prompt_tokens += usage.prompt_tokens
            cost.completion_tokens += usage.completion_tokens
            cost.tokens_estimated |= charge.estimated
            if usage.cache_read_tokens:
                cost.cache_read_tokens = (cost.cache_read_tokens or 0) + usage.cache_read_tokens
            usd = price(usage) if price else 0.0
            self._used_usd += usd
            is_known = price and not charge.has_unlisted_fees
            cost.usd = cost.usd + usd if is_known and cost.usd is not None else None


class Account(Budget):
    """One run's part of a shared budget: the caps hold for all runs, and the cost is its own."""

    def __init__(self, shared: Budget, slots: threading.Semaphore) -> None:
        super().__init__()
        self._shared, self._slots, self.cancelled = shared, slots, shared.cancelled

    @property
    def cost(self) -> Cost:
        return self._shared.with_earlier_attempts(super().cost)

    @property
    def drawn(self) -> int:
        """The replies that the run has used, whether paid for or cached."""
        return self._cost.calls + self._cost.cached_calls

    @property
    def must_bound_cost(self) -> bool:
        return self._shared.must_bound_cost

    def tell_once(self, text: str) -> None:
        self._shared.tell_once(text)

    @property
    def usd_left(self) -> float:
        return self._shared.usd_left

    def may_go_on(self, refusal: BudgetError) -> bool:
        return self._shared.may_go_on(refusal)

    def tell_of_waiting(self, why: str) -> None:
        self._held_up_at = time.monotonic()
        self._shared.tell_of_waiting(why)

    def count_cached(self, replies: int, oldest: datetime) -> None:
        self._shared.count_cached(replies, oldest)
        super().count_cached(replies, oldest)

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        with self._slots, self._shared.reserve(calls, at_most, price) as charge:
            try:
                yield charge
            finally:
                with self._changed:
                    self._settle(charge, price)
