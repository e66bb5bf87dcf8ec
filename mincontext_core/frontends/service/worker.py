"""The worker process. It ends with the web process that started it, however that ends."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from mincontext_core.artifacts.trigger import Watcher, all_triggers
from mincontext_core.base.errors import MincontextError
from mincontext_core.base.jsontext import digest
from mincontext_core.frontends.service.config import Config, Project, Schedule
from mincontext_core.frontends.service.database import Database, jobs
from mincontext_core.frontends.service.engine import Engine
from mincontext_core.frontends.service.job import SCHEDULED, JobRequest, Submission
from mincontext_core.frontends.service.logs import log, start_logging
from mincontext_core.frontends.service.replies import forget_stale_replies
from mincontext_core.frontends.service.runner import Runner
from mincontext_core.frontends.service.store import Store
from mincontext_core.sampling.connection import Connection
from mincontext_core.trace.listing import find_calls
from mincontext_core.trace.query import Query

_TICK_SECONDS = 0.25
_LONGEST_BEAT_SECONDS = 3
_INDEX_SECONDS = 30
_LONGEST_WAIT_AFTER_A_FAULT = 60
_TIDY_SECONDS = 600


def work(database_url: str, config: Config, flags: Connection) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    start_logging()
    store = Store(Database(database_url), config.max_queue)
    runner = Runner(store, config, flags)
    engine = Engine(store, config, runner)

    def tidy() -> None:
        oldest = time.time() - config.keep_days * 86_400
        store.forget_before(oldest)
        engine.forget_before(oldest)
        forget_stale_replies(store.database)

    engine.launch()
    beat_seconds = min(config.worker_timeout_seconds / 5, _LONGEST_BEAT_SECONDS)
    chores: list[tuple[str, float, Callable[[], None]]] = [
        ("The heartbeat", beat_seconds, engine.beat_and_recover),
        ("Queueing", _TICK_SECONDS, engine.enqueue_new),
        ("Looking for cancelled jobs", 1, runner.notice_cancellations),
        ("Indexing jobs", _INDEX_SECONDS, store.index_the_rest),
        ("Deleting old jobs", _TIDY_SECONDS, tidy),
    ]
    for name, trigger in all_triggers().items():
        is_wanted = config.poll is None or name in config.poll
        if is_wanted and isinstance(trigger, Watcher) and trigger.is_configured():
            log.info("Watching %s.", name)
            chores.append(
                (f"Watching {name}", config.poll_seconds, partial(watch, name, trigger, store))
            )
    for project in config.projects:
        if schedule := project.triage:
            listing = partial(submit_triage, store, project, schedule)
            chores.append((f"The triage of {project.name}", schedule.every_hours * 3600, listing))
    for chore in chores:
        threading.Thread(target=_repeat, args=(*chore, stopping), daemon=True).start()

    parent = multiprocessing.parent_process()
    while parent and parent.is_alive() and not stopping.is_set():
        time.sleep(0.1)
    stopping.set()
    try:
        runner.stop()
        engine.leave()
        log.info("The worker has stopped.")
    finally:
        # The threads of unfinished steps never end.
        os._exit(0)


def watch(platform: str, watcher: Watcher, store: Store) -> None:
    """A job that waits for its comment ends if the click is taken back."""
    waiting = store.where(jobs.c.status == "queued", jobs.c.resumes_at.is_not(None))
    clicks = watcher.poll()
    store.submit([Submission.of(each) for each in clicks if each.revision or not each.is_answered])
    standing = {Submission.of(click).place for click in clicks}
    for job in waiting:
        if job.request.via == platform and Submission(job.request).place not in standing:
            store.cancel(job.id)


def submit_triage(store: Store, project: Project, schedule: Schedule) -> None:
    """A trace's mark makes this safe to repeat, and for several workers to do at once."""
    query = Query(
        project=project.name,
        since=datetime.now(UTC) - timedelta(days=schedule.since_days),
        **schedule.model_dump(include={"feedback", "tag", "has_error", "limit"}),
    )
    submissions = [
        Submission(
            JobRequest(via=SCHEDULED, ref=f"{project.platform}:{call.id}", project=project.name),
            mark=digest([SCHEDULED, project.platform, call.trace_id or call.id]),
        )
        for call in find_calls(project.platform, query)
    ]
    if not all(store.submit(submissions)):
        raise MincontextError("The queue is full.")
    log.info("The triage of %s lists %d traces.", project.name, len(submissions))


def _repeat(
    name: str, seconds: float, chore: Callable[[], None], stopping: threading.Event
) -> None:
    """A fault is logged once, and so is its end."""
    fault = None
    while not stopping.is_set():
        try:
            chore()
        except Exception as error:
            if type(error) is not fault and not stopping.is_set():
                is_ours = isinstance(error, MincontextError)
                reason = error if is_ours else type(error).__name__
                log.warning("%s failed, and goes on: %s", name, reason, exc_info=not is_ours)
            fault = type(error)
        else:
            if fault:
                log.info("%s works again.", name)
            fault = None
        stopping.wait(min(seconds, _LONGEST_WAIT_AFTER_A_FAULT if fault else threading.TIMEOUT_MAX))
