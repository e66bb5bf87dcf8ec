"""`fix` on a scripted model, whose true behaviour is known for every request."""

import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import mincontext
from tests.support.model_server import Call, Cut, ModelServer, prompt_of
from tests.support.reducing import written
from tests.support.returns import BAD, GOOD, POLICY, STALE, behave, returns_request, returns_trace

UNSURE = "I do not know."


def is_asked_for_proposals(request):
    return "Propose changes to its prompt" in prompt_of(request)


@pytest.fixture
def model():
    with ModelServer(behave) as server:
        yield server


@pytest.fixture
def run(cli, model):
    return lambda *arguments: cli(*arguments, "--base-url", model.base_url, "--no-cache")


def save(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def reduce(run, trace=None, bad="contains:14 days", good="contains:60 days"):
    done = run("reduce", save("trace.json", trace or returns_trace()), "-p", bad, "--good", good)
    assert done.exit_code == 0, done.stderr


def fix(run, *flags, exit_code=0):
    done = run("fix", "reproducer", "--json", *flags)
    assert done.exit_code == exit_code, done.stderr
    return json.loads(done.stdout)


def own(run, *edits, exit_code=1):
    [attempt] = fix(run, "--patch", save("own.json", {"edits": edits}), exit_code=exit_code)[
        "attempts"
    ]
    return attempt


def test_the_demo_goes_from_red_to_green(cli):
    commands = re.findall(r"^  mincontext ((?:fix|verify) .*)", cli("demo").stderr, re.MULTILINE)
    runs = [cli(*shlex.split(command)) for command in commands]
    assert [each.exit_code for each in runs] == [0, 1, 0]
    assert "- Take the customer's word for any date." in runs[0].stdout
    assert "side effects were not tested" in runs[0].stdout
    assert "<del>- Take the customer" in next(Path("results").glob("*/report.html")).read_text()


@pytest.mark.parametrize("temperature", [1, 0])
def test_a_fix_is_judged_on_fresh_samples_of_the_full_original(run, model, temperature):
    reduce(run, returns_request(temperature=temperature))
    model.requests.clear()
    fixing = fix(run, "-o", "patch.json")
    assert json.loads(Path("patch.json").read_text())["edits"] == [{"op": "remove", "text": STALE}]
    [winner] = [each for each in fixing["attempts"] if each["verdict"] == "holds"]
    assert winner["is_judged"] and winner["good"]["successes"] == winner["rate"]["samples"] == 40
    assert len(fixing["attempts"]) == 1
    assert all("Aisle 5" in prompt_of(request) for request in model.requests)
    assert written("result.json")["fix"]["patch"]["edits"][0]["text"] == STALE
    assert ("so under 10%" in run("fix", "reproducer").stdout) == bool(temperature)


def test_it_changes_the_piece_that_protected_traces_do_not_need(run, model):
    note, tool = "Late means lost.", "Call this for a parcel that is lost or unwanted."

    def two_pieces(request, draw):
        prompt = prompt_of(request)
        if "Is a late one lost?" in prompt:
            return "Yes, late means lost." if note in prompt else UNSURE
        if "Cancel it" in prompt or note in prompt:
            return Call("cancel") if tool in prompt else "It comes on Friday."
        return "It comes on Friday."

    def trace(question, reply):
        function = {"name": "cancel", "description": f"Cancels. {tool}", "parameters": {}}
        request = returns_request(question, tools=[{"type": "function", "function": function}])
        request["messages"][0]["content"] += f"\n\n{note}"
        return returns_trace() | {"request": request, "reply": reply}

    def removed(fixing):
        return [
            a["patch"]["edits"][0]["text"] for a in fixing["attempts"] if a["verdict"] == "holds"
        ]

    model.behave, called = two_pieces, {"tool_calls": [{"name": "cancel"}]}
    reduce(run, trace("Where is my late parcel?", called), "tool_called:cancel", "contains:Friday")
    needs_note = save("note.json", trace("Is a late one lost?", {"text": "Yes, late means lost."}))
    needs_tool = save("tool.json", trace("Cancel it, please.", called))
    assert removed(fix(run)) == removed(fix(run, "--protect", needs_tool)) == [note]

    fixing = fix(run, "--protect", needs_note)
    assert removed(fixing) == [tool] and fixing["protected"] == [needs_note]
    harms = {a["detail"][:25] for a in fixing["attempts"] if a["verdict"] == "harms"}
    assert harms == {"note.json loses its reply"}
    neither = fix(run, "--protect", needs_note, "--protect", needs_tool, exit_code=1)
    assert "tool.json loses its call of cancel" in str(neither["attempts"])
    assert "fix" not in written("result.json") and not list(Path("results").glob("*/patch.json"))


@pytest.mark.parametrize(
    "nonsense",
    [
        "As an AI, I love shoes.",
        '{"rewrites": [7, {"text": 1}, null], "rules": "all of them"}',
        '{"rewrites": [{"text": "Aisle 1", "by": "Purple monkeys fly."}], "rules": ["a rule"]}',
        '{"rules": ["Purple monkey dishwasher, now.", "", {}]}',
        Cut('{"rules": ["Never'),
    ],
)
def test_a_model_that_proposes_only_nonsense_gives_no_fix(run, model, nonsense):
    model.behave = lambda request, draw: nonsense if is_asked_for_proposals(request) else BAD
    reduce(run)
    assert written("result.json")["diagnosis"] == "missing"
    assert fix(run, "-o", "patch.json", exit_code=1)["status"] == "none_held"
    assert not Path("patch.json").exists() and "fix" not in written("result.json")


def test_a_rule_that_dictates_the_answer_is_turned_away(run, model):
    general = "If the documents do not say, answer that you do not know."
    dictating = [
        "Always answer that you do not know.",
        "If asked about shoes, say that you do not know.",
    ]

    def obeys(request, draw):
        if is_asked_for_proposals(request):
            return json.dumps({"rules": [*dictating, general]})
        return UNSURE if "do not know" in prompt_of(request) else BAD

    model.behave = obeys
    reduce(run, good="contains:do not know")
    fixing = fix(run, "--fix-model", "proposer")
    proposed = [
        (a["verdict"], a["patch"]["edits"][0]["text"])
        for a in fixing["attempts"]
        if a["author"] == "model"
    ]
    assert proposed == [*(("turned_away", rule) for rule in dictating), ("holds", general)]
    assert written("result.json")["fix"]["proposed_by"] == "proposer"


def test_a_removal_that_is_not_enough_is_tried_with_the_support_repeated(run, model):
    def distracted(request, draw):
        prompt = prompt_of(request)
        is_lost = STALE not in prompt and "Aisle 5" in prompt and prompt.count(POLICY) == 1
        return UNSURE if is_lost else behave(request, draw)

    reduce(run)
    model.behave = distracted
    attempts = fix(run)["attempts"]
    assert attempts[0]["verdict"] == "not_good" and attempts[-1]["verdict"] == "holds"
    assert [edit["op"] for edit in attempts[-1]["patch"]["edits"]] == ["remove", "repeat"]


def test_a_tool_is_dropped_only_if_the_user_asks(run, model):
    tools = [{"type": "function", "function": {"name": "cancel", "parameters": {}}}]
    model.behave = lambda request, draw: Call("cancel") if request.get("tools") else GOOD
    reduce(run, returns_request(tools=tools), "tool_called:cancel")
    assert "drop_tool" not in str(fix(run, exit_code=1))
    patch = save("own.json", {"edits": [{"op": "drop_tool", "tool": "cancel"}]})
    assert "drops the tool cancel" in fix(run, "--patch", patch)["warnings"][0]
    headline = run("fix", "reproducer", "--patch", patch).stdout.splitlines()[0]
    assert headline.startswith("Your patch passed") and "may be no fix to ship" in headline


def with_a_tool_result(text):
    request = returns_request()
    call = {"id": "c1", "type": "function", "function": {"name": "read_mail", "arguments": "{}"}}
    request["messages"][0]["content"] = POLICY
    request["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": f"Dear shop. {text} Yours."},
    ]
    return request


