"""The live line that shows a search at work. It is quiet when not on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mincontext_core.sampling.budget import Budget
from mincontext_core.usecases.reduction.job import OnProgress, Progress

_PHASES = {
    "gate": "Checking that the full context fails",
    "search": "Shrinking",
    "certify": "Certifying",
    "measure": "Measuring",
    "control": "Running the controls",
}


@contextmanager
def live_progress(budget: Budget) -> Iterator[OnProgress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner, latest = Spinner("dots"), list[Progress]()

    def line() -> Spinner:
        # The cost is read afresh, so that it moves while one candidate is being sampled.
        cost = budget.cost
        parts = [_PHASES[latest[-1].phase if latest else "gate"]]
        if latest:
            parts.append(
                f"about {latest[-1].tokens:,} of {latest[-1].original_tokens:,} tokens left"
            )
        parts.append(f"{cost.calls:,} calls" + (f", ${cost.usd:.4f}" if cost.usd else ""))
        spinner.update(text=" | ".join(parts))
        return spinner

    with Live(console=Console(stderr=True), get_renderable=line, transient=True):
        yield latest.append
