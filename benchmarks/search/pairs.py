"""Does `reduce` name the true cause, and leave a test that a better model could pass?

    python -m benchmarks.search.pairs --command .venv/bin/mincontext [--family stale] [--fix]

With --fix, `mincontext fix` follows, and its patch is judged by the true rates of the original.
Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

from benchmarks.search.cases import Request, prompt_text, prompt_tokens
from benchmarks.search.model_server import ModelServer
from benchmarks.search.options import command_parser
from benchmarks.search.pair_cases import FAMILIES, PairCase

MIN_RIGHT, MAX_FALSE, MAX_EXCESS = 0.9, 0.01, 1.0
MEAN_SAMPLES, MOST_SAMPLES, MEAN_PROMPTS = 170, 400, 32
MOST_FIX_SAMPLES = 120
GOOD_ENOUGH, CURED = 0.7, 0.1

Family = Callable[[random.Random], PairCase]


@dataclass
class Result:
    fault: str | None
    """What is wrong with it, if anything."""
    claimed: bool
    """It exited 0, so a fault is a false finding."""
    samples: int
    prompts: float
    """Prompt tokens, in units of the full context."""
    excess: int = 0


def fault_of_pair(case: PairCase, package: Path) -> tuple[str | None, int]:
    """The fault of a finished package, and the needless sentences in it."""
    diagnosis = json.loads((package / "result.json").read_text()).get("diagnosis")
    if diagnosis != case.diagnosis:
        return f"diagnosis {diagnosis}", 0
    if diagnosis == "missing":
        return None, 0
    if not (package / "passing.json").exists():
        return "no passing.json", 0
    failing = json.loads((package / "request.json").read_text())
    passing = json.loads((package / "passing.json").read_text())
    left, support = case.atoms_in(failing), case.atoms_in(passing)
    if not all(needed in prompt_text(failing) for needed in case.support):
        return "the failing side lacks what a good reply needs", 0
    if case.rates(failing)[0] < case.rates(case.request)[0] / 2:
        return "degraded", 0
    if case.rates(passing)[1] < GOOD_ENOUGH or not support <= left:
        return "the passing side is not good, or not part of the failing side", 0
    excess = len(support - set(case.support) - set(case.causes))
    if diagnosis == "length":
        return None, excess
    if not (left - support) & set(case.causes):
        return "the difference holds no cause", 0
    return None, excess + len(left - support - set(case.causes))


def fault_of_fix(case: PairCase, patched: Request | None) -> str | None:
    if patched is None:
        return "no fix" if case.diagnosis == "cause" else None
    bad, good = case.rates(patched)
    return f"patched: bad {bad:.2f}, good {good:.2f}" if bad > CURED or good < GOOD_ENOUGH else None


def run_once(case: PairCase, seed: int, options: argparse.Namespace) -> Result:
    server = ModelServer(case, seed)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    model = ["--base-url", server.base_url]
    with server, tempfile.TemporaryDirectory() as folder:

        def call(*arguments: str) -> subprocess.CompletedProcess[str]:
            command = [*options.command, *arguments]
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)

        Path(folder, "failing.json").write_text(json.dumps(case.request))
        process = call("reduce", "failing.json", *case.flags, "--out", "out", "--no-cache", *model)
        claimed, excess = process.returncode == 0, 0
        fault: str | None = f"exit {process.returncode}: {process.stderr.strip()[-150:]}"
        if claimed and options.fix:
            server.samples = server.tokens = 0
            claimed = call("fix", "out", "-o", "fix.json", "--no-cache", *model).returncode == 0
            # With no --good, a patch may be offered as unconfirmed.
            offered = claimed or ("--good" not in case.flags and Path(folder, "fix.json").exists())
            shown = offered and call("show", "failing.json", "--request", "--patch", "fix.json")
            fault = fault_of_fix(case, json.loads(shown.stdout) if shown else None)
        elif claimed:
            fault, excess = fault_of_pair(case, Path(folder, "out"))
        server.shutdown()
    if server.invalid:
        fault, claimed = "an invalid request was sent", True
    if fault:
        print(f"  seed {seed}: {fault}")
    return Result(
        fault, claimed, server.samples, server.tokens / prompt_tokens(case.request), excess
    )


def main(families: Mapping[str, Family] = FAMILIES) -> int:
    parser = command_parser(__doc__, seeds=10)
    parser.add_argument("--family", action="append", choices=list(families))
    parser.add_argument("--fix", action="store_true", help="judge and count `fix` instead")
    options = parser.parse_args()

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    everything: list[Result] = []
    costs: list[tuple[float, float]] = []
    misses: list[str] = []
    for name in options.family or families:
        results = [run_once(families[name](random.Random(s)), s, options) for s in seeds]
        everything += results
        right, excess = sum(not r.fault for r in results), mean(r.excess for r in results)
        samples, prompts = mean(r.samples for r in results), mean(r.prompts for r in results)
        costs.append((max(samples, 1), max(prompts, 1)))
        print(
            f"{name:18} right {right}/{len(results)}  excess {excess:3.1f}"
            f"  samples {samples:4.0f}  full prompts {prompts:5.1f}"
        )
        too_dear = samples > (MOST_FIX_SAMPLES if options.fix else MOST_SAMPLES)
        if right < MIN_RIGHT * len(results) or excess > MAX_EXCESS or too_dear:
            misses.append(name)

    samples, prompts = (geometric_mean(column) for column in zip(*costs, strict=True))
    false = sum(bool(r.fault) and r.claimed for r in everything)
    if not options.fix and (samples > MEAN_SAMPLES or prompts > MEAN_PROMPTS):
        misses.append("mean cost")
    if false > MAX_FALSE * len(everything):
        misses.append("soundness")
    print(
        f"right {sum(not r.fault for r in everything)}/{len(everything)}, false findings {false}, "
        f"{samples:.0f} samples, {prompts:.1f} full prompts; "
        f"missed: {', '.join(misses) or 'nothing'}"
    )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
