"""Workers that are killed, stopped or cut off, with real processes and databases."""

import os
import re
import signal

import pytest

from mincontext_core.frontends.service.database import Database, workers
from tests.service.world import Gate, World, new_request, quick_request
from tests.support.postgres_server import running_postgres
from tests.support.running_service import until

JOBS = 10
OWN_ITEMS = "jobs_at_once = 4\ndefaults = { known_causes = false }\n"
CONFIG = OWN_ITEMS + "worker_timeout_seconds = 2\n"
"""For one worker at a time. It never takes itself for dead, however slow the machine."""
PATIENT = OWN_ITEMS + "worker_timeout_seconds = 600\n"


@pytest.fixture
def own_world():
    with World() as world:
        yield world


def click_all(world, service, count, make_request=new_request):
    observations = [world.generation(request=make_request()) for _ in range(count)]
    return {service.webhook("langfuse", world.callout(each))[0]: each for each in observations}


def hold_calls(world, free, held):
    """Waits until `held` calls are in flight, which with --concurrency 1 is one for each job."""
    gate = world.model.behave = Gate(free)
    return gate, lambda: until(lambda: len(gate.held) == held)


def age_heartbeats(url, seconds):
    """A real timeout that is short enough to wait for could also catch a worker that is slow."""
    database = Database(url)
    database.write(workers.update().values(seen_at=workers.c.seen_at - seconds))
    database.close()


def assert_all_done(world, service, clicked, paid_twice):
    jobs = [service.finished(job_id) for job_id in clicked]
    assert [job["outcome"] for job in jobs] == ["reduced"] * len(clicked)
    assert len(world.langfuse.items) == len(world.langfuse.scores) == len(clicked)
    assert all(len(world.items(each)) == len(world.scores(each)) == 1 for each in clicked.values())
    # The requests differ only in their question, so every search takes the same course.
    [calls] = {job["cost"]["calls"] for job in jobs}
    assert {job["result"]["cost"]["calls"] for job in jobs} == {calls}
    assert {job["result"]["cost"]["cached_calls"] for job in jobs} == {0}
    assert len(world.model.requests) == calls * len(clicked) + paid_twice


def test_after_kill_9_only_the_calls_in_flight_are_paid_twice(own_world, tmp_path):
    world, service = own_world, own_world.service(tmp_path, "--concurrency", 1, config=CONFIG)
    gate, wait = hold_calls(world, free=100, held=4)
    with service:
        clicked = click_all(world, service, JOBS, quick_request)
        wait()
        assert {service.job(each)["status"] for each in clicked} == {"done", "running", "queued"}
        service.kill()
    gate.opened.set()
    with service:
        assert_all_done(world, service, clicked, paid_twice=4)


@pytest.mark.postgres
def test_a_second_worker_finishes_the_jobs_of_one_that_died(own_world, tmp_path):
    world = own_world
    gate, wait = hold_calls(world, free=60, held=8)
    with running_postgres() as postgres:
        flags = ("--concurrency", 1, "--database", postgres.url)
        with (
            world.service(tmp_path / "a", *flags, config=PATIENT) as doomed,
            world.service(tmp_path / "b", *flags, config=PATIENT) as survivor,
        ):
            clicked = click_all(world, doomed, JOBS, quick_request)
            wait()
            assert survivor.metric("workers") == 2
            doomed.kill()
            age_heartbeats(postgres.url, 601)
            gate.opened.set()
            assert_all_done(world, survivor, clicked, paid_twice=4)
            until(lambda: survivor.metric("workers") == 1)


@pytest.mark.postgres
def test_a_job_outlasts_a_restart_of_the_database(own_world, tmp_path):
    world = own_world
    gate, wait = hold_calls(world, free=8, held=1)
    with running_postgres() as postgres:
        flags = ("--concurrency", 1, "--database", postgres.url)
        with world.service(tmp_path, *flags, config=CONFIG) as service:
            [job_id] = click_all(world, service, 1, quick_request)
            wait()
            postgres.stop()
            try:
                assert service.http.get("/healthz").status_code == 503
                gate.opened.set()
                until(lambda: "waiting for the database" in service.log)
            finally:
                postgres.start()
            job = service.finished(job_id)
            assert job["outcome"] == "reduced"
            assert len(world.model.requests) == job["cost"]["calls"] + 1


def test_caps_of_job_and_day_hold_when_the_worker_is_replaced(own_world, tmp_path):
    world, config = own_world, CONFIG + "[day]\nmax_calls = 50\n"
    # The daily cap would start anew if the test ran over midnight.
    (tmp_path / "sitecustomize.py").write_text(
        "from mincontext_core.frontends.service import spending\n"
        "spending.today = lambda: '2030-01-01'\n"
        "from mincontext_core.frontends.service import answer\n"
        "answer.RETRY_SECONDS = (0.2,) * 99\n"
    )
    flags, environment = ("--concurrency", 1, "--max-calls", 30), {"PYTHONPATH": str(tmp_path)}
    service = world.service(tmp_path, *flags, config=config, environment=environment)
    gate, wait = hold_calls(world, free=20, held=1)
    with service:
        world.langfuse.fail("GET .*", 403)
        [job_id] = click_all(world, service, 1)
        until(lambda: "ended as unavailable" in service.log)
        world.langfuse.recover()
        wait()  # The job has started again by itself.
        os.kill(int(re.search(r"The worker is process (\d+)", service.log)[1]), signal.SIGKILL)
        until(lambda: "Starting another" in service.log)
        gate.opened.set()
        assert service.finished(job_id)["outcome"] == "over_budget"
        assert len(world.model.requests) == 30
        for job_id, observation in click_all(world, service, 3).items():
            assert service.finished(job_id)["outcome"] == "over_budget"
            assert "daily budget of 50 calls" in world.scores(observation)[0]["comment"]
        assert len(world.model.requests) == 50


def test_when_the_web_process_ends_its_worker_stores_what_is_in_flight(own_world, tmp_path):
    world = own_world
    service = world.service(tmp_path, "--concurrency", 1, config=PATIENT + "max_queue = 1")
    clicked = {}
    for stop, exit_code, calls in [(signal.SIGTERM, 0, 11), (signal.SIGKILL, -signal.SIGKILL, 22)]:
        gate, wait = hold_calls(world, free=10, held=1)
        with service:
            clicked = clicked or click_all(world, service, 1)
            wait()
            full = service.http.post("/webhooks/langfuse", json=world.callout(world.generation()))
            assert (full.status_code, full.headers["retry-after"]) == (503, "60")
            service.process.send_signal(stop)
            until(lambda: "The worker is stopping" in service.log)
            gate.opened.set()
            until(lambda: "The worker has stopped" in service.log)
            assert service.process.wait() == exit_code
            assert len(world.model.requests) == calls and "Traceback" not in service.log
    with service:
        assert_all_done(world, service, clicked, paid_twice=0)
