"""`setup`, `doctor`, and what `serve` checks before it starts."""

import json
import socket
import sqlite3
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.fake_langsmith import KEY, WORKSPACE, FakeLangSmith
from tests.support.fake_platform import Refusal, route
from tests.support.model_server import ModelServer, Status
from tests.support.running_service import TOKEN

URL = "https://mincontext.example.com"


class LangSmithWithRules(FakeLangSmith):
    def __init__(self):
        super().__init__()
        self.rules = []

    @route("GET", "/api/v1/runs/rules")
    def list_rules(self, request):
        if self.version > "0.17":
            raise Refusal(410, "This route was removed")
        return [rule for rule in self.rules if rule["session_id"] == request.param("session_id")]

    @route("GET", "/api/v2/runs/rules")
    def list_rules_v2(self, request):
        project = request.param("project_id")
        return {"items": [rule for rule in self.rules if rule["session_id"] == project]}

    @route("POST", "/api/v1/runs/rules")
    def create_rule(self, request):
        now = datetime.now(UTC).isoformat()
        made = {"id": str(uuid.uuid4()), "tenant_id": WORKSPACE, "evaluator_version": 1}
        self.rules.append(request.json | made | {"created_at": now, "updated_at": now})
        return self.rules[-1]


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    monkeypatch.setenv("MINCONTEXT_TOKEN", TOKEN)
    monkeypatch.delenv("PHOENIX_ENDPOINT")


@pytest.fixture
def with_rules(monkeypatch):
    with LangSmithWithRules() as fake:
        fake.add_project("shop")
        yield fake.configure(monkeypatch)


@pytest.mark.parametrize("version", ["0.13.9", "0.17.2"])
def test_setup_creates_the_langsmith_rule_once(cli, with_rules, version):
    with_rules.version = version
    for _ in range(2):
        done = cli("setup", "langsmith", "--project", "shop", "--url", URL + "/")
        assert done.exit_code == 0 and TOKEN not in done.stdout
    [rule] = with_rules.rules
    assert rule["filter"] == 'eq(feedback_key, "minimize")'
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert rule["webhooks"] == [{"url": f"{URL}/webhooks/langsmith", "headers": headers}]
    moved = cli("setup", "langsmith", "--project", "shop", "--url", "https://other.example.com")
    assert moved.exit_code == 2 and len(with_rules.rules) == 1


def test_setup_offers_the_feedback_key_and_needs_no_address(cli, with_rules):
    with_rules.fail("POST .*/feedback-configs", 403, times=1)
    assert "may not create feedback keys" in cli("setup", "langsmith").stdout
    for _ in range(2):
        assert "offers the feedback key" in cli("setup", "langsmith").stdout
    assert [each["feedback_key"] for each in with_rules.feedback_configs] == ["minimize"]
    assert not with_rules.rules


def test_setup_prints_the_steps_where_it_may_not_act(cli, with_rules):
    with_rules.fail("POST .*/rules", 403)
    for platform in ("langsmith", "langfuse"):
        done = cli("setup", platform, "--project", "shop", "--url", URL)
        assert done.exit_code == 0 and TOKEN not in done.stdout
        assert f"{URL}/webhooks/{platform}" in done.stdout and "Authorization" in done.stdout


def test_setup_does_not_repeat_a_token_that_the_server_echoes(cli, with_rules):
    with_rules.fail("POST .*/rules", 422, body={"detail": f"Bearer {TOKEN}"})
    refused = cli("setup", "langsmith", "--project", "shop", "--url", URL)
    assert refused.exit_code == 4 and TOKEN not in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["weave"], "langfuse, langsmith, phoenix"),
        (["langfuse"], "--url"),
        (["langfuse", "--url", "example.com/x"], "no path"),
        (["langsmith", "--url", URL], "--project"),
    ],
)
def test_setup_names_what_it_lacks(cli, arguments, words):
    refused = cli("setup", *arguments)
    assert refused.exit_code == 2 and words in refused.stderr


