"""A week of synthetic failures from one application: are they grouped by their true causes?

    python -m benchmarks.search.triage --command .venv/bin/mincontext [--traces 200] [--seeds 3]

All traces show the same symptom. They share a system prompt, tools and a knowledge base, and many
hold a sentence that breaks other traces but not them. Exits 1 if a target is missed.
"""

from __future__ import annotations

import json
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.search.cases import (
    FAILURE,
    PREDICATE,
    SUCCESS,
    Context,
    Request,
    prompt_text,
    prompt_tokens,
    says,
)
from benchmarks.search.model_server import ModelServer
from benchmarks.search.options import command_parser

MIN_PLACED, MAX_MISPLACED = 0.95, 0.01
SAMPLES_EACH, PROMPTS_EACH = 18, 5.0
"""For each trace, at 200 traces. Prompts are tokens in units of a full context."""

Cause = tuple[str, ...]

SHARED = (
    (("document",), 0.97, 40),
    (("system", "document"), 0.97, 22),
    (("tool_schema",), 0.95, 14),
    (("document",), 0.5, 10),
    (("document",), 0.97, 6),
)
"""The kinds of a cause's sentences, its failure rate, and its percentage of the traces."""
OWN_CAUSE, NOT_REPRODUCED = 3, 5


@dataclass
class Failure:
    request: Request
    cause: Cause
    """Empty if it does not reproduce."""
    rate: float


class Fleet:
    def __init__(
        self, rng: random.Random, size: int, shared: Sequence[tuple[Cause, float, int]] = SHARED
    ) -> None:
        self._rng, self._app = rng, Context(rng)
        self._app.add("system", 1, 6, 4)
        self._app.add("tool_schema", 8, 2, 2)
        self._app.add("document", 150, 2, 3)
        self._documents = self._app.of("document")
        causes = [(tuple(self._app.pick(*kinds)), rate) for kinds, rate, _ in shared]
        self._bad_documents = [
            unit for unit in self._documents if any(set(c) & set(unit.atoms) for c, _ in causes)
        ]
        weights = [share for *_, share in shared] + [OWN_CAUSE, NOT_REPRODUCED]
        drawn = rng.choices([*causes, (None, 0.97), ((), 0.0)], weights, k=size)
        self.failures = {f"Q{i:05}": self._failure(f"Q{i:05}", *one) for i, one in enumerate(drawn)}

    def _failure(self, order: str, cause: Cause | None, rate: float) -> Failure:
        rng, app = self._rng, self._app
        before = len(app.units)
        app.add("message", 4, 1, 3)
        app.add("tool_result", 1, 3, 3)
        own = app.units[before:]
        cause = (rng.choice(rng.choice(own).atoms),) if cause is None else cause
        retrieved = rng.sample(self._documents, 10)
        retrieved += [
            unit
            for unit in self._bad_documents
            if unit not in retrieved and (set(cause) & set(unit.atoms) or rng.random() < 0.3)
        ]
        rng.shuffle(retrieved)
        units = [*app.of("system"), *own, *retrieved, *app.of("tool_schema")]
        context = replace(app, units=units, question=f"Where is my package {order}?")
        return Failure(context.render(set(context.atoms)), cause, rate)

    def reply(self, request: Request, draw: random.Random) -> Request:
        text = prompt_text(request)
        asked = re.search(r"Q\d{5}", text)
        failure = self.failures.get(asked[0]) if asked else None
        caused = failure and failure.cause and all(atom in text for atom in failure.cause)
        return says(FAILURE if draw.random() < (failure.rate if caused else 0.01) else SUCCESS)


def run_once(fleet: Fleet, seed: int, command: list[str]) -> list[str]:
    """The targets that one triage missed."""
    server = ModelServer(fleet, seed)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server, tempfile.TemporaryDirectory() as folder:
        for order, failure in fleet.failures.items():
            trace = {"format": "mincontext.trace", "version": 1, "api": "openai-chat"}
            trace |= {"request": failure.request, "reply": {"text": FAILURE}}
            Path(folder, f"{order}.json").write_text(json.dumps(trace))
        arguments = ["triage", *(f"{order}.json" for order in fleet.failures), "--out", "out"]
        arguments += ["--predicate", PREDICATE, "--base-url", server.base_url, "--no-cache"]
        process = subprocess.run(command + arguments, cwd=folder, capture_output=True, text=True)
        server.shutdown()
        if process.returncode:
            print(f"seed {seed}: exit {process.returncode}: {process.stderr.strip()[-200:]}")
            return ["exit"]
        groups = json.loads(Path(folder, "out/triage.json").read_text())["causes"]
        placed = misplaced = 0
        found: Counter[Cause] = Counter()
        for group in groups:
            text = Path(folder, "out", group["package"], "request.json").read_text()
            causes = [fleet.failures[Path(member["ref"]).stem].cause for member in group["traces"]]
            cause, count = Counter(causes).most_common(1)[0]
            count *= bool(cause) and all(atom in text for atom in cause)
            placed, misplaced = placed + count, misplaced + len(causes) - count
            found[cause] += 1

    failures = fleet.failures.values()
    real = sum(bool(failure.cause) for failure in failures)
    split = sum(found.values()) - len(found)
    samples = server.samples / len(failures)
    prompts = server.tokens / sum(prompt_tokens(failure.request) for failure in failures)
    print(
        f"seed {seed}: placed {placed}/{real}, misplaced {misplaced}, {len(groups)} groups "
        f"({split} needless); a trace cost {samples:.1f} samples and {prompts:.1f} full prompts"
    )
    checks = {
        "placed": placed >= MIN_PLACED * real,
        "misplaced": misplaced <= MAX_MISPLACED * len(failures),
        "split": split <= 1,
        "cost": samples <= SAMPLES_EACH and prompts <= PROMPTS_EACH,
        "invalid requests": not server.invalid,
    }
    return [name for name, holds in checks.items() if not holds]


def main(shared: Sequence[tuple[Cause, float, int]] = SHARED) -> int:
    parser = command_parser(__doc__, seeds=3)
    parser.add_argument("--traces", type=int, default=200)
    options = parser.parse_args()
    misses: set[str] = set()
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        fleet = Fleet(random.Random(seed), options.traces, shared)
        misses.update(run_once(fleet, seed, options.command))
    print(f"missed: {', '.join(sorted(misses)) or 'nothing'}")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
