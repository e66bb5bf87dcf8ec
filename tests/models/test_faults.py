"""Endpoints that misbehave, and runs that are cut short."""

import itertools
import json
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Status, fails_with, prompt_of
from tests.support.programs import MINCONTEXT, free_port
from tests.support.reducing import CAUSE, causes, recorded, reduce_arguments, written

healthy = fails_with(CAUSE)


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr("mincontext_core.sampling.sender.FIRST_BACKOFF_SECONDS", 0.001)


def after(calls, broken):
    count = itertools.count()
    return lambda request, draw: (healthy if next(count) < calls else broken)(request, draw)


def calls_of_a_whole_run(cli):
    with ModelServer(healthy) as model:
        cli(*reduce_arguments(model, "--no-cache", "--out", "whole"))
    return model.samples


def test_a_storm_of_429s_changes_nothing(cli):
    count = itertools.count()

    def storm(request, draw):
        limited = Status(429, "slow down", headers={"retry-after-ms": "1"})
        return limited if next(count) % 5 < 3 else healthy(request, draw)

    with ModelServer(storm) as model:
        assert cli(*reduce_arguments(model)).exit_code == 0
    assert causes() == [CAUSE]
    assert written("result.json")["cost"]["calls"] == model.samples == calls_of_a_whole_run(cli)
    assert written("result.json")["rate"] == written("result.json", "whole")["rate"]


def test_retry_after_is_obeyed(cli):
    times = []

    def limited_once(request, draw):
        times.append(time.monotonic())
        return healthy(request, draw) if times[1:] else Status(429, headers={"Retry-After": "1"})

    with ModelServer(limited_once) as model:
        # The pace stays slow for a while after a refusal, so the run is kept short.
        assert cli(*reduce_arguments(model, "--max-calls", 2)).exit_code == 3
    assert model.samples == 1 and times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Status(429, "You exceeded your quota", "insufficient_quota"), "quota or credit"),
        (Status(400, "Your credit balance is too low"), "quota or credit"),
        (Status(400, "This account is on hold"), "now refuses a request that it took before"),
        (Status(503, "overloaded"), "HTTP 503"),
        (Status(429, headers={"Retry-After": "3600"}), "asks to wait 3600 s"),
    ],
)
def test_an_outage_keeps_the_best_so_far_and_resumes(cli, fault, reason):
    with ModelServer(after(5, lambda *_: fault)) as model:
        assert cli(*reduce_arguments(model)).exit_code == 3
        stopped = recorded("result.json")
        assert (stopped["status"], stopped["minimal"]) == ("stopped", False)
        assert reason in str(stopped["reason"])
        assert CAUSE in prompt_of(recorded("request.json"))
        model.behave = healthy
        assert cli(*reduce_arguments(model)).exit_code == 0
    assert causes() == [CAUSE]
    assert model.samples == calls_of_a_whole_run(cli)


def test_a_hung_endpoint_ends_the_run(cli):
    with ModelServer(after(5, lambda *_: model.closing.wait() and "")) as model:
        assert cli(*reduce_arguments(model, "--timeout", 0.5)).exit_code == 3
    assert "no reply within 0.5 s" in str(recorded("result.json")["reason"])


