"""What each constant and fallback of the search buys, on faults that it was not fitted to.

    python -m benchmarks.search.ablation [--seeds 60] [--first-seed 1000] [--only NAME]

Each variant takes one thing away, or moves it far, and runs the same faults with the same luck.
All of them are synthetic.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.search.hard_cases import HARD_FAMILIES
from benchmarks.search.hard_pairs import ALL_PAIRS
from benchmarks.search.simulate import Run, run_case, run_pair, varied

RARER_SHAPES = ("crowded", "stale_only", "weak_reader", "overruled", "near_miss")
ADDING_UP = ("saturating", "logistic", "boosted", "background", "length", "rare_trap")


def _returns(value: object) -> Any:
    return lambda *_, **__: value


VARIANTS: dict[str, dict[str, Any]] = {
    "one prior rate": {"RATES": {0.9: 0.5, 0.45: 0.5}},
    "no residue": {"RESIDUES": {0.015: 1.0}},
    "no partial shares": {"_SHARE_PRIOR": np.array([1.7, 0.01, 0.01])},
    "no powers of length": {"POWERS": {0: 1.0}},
    "a flat prior on the count": {"FILLED": 1.0, "EMPTY": 1.0},
    "half the hypotheses": {"HYPOTHESES": 96},
    "a third of the options": {"OPTIONS": 32},
    "free prompts": {"PROMPT_PRICE": 1e-3},
    "one probe at a time": {"SIDE_BY_SIDE": 1},
    "always full batches": {"WORTH_WAITING": 1e-9},
    "proposing early": {"SURE": 0.5},
    "no second chances": {"_SECOND_CHANCES": 0},
    "no brief search": {"BRIEF": 1200},
    "no thorough search": {"THOROUGH": 1},
    "no highest target": {"HIGHEST_TARGET": 0.98},
    "no near rate": {"_NEAR": 1.0},
    "three folds": {"FOLDS": 3},
    "one shuffle": {"_SHUFFLES": 1},
    "three samples of the bare question": {"OF_THE_BARE_QUESTION": 3},
    "no patience": {"_PATIENCE": 1},
    "no length check": {"is_length": _returns(False)},
    "no essential passages": {"essential": lambda contexts, base, together: together},
    "no second look": {"Contexts.looks_again": _returns(False)},
    "no sides together": {"_Search._sample_both_sides": _returns(None)},
    "no partial cause": {"_Search._in_part": lambda self, *_, **__: self._inconclusive()},
    "no bad luck": {"Reproducing._was_unlucky": _returns(False)},
    "no weaker test": {"Reproducing.is_no_weaker": _returns(False)},
    "no half rate": {"Reproducing.keeps_half": _returns(False)},
    "no preconditions from suspects": {"Support.take_preconditions_from": _returns(None)},
    "no standing out": {"Support._stands_out": _returns(True)},
    "no reconsidering": {"Support.reconsider": _returns(None)},
    "no settling": {"Support.settle_for": _returns(False)},
}


def runs(seeds: range) -> Iterator[Run]:
    """A drawn fault for each seed, and the rarer shapes for every thirtieth."""
    for seed in seeds:
        yield run_pair(ALL_PAIRS["drawn"](random.Random(seed)), seed)
    for seed in seeds[::30]:
        yield from (run_pair(ALL_PAIRS[name](random.Random(seed)), seed) for name in RARER_SHAPES)
        yield from (run_case(HARD_FAMILIES[name](random.Random(seed)), seed) for name in ADDING_UP)


def measure(changes: dict[str, Any], seeds: range) -> list[tuple[str | None, list[float]]]:
    with varied(changes):
        return [
            (run.fault, [run.problem.samples, run.problem.prompts, run.problem.waits])
            for run in runs(seeds)
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", action="append", choices=list(VARIANTS))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    usual = measure({}, seeds)
    for name in ["as it is", *(options.only or VARIANTS)]:
        outcomes = measure(VARIANTS[name], seeds) if name in VARIANTS else usual
        faults = [fault for fault, _ in outcomes if fault]
        costs = map(geometric_mean, zip(*(cost for _, cost in outcomes), strict=True))
        changed = sum(one != other for one, other in zip(usual, outcomes, strict=True))
        print(
            f"{name:35} changed {changed:3}  right {len(outcomes) - len(faults):3}/{len(outcomes)}",
            f" false {sum('false' in fault for fault in faults):2} ",
            "samples {:.0f}  full prompts {:.1f}  waits {:.1f}".format(*costs),
            flush=True,
        )


if __name__ == "__main__":
    main()
