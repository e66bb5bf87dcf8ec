"""A job's budget, kept in the database so that it holds across crashes and workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from mincontext_core.base.errors import BudgetError
from mincontext_core.frontends.service.database import Database, days, jobs
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.sampling.budget import Budget, Charge
from mincontext_core.sampling.cost import Cost
from mincontext_core.sampling.prices import Price
from mincontext_core.trace.reply import Usage

_SPENT = ("calls", "prompt_tokens", "completion_tokens", "usd")


class DayBudgetError(BudgetError):
    """The cap on all jobs together was reached."""


@dataclass(frozen=True)
class Caps:
    calls: int
    usd: float | None
    is_usd_the_default: bool = False


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def spent(database: Database, day: str | None = None) -> Cost:
    """By all jobs on one day, or ever. Dollars leave out the models that have no price."""
    query = sa.select(*(sa.func.coalesce(sa.func.sum(days.c[name]), 0) for name in _SPENT))
    [row] = database.rows(query.where(days.c.day == day) if day else query)
    return Cost.model_validate(dict(zip(_SPENT, row, strict=True)))


class JobBudget(Budget):
    """A request is counted before it is sent, at the most it could cost, and corrected after.

    One that is in flight at a crash is never corrected, which is right: it may have been billed.
    """

    def __init__(self, lease: Lease, job_caps: Caps, day_caps: Caps) -> None:
        job = lease.job
        super().__init__(
            job_caps.calls, job_caps.usd, used_calls=job.counted_calls, used_usd=job.counted_usd
        )
        self._lease, self._day_caps, self._earlier = lease, day_caps, job.cost
        self.cancelled = lease.revoked
        self._open_days: set[str] = set()
        self._is_usd_the_default = job_caps.is_usd_the_default

    @property
    def must_bound_cost(self) -> bool:
        return super().must_bound_cost and not self._is_usd_the_default

    def with_earlier_attempts(self, cost: Cost) -> Cost:
        """Of the whole job. Replies that it paid for earlier are not counted again as cached."""
        now, earlier = cost, self._earlier
        return Cost(
            calls=earlier.calls + now.calls,
            cached_calls=max(0, now.cached_calls - earlier.calls),
            cached_since=now.cached_since if now.cached_calls > earlier.calls else None,
            cache_read_tokens=now.cache_read_tokens,
            failed_calls=earlier.failed_calls + now.failed_calls,
            prompt_tokens=earlier.prompt_tokens + now.prompt_tokens,
            completion_tokens=earlier.completion_tokens + now.completion_tokens,
            tokens_estimated=earlier.tokens_estimated or now.tokens_estimated,
            usd=None if earlier.usd is None or now.usd is None else earlier.usd + now.usd,
        )

    @contextmanager
    def reserve(self, calls: int, at_most: Usage, price: Price | None) -> Iterator[Charge]:
        with super().reserve(calls, at_most, price) as charge:
            day, usd = today(), price(at_most) if price else 0.0
            try:
                self._hold(day, calls, usd)
            except BudgetError:
                charge.withdrawn = True
                raise
            try:
                yield charge
            finally:
                self._correct(day, calls, usd, charge, price)

    def _hold(self, day: str, calls: int, usd: float) -> None:
        database, caps = self._lease.database, self._day_caps
        if day not in self._open_days:
            database.write(database.insert(days).values(day=day).on_conflict_do_nothing())
            self._open_days.add(day)
        held = {"counted_calls": calls, "counted_usd": usd}
        has_room = (days.c.day == day) & (days.c.counted_calls <= caps.calls - calls)
        limit = f"{caps.calls:,} calls"
        if caps.usd is not None:
            has_room &= days.c.counted_usd <= caps.usd - usd
            limit += f" or ${caps.usd:g}"
        with database.writing() as connection:
            if not connection.execute(_add(jobs, held).where(self._lease.may_spend)).rowcount:
                self.cancelled.set()
                raise BudgetError("The job was cancelled.")
            if not connection.execute(_add(days, held).where(has_room)).rowcount:
                raise DayBudgetError(
                    f"The next call could pass the service's daily budget of {limit}. "
                    "A new day starts at 00:00 UTC."
                )

    def _correct(
        self, day: str, calls: int, held_usd: float, charge: Charge, price: Price | None
    ) -> None:
        usage = charge.usage or Usage()
        usd = price(usage) if price and charge.usage else 0.0
        amounts = {
            "counted_calls": charge.counted - calls,
            "counted_usd": usd - held_usd,
            "calls": charge.replies,
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "usd": usd,
        }
        doubts = {
            "failed_calls": charge.counted - charge.replies,
            "unpriced": int(bool(charge.usage) and (price is None or charge.has_unlisted_fees)),
            "estimated": int(charge.estimated),
        }
        with self._lease.database.writing() as connection:
            connection.execute(_add(jobs, amounts | doubts).where(jobs.c.id == self._lease.job.id))
            connection.execute(_add(days, amounts).where(days.c.day == day))


def _add(table: sa.Table, amounts: dict[str, Any]) -> sa.Update:
    return table.update().values({name: table.c[name] + more for name, more in amounts.items()})