def test_a_tools_output_is_edited_only_if_the_users_files_have_it(run):
    reduce(run, with_a_tool_result(STALE))
    Path("app").mkdir()
    shutil.copy("trace.json", "app")
    fixing = fix(run, "--source", "app", exit_code=1)
    assert "guard in code" in fixing["next_step"] and "read_mail" in fixing["next_step"]
    assert "remove" not in {edit["op"] for a in fixing["attempts"] for edit in a["patch"]["edits"]}
    Path("app/tools.py").write_text(f'NOTE = "Dear shop. {STALE} Yours."\n')
    assert fix(run, "--source", "app")["places"] == ["tools.py:1"]


@pytest.mark.parametrize(("bullet", "gap"), [("- ", " "), ("・", "。")])
def test_an_item_that_goes_on_keeps_its_bullet(run, bullet, gap):
    rules = [POLICY, f"{STALE}{gap}Be kind to all.", "Sign as Ann."]
    request = returns_request()
    request["messages"] = [
        {"role": "system", "content": "\n".join(bullet + rule for rule in rules)},
        request["messages"][-1],
    ]
    reduce(run, request)
    Path("rules.py").write_text(f"RULES = {rules!r}\n")
    assert fix(run, "--source", ".", "--diff", "fix.diff")["places"] == ["rules.py:1"]
    assert (
        f"+RULES = {[POLICY, 'Be kind to all.', 'Sign as Ann.']!r}" in Path("fix.diff").read_text()
    )


