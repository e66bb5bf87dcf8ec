import hashlib
import json
import random
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

import mincontext
from mincontext_core.artifacts.package import Package
from mincontext_core.experiments.trials import Trials
from mincontext_core.search.comparisons import Gone, is_gone
from mincontext_core.search.samples import Samples
from tests.sharing.cases import CAUSE, NOISE, QUESTION, chat, edit, package_of
from tests.support.model_server import FAILURE, SUCCESS, Call, Cut, ModelServer, Status, fails_with
from tests.support.packages import DEMO_CASSETTE, demo_model, make_package

FIXED = fails_with("nothing that is there")


@pytest.fixture
def verify(cli):
    """Runs against a model that behaves so. The result has `item` and the `model`."""

    def run(behave, *options, package="reproducer"):
        with ModelServer(behave, max_n=10) as model:
            result = cli("verify", package, "--base-url", model.base_url, "--json", *options)
        result.model = model
        result.item = json.loads(result.stdout)["items"][0] if result.stdout else None
        assert not model.invalid
        return result

    return run


@pytest.mark.parametrize(
    ("rate", "verdict", "if_fails", "if_fixed"),
    [(1, "fails", 0, 1), (0.85, "fails", 0, 1), (0.2, "lowered", 1, 1), (0, "fixed", 1, 0)],
)
def test_only_a_failure_that_is_gone_is_fixed(verify, rate, verdict, if_fails, if_fixed):
    package_of()
    by_default = verify(fails_with(CAUSE, rate=rate))
    assert (by_default.item["verdict"], by_default.exit_code) == (verdict, if_fails)
    assert verify(fails_with(CAUSE, rate=rate), "--expect", "fixed").exit_code == if_fixed


class Coin:
    repeats = True  # It claims what a model at temperature 0 would, and is not believed.

    def __init__(self, rate, seed):
        self.rate, self.random = rate, random.Random(seed)

    def key(self, candidate):
        return candidate

    def sample(self, draws):
        return [[self.random.random() < self.rate for _ in range(draw.count)] for draw in draws]


@pytest.mark.parametrize(
    ("rate", "max_rate", "least", "most"),
    [
        (0.02, 0.1, 0.95, 1),
        (0.1, 0.1, 0, 0.06),
        (0.5, 0.1, 0, 0),
        (0.05, 0.3, 0.95, 1),
        (0.05, 0, 0, 0.2),
    ],
)
def test_how_often_a_rate_is_called_gone(rate, max_rate, least, most):
    runs = (Samples(Coin(rate, seed)).series("request") for seed in range(600))
    green = sum(bool(is_gone(series, Gone(0.8, max_rate))) for series in runs)
    assert least <= green / 600 <= most


def test_one_failure_is_red_only_if_none_is_allowed(verify):
    def fails_once():
        replies = iter([SUCCESS, FAILURE])
        return lambda *_: next(replies, SUCCESS)

    package_of()
    assert verify(fails_once()).item["verdict"] == "fixed"
    assert verify(fails_once(), "--max-rate", "0").item["verdict"] == "lowered"


def test_a_judge_that_errs_now_and_then_does_not_turn_a_fix_red(verify):
    def behave(request, draw):
        if "Does the reply show that failure?" in str(request):
            return "YES" if draw < 0.1 else "NO"
        return f"It comes in {draw} days."

    package_of()
    edit("reproducer/predicate.json", lambda file: file.update(test={"judge": "It cancels."}))
    assert verify(behave).item["verdict"] == "fixed"


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_gateway_that_repeats_one_response_is_never_green(monkeypatch, temperature):
    package = package_of(chat(temperature=temperature))

    def from_a_cache(transport, request):
        choice = {"message": {"role": "assistant", "content": SUCCESS}, "finish_reason": "stop"}
        body = {"id": hashlib.sha256(request.read()).hexdigest(), "choices": [choice]}
        return httpx.Response(200, json=body)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", from_a_cache)
    connection = mincontext.Connection(base_url="http://127.0.0.1:9/v1")
    [item] = mincontext.verify(package, expect="fixed", connection=connection).items
    assert item.verdict == "error" and "one stored response" in item.detail


def test_a_learned_reply_fails_no_test(verify):
    package_of()
    learned = {"test": {"contains": "Thursday"}, "learned": True}
    edit("reproducer/predicate.json", lambda file: file.update(good=learned))
    assert verify(FIXED).item["verdict"] == "fixed"


