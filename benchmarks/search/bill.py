"""What do `reduce` and `fix` cost on an 80,000-token trace, in dollars and in waits for the model?

    python -m benchmarks.search.bill --command PATH [--seeds 4] [--tokens-a-second 40000]

A loopback Messages server bills at list prices, with a prompt cache that follows
the marks. With --tokens-a-second it also has a rate limit that counts cached tokens, and refuses
with no hint of when to retry. The fault is synthetic. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from statistics import mean

from benchmarks.search.cases import Context, Request
from benchmarks.search.model_server import ModelServer
from benchmarks.search.options import command_parser
from benchmarks.search.pair_cases import BAD, GOOD, NEITHER, SAYS_BAD, SAYS_GOOD

MOST_DOLLARS, MOST_WAITS, MOST_REFUSED = 2.0, 36, 0.25
PLAIN, WRITE, READ, OUTPUT = 2.0, 2.5, 0.1, 10.0
"""Dollars for a million tokens."""
REPLY_TOKENS, LEAST_CACHED, LOOKBACK, LATENCY = 300, 1024, 20, 0.5


def blocks(request: Request) -> list[Request]:
    """In the order in which the cache reads them."""

    def parts(content: object) -> list[Request]:
        return (
            content
            if isinstance(content, list)
            else [{"type": "text", "text": content}]
            if content
            else []
        )

    turns = [
        {"role": turn["role"], **part}
        for turn in request["messages"]
        for part in parts(turn["content"])
    ]
    return [*request.get("tools", ()), *parts(request.get("system")), *turns]


class BillingServer(ModelServer):
    def __init__(self, fact: str, stale: str, seed: int, tokens_a_second: float | None) -> None:
        super().__init__(None, seed)  # type: ignore[arg-type]
        self.fact, self.stale, self.refill = fact, stale, tokens_a_second
        self.dollars = self.refused = 0.0
        self.depths: list[tuple[float, int]] = [(0, 0)]
        """When each reply ended, and how many replies in sequence led to it."""
        self._cached: dict[str, float] = {}
        self._bucket, self._filled = 250_000.0, time.monotonic()

    def answer(self, request: Request) -> tuple[int, Request]:
        now, digest, size = time.monotonic(), hashlib.sha256(), 0
        prefixes, marks, texts = [], [], []
        for number, block in enumerate(blocks(request)):
            texts.append(
                json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            )
            digest.update(texts[-1].encode())
            prefixes.append((digest.hexdigest(), size := size + len(texts[-1]) // 4))
            marks += [number] * ("cache_control" in block)
        marks += [len(prefixes) - 1] * ("cache_control" in request)
        with self._lock:
            if self.refill:
                self._bucket, self._filled = (
                    min(250_000, self._bucket + (now - self._filled) * self.refill),
                    now,
                )
                if self._bucket < size:
                    self.refused += 1
                    return 429, {
                        "type": "error",
                        "error": {"type": "rate_limit_error", "message": "Too many tokens."},
                    }
                self._bucket -= size
            near = [one for mark in marks for one in prefixes[max(0, mark - LOOKBACK) : mark + 1]]
            read = max(
                (tokens for key, tokens in near if self._cached.get(key, now + 1) <= now), default=0
            )
            stored = [prefixes[mark] for mark in marks if prefixes[mark][1] >= LEAST_CACHED]
            written = max(0, max((tokens for _, tokens in stored), default=0) - read)
            for key, _ in stored:
                self._cached.setdefault(key, now + LATENCY)
            plain = size - read - written
            self.dollars += (
                plain * PLAIN + written * WRITE + read * READ + REPLY_TOKENS * OUTPUT
            ) / 1e6
            self.samples += 1
            self._draws[key := prefixes[-1][0]] += 1
            draw = random.Random(f"{self.seed}/{self._draws[key]}/{key}")
            self.depths.append(
                (now + LATENCY, 1 + max(depth for ended, depth in self.depths if ended <= now))
            )
        time.sleep(LATENCY)
        usage = {
            "input_tokens": plain,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": REPLY_TOKENS,
        }
        content = [{"type": "text", "text": self._reply("".join(texts), draw)}]
        return 200, {
            "id": f"msg_{uuid.uuid4().hex}",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }

    def _reply(self, text: str, draw: random.Random) -> str:
        knows, luck = self.fact in text, draw.random()
        bad = (0.75 if knows else 0.97) if self.stale in text else 0.01
        return draw.choice(BAD if luck < bad else GOOD if knows and luck < 0.98 else NEITHER)


def run_once(seed: int, options: argparse.Namespace) -> tuple[float, int, float, bool]:
    context = Context(random.Random(seed), documents_in_question=True)
    for unit in (
        ("system", 1, 10, 4),
        ("message", 40, 2, 3),
        ("document", 300, 4, 5),
        ("tool_schema", 30, 2, 2),
    ):
        context.add(*unit)
    server = BillingServer(*context.pick("document", "document"), seed, options.tokens_a_second)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    request = {
        **context.render(set(context.atoms)),
        "model": "claude-sonnet-4-5",
        "max_tokens": 2000,
    }
    model = ["--api", "anthropic-messages", "--base-url", server.base_url.removesuffix("/v1")]
    with server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "failing.json").write_text(json.dumps(request))
        steps = (
            ["reduce", "failing.json", *SAYS_BAD, *SAYS_GOOD],
            ["fix", "reproducer", "-o", "fix.json"],
        )
        environment = {**os.environ, "ANTHROPIC_API_KEY": "unused"}
        codes = [
            subprocess.run(
                [*options.command, *step, *model], cwd=folder, env=environment, capture_output=True
            ).returncode
            for step in steps
        ]
        server.shutdown()
    waits = max(depth for _, depth in server.depths)
    print(
        f"seed {seed}: exits {codes}, {server.samples} calls, ${server.dollars:.2f}, "
        f"{waits} waits, {server.refused:.0f} refused",
        flush=True,
    )
    return server.dollars, waits, server.refused / max(server.samples, 1), not any(codes)


def main() -> int:
    parser = command_parser(__doc__, seeds=4)
    parser.add_argument("--tokens-a-second", type=float)
    options = parser.parse_args()
    runs = [
        run_once(seed, options)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
    ]
    dollars, waits, refused, fixed = (mean(column) for column in zip(*runs, strict=True))
    targets = (
        {"refusals": refused <= MOST_REFUSED}
        if options.tokens_a_second
        else {"dollars": dollars <= MOST_DOLLARS, "waits": waits <= MOST_WAITS}
    )
    misses = [name for name, met in {"fixed": fixed == 1, **targets}.items() if not met]
    print(
        f"${dollars:.2f}, {waits:.0f} waits, {refused:.2f} refusals a call, "
        f"{fixed:.0%} fixed; missed: {', '.join(misses) or 'nothing'}"
    )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