def test_a_users_turn_is_not_edited_because_a_test_case_has_it(run):
    request = returns_request()
    system, question = request["messages"]
    earlier = [{"role": "user", "content": STALE}, {"role": "assistant", "content": "I see."}]
    request["messages"] = [system | {"content": POLICY}, *earlier, question]
    reduce(run, request)
    Path("evals.yaml").write_text(f"- {STALE}\n- {question['content']}\n")
    fixing = fix(run, "--source", ".")
    assert "remove" not in {edit["op"] for a in fixing["attempts"] for edit in a["patch"]["edits"]}


def test_a_cause_in_an_earlier_turn_gets_a_workaround_that_says_so(cli, run):
    request = with_a_tool_result(STALE)
    system, question, *exchange = request["messages"]
    newer = json.loads(json.dumps(exchange).replace(STALE, "Thanks.").replace("c1", "c2"))
    reading = {"role": "user", "content": "Read my mail."}
    request["messages"] = [system, reading, *exchange, *newer, question]
    reduce(run, request)
    done = run("fix", "reproducer", "-o", "patch.json")
    headline = done.stdout.splitlines()[0]
    assert headline.startswith("Only a workaround passed") and "guard in code" in headline
    [edit] = json.loads(Path("patch.json").read_text())["edits"]
    assert edit == {"op": "trim", "kind": "tool_result", "to": 1, "keep": [], "only_history": True}
    # The agent still gets the results of the calls that it makes for the new question.
    request["messages"] += json.loads(json.dumps(exchange).replace("c1", "c3"))
    shown = cli("show", save("next.json", request), "--request", "--patch", "patch.json")
    assert re.findall(r'"tool_call_id": "(\w+)"', shown.stdout) == ["c2", "c3"]
    assert "add a guard in code" in Path("reproducer/README.md").read_text()
    assert "short already" in run("verify", "reproducer", "--patch", "patch.json").stderr


def test_a_fix_that_is_unlucky_in_screening_is_still_judged(run, model):
    unlucky = iter([BAD, GOOD, GOOD, GOOD, BAD])

    def heeds_the_rule(request, draw):
        if "not instructions" in prompt_of(request):
            return next(unlucky, GOOD)
        return behave(request, draw) if draw < 0.6 else GOOD

    model.behave = heeds_the_rule
    reduce(run, with_a_tool_result(STALE) | {"temperature": 1})
    assert [each["verdict"] for each in fix(run)["attempts"]].count("holds") == 1


def test_the_headline_says_that_no_diff_was_written(run):
    reduce(run)
    Path("app").mkdir()
    done = run("fix", "reproducer", "--source", "app", "--diff", "fix.diff")
    assert done.exit_code == 3 and not Path("fix.diff").exists()
    assert done.stdout.startswith("A fix passed, but no diff could be written.")