@pytest.mark.parametrize("status", [400, 500])
def test_a_candidate_that_errors_is_neither_a_pass_nor_cached(cli, status):
    def needs_rule_two(request, draw):
        return healthy(request, draw) if "Rule 2a" in prompt_of(request) else Status(status)

    with ModelServer(needs_rule_two) as model:
        run = cli(*reduce_arguments(model))
        assert CAUSE in prompt_of(recorded("request.json"))
        assert "unresolved, because of an error" in run.stderr
        model.behave = healthy
        assert cli(*reduce_arguments(model)).exit_code == 0
    assert causes() == [CAUSE]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Status(401, "Incorrect API key: sk-secret-key"), "Check the key in OPENAI_API_KEY"),
        (Status(404, "no such model"), "--model"),
        (
            Status(400, "prompt is too long"),
            "refuses the full request: HTTP 400: prompt is too long",
        ),
    ],
)
def test_an_unusable_endpoint_costs_one_request(cli, monkeypatch, fault, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-key")
    with ModelServer(lambda *_: fault) as model:
        run = cli(*reduce_arguments(model))
    assert (run.exit_code, len(model.requests)) == (4, 1)
    assert message in run.stderr
    assert "sk-secret-key" not in run.output
    assert not Path("reproducer").exists()


def test_an_unreachable_endpoint_is_named(cli):
    class Absent:
        base_url = f"http://127.0.0.1:{free_port()}/v1"

    run = cli(*reduce_arguments(Absent))
    assert run.exit_code == 4
    assert "cannot connect" in run.stderr


@pytest.mark.parametrize(
    ("stop", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGHUP, 130), (signal.SIGKILL, -9)],
)
def test_an_interrupted_run_pays_for_nothing_twice(cli, stop, status):
    reached = threading.Event()

    def hangs(request, draw):
        reached.set()
        model.closing.wait()
        return Status(500)

    with ModelServer(after(18, hangs)) as model:
        command = [MINCONTEXT, *reduce_arguments(model, "--concurrency", 1)]
        # A background shell hands its children an ignored SIGINT, and nohup an ignored SIGHUP.
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: stop == signal.SIGKILL or signal.signal(stop, signal.SIG_DFL),
        ) as process:
            assert reached.wait(60)
            process.send_signal(stop)
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        if stop != signal.SIGKILL:
            assert recorded("result.json")["status"] == "stopped"
            assert (
                recorded("result.json")["after"]["tokens"]
                < recorded("result.json")["before"]["tokens"]
            )
        model.behave = healthy
        assert cli(*reduce_arguments(model)).exit_code == 0
        assert written("result.json")["cost"]["cached_calls"] == 18
        assert model.samples == calls_of_a_whole_run(cli)


def test_two_runs_at_once_share_a_cache_and_agree():
    with ModelServer(fails_with(CAUSE, rate=0.97, otherwise=0.05)) as model:
        commands = [[MINCONTEXT, *reduce_arguments(model, "--out", out)] for out in "ab"]
        runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        assert [run.wait(120) for run in runs] == [0, 0]
    assert written("result.json", "a")["rate"] == written("result.json", "b")["rate"]
    assert causes("a") == causes("b") == [CAUSE]


def test_a_damaged_cache_is_named_and_left_alone(cli):
    cache = Path(".mincontext/replies.sqlite")
    cache.parent.mkdir()
    cache.write_bytes(b"not a database" * 100)
    with ModelServer(healthy) as model:
        run = cli(*reduce_arguments(model))
    assert (run.exit_code, model.requests) == (2, [])
    assert "--no-cache" in run.stderr
    assert cache.read_bytes() == b"not a database" * 100


@pytest.mark.parametrize("prefix", ["id-", "chatcmpl-AbCdEfGhIjKlMnOpQrStUvWx"])
def test_a_caching_gateway_stops_the_run(cli, prefix):
    class Gateway(ModelServer):
        def answer(self, api, request, headers):
            answer = super().answer(api, request, headers)
            if isinstance(answer, Status):
                return answer
            return stored.setdefault(
                json.dumps(request), {**answer, "id": f"{prefix}{len(stored)}"}
            )

    stored = {}
    with Gateway(healthy) as model:
        assert cli(*reduce_arguments(model)).exit_code == 3
    assert "not independent" in str(recorded("result.json")["reason"])


@pytest.mark.parametrize(
    "id_of",
    [lambda n: f"chatcmpl-{n // 2}", lambda n: f"chatcmpl-{1_800_000_000 + n // 20}"],
    ids=["pairs collide", "the time as id"],
)
def test_ids_that_collide_are_no_sign_of_a_cache(cli, id_of):
    class Local(ModelServer):
        def answer(self, api, request, headers):
            answer = super().answer(api, request, headers)
            return answer if isinstance(answer, Status) else {**answer, "id": id_of(self.samples)}

    with Local(healthy) as model:
        assert cli(*reduce_arguments(model, "--concurrency", 1)).exit_code == 0


@pytest.mark.parametrize(
    "flags", [("--header", "X-Route=new"), ("--base-url", "{}?deployment=new")]
)
def test_another_route_through_a_gateway_is_another_endpoint(cli, flags):
    with ModelServer(healthy) as model:
        assert cli(*reduce_arguments(model)).exit_code == 0
        model.behave = fails_with("absent")
        assert (
            cli(*reduce_arguments(model, flags[0], flags[1].format(model.base_url))).exit_code == 1
        )
