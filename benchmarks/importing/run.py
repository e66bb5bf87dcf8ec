"""Memory and time of `mincontext import`, on synthetic LangSmith runs. Needs a Unix.

python benchmarks/importing/run.py [--megabytes 1024]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mincontext_core.trace.loading import load_trace

MAX_MEMORY_MB = 300
MAX_GROWTH = 15
"""For ten times the tokens. Quadratic work would show as 100."""
WORDS = [f"{a}{b}{c}" for a in "bdgkmprst" for b in ("al", "en", "or", "is") for c in "aeiou"]


def text(chance, words):
    return " ".join(chance.choices(WORDS, k=words))


def runs(number, tokens):
    """One trace. Half its prompt is retrieved documents, and half is tool calls and results."""
    chance = random.Random(number)
    count = max(1, tokens // 500)
    documents = [{"page_content": text(chance, 200), "id": n} for n in range(count + count // 4)]
    context = "\n\n".join(document["page_content"] for document in documents[:count])
    messages = [{"type": "system", "content": context}]
    for turn in range(count):
        call = {"id": f"call_{turn}", "name": "look_up", "args": {"page": turn}}
        result = json.dumps({"text": text(chance, 190)})
        messages.append({"type": "ai", "content": "", "tool_calls": [call]})
        messages.append({"type": "tool", "tool_call_id": call["id"], "content": result})
    messages.append({"type": "human", "content": f"Question {number}?"})
    records = [
        {"run_type": "retriever", "outputs": {"documents": documents}},
        {"run_type": "llm", "inputs": {"messages": [messages]}, "outputs": {"output": "Yes."}},
    ]
    for step, record in enumerate(records):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=2 * number + step)
        ids = {"id": f"run-{number}-{step}", "trace_id": f"trace-{number}"}
        yield json.dumps({**ids, "start_time": start.isoformat(), **record}) + "\n"


def large_export(folder, megabytes):
    export, trace = folder / "export.jsonl", folder / "trace.json"
    count = 0
    with export.open("w") as file:
        while file.tell() < megabytes << 20:
            file.writelines(runs(count, 2_000))
            count += 1
    peaks = []
    for label, number in (("the last call", count - 1), ("--call", count // 2)):
        choice = ["--call", f"run-{number}-1"] if label == "--call" else []
        command = [sys.executable, "-m", "mincontext_core", "import", "langsmith", export]
        process = subprocess.Popen([*command, *choice, "-o", trace], stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        assert f"Question {number}?" in trace.read_text()
        peaks.append(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        print(
            f"{megabytes:,} MB, {count:,} traces, {label}: {peaks[-1]:.0f} MB of memory, "
            f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU"
        )
    return max(peaks) < MAX_MEMORY_MB


def growth(folder):
    seconds = []
    for tokens in (80_000, 800_000):
        path = folder / f"{tokens}.jsonl"
        path.write_text("".join(runs(0, tokens)))
        timings = []
        for _ in range(5):
            start = time.process_time()
            trace = load_trace(path)
            timings.append(time.process_time() - start)
        assert len(trace.labels) == tokens // 500
        seconds.append(min(timings))
        print(f"{tokens:,} tokens, {len(trace.labels):,} documents: {seconds[-1]:.3f} s of CPU")
    print(f"Ten times the tokens take {seconds[1] / seconds[0]:.1f} times as long")
    return seconds[1] / seconds[0] < MAX_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        # First, since a child's peak memory counts its parent's at the time of the fork.
        passed = [large_export(Path(folder), megabytes), growth(Path(folder))]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