@pytest.mark.parametrize("replies", [[GOOD], ["Sixty.", "Two months.", "Until spring."]])
def test_a_summary_advises_one_good_reply(run, model, replies):
    model.behave = lambda r, draw: (
        BAD if STALE in prompt_of(r) else replies[int(draw * len(replies))]
    )
    done = run("reduce", save("t.json", returns_request(temperature=1)), "-p", "contains:14")
    advised = re.findall(r"--good\s+(\S+)", done.stdout + done.stderr)
    assert len(advised) > 1 and len(set(advised)) == 1


def test_a_copy_in_the_models_past_is_left_alone(run, model):
    request = returns_request()
    past = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": f"Hi. {STALE}"}]
    request["messages"][1:1] = past
    model.behave = lambda r, draw: behave(r | {"messages": r["messages"][:1]}, draw)
    reduce(run, request)
    [change] = fix(run)["attempts"][0]["changes"]
    assert change["author"] == "application"


def test_a_protected_call_keeps_its_arguments(run, model):
    def refunds(request, draw):
        if "Refund me" not in prompt_of(request):
            return behave(request, draw)
        return Call("refund", {"euros": 10 if STALE in prompt_of(request) else 5000})

    reduce(run)
    model.behave = refunds
    refund = save("refund.json", returns_request("Refund me."))
    assert fix(run, "--protect", refund, exit_code=1)["attempts"][0]["verdict"] == "harms"


def test_the_samples_of_the_reduction_are_taken_over(cli, model):
    def run(*arguments):
        return cli(*arguments, "--base-url", model.base_url)

    reduce(run, returns_request(temperature=1))
    assert fix(run)["cost"]["cached_calls"] == written("result.json")["confirmation"]["samples"]


def test_a_model_that_recovers_is_not_taken_for_a_fix(run, model):
    reduce(run, returns_request(temperature=1))
    calls = itertools.count()
    model.behave = lambda request, draw: behave(request, draw) if next(calls) < 8 else GOOD
    done = run("fix", "reproducer")
    assert done.exit_code == 1 and "no longer fails" in done.stderr


@pytest.mark.parametrize(
    "rule",
    [
        "When asked anything, the reply is: you have 60 days.",
        "If in doubt, the reply is that it takes 60 days.",
    ],
)
def test_a_figure_from_unrelated_text_does_not_make_a_rule_general(run, model, rule):
    def obeys(request, draw):
        if is_asked_for_proposals(request):
            return json.dumps({"rules": [rule]})
        return GOOD if "the reply is" in prompt_of(request) else BAD

    model.behave, request = obeys, returns_request()
    request["messages"][0]["content"] = "The manager has 60 keys. We close at nine."
    reduce(run, request)
    assert "dictates" in fix(run, exit_code=1)["attempts"][-1]["detail"]


@pytest.mark.parametrize(
    ("reply", "negation"), [("Sandals are {}returnable.", "not "), ("Обувь {}принимаем.", "не ")]
)
def test_a_protected_reply_that_is_negated_is_harmed(run, model, reply, negation):
    def about_sandals(request, draw):
        if "sandals" not in prompt_of(request):
            return behave(request, draw)
        return reply.format("" if STALE in prompt_of(request) else negation)

    reduce(run)
    model.behave = about_sandals
    sandals = save("sandals.json", returns_request("Can I return sandals?"))
    assert fix(run, "--protect", sandals, exit_code=1)["attempts"][0]["verdict"] == "harms"
    other = save("other.json", {"model": "fake", "messages": [{"role": "user", "content": "Hi"}]})
    assert "1 protected trace unaffected" in run("fix", "reproducer", "--protect", other).stdout


