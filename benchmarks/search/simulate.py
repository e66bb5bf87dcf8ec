"""Many seeded searches in one process, to compare settings and to count rare mistakes.

python -m benchmarks.search.simulate families [--seeds 25] [--strategy S] [--stats-mode M]
python -m benchmarks.search.simulate pairs [--seeds 25]
python -m benchmarks.search.simulate no-cause [--seeds 25]

`--set NAME=VALUE` changes a constant of the search, to see what it buys.
"""

from __future__ import annotations

import argparse
import ast
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, mean
from typing import Any
from unittest.mock import patch

from benchmarks.search import cases, pair_cases
from benchmarks.search.cases import PREDICATE, Case, prompt_text
from benchmarks.search.hard_cases import ALL_FAMILIES, pair
from benchmarks.search.hard_pairs import ALL_PAIRS
from benchmarks.search.pair_cases import PairCase
from benchmarks.search.simulator import Simulated
from mincontext_core.search.found import Found
from mincontext_core.search.problem import FULL

SEARCH = "mincontext_core.search"
CONSTANT_RATES = (0.15, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
FINISHED = ("reduced", "no_cause")


@dataclass
class Run:
    problem: Simulated
    found: Found
    fault: str | None
    excess: int = 0
    """Needless sentences in the reproducer."""
    true_rate: float = 0.0

    @property
    def covers(self) -> bool | None:
        """Whether the reproducer's interval holds its true rate."""
        rate = self.found.failing.bad
        if self.found.status not in FINISHED or not (rate and rate.interval):
            return None
        return rate.interval[0] <= self.true_rate <= rate.interval[1]


def run_case(case: Case, seed: int, **settings: Any) -> Run:
    problem = Simulated(case, case.request, ("--predicate", PREDICATE, *case.flags), seed)
    found = problem.find(**settings)
    if found.status != "reduced":
        return Run(problem, found, found.status)
    request, fault = problem.request(found.failing.cut), None
    if case.rate(request) < case.degraded_below:
        fault = "weaker" if found.shortfall == "weaker" else "false: degraded"
    if found.cured is None:
        fault = f"false: {found.diagnosis}"
    elif not found.is_complete:
        fault = fault or "in part"
    elif case.rate(problem.request(found.cured.cut)) > case.rate(case.request) / 2:
        fault = "false: not cured"
    return Run(problem, found, fault, case.excess(request), case.rate(request))


def run_pair(case: PairCase, seed: int, **settings: Any) -> Run:
    problem = Simulated(case, case.request, case.flags, seed)
    found = problem.find(**settings)
    if found.status not in FINISHED:
        return Run(problem, found, found.status)
    request = problem.request(found.failing.cut)
    fault, (bad, good) = fault_of_pair(case, problem, found), case.rates(request)
    left = case.atoms_in(request).difference(case.support, case.causes)
    excess = len(left) if case.diagnosis == "cause" else 0
    rate = bad if "--predicate" in case.flags else 1 - good
    return Run(problem, found, fault and f"false: {fault}", excess, rate)


def fault_of_pair(case: PairCase, problem: Simulated, found: Found) -> str | None:
    """What `pairs.py` would hold against a result, and a cause that is not complete."""
    if found.diagnosis != case.diagnosis:
        return f"diagnosis {found.diagnosis}"
    if found.diagnosis == "missing":
        return None
    if found.passing is None:
        return "no passing side"
    failing, passing = problem.request(found.failing.cut), problem.request(found.passing.cut)
    if not all(needed in prompt_text(failing) for needed in case.support):
        return "the failing side lacks its support"
    if case.rates(failing)[0] < case.rates(problem.request(FULL))[0] / 2:
        return "degraded"
    if case.rates(passing)[1] < 0.7:
        return "the passing side is not good"
    if found.is_complete and found.cured and case.rates(problem.request(found.cured.cut))[0] > 0.1:
        return "not cured"
    return None


def run_constant(rate: float, seed: int, **settings: Any) -> Run:
    """A model that ignores its context. Any `reduced` is a false claim."""
    case = pair(random.Random(seed), rate, rate)
    problem = Simulated(case, case.request, ("--predicate", PREDICATE), seed)
    found = problem.find(**settings)
    fault = {"reduced": "false: reduced", "no_cause": None}.get(found.status, found.status)
    return Run(problem, found, fault, true_rate=rate)


def table(rows: dict[str, Callable[[int], Run]], seeds: range, usual: set[str]) -> None:
    costs, totals = [], Counter[str]()
    for name, run in rows.items():
        runs = [run(seed) for seed in seeds]
        faults = Counter(each.fault for each in runs if each.fault)
        cost = [
            mean(getattr(r.problem, what) for r in runs) for what in ("samples", "prompts", "waits")
        ]
        costs += [cost] if name in usual else []
        totals.update(runs=len(runs), right=len(runs) - faults.total())
        totals.update(false=sum(count for fault, count in faults.items() if "false" in fault))
        totals.update(covering=sum(r.covers is True for r in runs))
        totals.update(intervals=sum(r.covers is not None for r in runs))
        line = f"{name:14} right {len(runs) - faults.total():3}/{len(runs)}"
        line += f"  excess {mean(each.excess for each in runs):4.1f}"
        line += "  samples {:4.0f}  full prompts {:5.1f}  waits {:3.0f} ".format(*cost)
        print(line, dict(faults) or "", flush=True)
    if costs:
        means = map(geometric_mean, zip(*costs, strict=True))
        print("Geometric means: {:.0f} samples, {:.1f} full prompts, {:.0f} waits".format(*means))
    summary = (
        "Right {right} of {runs}, false {false}; intervals that cover: {covering} of {intervals}"
    )
    print(summary.format_map(totals))


@contextmanager
def varied(changes: dict[str, Any]) -> Iterator[None]:
    """Sets names of the search in each module that has them, since they are imported by value."""
    modules = [each for name, each in sys.modules.items() if name.startswith(SEARCH)]
    with ExitStack() as stack:
        for name, value in changes.items():
            owner, _, attribute = name.rpartition(".")
            holders = {getattr(each, owner, None) if owner else each for each in modules}
            holders = {each for each in holders if hasattr(each, attribute)}
            assert holders, f"the search has no {name}"
            for holder in holders:
                stack.enter_context(patch.object(holder, attribute, value))
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["families", "pairs", "no-cause"])
    parser.add_argument("--family", action="append", choices=[*ALL_FAMILIES, *ALL_PAIRS])
    parser.add_argument("--only", choices=["usual", "hard"])
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--strategy", default="posterior")
    parser.add_argument("--stats-mode", default="adaptive")
    parser.add_argument("--one-sided", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    assignments = (each.split("=", 1) for each in options.set)
    with varied({name: ast.literal_eval(value) for name, value in assignments}):
        simulate(options)


def simulate(options: argparse.Namespace) -> None:
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    settings = {name: getattr(options, name) for name in ("strategy", "stats_mode", "one_sided")}
    if options.what == "no-cause":
        rows = {f"rate {r}": partial(run_constant, r, **settings) for r in CONSTANT_RATES}
        return table(rows, seeds, set())
    is_pairs = options.what == "pairs"
    families, run = (ALL_PAIRS, run_pair) if is_pairs else (ALL_FAMILIES, run_case)
    usual = set(pair_cases.FAMILIES if is_pairs else cases.FAMILIES)
    names = options.family or list(families)
    if options.only:
        names = [name for name in names if (name in usual) == (options.only == "usual")]
    rows = {
        name: lambda seed, name=name: run(families[name](random.Random(seed)), seed, **settings)
        for name in names
    }
    return table(rows, seeds, set(names) if options.only else usual - {"rare"})


if __name__ == "__main__":
    main()
