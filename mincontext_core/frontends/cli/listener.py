"""What a use case reports, on standard error. Progress is a live line only on a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mincontext_core.frontends.cli.terminal import say, warn
from mincontext_core.sampling.budget import Budget
from mincontext_core.usecases.interface import Listener, Progress

_PHASES = {
    "gate": "Checking that the full context fails",
    "search": "Shrinking",
    "support": "Looking for what a good reply needs",
    "certify": "Certifying",
    "measure": "Measuring",
    "control": "Checking the original",
    "fix": "Trying changes",
}
_SECONDS_BETWEEN_LINES = 20


class Terminal(Listener):
    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._budget: Budget | None = None
        self._latest: Progress | None = None
        self._live, self._last_line = ExitStack(), 0.0

    @contextmanager
    def showing_progress(self, budget: Budget) -> Iterator[None]:
        self._budget, self._last_line = budget, time.monotonic()
        try:
            yield
        finally:
            self._clear()

    def remark(self, text: str) -> None:
        self._clear()
        say(text)

    def warn(self, text: str) -> None:
        self._clear()
        if text not in self._warned:
            self._warned.add(text)
            warn(text)

    def item_done(self, name: str, verdict: str) -> None:
        if sys.stderr.isatty():
            say(f"{name}: {verdict}")

    def progress(self, progress: Progress) -> None:
        is_showing, self._latest = bool(self._latest), progress
        if (budget := self._budget) and not sys.stderr.isatty():
            if time.monotonic() >= self._last_line + _SECONDS_BETWEEN_LINES:
                self._last_line = time.monotonic()
                say(_status(progress, budget))
        elif budget and not is_showing:
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            spinner = Spinner("dots")

            def line() -> Spinner:
                # The cost is read afresh, so that it moves while one candidate is being sampled.
                spinner.update(text=_status(self._latest or progress, budget))
                return spinner

            live = Live(console=Console(stderr=True), get_renderable=line, transient=True)
            self._live.enter_context(live)

    def _clear(self) -> None:
        with suppress(OSError):  # The terminal may have hung up.
            self._live.close()
        self._latest = None


def _status(now: Progress, budget: Budget) -> str:
    left, cost = f"about {now.tokens:,} of {now.original_tokens:,} tokens left", budget.cost
    spent = f"{cost.calls:,} calls" + (f", ${cost.usd:.4f}" if cost.usd else "")
    return " | ".join([_PHASES[now.phase], *[left] * (now.phase != "fix"), spent])