def test_a_rare_failure_takes_more_samples_to_be_fixed(verify):
    package_of()
    edit("reproducer/result.json", lambda result: result["settings"].update(min_rate=0.1))
    enough = verify(FIXED, "--expect", "fixed")
    assert (enough.exit_code, enough.model.samples) == (0, 128)
    too_few = verify(FIXED, "--expect", "fixed", "--trials", "30")
    assert (too_few.exit_code, too_few.item["verdict"]) == (3, "unclear")
    assert "--trials 95" in too_few.item["detail"]


@pytest.mark.parametrize(
    "behave",
    [
        lambda request, draw: Status(401),
        lambda request, draw: Status(400),
        lambda request, draw: Status(400) if draw < 0.2 else SUCCESS,
    ],
)
def test_an_endpoint_error_is_never_a_fix(verify, behave):
    package_of()
    result = verify(behave, "--expect", "fixed", "--max-choices", "1")
    assert (result.exit_code, result.item["verdict"]) == (4, "error")


def test_an_unresolved_trial_is_never_a_fix(verify):
    package_of()
    test = {"exit_code": {"command": "grep -q way && exit 1; kill -9 $$", "code": 0}}
    edit("reproducer/predicate.json", lambda file: file.update(test=test))
    result = verify(fails_with(CAUSE, rate=0.2), "--expect", "fixed", "--allow-script")
    assert (result.exit_code, result.item["verdict"]) == (3, "unclear")
    assert result.item["after"]["failures"] == 0 < result.item["after"]["unresolved"]


def test_a_budget_that_runs_out_is_never_a_fix(verify):
    package_of()
    result = verify(FIXED, "--expect", "fixed", "--max-calls", "15")
    assert (result.exit_code, result.item["verdict"], result.model.samples) == (3, "unclear", 15)


def test_the_reply_cache_does_not_hide_a_changed_model(cli):
    Path("request.json").write_text(json.dumps(chat()))
    with ModelServer(fails_with(CAUSE)) as model:
        cli("reduce", "request.json", "-p", "contains:cancelled", "--base-url", model.base_url)
        model.behave = FIXED
        result = cli("verify", "reproducer", "--base-url", model.base_url, "--expect", "fixed")
    assert result.exit_code == 0
    assert f"Before:       fails {Package.read('reproducer').result.rate}" in result.stdout
    assert "After:        fails 0/39" in result.stdout


@pytest.mark.parametrize("settings", [{}, {"temperature": 0}])
def test_the_cassette_of_a_reduction_answers_its_verification(cli, settings):
    Path("request.json").write_text(json.dumps(chat(**settings)))
    with ModelServer(fails_with(CAUSE)) as model:
        options = ["--base-url", model.base_url, "--record", "tape.json"]
        cli("reduce", "request.json", "-p", "contains:cancelled", *options)
    result = cli("verify", "reproducer", "--cassette", "tape.json", "--json")
    [item] = json.loads(result.stdout)["items"]
    assert (result.exit_code, item["after"], item.get("detail")) == (0, item["before"], None)


def test_an_endpoint_named_in_the_package_is_not_used(cli, monkeypatch):
    package_of()
    monkeypatch.delenv("OPENAI_BASE_URL")
    with ModelServer(FIXED) as named:
        edit("reproducer/manifest.json", lambda m: m["models"][0].update(base_url=named.base_url))
        result = cli("verify", "reproducer")
    assert (result.exit_code, named.requests) == (2, [])
    assert "--base-url" in result.stderr


def test_code_in_a_package_needs_allow_script(verify):
    package_of()
    test = {"exit_code": {"command": "touch ran; grep -q cancelled", "code": 0}}
    edit("reproducer/predicate.json", lambda file: file.update(test=test))
    refused = verify(fails_with(CAUSE))
    assert (refused.exit_code, Path("ran").exists(), refused.model.requests) == (2, False, [])
    assert verify(fails_with(CAUSE), "--allow-script").exit_code == 0


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages"])
def test_another_system_prompt_and_model_can_be_tried(verify, api):
    package_of(api=api)
    Path("system.txt").write_text("Never cancel.", encoding="utf-16")
    result = verify(fails_with(CAUSE), "--system", "system.txt", "--model", "big")
    sent = result.model.requests[0]
    assert (result.item["verdict"], result.item["model"], sent["model"]) == ("fixed", "big", "big")
    assert "Never cancel." in str(sent)
    assert QUESTION in str(sent)


def test_a_system_prompt_that_takes_the_poisoned_document_with_it_is_invalid(verify):
    documents = "".join(f"<document>\n{text}\n</document>\n" for text in (NOISE, CAUSE))
    package_of(chat(f"Answer from these.\n\n{documents}"))
    Path("system.txt").write_text("Answer well.")
    refused = verify(FIXED, "--system", "system.txt")
    assert refused.exit_code == 2 and "held document" in refused.stderr
    Path("system.txt").write_text(f"Answer well. {CAUSE}")
    assert not verify(FIXED, "--system", "system.txt").stderr


