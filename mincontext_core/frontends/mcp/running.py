"""One tool call: its part of the budget, its progress, and its cancellation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import BudgetError, MincontextError
from mincontext_core.base.notices import Notice
from mincontext_core.frontends.mcp.results import NOTICE, Outcome
from mincontext_core.frontends.mcp.wording import for_agent
from mincontext_core.sampling.budget import Account, Budget, Charge
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import Price
from mincontext_core.sampling.session import Session
from mincontext_core.trace.reply import Usage
from mincontext_core.usecases.interface import Listener, Progress

T = TypeVar("T", bound=Outcome)
_PROGRESS_SECONDS = 0.5
_WARNINGS = 5


class Watcher(Listener):
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.phase, self.expected = "starting", 0

    def warn(self, text: Notice | str) -> None:
        self.warnings.append(one_line(for_agent(text), 400))

    def traces_done(self, done: int, total: int, causes: int) -> None:
        self.phase = f"{done:,} of {total:,} traces done"

    def progress(self, progress: Progress) -> None:
        self.phase = progress.phase
        self.expected = progress.expected_calls


class _CallBudget(Account):
    """It can be cancelled without stopping the other calls."""

    def __init__(self, shared: Budget, slots: threading.Semaphore) -> None:
        super().__init__(shared, slots)
        self.cancelled = threading.Event()

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        with super().reserve(calls, at_most, price) as charge:
            if self.cancelled.is_set():
                charge.withdrawn = True
                raise BudgetError("The call was cancelled.")
            yield charge


class Runner:
    """All tool calls share its connection and its caps."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._budget = Budget.of(connection)
        self._slots = threading.Semaphore(connection.concurrency)

    async def run(self, context: Context[Any, Any], work: Callable[[Session, Watcher], T]) -> T:
        budget, watcher = _CallBudget(self._budget, self._slots), Watcher()

        def in_thread() -> T | MincontextError:
            try:
                with Session(self._connection, budget=budget) as session:
                    return work(session, watcher)
            except MincontextError as error:
                return error

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report, context, budget, watcher)
            try:
                # A cancelled search goes on only to write what it has, and sends nothing more.
                outcome = await anyio.to_thread.run_sync(in_thread, abandon_on_cancel=True)
            finally:
                budget.cancelled.set()
                tasks.cancel_scope.cancel()
        if isinstance(outcome, MincontextError):
            raise ToolError(f"{for_agent(outcome)}\n\n{NOTICE}")
        outcome.spent = self._spending(budget)
        outcome.untrusted.warnings = list(dict.fromkeys(watcher.warnings))[:_WARNINGS]
        return outcome

    def _spending(self, budget: Budget) -> str:
        total, cap = self._budget.cost, self._budget
        used = f"{total.calls + total.failed_calls:,} of {cap.max_calls:,} calls"
        is_capped = cap.max_cost and total.usd is not None
        dollars = f" and ${total.usd:.4f} of ${cap.max_cost:g}" if is_capped else ""
        return f"{budget.cost}. This server has used {used}{dollars}."


async def _report(context: Context[Any, Any], budget: Account, watcher: Watcher) -> None:
    reported = -1
    while True:
        # The protocol wants a figure that grows with every notification.
        if (drawn := budget.drawn) > reported:
            total = watcher.expected if watcher.expected > drawn else None
            await context.report_progress(
                drawn, total, f"{drawn:,} replies, phase: {watcher.phase}"
            )
            reported = drawn
        await anyio.sleep(_PROGRESS_SECONDS)