def test_doctor_skips_what_is_not_configured(cli):
    checked = cli("doctor", "--json")
    states = {check["subject"]: check["state"] for check in json.loads(checked.stdout)["checks"]}
    assert checked.exit_code == 0
    assert [states[name] for name in ("langfuse", "langsmith", "phoenix", "model")] == [
        "skipped"
    ] * 4


def test_doctor_reports_each_fault_and_no_key(cli, langsmith, langfuse, monkeypatch):
    with ModelServer(lambda request, draw: "OK") as model:
        flags = ("--base-url", model.base_url, "--model", "m", "--database", "sqlite:///jobs.db")
        checked = cli("doctor", *flags)
        assert checked.exit_code == 0 and "FAILED" not in checked.stdout
        assert "0.17.2" in checked.stdout and model.samples == 1

        model.behave = lambda request, draw: Status(401, "bad key")
        monkeypatch.setenv("LANGSMITH_API_KEY", KEY + "x")
        monkeypatch.delenv("LANGFUSE_SECRET_KEY")
        checked = cli("doctor", *flags)
    failed = [line.split()[1] for line in checked.stdout.splitlines() if line.startswith("FAILED")]
    assert (checked.exit_code, failed) == (4, ["langfuse", "langsmith", "model"])
    assert KEY not in checked.stdout and TOKEN not in checked.stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("jobs_at_once = ", "not valid TOML"),
        ("job_at_once = 2", "job_at_once"),
        ("version = 2", "Upgrade"),
        ("max_body_mb = nan", "max_body_mb"),
        ("public_url = 'https://example.com/path'", "no path"),
        ("[defaults]\npredicate = 'contain:x'", "defaults: There is no predicate"),
        ("[defaults]\nexport = 'jsonl'", "choose from"),
        ("[defaults.search]\ntrails = 3", "trails"),
        ("[[projects]]\nplatform = 'weave'\nname = 'a'", "projects.0.platform"),
        ("[[models]]\nmatch = '*'\nbase_url = 'localhost:80'", "models.0: The base URL"),
        ("[judge]\nmodel = 'j'\nbase_url = 'localhost:80'", "judge: The base URL"),
        ("[[models]]\nmatch = '*'\napi_key_env = 'sk-pasted-key'", "not a key"),
    ],
)
def test_a_bad_configuration_stops_the_start(cli, text, words):
    Path("service.toml").write_text(text)
    refused = cli("serve", "--config", "service.toml")
    assert refused.exit_code == 2 and words in refused.stderr
    assert "sk-pasted-key" not in refused.stderr


def test_a_bad_judge_flag_stops_the_start(cli):
    refused = cli("serve", "--judge-model", "j", "--judge-base-url", "localhost:80")
    assert refused.exit_code == 2 and "The base URL" in refused.stderr


def test_doctor_names_the_model_that_refuses(cli):
    with ModelServer(lambda request, draw: Status(400, "no such model")) as model:
        checked = cli("doctor", "--base-url", model.base_url, "--model", "m")
    assert checked.exit_code == 4 and "no such model" in checked.stdout
    assert "m could not be used" in checked.stdout and "judge" not in checked.stdout


def test_serve_needs_a_token(cli, monkeypatch):
    monkeypatch.setenv("MINCONTEXT_TOKEN", "too-short")
    assert "at least 16" in cli("serve").stderr
    monkeypatch.setenv("MINCONTEXT_TOKEN", " ")
    refused = cli("serve")
    assert refused.exit_code == 2 and "MINCONTEXT_TOKEN" in refused.stderr


def test_serve_names_a_taken_port_and_a_database_that_it_cannot_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli("serve", "--port", taken.getsockname()[1]).stderr
    Path("notes.txt").write_text("Not a database. " * 100)
    with sqlite3.connect("later.db") as later:
        later.executescript("CREATE TABLE mincontext_format AS SELECT 2 AS version")
    for url, words in [
        ("mysql://user:hunter2@localhost/x", "--database takes"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite:///later.db", "Upgrade mincontext"),
    ]:
        refused = cli("serve", "--port", 0, "--database", url)
        assert words in refused.stderr and "hunter2" not in refused.stderr