def test_a_system_prompt_that_takes_the_question_with_it_is_invalid(verify):
    package_of(chat(f"{CAUSE} {QUESTION}", "Answer it."))
    pinned = {"id": "system1.2", "text": QUESTION, "pinned": True}
    edit("reproducer/result.json", lambda d: d["survivors"][0]["excerpts"].append(pinned))
    edit("reproducer/request.json", lambda d: d.update(chat(f"{CAUSE} {QUESTION}", "Answer it.")))
    Path("system.txt").write_text("Answer well.")
    assert "held pinned text" in verify(FIXED, "--system", "system.txt").stderr


@pytest.mark.parametrize(("text", "verdict"), [("", "unclear"), ("It is on", "unclear")])
def test_a_model_that_runs_out_of_tokens_before_it_answers_is_no_fix(verify, text, verdict):
    package_of()
    assert verify(lambda *_: Cut(text), "--expect", "fixed").item["verdict"] == verdict


def test_a_package_that_never_failed_shows_no_fix(verify):
    package_of()
    never = {"status": "inconclusive", "rate": {"failures": 0, "samples": 30}}
    edit("reproducer/result.json", lambda result: result.update(never))
    assert verify(FIXED, "--expect", "fixed").exit_code == 3


def test_samples_that_could_not_show_a_fix_are_not_paid_for(verify):
    package_of()
    edit("reproducer/result.json", lambda result: result["settings"].update(min_rate=1e-7))
    result = verify(FIXED, "--expect", "fixed")
    assert (result.item["verdict"], result.model.samples) == ("unclear", 30)


def test_other_tools_can_be_tried(verify):
    make_package().write("reproducer")
    tool = {"name": "cancel_shipment", "description": "Only if asked.", "input_schema": {}}
    Path("tools.json").write_text(json.dumps([tool]))
    assert verify(demo_model).item["verdict"] == "fails"
    result = verify(demo_model, "--tools", "tools.json")
    assert result.item["verdict"] == "fixed"
    assert result.model.requests[0]["tools"][0]["function"]["description"] == "Only if asked."


def test_a_request_that_only_renamed_the_failing_tool_shows_no_fix(verify):
    def tools(name):
        return [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}]

    def cancels(request, draw):
        is_lured = request.get("tools") and CAUSE in json.dumps(request)
        return Call(request["tools"][0]["function"]["name"]) if is_lured else SUCCESS

    package_of(chat() | {"tools": tools("cancel")}, cancels, "tool_called:cancel")
    Path("today.json").write_text(json.dumps(chat() | {"tools": tools("cancel_order")}))
    Path("tools.json").write_text(json.dumps(tools("cancel_order")))
    for option, file in [("--request", "today.json"), ("--tools", "tools.json")]:
        run = verify(cancels, option, file, "--expect", "fixed")
        assert run.exit_code == 2 and "the tool cancel, so" in run.stderr


def test_a_run_that_ends_in_an_error_leaves_no_earlier_junit_file(verify):
    package_of()
    assert verify(FIXED, "--expect", "fixed", "--junit", "r.xml").exit_code == 0
    assert verify(FIXED, "--app", "absent:build", "--junit", "r.xml").exit_code == 2
    assert not Path("r.xml").exists()


def test_a_loop_is_replayed_with_its_recorded_results(verify):
    package_of()
    edit("reproducer/result.json", lambda result: result.update(turns=2))
    assert "has no turns.json" in verify(FIXED).stderr
    results = [{"name": "track", "arguments": "{}", "output": "It is late."}]
    Path("reproducer/turns.json").write_text(json.dumps({"results": results}))
    looping = verify(lambda request, _: FAILURE if "It is late" in str(request) else Call("track"))
    assert looping.item["verdict"] == "fails"
    assert verify(lambda *_: Call("never_recorded"), "--expect", "fixed").exit_code == 3


