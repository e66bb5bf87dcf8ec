"""What a reduction costs and how sound it is, counted at the model server, beside the baseline.

    python -m benchmarks.search.run --command .venv/bin/mincontext [-- MORE REDUCE FLAGS]

Exits 1 if a target is missed. The targets are set for the default families.
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

from benchmarks.search import baseline
from benchmarks.search.cases import FAMILIES, PREDICATE, Case
from benchmarks.search.hard_cases import ALL_FAMILIES
from benchmarks.search.model_server import ModelServer
from benchmarks.search.options import command_parser

SAMPLES_RATIO, TOKENS_RATIO, WORST_RATIO = 6.0, 7.0, 2.0
MAX_EXCESS, MIN_SOLVED, MAX_DEGRADED = 1.0, 0.9, 0.005
MAX_SAMPLES_WITHOUT_BASELINE = 400
BASELINE_SEEDS = 20

Family = Callable[[random.Random], Case]


@dataclass
class Result:
    solved: bool
    degraded: bool
    excess: int
    samples: int
    tokens: int
    invalid: int
    waits: float


def reduce_once(case: Case, seed: int, options: argparse.Namespace) -> Result:
    server = ModelServer(case, seed, options.latency, options.allow_n)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "failing.json").write_text(json.dumps(case.request))
        arguments = ["reduce", "failing.json", "--predicate", PREDICATE, "--out", "out"]
        arguments += ["--base-url", server.base_url, "--no-cache", *case.flags, *options.flags]
        process = subprocess.run(
            options.command + arguments, cwd=folder, capture_output=True, text=True, timeout=600
        )
        server.shutdown()
        solved = process.returncode == 0
        if not solved:
            print(f"  seed {seed}: exit {process.returncode}: {process.stderr.strip()[-200:]}")
        request = json.loads(Path(folder, "out/request.json").read_text()) if solved else {}
    busy = server.last_reply - server.first_request
    return Result(
        solved=solved,
        degraded=solved and case.rate(request) < case.degraded_below,
        excess=case.excess(request),
        samples=server.samples,
        tokens=server.tokens,
        invalid=server.invalid,
        waits=busy / options.latency if options.latency else 0.0,
    )


def baseline_cost(family: Family, first_seed: int) -> tuple[float, float] | None:
    """Mean samples and prompt tokens over the runs that the baseline could reduce."""
    seeds = range(first_seed, first_seed + BASELINE_SEEDS)
    runs = [baseline.reduce(family(random.Random(s)), random.Random(f"draws/{s}")) for s in seeds]
    spends = [spend for request, spend in runs if request]
    return (mean(s.samples for s in spends), mean(s.tokens for s in spends)) if spends else None


def parse_options() -> argparse.Namespace:
    parser = command_parser(__doc__, seeds=10)
    parser.add_argument("--family", action="append", choices=list(ALL_FAMILIES))
    parser.add_argument("--latency", type=float, default=0.0, help="seconds a reply; adds 'waits'")
    parser.add_argument("--allow-n", action="store_true", help="bill n samples as one prompt")
    parser.add_argument("flags", nargs="*", help="after --, passed on to `reduce`")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    everything: list[Result] = []
    ratios: list[tuple[float, float]] = []
    misses: list[str] = []
    for name in options.family or FAMILIES:
        results = [reduce_once(ALL_FAMILIES[name](random.Random(s)), s, options) for s in seeds]
        everything += results
        solved = [result for result in results if result.solved]
        if len(solved) < MIN_SOLVED * len(results):
            misses.append(f"{name} unsolved")
        if not solved:
            continue
        samples, tokens = mean(r.samples for r in solved), mean(r.tokens for r in solved)
        excess = mean(r.excess for r in solved)
        line = f"{name:12} solved {len(solved)}/{len(results)}  excess {excess:4.1f}"
        line += f"  samples {samples:5.0f}  tokens {tokens:9.0f}"
        if cost := baseline_cost(ALL_FAMILIES[name], options.first_seed):
            ratios.append((cost[0] / samples, cost[1] / tokens))
            line += "  baseline/ours {:4.1f}x samples {:5.1f}x tokens".format(*ratios[-1])
        if min(ratios[-1]) < WORST_RATIO if cost else samples > MAX_SAMPLES_WITHOUT_BASELINE:
            misses.append(f"{name} cost")
        if excess > MAX_EXCESS:
            misses.append(f"{name} excess")
        print(line + (f"  waits {mean(r.waits for r in solved):.0f}" if options.latency else ""))

    fewer_samples = geometric_mean([r[0] for r in ratios]) if ratios else 0.0
    fewer_tokens = geometric_mean([r[1] for r in ratios]) if ratios else 0.0
    degraded, invalid = sum(r.degraded for r in everything), sum(r.invalid for r in everything)
    if ratios and (fewer_samples < SAMPLES_RATIO or fewer_tokens < TOKENS_RATIO):
        misses.append("mean cost")
    if degraded > MAX_DEGRADED * len(everything) or invalid:
        misses.append("soundness")
    print(
        f"{fewer_samples:.1f}x fewer samples, {fewer_tokens:.1f}x fewer tokens, "
        f"degraded {degraded}/{len(everything)}, invalid requests {invalid}; "
        f"missed: {', '.join(misses) or 'nothing'}"
    )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
