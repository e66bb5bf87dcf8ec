"""Many seeded searches in one process, to compare strategies and to count rare mistakes.

python -m benchmarks.search.simulate families [--seeds 200] [--strategy S] [--stats-mode M]
python -m benchmarks.search.simulate pairs [--seeds 200]
python -m benchmarks.search.simulate no-cause [--seeds 200]
"""

from __future__ import annotations

import argparse
import random
from collections import Counter
from statistics import geometric_mean, mean

from benchmarks.search import pair_cases
from benchmarks.search.cases import FAMILIES
from benchmarks.search.hard_cases import ALL_FAMILIES, pair
from benchmarks.search.hard_pairs import ALL_PAIRS
from benchmarks.search.pair_simulator import SimulatedPair
from benchmarks.search.run import baseline_cost
from benchmarks.search.simulator import Simulated
from mincontext_core.search.found import Found
from mincontext_core.search.problem import Cut

CONSTANT_RATES = (0.15, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
COVERAGE = "Intervals that cover the true rate: {covering} of {intervals}"


def spent(problem: Simulated, found: Found) -> Counter[str]:
    total = Counter(samples=problem.samples, tokens=problem.tokens, waits=problem.waits)
    total["prompts"] = problem.tokens / problem.size(Cut())
    if found.measured and (interval := found.measured.interval):
        covers = interval[0] <= problem.true_rate(found.cut) <= interval[1]
        total.update(intervals=1, covering=int(covers))
    return total


def run_family(
    name: str, seeds: int, settings: dict[str, str], one_sided: bool = False
) -> Counter[str]:
    """Totals over the runs."""
    total: Counter[str] = Counter()
    for seed in range(seeds):
        case = ALL_FAMILIES[name](random.Random(seed))
        problem = (Simulated if one_sided else SimulatedPair)(case, seed)
        found = problem.search(**settings) if one_sided else problem.find(**settings)[0]
        total += spent(problem, found)
        if found.status == "reduced":
            degraded = problem.true_rate(found.cut) < case.degraded_below
            total.update(solved=1, excess=case.excess(problem.request(found.cut)))
            total.update(degraded=int(degraded))
    return total


def families(names: list[str], seeds: int, settings: dict[str, str], one_sided: bool) -> None:
    ratios = []
    everything: Counter[str] = Counter()
    for name in names:
        total = run_family(name, seeds, settings, one_sided)
        everything += total
        samples, tokens = total["samples"] / seeds, total["tokens"] / seeds
        line = f"{name:12} solved {total['solved']:4}/{seeds}  degraded {total['degraded']}"
        line += f"  excess {total['excess'] / max(1, total['solved']):4.2f}"
        line += f"  samples {samples:4.0f}  full prompts {total['prompts'] / seeds:5.1f}"
        line += f"  waits {total['waits'] / seeds:3.0f}"
        if cost := baseline_cost(ALL_FAMILIES[name], 0):
            ratio = cost[0] / samples, cost[1] / tokens
            ratios += [ratio] * (name in FAMILIES)
            line += "  baseline/ours {:4.1f}x samples {:5.1f}x tokens".format(*ratio)
        print(line, flush=True)
    if ratios:
        means = map(geometric_mean, zip(*ratios, strict=True))
        print("Default families: {:.1f}x fewer samples, {:.1f}x fewer tokens".format(*means))
    print("Degraded: {degraded} of {solved}".format_map(everything))
    print(COVERAGE.format_map(everything))


def pairs(names: list[str], seeds: int, settings: dict[str, str]) -> None:
    costs = []
    everything: Counter[str] = Counter()
    for name in names:
        total: Counter[str] = Counter()
        faults: Counter[str] = Counter()
        for seed in range(seeds):
            problem = SimulatedPair(ALL_PAIRS[name](random.Random(seed)), seed)
            found, sides = problem.find(**settings)
            total += spent(problem, found) + Counter(fair=int(sides.fair))
            if found.status not in ("reduced", "no_cause"):
                faults[found.status] += 1
            elif fault := problem.fault(found, sides):
                faults[f"false: {fault}"] += 1
        everything += total
        cost = total["samples"] / seeds, total["prompts"] / seeds
        costs += [cost] * (name in pair_cases.FAMILIES)
        line = f"{name:14} right {seeds - faults.total():4}/{seeds}  fair {total['fair']:4}"
        print(line + "  samples {:4.0f}  full prompts {:5.1f} ".format(*cost), dict(faults) or "")
    if costs:
        means = map(geometric_mean, zip(*costs, strict=True))
        print("Default families: {:.0f} samples, {:.1f} full prompts".format(*means))
    print(COVERAGE.format_map(everything))


def no_cause(seeds: int, settings: dict[str, str]) -> None:
    """A model that ignores its context. Any `reduced` is a false claim."""
    for index, rate in enumerate(CONSTANT_RATES):
        own_seeds = range(index * seeds, (index + 1) * seeds)
        problems = (SimulatedPair(pair(random.Random(s), rate, rate), s) for s in own_seeds)
        runs = [(problem.find(**settings)[0].status, problem.samples) for problem in problems]
        statuses = dict(Counter(status for status, _ in runs).most_common())
        print(f"rate {rate:4.2f}  samples {mean(n for _, n in runs):4.0f}  {statuses}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["families", "pairs", "no-cause"])
    parser.add_argument("--family", action="append", choices=[*ALL_FAMILIES, *ALL_PAIRS])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--strategy", default="bisect")
    parser.add_argument("--stats-mode", default="adaptive")
    parser.add_argument("--one-sided", action="store_true", help="for `families`")
    options = parser.parse_args()
    settings = {"strategy": options.strategy, "stats_mode": options.stats_mode}
    if options.what == "families":
        families(options.family or list(ALL_FAMILIES), options.seeds, settings, options.one_sided)
    elif options.what == "pairs":
        pairs(options.family or list(ALL_PAIRS), options.seeds, settings)
    else:
        no_cause(options.seeds, settings)


if __name__ == "__main__":
    main()
