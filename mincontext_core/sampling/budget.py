"""Caps and costs. A call is reserved before it is sent, so a cap holds with many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mincontext_core.base.errors import BudgetError
from mincontext_core.sampling.cost import Cost
from mincontext_core.sampling.prices import Price
from mincontext_core.trace.reply import Usage


@dataclass
class Charge:
    """What one request turned out to cost. Left empty, it was refused and cost nothing."""

    replies: int = 0
    unanswered: int = 0
    """Replies that were asked for and may have been billed, but never arrived."""
    usage: Usage | None = None
    estimated: bool = False
    withdrawn: bool = False
    """It was not sent after all."""

    @property
    def counted(self) -> int:
        """Towards a cap on calls."""
        return 0 if self.withdrawn else self.replies or max(1, self.unanswered)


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
        self._changed = threading.Condition()
        self._cost = Cost(usd=0.0)
        self._counted, self._used_usd = used_calls, used_usd
        self._held_calls, self._held_usd = 0, 0.0

    @property
    def cost(self) -> Cost:
        with self._changed:
            return self._cost.model_copy()

    def with_earlier_attempts(self, cost: Cost) -> Cost:
        """What a run reports as its cost. A budget that outlives its process adds to it."""
        return cost

    def count_cached(self, replies: int) -> None:
        with self._changed:
            self._cost.cached_calls += replies

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        usd = price(at_most) if price and self.max_cost is not None else 0.0
        with self._changed:
            # What is in flight may cost less than was held for it, so wait before refusing.
            while (refusal := self._refusal(calls, usd)) and self._held_calls:
                self._changed.wait()
            if refusal:
                raise BudgetError(refusal)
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

    def _refusal(self, calls: int, usd: float) -> str | None:
        if self.cancelled.is_set():
            return "The run was cancelled."
        if self.max_calls is not None and self._counted + self._held_calls + calls > self.max_calls:
            return f"The budget of {self.max_calls:,} calls is used up."
        committed = self._used_usd + (self._cost.usd or 0) + self._held_usd
        if self.max_cost is not None and committed + usd > self.max_cost:
            return f"The next call could pass the budget of ${self.max_cost:g}."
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
            cost.usd = cost.usd + price(usage) if price and cost.usd is not None else None


class Account(Budget):
    """One run's part of a shared budget: the caps hold for all runs, and the cost is its own."""

    def __init__(self, shared: Budget, slots: threading.Semaphore) -> None:
        super().__init__(shared.max_calls, shared.max_cost)
        self._shared, self._slots, self.cancelled = shared, slots, shared.cancelled

    @property
    def cost(self) -> Cost:
        return self._shared.with_earlier_attempts(super().cost)

    @property
    def drawn(self) -> int:
        """The replies that the run has used, whether paid for or cached."""
        return self._cost.calls + self._cost.cached_calls

    def count_cached(self, replies: int) -> None:
        self._shared.count_cached(replies)
        super().count_cached(replies)

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        with self._slots, self._shared.reserve(calls, at_most, price) as charge:
            try:
                yield charge
            finally:
                with self._changed:
                    self._settle(charge, price)
