"""Given a whole agent run, does `reduce` name all of the cause, and `fix` a change that can be
shipped?

    python -m benchmarks.search.agents --command PATH [--seeds 10] [--family promise] [--cut]

With --cut, the run is first cut by hand at the reply that the user complains of. A patch is
judged by the true rates of the call in which the run first went wrong. Exits 1 if a target is
missed. Standard library only.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

from benchmarks.search.agent_cases import FAMILIES, AgentCase, View
from benchmarks.search.cases import Request, prompt_text, prompt_tokens
from benchmarks.search.model_server import ModelServer
from benchmarks.search.options import command_parser

MIN_RIGHT, MAX_FALSE = 0.9, 0.01
MEAN_SAMPLES, MEAN_PROMPTS = 280, 100
"""Of `reduce` and `fix` together."""
NEEDLESS_IN_CAUSE, NEEDLESS_IN_REQUEST = 1, 6
GOOD_ENOUGH, CURED = 0.7, 0.1
FILLER = re.compile(r"\bR\d{4}\b")

Family = Callable[[random.Random], AgentCase]


@dataclass
class Result:
    cause_fault: str | None
    fix_fault: str | None
    false_claims: int
    """Faults that came with exit 0."""
    samples: int
    prompts: float


def named_in(result: Request) -> list[str]:
    """The texts that a result blames."""
    if "cause" in result:
        return [passage["text"] for passage in result["cause"]]
    excerpts = [(unit, one) for unit in result["survivors"] for one in unit["excerpts"]]
    return [one["text"] or unit["name"] for unit, one in excerpts if one.get("role") == "cause"]


def fault_of_finding(case: AgentCase, named: list[str], failing: Request) -> str | None:
    if missed := [cause for cause in case.causes or () if not any(cause in text for text in named)]:
        return f"does not name {missed[0]!r}, but {[text[:50] for text in named[:3]]}"
    allowed = [*(case.causes or ()), *case.tolerated] if case.causes else []
    others = [text for text in named if not any(text in one or one in text for one in allowed)]
    if innocent := [text for text in others if not FILLER.search(text) or not case.causes]:
        return f"blames {innocent[0][:60]!r}"
    if len(FILLER.findall(" ".join(named))) > NEEDLESS_IN_CAUSE:
        return "blames text that does not matter"
    if lost := [text for text in case.needed if not View(failing).has(text)]:
        return f"the test is not passable without {lost[0]!r}"
    if case.step(failing).bad < case.step(case.origin).bad / 2:
        return "the request fails too seldom"
    needless = len(FILLER.findall(prompt_text(failing)))
    return f"{needless} needless sentences" if needless > NEEDLESS_IN_REQUEST else None


def fault_of_patch(case: AgentCase, patched: Request | None) -> str | None:
    if patched is None:
        return "the patch does not apply where the run went wrong"
    before, after = View(case.origin), View(patched)
    if dropped := [
        name
        for tool in case.origin.get("tools", ())
        if not after.offers(name := tool["function"]["name"])
    ]:
        return f"the patch drops the tool {dropped[0]}"
    if edited := [
        text for text in (*case.needed, *case.tolerated) if before.has(text) and not after.has(text)
    ]:
        return f"the patch edits {edited[0]!r}"
    step = case.step(patched)
    return (
        f"patched: bad {step.bad:.2f}, good {step.good:.2f}"
        if step.bad > CURED or step.good < GOOD_ENOUGH
        else None
    )


def run_once(case: AgentCase, seed: int, options: argparse.Namespace) -> Result:
    server = ModelServer(case, seed)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    model = ["--no-cache", "--base-url", server.base_url]
    with server, tempfile.TemporaryDirectory() as folder:

        def call(*arguments: str) -> subprocess.CompletedProcess[str]:
            command = [*options.command, *arguments]
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)

        def read(name: str) -> Request:
            return json.loads(Path(folder, "out", name).read_text())

        Path(folder, "run.json").write_text(json.dumps(case.symptom if options.cut else case.file))
        Path(folder, "origin.json").write_text(json.dumps(case.origin))
        reduced = call("reduce", "run.json", *case.flags, "--out", "out", *model)
        cause_fault: str | None = (
            f"exit {reduced.returncode}: {' '.join(reduced.stderr.split())[-120:]}"
        )
        if case.causes is None:
            cause_fault = None
        elif reduced.returncode == 0:
            cause_fault = fault_of_finding(
                case, named_in(read("result.json")), read("request.json")
            )
        fixed = (
            Path(folder, "out").exists()
            and call("fix", "out", "-o", "fix.json", *model).returncode == 0
        )
        fix_fault = "no fix" if case.fixable else None
        if Path(
            folder, "fix.json"
        ).exists():  # With no --good, a patch may be offered as unconfirmed.
            shown = call("show", "origin.json", "--request", "--patch", "fix.json")
            fix_fault = fault_of_patch(case, None if shown.returncode else json.loads(shown.stdout))
            if not fixed and "--good" in case.flags:
                fix_fault = fix_fault or "a true patch was not confirmed"
        server.shutdown()
    if server.invalid:
        cause_fault = "an invalid request was sent"
    for fault in filter(None, (cause_fault, fix_fault)):
        print(f"  seed {seed}: {fault}")
    false_claims = bool(cause_fault and reduced.returncode == 0) + bool(fix_fault and fixed)
    return Result(
        cause_fault,
        fix_fault,
        false_claims,
        server.samples,
        server.tokens / prompt_tokens(case.symptom),
    )


def main(families: Mapping[str, Family] = FAMILIES) -> int:
    parser = command_parser(__doc__, seeds=10)
    parser.add_argument("--family", action="append", choices=list(families))
    parser.add_argument(
        "--cut", action="store_true", help="hand over only the call that the user complains of"
    )
    options = parser.parse_args()

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    everything: list[Result] = []
    costs: list[tuple[float, float]] = []
    misses: list[str] = []
    for name in options.family or families:
        results = [run_once(families[name](random.Random(s)), s, options) for s in seeds]
        everything += results
        causes, fixes = (
            sum(not r.cause_fault for r in results),
            sum(not r.fix_fault for r in results),
        )
        samples, prompts = mean(r.samples for r in results), mean(r.prompts for r in results)
        costs.append((max(samples, 1), max(prompts, 1)))
        print(
            f"{name:12} cause {causes}/{len(results)}  fix {fixes}/{len(results)}"
            f"  samples {samples:4.0f}  full prompts {prompts:5.1f}",
            flush=True,
        )
        if min(causes, fixes) < MIN_RIGHT * len(results):
            misses.append(name)

    samples, prompts = (geometric_mean(column) for column in zip(*costs, strict=True))
    false = sum(r.false_claims for r in everything)
    if samples > MEAN_SAMPLES or prompts > MEAN_PROMPTS:
        misses.append("mean cost")
    if false > MAX_FALSE * 2 * len(everything):
        misses.append("soundness")
    right = sum(not (r.cause_fault or r.fix_fault) for r in everything)
    print(
        f"right {right}/{len(everything)}, false claims {false}, {samples:.0f} samples, "
        f"{prompts:.1f} full prompts; missed: {', '.join(misses) or 'nothing'}"
    )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
