"""The control experiment: does the full context still fail without a piece of the cause?

A reduction shows that its pieces are enough for the failure. Whether fixing one cures the
original is another question, as the rest of the context may hold a second cause.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mincontext_core.search.certifier import REPEATS
from mincontext_core.search.driver import search
from mincontext_core.search.evidence import p_value
from mincontext_core.search.found import STOPS, Found, Observer, Step, stop_reason
from mincontext_core.search.problem import FRESH, Cut, Problem
from mincontext_core.search.rates import Rate, wilson_interval
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.tree import smallest_left

Effect = Literal["cures", "lowers", "persists", "unclear"]
"""
cures: the rate is shown to be lower, and every sample was judged and passed.
lowers: the rate is shown to be lower, but the failure still shows.
persists: the rate is not shown to be lower, and is shown to be over half of the original's.
unclear: the samples support none of these.
"""

_STAGES = 3
_ALPHA = 0.01


@dataclass(frozen=True)
class Comparison:
    without: Cut
    rate: Rate
    verdict: Effect


@dataclass(frozen=True)
class Comparisons:
    original: Rate
    each: list[Comparison]
    """One for each group, in order."""
    together: Comparison | None
    """Without all groups at once. None if there is only one."""
    stopped_by: BaseException | None = None
    """What ended the sampling early. Controls that were not reached are `unclear`."""


def control(
    problem: Problem,
    settings: SearchSettings,
    groups: Sequence[Cut],
    observer: Observer | None = None,
    start: Cut = frozenset(),
) -> Comparisons:
    """Sample the context, less `start`, without each group of pieces and without them all.

    Every sample is a full-size prompt, so a control gets one small batch, and up to two more
    only while its verdict is unclear.
    """
    samples = Samples(problem, 2 * FRESH)  # Apart from the search's and the measurement's.
    batch = max(10, math.ceil(4 / settings.bar))
    removals = [*groups, Cut().union(*groups)] if len(groups) > 1 else list(groups)
    verdicts: dict[Cut, Effect] = {}
    stopped_by = None
    try:
        for removal in removals:
            verdicts[removal] = _compare(samples, start, start | removal, batch)
            if observer:
                observer(Step("control", start | removal, verdicts[removal] == "persists", start))
    except STOPS as stop:
        stopped_by = stop
    controls = [
        Comparison(removal, samples.rate(start | removal), verdicts.get(removal, "unclear"))
        for removal in removals
    ]
    together = controls.pop() if len(groups) > 1 else None
    return Comparisons(samples.rate(start), controls, together, stopped_by)


def other_causes(
    problem: Problem,
    settings: SearchSettings,
    groups: Sequence[Cut],
    observer: Observer | None = None,
) -> Iterator[Found]:
    """Search on for as long as the failure outlives the removal of a known cause.

    `groups` are the pieces of the first cause. All results but the last are `reduced`; the last
    may instead say why the hunt ended early. Nothing is yielded if every removal cures.
    """
    start = Cut()
    while groups:
        compared = control(problem, settings, groups, observer, start)
        if stop := compared.stopped_by:
            rate = compared.original
            yield Found("stopped", start, rate, rate, reason=stop_reason(stop), stopped_by=stop)
            return
        # Single pieces count too: two causes may share a piece, without which neither shows.
        controls = filter(None, [compared.together, *compared.each])
        survived = [one for one in controls if one.verdict in ("persists", "lowers")]
        if not survived:
            return
        start |= min(survived, key=lambda one: one.verdict != "persists").without
        found = search(problem, settings, observer, start)
        yield found
        if found.status != "reduced":
            return
        groups = [frozenset({piece}) for piece in smallest_left(problem.roots, found.cut)]


def _compare(samples: Samples, original: Cut, without: Cut, batch: int) -> Effect:
    before, after = samples.tally(original), samples.tally(without)
    if samples.fill(original, 2) and samples.repeats:
        samples.fill(original, REPEATS)
        if samples.fill(without, REPEATS) and samples.repeats:
            if before.failures and after.failures:
                return "persists"
            return "cures" if before.failures and not after.unresolved else "unclear"
    for stage in range(1, _STAGES + 1):
        if not samples.fill(without, stage * batch):
            break
        # The original usually fails so often that half as many samples of it are enough.
        for total in (stage * batch // 2, stage * batch):
            if samples.fill(original, total) and (verdict := _verdict(before, after)) != "unclear":
                return verdict
    return "unclear"


def _verdict(before: Tally, after: Tally) -> Effect:
    if p_value(after, before) < _ALPHA:
        if not after.failures:
            return "unclear" if after.unresolved else "cures"
        # One failure in a first batch says too little about how much is left.
        return "lowers" if after.failures > 1 or after.rate <= 0.05 else "unclear"
    at_least, _ = wilson_interval(after.failures, after.samples)
    return "persists" if before.failures and at_least > before.rate / 2 else "unclear"
