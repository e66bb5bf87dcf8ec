"""Pacing requests to an account's rate limit, which is counted in tokens.

Where an endpoint says in its headers what is left, a request waits until it fits. Many endpoints
say nothing, so the pace is also learned: a refusal slows it, and each reply quickens it a little.
"""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass
from weakref import WeakValueDictionary

from mincontext_core.apis.faults import Allowance

_MINUTE = 60.0
"""Vendors count by the minute, so no request needs to wait longer than this for its turn."""
_MARGIN = 1.15
"""A refusal shows how much too fast we were. Slowing by only that would be refused again."""
_QUICKENING = 0.005
"""Each reply quickens the pace by this share, times the replies since the last refusal. So a limit
that is gone is soon forgotten."""
_HINTS_TRUSTED = 3
"""After so many refusals in a row, the endpoint's hints were too short, and we back off too."""


@dataclass(frozen=True, eq=False)
class Ticket:
    """A request that was let through."""

    time: float
    tokens: int
    is_cached: bool


class Limiter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tickets: deque[Ticket] = deque()
        """Those of the last minute that were not refused."""
        self._allowance: tuple[float, Allowance] | None = None
        self._seconds_a_token = self._longest_hint_a_token = 0.0
        self._busiest_minute = 0
        self._resume_at = self._admitted_at = self._slowed_at = -math.inf
        self._replies = self._refusals = 0
        self._blocked_at: float | None = None

    @property
    def blocked_seconds(self) -> float:
        """For how long there have been refusals and no reply."""
        since = self._blocked_at
        return 0 if since is None else time.monotonic() - since

    def admit(self, tokens: int, is_cached: bool) -> Ticket | float:
        """A ticket to send now, or the seconds after which to ask again."""
        with self._lock:
            ticket = Ticket(time.monotonic(), max(1, tokens), is_cached)
            while self._tickets and self._tickets[0].time < ticket.time - _MINUTE:
                self._tickets.popleft()
            turn = self._admitted_at + min(ticket.tokens * self._seconds_a_token, _MINUTE)
            wait = max(max(turn, self._resume_at) - ticket.time, self._until_it_fits(ticket))
            if wait > 0:
                return wait
            self._admitted_at = ticket.time
            self._tickets.append(ticket)
            return ticket

    def heard(self, allowance: Allowance, sent_at: float) -> None:
        """What the endpoint had left once it took the request that was sent then."""
        with self._lock:
            if not self._allowance or self._allowance[0] < sent_at:
                self._allowance = sent_at, allowance

    def answered(self, ticket: Ticket) -> None:
        with self._lock:
            self._blocked_at = None
            taken = sum(each.tokens for each in self._tickets if each.time <= ticket.time)
            self._busiest_minute = max(self._busiest_minute, taken)
            if ticket.time > self._slowed_at:
                self._replies += 1
                self._seconds_a_token *= max(0.5, 1 - _QUICKENING * self._replies)

    def refused(self, ticket: Ticket, hint: float | None, first_backoff: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._blocked_at = now if self._blocked_at is None else self._blocked_at
            self._resume_at = max(self._resume_at, now + (hint or 0))
            if ticket in self._tickets:
                self._tickets.remove(ticket)
            if ticket.time <= self._slowed_at:
                return  # It went out at the pace that was already corrected.
            has_passed = any(self._slowed_at < each.time < ticket.time for each in self._tickets)
            self._refusals = 1 if has_passed else self._refusals + 1
            gap, pause = ticket.tokens * self._seconds_a_token, hint or 0.0
            if hint is None or self._refusals > _HINTS_TRUSTED:
                backoff = first_backoff * 2 ** min(self._refusals - 1, 16)
                pause = max(pause, min(max(backoff, gap / 4), _MINUTE / 2))
            self._resume_at = max(self._resume_at, now + pause)
            self._slowed_at, self._replies = now, 0
            slower = _MARGIN * (gap + pause) / ticket.tokens
            self._seconds_a_token = min(slower, self._slowest_pace(ticket, hint))

    def _slowest_pace(self, ticket: Ticket, hint: float | None) -> float:
        """An overloaded server refuses at any pace, and must not slow us without end."""
        if hint is not None:
            self._longest_hint_a_token = max(self._longest_hint_a_token, hint / ticket.tokens)
            return 10 * self._longest_hint_a_token
        # A minute that begins with a full allowance takes twice the limit.
        return _MINUTE / max(0.4 * self._busiest_minute, ticket.tokens)

    def _until_it_fits(self, new: Ticket) -> float:
        if not self._allowance:
            return 0
        then, (limit, left, counts_cached) = self._allowance
        if new.is_cached and not counts_cached:
            return 0
        level, refill = float(left), limit / _MINUTE
        for ticket in (*self._tickets, new):
            if ticket.time > then and (counts_cached or not ticket.is_cached):
                level = min(limit, level + (ticket.time - then) * refill)
                level, then = level - min(ticket.tokens, limit), ticket.time
        return -level / refill


_LIMITERS: WeakValueDictionary[tuple[str, str], Limiter] = WeakValueDictionary()
_LOCK = threading.Lock()


def limiter_for(address: str, model: str) -> Limiter:
    """The limit is the account's, so all runs of this process share one."""
    with _LOCK:
        return _LIMITERS.setdefault((address, model), Limiter())
