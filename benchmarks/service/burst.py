"""Webhooks in a burst, while reductions run: python -m benchmarks.service.burst

The service is a real process. The model and the platforms are the tests' loopback fakes, and the
traces are synthetic. Exits 1 if a webhook is refused or lost, or if the 99th percentile is over a
fifth of the five seconds that the platforms wait.
"""

import asyncio
import json
import math
import os
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import urlsplit

import click

from tests.service.world import PREDICATE, World, completion, new_request
from tests.support.postgres_server import running_postgres
from tests.support.running_service import TOKEN, until

_TARGET_SECONDS = 1.0
_RUNNING = 4


def large_request() -> dict:
    """About 80,000 tokens, so that the search keeps the worker's core busy."""
    request = new_request()
    notes = (f"Note {n} is about shelf {n * 7}. It was counted on day {n}." for n in range(5600))
    request["messages"][0]["content"] += "\n\n" + "\n\n".join(notes)
    return request


def send_all(url: str, webhooks: list[tuple[str, bytes]]) -> list[tuple[int, bytes, float]]:
    """Each on a connection of its own, all at once. Every time runs from the burst's start."""
    address = urlsplit(url)

    async def send(platform: str, body: bytes, start: float) -> tuple[int, bytes, float]:
        # An HTTP library would spend more time on each request than the service does.
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        head = (
            f"POST /webhooks/{platform} HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        writer.write(head.encode() + body)
        response = await reader.read()
        writer.close()
        seconds = time.perf_counter() - start
        return int(response.split()[1]), response.partition(b"\r\n\r\n")[2], seconds

    async def burst() -> list[tuple[int, bytes, float]]:
        start = time.perf_counter()
        return await asyncio.gather(*(send(*webhook, start) for webhook in webhooks))

    return asyncio.run(burst())


def new_webhook(world: World, number: int) -> tuple[str, bytes]:
    if number % 2:
        return "langfuse", json.dumps(world.callout(world.generation())).encode()
    request = new_request()
    run = world.langsmith.add_call(request, completion())
    world.langsmith.add_feedback(run, "minimize", score=1, comment=PREDICATE)
    body = world.rule_body(run)
    body["runs"][0]["inputs"] = request
    return "langsmith", json.dumps(body).encode()


@click.command(help=__doc__)
@click.option("--webhooks", "count", default=200, show_default=True)
@click.option("--postgres", is_flag=True, help="Start PostgreSQL, and use it instead of SQLite.")
def main(count: int, postgres: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        world = stack.enter_context(World())
        flags = ["--database", stack.enter_context(running_postgres()).url] if postgres else []
        # The traces share one cause, and each is to be reduced and exported.
        config = "defaults = { known_causes = false }"
        service = stack.enter_context(world.service(folder, *flags, config=config))
        webhooks = [new_webhook(world, number) for number in range(count)]
        # The fakes keep this process busy, so another one sends and times.
        sender = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
        sender.submit(send_all, service.url, []).result()

        large = [
            service.submit(trace=large_request(), predicate=PREDICATE) for _ in range(_RUNNING)
        ]
        until(lambda: all(service.job(job_id)["progress"] for job_id in large))
        load, calls, start = os.getloadavg()[0], world.model.samples, time.monotonic()
        answers = sender.submit(send_all, service.url, webhooks).result()
        calls, running = world.model.samples - calls, service.metric('jobs{status="running"}')

        ids = {json.loads(body)["id"] for status, body, _ in answers if status == 202}
        times = sorted(seconds for _, _, seconds in answers)
        p50, p99 = (times[math.ceil(share * count) - 1] for share in (0.5, 0.99))
        click.echo(f"Database:  {'PostgreSQL' if postgres else 'SQLite'}")
        click.echo(f"Machine:   {os.cpu_count()} cores, load {load:.1f} before the burst")
        click.echo(f"Meanwhile: {running:.0f} reductions ran, and made {calls} model calls")
        click.echo(f"Accepted:  {len(ids)} of {count}")
        click.echo(f"Answered:  median {p50:.3f} s, 99% {p99:.3f} s, slowest {times[-1]:.3f} s")

        done = sum(service.finished(job_id)["status"] == "done" for job_id in sorted(ids))
        items = len(world.langfuse.items) + len(world.langsmith.examples)
        drained = time.monotonic() - start
        click.echo(f"Finished:  {done} jobs and {items} items, {drained:.0f} s after the burst")
    raise SystemExit(not (len(ids) == done == items == count and p99 <= _TARGET_SECONDS))


if __name__ == "__main__":
    # So that the servers are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
