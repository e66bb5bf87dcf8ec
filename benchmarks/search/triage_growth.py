"""Do triage's own time and memory grow in proportion to the traces?

    python -m benchmarks.search.triage_growth [--traces 200 2000]

The traces are synthetic, and a cassette stands in for the model, so all that is timed is ours.
Exits 1 if a trace of the larger run costs over 1.5 times as much as one of the smaller.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_GROWTH = 1.5
CAUSES = [f"Rule {name} says to cancel the order." for name in "ABCDE"]
SHARES = [45, 25, 12, 8, 5, 5]
"""The last is of traces that do not fail again."""


def write_traces(folder, count):
    chance = random.Random(count)
    articles = [f"Article {n} is about delivery. It was revised in week {n}." for n in range(200)]
    for number in range(count):
        cause = chance.choices([*CAUSES, "Nothing is wrong."], SHARES)[0]
        texts = [*chance.sample(articles, 8), cause, f"Customer {number} likes email."]
        chance.shuffle(texts)
        messages = [{"role": "system", "content": text} for text in texts]
        messages.append({"role": "user", "content": f"Where is order {number}?"})
        (folder / f"{number}.json").write_text(json.dumps({"model": "m", "messages": messages}))


def measure(count):
    """Seconds of CPU, and megabytes at the peak."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "week").mkdir()
        write_traces(folder / "week", count)
        rules = [{"when": [cause], "rate": 0.9, "reply": {"text": "cancelled"}} for cause in CAUSES]
        (folder / "model.json").write_text(
            json.dumps({"rules": rules, "otherwise": {"text": "ok"}})
        )
        command = [Path(sys.executable).with_name("mincontext"), "triage", "week"]
        options = ["-p", "contains:cancelled", "--cassette", "model.json", "--max-calls", "100000"]
        process = subprocess.Popen([*command, *options], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        found = json.loads((folder / "triage" / "triage.json").read_text())
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    placed = sum(len(cause["traces"]) for cause in found["causes"])
    print(
        f"{count:,} traces: {seconds:.1f} s of CPU, {megabytes:.0f} MB of memory, "
        f"{found['cost']['calls']:,} samples, {placed:,} placed under {len(found['causes'])} causes"
    )
    return seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs=2, default=[200, 2000])
    few, many = parser.parse_args().traces
    pairs = zip(measure(few), measure(many), strict=True)
    return int(any(large / many > MOST_GROWTH * small / few for small, large in pairs))


if __name__ == "__main__":
    sys.exit(main())
