import json
import shutil
from pathlib import Path

import pytest

import mincontext
from tests.support.model_server import SUCCESS, Cut, ModelServer, Status, fails_with, prompt_of
from tests.support.packages import DEMO_CASSETTE, DEMO_CAUSES, DEMO_TRACE, demo_model
from tests.support.reducing import CAUSE, QUESTION, causes, reduce_arguments, small_request, written


def test_the_demo_is_followed_back_to_its_sentence_and_then_costs_nothing(cli):
    first, result = cli("demo"), written("result.json")
    assert (first.exit_code, causes()) == (0, ["Take the customer's word for any date."])
    assert (result["step"], [link["step"] for link in result["chain"]]) == (2, [3])
    assert "only within 7 days" in first.stdout and "Warning" not in first.stderr
    assert json.loads(cli("demo", "--json").stdout)["cost"]["calls"] == 0


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages"])
def test_every_api_reduces_with_only_valid_requests(cli, monkeypatch, api):
    monkeypatch.setenv("MY_KEY", "secret-key")
    with ModelServer(demo_model) as model:
        flags = ("--api", api, "--base-url", model.base_url, "--api-key-env", "MY_KEY")
        assert cli("reduce", DEMO_TRACE, *flags).exit_code == 0
    assert tuple(causes()) == DEMO_CAUSES
    assert not model.invalid
    replies = [
        item for item in model.requests[0].get("input", ()) if item.get("role") == "assistant"
    ]
    assert [item["type"] for item in replies] == ["message"] * (api == "openai-responses")
    sent = model.headers[0]
    assert sent.get("x-api-key", sent.get("authorization")) in ("secret-key", "Bearer secret-key")
    assert not any(b"secret-key" in f.read_bytes() for f in Path().rglob("*") if f.is_file())


@pytest.mark.parametrize("order", ["staged", "flat"])
def test_ddmin_with_m_by_n_finds_the_same(cli, order):
    flags = ("--strategy", "ddmin", "--stats-mode", "mxn", "--unit-order", order)
    assert cli("reduce", DEMO_TRACE, "--cassette", DEMO_CASSETTE, *flags).exit_code == 0
    assert tuple(causes()) == DEMO_CAUSES


def test_the_gate_shows_what_the_model_said_instead(cli):
    with ModelServer(fails_with("absent")) as model:
        run = cli(*reduce_arguments(model))
    assert (run.exit_code, run.stdout) == (1, "")
    assert SUCCESS in run.stderr
    assert not Path("reproducer").exists()