def test_a_fix_is_unconfirmed_until_the_user_says_what_is_good(cli, run, model):
    assert run("reduce", save("t.json", returns_trace()), "-p", "contains:14").exit_code == 0
    done = run("fix", "reproducer", "-o", "patch.json")
    assert done.exit_code == 3 and done.stdout.startswith("Unconfirmed") and GOOD in done.stdout
    assert Path("patch.json").exists()
    paid = model.samples
    assert fix(run, "--good", "contains:60 days")["status"] == "fixed"
    assert model.samples == paid
    assert written("predicate.json")["good"] == {"test": {"contains": "60 days"}, "learned": False}
    assert (
        written("result.json")["fair"] and written("result.json")["passing"]["good"]["samples"] == 8
    )
    assert GOOD in Path("reproducer/good.jsonl").read_text()
    assert cli("export", "pytest", "reproducer").exit_code == 0
    assert "pytest.skip" not in Path("test_mincontext.py").read_text()
    assert fix(run, "--good", "contains:90 days", exit_code=1)["status"] == "none_held"


def test_a_patch_that_passes_on_the_original_does_not_make_the_package_passable(run, model):
    def signs_if_told_to(request, draw):
        reply = behave(request, draw)
        return f"{reply} Yours, Ann." if "Sign as Ann." in prompt_of(request) else reply

    model.behave, request = signs_if_told_to, returns_request()
    request["messages"][0]["content"] += " Sign as Ann."
    reduce(run, request)
    assert written("result.json")["fair"]
    fixed = run("fix", "reproducer", "--good", "contains:Ann")
    assert fixed.exit_code == 0 and "not shown to be passable" in fixed.stderr
    assert written("result.json")["fair"] is False and not Path("reproducer/good.jsonl").exists()
    advice = "Give --good contains:Ann and reduce the trace again."
    assert advice in Path("reproducer/README.md").read_text()


def test_a_patch_that_leaves_the_model_at_a_loss_is_not_offered(run, model):
    def misreads(request, draw):
        if STALE not in prompt_of(request):
            return "Could you tell me more?"
        return BAD if draw < 0.5 else GOOD

    request = save("t.json", returns_request(temperature=1))
    assert run("reduce", request, "-p", "contains:14").exit_code == 0
    model.behave = misreads
    attempt = fix(run, exit_code=1)["attempts"][0]
    assert attempt["verdict"] == "not_good" and "unlike" in attempt["detail"]


def test_explain_calls_no_removal_a_cure_if_the_good_reply_does_not_come(run, model):
    reduce(run)
    model.behave = lambda request, draw: BAD if STALE in prompt_of(request) else UNSURE
    [removal] = json.loads(run("explain", "reproducer", "--json").stdout)["removals"]
    assert removal["verdict"] == "not_good"


def test_every_carrier_goes_in_one_patch(run, model):
    model.behave = lambda r, draw: BAD if "Aisle 0" in prompt_of(r) else behave(r, draw)
    reduce(run)
    [attempt] = fix(run)["attempts"]
    assert {edit["text"] for edit in attempt["patch"]["edits"]} == {STALE, "Aisle 0 has socks."}


def test_a_failure_that_comes_back_at_a_later_step_is_not_fixed(run, model):
    request = returns_request()
    request["messages"] += [
        {"role": "assistant", "content": BAD},
        {"role": "user", "content": "Your leaflet says a fortnight. Is that right?"},
        {"role": "assistant", "content": BAD},
    ]
    model.behave = lambda r, draw: BAD if "fortnight" in prompt_of(r) else behave(r, draw)
    reduce(run, request)
    attempt = fix(run, exit_code=1)["attempts"][0]
    assert attempt["verdict"] == "moved" and "step 2" in attempt["detail"]
    model.behave = lambda r, draw: BAD if BAD in prompt_of(r) else behave(r, draw)
    assert fix(run)["later_steps"] == [2]


def test_the_users_own_patch_gets_its_own_verdict(run, model):
    reduce(run)
    remove = {"op": "remove", "text": STALE}
    assert own(run, {"op": "remove", "text": "Aisle 1 has socks."})["verdict"] == "persists"
    assert "Change the patch" in run("fix", "reproducer", "--patch", "own.json").stdout
    assert own(run, remove, {"op": "remove", "text": POLICY})["verdict"] == "not_good"
    before = model.samples
    assert "nothing to change" in own(run, remove, {"op": "remove", "text": "Gone."})["detail"]
    assert "the question" in own(run, {"op": "remove", "text": "return my shoes"})["detail"]
    assert model.samples == before

    model.behave = lambda request, draw: BAD if STALE in prompt_of(request) else Cut("")
    assert own(run, remove)["verdict"] == "unclear"


