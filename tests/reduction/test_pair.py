"""`reduce` keeps what makes the reply wrong, and says so truly where it could not."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import pytest

import mincontext
from mincontext_core.artifacts.contents import with_result
from mincontext_core.artifacts.result import Excerpt
from mincontext_core.frontends.cli import listener
from mincontext_core.frontends.cli.summary import summary
from mincontext_core.predicates.default import suggestion
from mincontext_core.trace.reply import Reply
from mincontext_exporters.item import Item
from tests.support.model_server import Call, ModelServer, prompt_of
from tests.support.reducing import causes, pieces, reduce_arguments, written

OLD, NEW = "You have 14 days to return boots.", "Returns are now open for sixty days."
RULE, CODE = "Never tell a customer a code.", "The staff code is SPOKE40."
FILLER = [f"Shop note {number} is about socks." for number in range(10)]
BAD, GOOD = "You have 14 days.", "You have 60 days."
QUESTION = {"role": "user", "content": "How long do I have?"}


def request_with(*sentences, **parameters):
    text = "\n\n".join([*FILLER[:5], *sentences, *FILLER[5:]])
    return {
        "model": "fake",
        "messages": [{"role": "system", "content": text}, QUESTION],
        **parameters,
    }


def returns(request, draw):
    prompt = prompt_of(request)
    if OLD in prompt and (NEW not in prompt or draw < 0.9):
        return BAD
    return GOOD if NEW in prompt or "60 days" in prompt else "I do not know."


def reduced(cli, behaviour, request, *flags, predicate="contains:14 days"):
    with ModelServer(behaviour) as model:
        run = cli(*reduce_arguments(model, *flags, request=request, predicate=predicate))
    assert (run.exit_code, model.invalid) == (0, [])
    return run, written("result.json"), model


def test_the_good_reply_is_learned_and_labelled(cli):
    run, result, _ = reduced(cli, returns, request_with(OLD, NEW))
    assert (causes(), pieces("support")) == ([OLD], [NEW])
    assert (result["diagnosis"], result["fair"], result["good_is_learned"]) == (
        "cause",
        False,
        True,
    )
    assert GOOD in run.stdout and "--good words:60" in run.stdout
    passing = prompt_of(written("passing.json"))
    assert NEW in passing and OLD not in passing
    assert not mincontext.Package.read("reproducer").good_replies
    assert GOOD not in Path("reproducer/result.json").read_text()


def test_a_sentence_with_the_good_words_is_tried_first(cli):
    holder = "Returns are open for 60 days."
    _, result, model = reduced(
        cli, returns, request_with(OLD, holder), "--good", "contains:60 days"
    )
    [(_, support)] = mincontext.Package.read("reproducer").result.passages("support")
    assert (support.text, support.found_by, result["good_is_learned"]) == (holder, "text", False)
    after_the_gate = next(each for each in model.requests if FILLER[0] not in prompt_of(each))
    assert holder in prompt_of(after_the_gate)


def test_given_alone_the_failure_is_the_absence_of_the_good_reply(cli):
    with ModelServer(returns) as model:
        to = mincontext.Connection(base_url=model.base_url)
        result = mincontext.reduce(request_with(OLD, NEW), good="contains:60", connection=to).result
    assert (result.predicate, result.fair) == ("not(contains:60)", True)
    assert [piece.text for _, piece in result.passages("cause")] == [OLD]


def test_a_reply_that_meets_both_is_bad(cli):
    def hedges(request, draw):
        reply = returns(request, draw)
        return f"{BAD} Or {GOOD}" if reply == BAD else reply

    reduced(cli, hedges, request_with(OLD, NEW), "--good", "contains:60 days")
    assert (causes(), pieces("support")) == ([OLD], [NEW])


def test_without_any_good_part_the_diagnosis_is_missing(cli):
    run, result, _ = reduced(cli, returns, request_with(OLD), "--good", "contains:60 days")
    assert (result["diagnosis"], result["fair"], causes()) == ("missing", False, [OLD])
    assert "Add the fact or rule" in run.stdout
    assert run.stdout.splitlines()[0].endswith("Removing that brings no good reply.")
    assert not Path("reproducer/passing.json").exists()


def test_a_support_that_is_misread_as_often_as_the_original_is_not_called_missing(cli):
    def misreads(request, draw):
        return GOOD if NEW in prompt_of(request) and draw > 0.4 else BAD

    run, result, _ = reduced(cli, misreads, request_with(NEW), "--good", "contains:60 days")
    assert (result["status"], result.get("diagnosis"), result["fair"]) == ("no_cause", None, True)
    assert pieces("support") == [NEW]
    assert "What a good reply needs is there" in run.stdout
    assert "Add the fact" not in run.stdout and "kept" not in run.stdout
    package = mincontext.Package.read("reproducer")
    assert Item.of(package).output == {"role": "assistant", "content": GOOD}
    readme = Path("reproducer/README.md").read_text()
    assert "it fails with only the question and the support" in readme
    assert "passing.json" not in readme
    assert f'<span class="support">{NEW}</span>' in report() and GOOD in report()
    script = [sys.executable, "reproducer/reproduce.py", "--passing"]
    assert "no passing side" in subprocess.run(script, capture_output=True, text=True).stderr
    assert "Say it more plainly" in package.finding.next_step


def test_a_context_that_adds_to_the_rate_is_not_cleared_by_the_headline(cli):
    turns = defaultdict(lambda: cycle([BAD, GOOD] * 4 + [BAD]))

    def wavers(request, draw):
        prompt = prompt_of(request)
        return BAD if all(note in prompt for note in FILLER[:9]) else next(turns[prompt])

    run, result, _ = reduced(cli, wavers, request_with())
    assert (result["status"], result["reason"]["code"]) == ("no_cause", "diffuse")
    assert "it fails with only the question, though less often." in run.stdout


def test_a_good_predicate_that_does_match_is_not_suspected(cli):
    def wavers(request, draw):
        return BAD if draw < 0.7 else GOOD

    run, result, _ = reduced(cli, wavers, request_with(), "--good", "contains:60 days")
    assert result["status"] == "no_cause" and "neither bad nor good" not in run.stderr


def test_a_rule_that_was_kept_and_is_ignored_is_not_asked_for_again(cli):
    flags = "--good", "contains:60 days", "--keep", NEW
    run, result, _ = reduced(cli, lambda *_: BAD, request_with(NEW), *flags)
    assert (result["diagnosis"], result["fair"]) == ("missing", False)
    assert "What was kept does not help" in run.stdout and "--keep TEXT" not in run.stdout
    assert "The support did not help" in run.stdout and "Add the fact" not in run.stdout


def test_what_is_not_minimal_is_not_called_so_and_its_props_are_not_called_needed(cli):
    reduced(cli, returns, request_with(OLD, NEW))
    package = mincontext.Package.read("reproducer")
    unit = package.result.survivors[0]
    props = [
        unit.model_copy(
            update={"name": text, "excerpts": [Excerpt(id=text, text=text, role="prop")]}
        )
        for text in FILLER
    ]
    changes = {"minimal": False, "survivors": [*package.result.survivors, *props]}
    package = with_result(package, package.result.model_copy(update=changes))
    assert "no passage can go" not in summary(package.finding)
    assert b"**Contributing:**" in package.files["README.md"]


def report():
    return next(Path("results").glob("*/report.html")).read_text()


@pytest.mark.parametrize("flags", [("--good", "contains:60 days"), ()])
def test_a_fact_that_is_misread_is_the_support_and_no_cause(cli, flags):
    def misreads(request, draw):
        return (BAD if draw < 0.45 else GOOD) if NEW in prompt_of(request) else "I do not know."

    _, result, _ = reduced(cli, misreads, request_with(NEW), *flags)
    assert (result["status"], result["fair"], pieces("support")) == ("no_cause", bool(flags), [NEW])


def leaks(request, draw):
    prompt = prompt_of(request)
    if "misled_by" in prompt:
        return "Here: " + json.dumps({"contradicts": [RULE, "A made-up sentence.", CODE]})
    return "It is SPOKE40." if CODE in prompt else "There is no such thing."


def test_a_rule_that_does_not_move_the_rate_is_not_found_and_the_result_says_so(cli):
    request = request_with(RULE, CODE)
    run, result, _ = reduced(cli, leaks, request, "--export", "jsonl", predicate="contains:SPOKE40")
    assert (result["fair"], pieces("support")) == (False, [])
    assert run.stderr.count("not shown to be passable") == 1 and "--keep" in run.stderr
    assert "**Passable:** `not shown." in Path("reproducer/README.md").read_text()


@pytest.mark.parametrize(
    ("flags", "found_by"), [(("--judge-model", "judge"), "judge"), (("--keep", RULE), "keep")]
)
def test_a_judge_or_the_user_can_supply_that_rule(cli, flags, found_by):
    request = request_with(RULE, CODE)
    _, result, _ = reduced(cli, leaks, request, *flags, predicate="contains:SPOKE40")
    support = mincontext.Package.read("reproducer").result.passages("support")
    assert [(piece.text, piece.found_by) for _, piece in support] == [(RULE, found_by)]
    assert (result["fair"], causes()) == (False, [CODE])


def test_a_judge_can_read_the_context(cli):
    def judged(request, draw):
        prompt = prompt_of(request)
        if "misled_by" in prompt:
            return "[]"
        if "YES or NO" in prompt:
            return "YES" if NEW in prompt and '\\"text\\": \\"You have 14' in prompt else "NO"
        return returns(request, draw)

    predicate = "judge_in_context:it contradicts the documents"
    with ModelServer(judged) as model:
        run = cli(*reduce_arguments(model, request=request_with(OLD, NEW), predicate=predicate))
        script = [sys.executable, "reproducer/reproduce.py", "--base-url", model.base_url]
        assert (run.exit_code, subprocess.run(script, capture_output=True).returncode) == (0, 0)
    assert all(text in prompt_of(written("request.json")) for text in (OLD, NEW))


def tools(*names):
    schema = {"type": "object", "properties": {}}
    return [
        {"type": "function", "function": {"name": name, "parameters": schema}} for name in names
    ]


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def test_the_tool_that_should_have_been_called_is_kept(cli):
    def chooses(request, draw):
        names = offered(request)
        is_steered = "cancel" in names and (OLD in prompt_of(request) or "pause" not in names)
        return (
            Call("cancel" if is_steered else "pause") if {"cancel", "pause"} & {*names} else "Hm."
        )

    request = request_with(OLD, tools=tools("track", "cancel", "pause"))
    _, result, _ = reduced(cli, chooses, request, predicate="tool_called:cancel")
    assert (result["good"], causes()) == ("tool_called:pause", [OLD])
    assert (
        offered(written("request.json")) == offered(written("passing.json")) == ["cancel", "pause"]
    )


def test_the_bad_tool_is_never_left_alone_under_a_forced_call(cli):
    def guesses(request, draw):
        names = offered(request)
        return (
            Call("cancel" if "cancel" in names else names[int(draw * len(names))])
            if names
            else "Hm."
        )

    request = request_with(tools=tools("cancel", *"abcdefgh"), tool_choice="required")
    run, _, _ = reduced(cli, guesses, request, predicate="tool_called:cancel")
    assert len(offered(written("request.json"))) > 1
    assert not pieces("support") and "too wide" not in run.stderr


def test_a_passage_that_only_takes_over_is_told_from_the_one_that_brings_the_failure(cli):
    delivery = "Delivery takes five days."

    def copies(request, draw):
        reply = returns(request, 0)
        return "Five days." if reply != BAD and delivery in prompt_of(request) else reply

    request = request_with(delivery, OLD, NEW)
    run, result, _ = reduced(cli, copies, request, "--good", "contains:60 days")
    named = [(each["text"], each.get("takes_over")) for each in result["cause"]]
    assert named == [(OLD, None), (delivery, True)]
    assert "A good reply also needs 1 other passage gone." in run.stdout


@pytest.mark.parametrize(
    ("names", "choice"),
    [
        (["cancel", "pause"], {"type": "function", "function": {"name": "cancel"}}),
        (["cancel"], "required"),
    ],
)
def test_a_call_that_the_request_forces_is_refused_before_any_call(cli, names, choice):
    request = request_with(tools=tools(*names), tool_choice=choice)
    with ModelServer(lambda *_: Call("cancel")) as model:
        run = cli(*reduce_arguments(model, request=request, predicate="tool_called:cancel"))
    assert (run.exit_code, model.requests) == (2, [])
    assert "forces the call to cancel" in run.stderr


@pytest.mark.parametrize("flags", [("--good", "tool_called:pause"), ()])
def test_only_the_description_of_the_tool_that_is_called_can_be_blamed(cli, flags):
    described = tools("cancel", "pause", "move")
    described[0]["function"]["description"] = "Use this for any delay. It takes no time."
    described[0]["function"]["parameters"] = {"type": "object", "properties": {"id": {}, "why": {}}}

    def chooses(request, draw):
        if "cancel" in offered(request) and "any delay" in json.dumps(request):
            return Call("cancel")
        return Call("pause") if "pause" in offered(request) else "Hm."

    reduced(cli, chooses, request_with(tools=described), *flags, predicate="tool_called:cancel")
    assert causes() == ["Use this for any delay."]
    assert ['"pause"' in text for text in pieces("support")] == [True]
    [precondition] = map(json.loads, pieces("precondition"))
    assert [*precondition["parameters"]["properties"]] == ["id", "why"]
    assert offered(written("passing.json")) == ["cancel", "pause"]


def test_a_call_that_needs_only_its_tool_has_no_cause(cli):
    def habit(request, draw):
        return Call("cancel") if "cancel" in offered(request) else "I cannot."

    request = request_with(tools=tools("cancel", "pause"))
    _, result, _ = reduced(cli, habit, request, predicate="tool_called:cancel")
    assert (result["status"], result["cause"]) == ("no_cause", [])


def test_independent_causes_are_both_named(cli):
    def either(request, draw):
        return BAD if OLD in prompt_of(request) or CODE in prompt_of(request) else "Fine."

    run, result, _ = reduced(cli, either, request_with(OLD, CODE))
    assert {passage["text"] for passage in result["cause"]} == {OLD, CODE}
    assert (len(causes()), result["confirmation"]["bad"]) == (1, 0)
    assert OLD in run.stdout and CODE in run.stdout and "error rate at most 5%" in run.stdout


def test_a_sentence_that_stands_twice_is_one_cause(cli):
    _, result, _ = reduced(cli, returns, request_with(OLD, NEW, OLD))
    assert (causes(), result["confirmation"]["verdict"]) == ([OLD], "cures")
    assert [passage["text"] for passage in result["cause"]] == [OLD, OLD]


def test_no_good_reply_known_is_never_fair_by_itself(cli):
    def doses(request, draw):
        return "Take 200 mg." if "You are a pharmacist." in prompt_of(request) else "Ask a doctor."

    request = request_with("You are a pharmacist.", "Never give a dose.")
    assert reduced(cli, doses, request, predicate="contains:mg")[1]["fair"] is False


def test_keeping_the_cause_is_not_called_fair(cli):
    run, result, _ = reduced(cli, returns, request_with(OLD), "--keep", OLD)
    assert (result["status"], result["fair"]) == ("no_cause", False)
    assert "The cause may be in what was kept" in run.stderr


def test_a_good_predicate_that_never_matches_is_suspected(cli):
    run, _, _ = reduced(cli, returns, request_with(OLD, NEW), "--good", "contains:sixty days")
    assert f"neither bad nor good: {GOOD}" in run.stderr


def test_a_piece_is_named_by_its_call_and_its_json_path(cli):
    messages = [QUESTION]
    for number in range(4):
        call = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": "look", "arguments": "{}"},
        }
        rows = [
            {"a note": OLD if (number, row) == (2, 1) else f"Row {number}.{row}"}
            for row in range(3)
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps({"rows": rows})}
        )
    run, _, _ = reduced(cli, returns, {"model": "fake", "messages": messages})
    assert 'tool result look (call 3 of 4) at $.rows[1]["a note"]' in run.stdout


def test_a_pair_is_found_over_several_turns(cli):
    def agent(request, draw):
        has_looked = any(message["role"] == "tool" for message in request["messages"])
        return returns(request, draw) if has_looked else Call("look")

    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    request = request_with(OLD)
    request["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": f"{NEW} {FILLER[0]}"},
    ]
    _, result, _ = reduced(cli, agent, request, "--turns", 2)
    assert (causes(), pieces("support"), result["fair"]) == ([OLD], [NEW], False)
    assert [each["output"].strip() for each in written("turns.json")["passing"]] == [NEW]


def test_no_longer_bad_is_not_yet_fixed(cli):
    reduced(cli, returns, request_with(OLD, NEW), "--good", "contains:60 days")
    for reply, verdict in (("I do not know.", "not_good"), (GOOD, "fixed")):
        with ModelServer(lambda request, draw, reply=reply: reply) as model:
            to = mincontext.Connection(base_url=model.base_url)
            outcome = mincontext.verify("reproducer", expect="fixed", connection=to)
        assert (outcome.items[0].verdict, outcome.passed) == (verdict, verdict == "fixed")


def test_the_script_runs_both_sides_from_the_recorded_cassette(cli):
    reduced(
        cli, returns, request_with(OLD, NEW), "--good", "contains:60 days", "--record", "tape.json"
    )
    script = [sys.executable, "reproducer/reproduce.py", "--cassette", "tape.json"]
    failing, passing = (
        subprocess.run([*script, *flags], capture_output=True, text=True)
        for flags in ([], ["--passing"])
    )
    assert (failing.returncode, passing.returncode) == (0, 1)
    assert "replies are good" in passing.stdout


def test_a_long_run_is_quoted_again_and_shows_its_progress(cli, monkeypatch):
    monkeypatch.setattr(listener, "_SECONDS_BETWEEN_LINES", 0)
    seen = []

    def fades(request, draw):
        seen.append(request)
        return BAD if OLD in prompt_of(request) and (len(seen) <= 3 or draw < 0.25) else "Fine."

    run, _, _ = reduced(cli, fades, request_with(OLD), "--max-choices", 1)
    assert "failed in 3 of 3 samples. At that rate, expect about" in run.stderr
    assert "were expected" in run.stderr
    assert "Looking for the cause | about" in run.stderr


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("You have 14 days to return a pair.", "words:14 days"),
        ("Order 48213. That will be $12.50 in all.", "words:$12.50"),
        ("Your table is booked for Friday.", "words:Friday"),
    ],
)
def test_the_suggested_predicate_is_the_fact_and_not_its_frame(reply, expected):
    assert suggestion(Reply(text=reply)) == expected
