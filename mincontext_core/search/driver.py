"""The search: gate, strategy, certificate, then fresh samples."""

from dataclasses import replace

from mincontext_core.base.messages import Message, advice
from mincontext_core.search.forecast import forecast
from mincontext_core.search.found import Found, Observer
from mincontext_core.search.one_sided import OneSidedSearch
from mincontext_core.search.problem import Cut, Problem
from mincontext_core.search.rates import Rate
from mincontext_core.search.settings import SearchSettings


def search(
    problem: Problem,
    settings: SearchSettings,
    observer: Observer | None = None,
    start: Cut = frozenset(),
) -> Found:
    """Shrink the context, less `start`, to what causes the failure.

    The same outcomes always lead to the same draws, so a second run is served from the cache.
    A budget, an outage or Ctrl-C gives the status `stopped`, not an exception.
    """
    found = OneSidedSearch(problem, settings, observer, start).finish()
    if found.status == "not_reproduced":
        return replace(found, reason=_advice(problem, settings, found.gate))
    return found


def _advice(problem: Problem, settings: SearchSettings, gate: Rate) -> str:
    seen = f"The full context failed in {gate}"
    if gate.interval is None:
        return f"{seen}."
    if not gate.failures:
        return Message(
            seen, advice(". If the failure is rarer than that can show, set a low {min_rate}.")
        )
    # Well under the observed rate, which may come from few samples.
    safe = min(max(gate.interval[0], gate.value / 2), 0.85 * settings.bar)
    min_rate = float(f"{safe:.1g}")
    cost = forecast(problem, SearchSettings(strategy=settings.strategy, min_rate=min_rate))
    return Message(
        seen,
        advice(", too seldom for these settings. Try {min_rate}, which", min_rate=min_rate),
        f" should take about {cost.samples.expected:,} model calls and "
        f"{cost.prompt_tokens.expected:,} prompt tokens.",
    )