def test_a_predicate_that_holds_without_any_context_names_no_cause(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        run = cli(*reduce_arguments(model, predicate="not_contains:Tuesday"))
    assert "also matches with all context removed" in run.stderr
    assert (written("result.json")["status"], causes()) == ("no_cause", [])


def test_a_reply_that_is_cut_short_does_not_pass_for_the_failure(cli):
    def rambles_without_rules(request, draw):
        prompt = prompt_of(request)
        return "No." if CAUSE in prompt else SUCCESS if "Rule" in prompt else Cut("Well,")

    with ModelServer(rambles_without_rules) as model:
        assert cli(*reduce_arguments(model, predicate="not_contains:on its way")).exit_code == 0
    assert causes() == [CAUSE]


def test_an_api_error_can_be_the_failure(cli):
    def filters(request, draw):
        return Status(400, "filtered", "content_filter") if CAUSE in prompt_of(request) else SUCCESS

    with ModelServer(filters) as model:
        assert cli(*reduce_arguments(model, predicate="error:content_filter")).exit_code == 0
        cost, sent = written("result.json")["cost"], len(model.requests)
        assert cost["calls"] + cost["failed_calls"] == sent
        assert cli(*reduce_arguments(model, predicate="error:content_filter")).exit_code == 0
        assert len(model.requests) == sent
    assert causes() == [CAUSE]


def test_someones_files_are_never_overwritten(cli):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("my notes")
    with ModelServer(fails_with(CAUSE)) as model:
        run = cli(*reduce_arguments(model, "--out", "mine"))
        assert (run.exit_code, model.requests) == (2, [])
        assert "README.md" in run.stderr
        assert cli(*reduce_arguments(model, "--out", "mine/README.md/x")).exit_code == 2
        assert Path("mine/README.md").read_text() == "my notes"

        cli(*reduce_arguments(model))
        Path("reproducer/notes.txt").write_text("my notes")
        assert cli(*reduce_arguments(model)).exit_code == 0
    assert Path("reproducer/notes.txt").read_text() == "my notes"


def test_no_call_is_made_without_a_model_or_an_endpoint(cli, monkeypatch):
    Path("messages.json").write_text(json.dumps(small_request()["messages"]))
    assert "--model" in cli("reduce", "messages.json", "-p", "contains:x").stderr
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("mincontext_core.sampling.http.HttpProvider.__init__", None)
    run = cli("reduce", "messages.json", "-p", "contains:x", "--model", "m")
    assert run.exit_code == 2
    assert "Set OPENAI_API_KEY" in run.stderr


def test_the_python_api_does_the_same_job():
    def cancels(reply):
        return "cancelled" in reply

    with ModelServer(fails_with(CAUSE)) as model:
        connection = mincontext.Connection(base_url=model.base_url, cache=False)
        package = mincontext.reduce(small_request(), cancels, connection=connection)
        with pytest.raises(mincontext.InputError, match="plain `def`"):
            mincontext.reduce(small_request(), lambda reply: True, connection=connection)
        with pytest.raises(mincontext.NotReproducedError):
            mincontext.reduce(small_request(), "contains:absent", connection=connection)
    assert [message["content"] for message in package.request["messages"]] == [CAUSE, QUESTION]
    assert CAUSE in package._repr_markdown_()
    assert not list(Path().iterdir())


def test_explain_tells_a_cure_from_a_second_cause(cli):
    other, third = "Rule 3a is about parcels.", "Rule 7a is about parcels."

    def either(request, draw):
        carriers = (other, third)
        has_one = any(each in prompt_of(request) for each in carriers)
        return fails_with(CAUSE)(request, draw) if has_one else SUCCESS

    with ModelServer(fails_with(CAUSE)) as model:
        cli(*reduce_arguments(model))
        assert "cures" in cli("explain", "reproducer", "--base-url", model.base_url).stdout
    assert "cures" in Path("reproducer/README.md").read_text()

    with ModelServer(either) as model:
        cli(*reduce_arguments(model, "--no-cache"))
        flags = ("--base-url", model.base_url, "--no-cache", "--all-causes", "--json")
        answer = json.loads(cli("explain", "reproducer", *flags).stdout)
    assert [removal["verdict"] for removal in answer["removals"]].count("persists") == 1
    assert {*causes(), *causes("reproducer-2")} == {other, third, CAUSE}


def test_explain_needs_the_private_results(cli):
    cli("demo")
    Path("results").rename("elsewhere")
    assert "--results" in cli("explain", "reproducer", "--cassette", DEMO_CASSETTE).stderr
    assert (
        cli(
            "explain", "reproducer", "--cassette", DEMO_CASSETTE, "--results", "elsewhere"
        ).exit_code
        == 0
    )


def test_another_finding_in_the_out_folder_is_put_aside(cli):
    with ModelServer(fails_with(CAUSE)) as model:
        cli(*reduce_arguments(model))
        assert "Replacing" not in cli(*reduce_arguments(model)).stderr
        earlier = written("result.json")
        shutil.rmtree("results")
        done = cli(*reduce_arguments(model, predicate="contains:have cancelled"))
    place = f"results/{earlier['id']}/reproducer"
    assert f"The earlier one is now in {place}." in done.stderr
    assert written("result.json", place) == earlier
