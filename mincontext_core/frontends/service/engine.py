"""DBOS, which queues, delays and resumes jobs, and the heartbeat that it lacks."""

from datetime import UTC, datetime
from typing import get_args

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID
from ulid import ULID

from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import workers
from mincontext_core.frontends.service.logs import log
from mincontext_core.frontends.service.runner import Runner, StepName
from mincontext_core.frontends.service.store import Store

_QUEUE, _SCHEDULED_QUEUE = "mincontext", "mincontext.scheduled"
# DBOS runs only the jobs of its own version, which by default changes with the source code.
_VERSION = "1"
_QUEUE_POLL_SECONDS = 0.5
_MOST_INTERRUPTIONS = 10


class Engine:
    def __init__(self, store: Store, config: Config, runner: Runner):
        self._store, self._database, self._config = store, store.database, config
        self._id = str(ULID())

        # Jobs under way depend on the order of these steps. Another order needs another name.
        @DBOS.workflow(name="mincontext.job", max_recovery_attempts=_MOST_INTERRUPTIONS)
        def job(job_id: str, attempt: int, project: str | None = None, outages: int = 0) -> None:
            for step in get_args(StepName):
                pause = DBOS.run_step({"name": step}, runner.run, step, job_id, attempt, outages)
                if pause is not None:
                    # A sleeping workflow would occupy a slot of the queue, so a new one is queued.
                    self._enqueue(job_id, attempt, project, outages + (step == "answer"), pause)
                    break
            DBOS.wake_queue(_SCHEDULED_QUEUE if project else _QUEUE)

        self._workflow = job

    def launch(self) -> None:
        # Before the launch, or another worker could take this one for dead.
        self._beat()
        DBOS(
            config={
                "name": "mincontext",
                "system_database_url": self._database.url,
                "application_version": _VERSION,
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 6,
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        DBOS.register_queue(
            _QUEUE,
            worker_concurrency=self._config.jobs_at_once,
            polling_interval_sec=_QUEUE_POLL_SECONDS,
        )
        # The scheduled jobs of one project take turns, so that no cause is paid for twice.
        DBOS.register_queue(
            _SCHEDULED_QUEUE, partition_concurrency=1, polling_interval_sec=_QUEUE_POLL_SECONDS
        )

    def enqueue_new(self) -> None:
        """The workflow's id makes this safe to repeat, and for several workers to do at once."""
        for job_id, attempt, project in self._store.hand_over():
            with SetWorkflowID(f"{job_id}-{attempt}"):
                self._enqueue(job_id, attempt, project)
            DBOS.wake_queue(_QUEUE)

    def _enqueue(
        self, job_id: str, attempt: int, project: str | None, outages: int = 0, delay: float = 0
    ) -> None:
        queue = _SCHEDULED_QUEUE if project else _QUEUE
        with SetEnqueueOptions(queue_partition_key=project, delay_seconds=delay or None):
            DBOS.enqueue_workflow(queue, self._workflow, job_id, attempt, project, outages)

    def beat_and_recover(self) -> None:
        self._beat()
        # Workflows are listed before workers, or a worker that has just started would look dead.
        pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        is_silent = workers.c.seen_at < self._database.clock() - self._config.worker_timeout_seconds
        living = {row.id for row in self._database.rows(sa.select(workers).where(~is_silent))}
        dead = {each.executor_id for each in pending if each.executor_id} - living - {self._id}
        if dead:
            count = len(DBOS.recover_workflows(sorted(dead)))
            log.info("Queued again, because their worker is gone: %d jobs.", count)
        self._database.write(workers.delete().where(is_silent))
        for each in DBOS.list_workflows(status="MAX_RECOVERY_ATTEMPTS_EXCEEDED"):
            if each.input:
                self._store.give_up(*each.input["args"][:2])
            DBOS.delete_workflow(each.workflow_id)

    def _beat(self) -> None:
        now = self._database.clock()
        beat = self._database.insert(workers).values(id=self._id, seen_at=now)
        self._database.write(
            beat.on_conflict_do_update(index_elements=["id"], set_={"seen_at": now})
        )

    def forget_before(self, seconds: float) -> None:
        old = DBOS.list_workflows(
            status="SUCCESS",
            end_time=datetime.fromtimestamp(max(seconds, 0), UTC).isoformat(),
            limit=10_000,
            load_input=False,
            load_output=False,
        )
        if old:
            DBOS.delete_workflows([each.workflow_id for each in old])

    def leave(self) -> None:
        """Others take over this worker's jobs without waiting for its silence."""
        DBOS.destroy()
        self._database.write(workers.delete().where(workers.c.id == self._id))