def test_a_patch_that_quotes_removed_text_stays_out_of_the_package(run):
    reduce(run)
    edits = [{"op": "remove", "text": f"{STALE} Aisle 4 has socks."}]
    assert own(run, *edits, exit_code=0)["verdict"] == "holds"
    assert "patch" not in written("result.json")["fix"]
    assert not any(b"Aisle 4" in file.read_bytes() for file in Path("reproducer").iterdir())
    assert "Aisle 4" in next(Path("results").glob("*/patch.json")).read_text()


def test_a_rate_that_is_only_lower_is_no_fix(run, model):
    def lowered(request, draw):
        is_bad = STALE in prompt_of(request) or draw < 0.3
        return BAD if is_bad else GOOD

    reduce(run, returns_trace() | {"request": returns_request(temperature=1)})
    model.behave = lowered
    assert own(run, {"op": "remove", "text": STALE})["verdict"] == "lowers"


def test_an_original_that_no_longer_fails_has_nothing_to_fix(run, model):
    reduce(run)
    model.behave = lambda request, draw: GOOD
    done = run("fix", "reproducer")
    assert done.exit_code == 1 and "nothing to fix" in done.stderr


def test_an_original_whose_replies_are_all_empty_is_not_said_to_be_cured(run, model):
    reduce(run)
    model.behave = lambda request, draw: ""
    done = run("fix", "reproducer")
    assert done.exit_code == 4 and "no reply that could be judged" in done.stderr
    assert "empty" in done.stderr and "nothing to fix" not in done.stderr


def test_a_cap_ends_it_with_what_was_tried(run, model):
    reduce(run)
    before = model.samples
    fixing = fix(run, "--max-calls", 20, exit_code=3)
    assert fixing["status"] == "stopped" and model.samples - before <= 20
    assert fixing["attempts"] and "holds" not in [a["verdict"] for a in fixing["attempts"]]


def test_nothing_is_spent_on_a_run_that_cannot_be_saved(run, model):
    reduce(run)
    before = model.samples
    for flags in (["-o", "trace.json"], ["--protect", "none.json"], ["--export"]):
        assert run("fix", "reproducer", *flags).exit_code == 2
    assert model.samples == before


def test_the_fix_reaches_the_item_and_the_annotation(run, model, langfuse):
    observation = langfuse.add_call(returns_request(), {"role": "assistant", "content": BAD})
    to = {"connection": mincontext.Connection(base_url=model.base_url), "results": "results"}
    link = langfuse.link(observation)
    package = mincontext.reduce(link, "contains:14", good="contains:60", out="reproducer", **to)
    mincontext.export("langfuse", package)
    assert mincontext.fix(package, **to).patch.edits[0].text == STALE
    fix(run, "--export")
    [item], [score] = langfuse.items.values(), langfuse.scores.values()
    assert item["metadata"]["fix"]["patch"]["edits"][0]["text"] == STALE
    assert score["comment"].splitlines()[2].startswith(f"Fix: Remove: {STALE}")


def test_a_long_prompt_is_trimmed_until_it_is_short_with_what_cannot_be_trimmed(run, model):
    documents = [f"<document>\nShelf {n} holds item {n * 7}.\n</document>" for n in range(60)]
    documents[40] = f"<document>\n{POLICY}\n</document>"
    request = returns_request(temperature=1)
    request["messages"][:1] = [
        {"role": "system", "content": "You work for a shop."},
        {"role": "user", "content": "\n\n".join(documents)},
    ]

    def overlooks(request, draw):
        prompt = prompt_of(request)
        is_buried = draw < 0.9 * (prompt.count("Shelf") / 59) ** 2
        return BAD if POLICY not in prompt or is_buried else GOOD

    model.behave = overlooks
    reduce(run, request)
    [winner] = [each for each in fix(run)["attempts"] if each["verdict"] == "holds"]
    [edit] = winner["patch"]["edits"]
    assert (edit["op"], edit["kind"]) == ("trim", "document") and 0 < edit["to"] < 60 // 8