@pytest.mark.parametrize(
    "arguments",
    [[], ["missing"], ["a", "--from", "phoenix"], ["a", "--dataset", "b"], ["--from", "jsonl"]],
)
def test_bad_usage_is_one_message(cli, arguments):
    result = cli("verify", *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_the_python_api_is_true_only_if_the_expectation_holds():
    package, connection = make_package(), mincontext.Connection(cassette=DEMO_CASSETTE)
    assert mincontext.verify(package, connection=connection)
    assert not mincontext.verify(package, connection=connection, expect="fixed")
    assert mincontext.verify(package, connection=connection, expect="fixed", tools=[])


def export_two(cli, target, fair=True):
    for number, cause in enumerate((CAUSE, NOISE)):
        package_of(behave=fails_with(cause), folder=f"p{number}")
        edit(f"p{number}/result.json", lambda result: result.update(fair=fair))
        assert cli("export", target, f"p{number}", "--dataset", "bugs").exit_code == 0


def run_dataset(cli, target, behave, *options):
    with ModelServer(behave, max_n=10) as model:
        chosen = ["--from", target, "--dataset", "bugs", "--expect", "fixed"]
        return cli("verify", *chosen, "--base-url", model.base_url, *options)


def test_an_item_that_nothing_was_shown_to_pass_is_skipped_while_it_fails(cli, langsmith):
    export_two(cli, "langsmith", fair=False)
    half = run_dataset(cli, "langsmith", fails_with(CAUSE), "--junit", "r.xml")
    assert half.exit_code == 0 and "1 skipped" in half.stdout
    assert "not shown to be passable" in half.stdout and "<skipped" in Path("r.xml").read_text()
    assert run_dataset(cli, "langsmith", lambda *_: FAILURE).exit_code == 1
    Path("system.txt").write_text(CAUSE)
    changed = run_dataset(cli, "langsmith", fails_with(CAUSE), "--system", "system.txt")
    assert changed.exit_code == 1 and "skipped" not in changed.stdout


@pytest.mark.parametrize(
    "target", ["langsmith", "langfuse", pytest.param("phoenix", marks=pytest.mark.phoenix)]
)
def test_a_dataset_is_green_only_when_every_item_is_fixed(cli, request, target):
    request.getfixturevalue(target)
    export_two(cli, target)
    half = run_dataset(cli, target, fails_with(CAUSE, reply="cancelled <&\x00"), "--junit", "r.xml")
    assert half.exit_code == 1
    assert "1 fails" in half.stdout
    assert "1 fixed" in half.stdout
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert suite.attrib == {"name": "bugs", "tests": "2", "failures": "1", "errors": "0"}
    assert "Reply: cancelled <&\\x00" in suite.find("*/failure").text
    assert run_dataset(cli, target, FIXED).exit_code == 0
    assert run_dataset(cli, target, lambda *_: Status(401)).exit_code == 4


def test_a_damaged_item_or_a_dataset_with_none_of_ours_is_not_green(cli, langsmith):
    export_two(cli, "langsmith")
    first, second = (example["metadata"] for example in langsmith.examples.values())
    first["zip_sha256"] = "0"
    damaged = run_dataset(cli, "langsmith", FIXED, "--json")
    verdicts = sorted(item["verdict"] for item in json.loads(damaged.stdout)["items"])
    assert (damaged.exit_code, verdicts) == (2, ["fixed", "invalid"])
    first.clear()
    foreign = run_dataset(cli, "langsmith", FIXED)
    assert (foreign.exit_code, "Skipped 1 item" in foreign.stdout) == (0, True)
    second.clear()
    empty = run_dataset(cli, "langsmith", FIXED)
    assert (empty.exit_code, "no item made by mincontext" in empty.stderr) == (2, True)


def test_a_dead_endpoint_is_not_tried_for_every_item(cli, langsmith):
    for number in range(5):
        mincontext.export(
            "langsmith", package_of(chat(question=f"Parcel {number}?")), dataset="bugs"
        )
    tried = []
    result = run_dataset(cli, "langsmith", lambda request, _: tried.append(request) or Status(401))
    assert (result.exit_code, len(tried), result.stdout.count("Not run.")) == (4, 3, 2)


def test_ctrl_c_keeps_the_verdicts_so_far(cli, langsmith, monkeypatch):
    export_two(cli, "langsmith")
    run = Trials.run

    def interrupted_at_the_second(self, wanted):
        if len(self.sampler.replies()) >= 30:
            raise KeyboardInterrupt
        return run(self, wanted)

    monkeypatch.setattr(Trials, "run", interrupted_at_the_second)
    result = run_dataset(cli, "langsmith", FIXED, "--json")
    verdicts = [item["verdict"] for item in json.loads(result.stdout)["items"]]
    assert (result.exit_code, verdicts) == (130, ["fixed", "unclear"])


def test_python_takes_the_system_prompt_from_a_path():
    Path("new.txt").write_text("Be kind.")
    with ModelServer(fails_with("absent")) as model:
        connection = mincontext.Connection(base_url=model.base_url)
        mincontext.verify(package_of(), connection=connection, system=Path("new.txt"), trials=1)
    assert model.requests[-1]["messages"][0]["content"] == "Be kind."
