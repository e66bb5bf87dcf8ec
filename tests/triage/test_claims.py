"""What a triage says must be true of this run."""

import json
from pathlib import Path

import pytest

from mincontext_core.search.membership import History, patience
from tests.support.model_server import FAILURE, SUCCESS, prompt_of
from tests.triage.week import CAUSES, PREDICATE, groups, request_with, write_week


@pytest.fixture
def said(cli, model):
    def run(*arguments):
        done = cli("triage", *arguments, "--base-url", model.base_url)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    return run


def write(name, *causes, **more):
    Path("week").mkdir(exist_ok=True)
    Path(f"week/{name}.json").write_text(json.dumps(request_with(name, *causes, **more)))


def stored():
    return json.loads(Path("triage/triage.json").read_text())


def reductions():
    return len(list(Path("triage/causes/results").glob("*/reproducer")))


def test_both_causes_of_a_trace_are_found_and_each_is_paid_for_once(said):
    for name in "abcd":
        write(name, "depot", "gift")
    text = said("week", *PREDICATE)
    assert "2 causes explain 4 of 4 traces." in text
    assert text.count("Removing it alone does not cure 4 traces") == 2
    assert groups(stored()) == {"depot": list("abcd"), "gift": list("abcd")}
    assert reductions() == 2
    for cause in stored()["causes"]:
        originals = [member["evidence"]["original"]["samples"] for member in cause["traces"]]
        assert cause["evidence"]["original"]["samples"] == sum(originals)
        assert cause["evidence"]["without"]["failures"] == 0


def test_a_trace_with_one_passage_of_two_is_not_filed_under_both(said, model):
    def behave(request, draw):
        prompt = prompt_of(request)
        needed = ["depot"] if "urgent" in prompt else ["depot", "gift"]
        return FAILURE if all(CAUSES[name] in prompt for name in needed) else SUCCESS

    model.behave = behave
    write("a", "depot", "gift")
    write("b", "depot", remark="It is urgent.")
    said("week", *PREDICATE)
    found = {
        len(c["pieces"]): [Path(m["ref"]).stem for m in c["traces"]] for c in stored()["causes"]
    }
    assert found == {2: ["a"], 1: ["b"]}


def test_a_third_cause_beside_a_known_one_costs_one_reduction(said):
    write("a", "depot", "gift")
    said("week", *PREDICATE)
    write("b", "depot", "late")
    assert "3 causes explain 2 of 2 traces." in said("week", *PREDICATE)
    assert groups(stored()) == {"depot": ["a", "b"], "gift": ["a"], "late": ["b"]}
    assert reductions() == 3


def test_traces_that_are_not_cured_are_not_counted_or_reduced_each(said, monkeypatch):
    monkeypatch.setattr("mincontext_core.usecases.triaging.grouping._MOST_CAUSES", 1)
    for name in "abc":
        write(name, "depot", "gift")
    text = said("week", *PREDICATE)
    assert "explain 0 of 3 traces. Removing the known causes does not cure 3 traces." in text
    assert reductions() == 1


def test_a_fix_of_a_further_cause_says_what_it_was_measured_on(said):
    write("a", "depot", "gift")
    said("week", *PREDICATE, "--fix")
    [further] = (cause for cause in stored()["causes"] if cause["package"] == "causes/2")
    assert "its request without those found before" in further["fix"]["headline"]


def test_its_own_folder_is_not_read_as_traces(said):
    write_week(".", depot=2)
    for _ in range(2):
        assert "1 cause explains 2 of 2 traces." in said(".", *PREDICATE)


def test_not_bad_is_not_passed_off_as_good(said):
    write_week("week", depot=3)
    text = said("week", *PREDICATE, "--good", "contains:tomorrow")
    for told in (text, Path("triage/triage.html").read_text()):
        assert "Add the fact or rule" in told
        assert "not shown to be passable" in told
        assert "is good in" in told
    good = stored()["causes"][0]["evidence"]["good"]
    assert good["successes"] == 0 < good["samples"]
    said("week", *PREDICATE, "--good", f"exact:{SUCCESS}", "--out", "other")
    [cause] = json.loads(Path("other/triage.json").read_text())["causes"]
    assert all(m["evidence"]["good"]["successes"] for m in cause["traces"])


def test_a_later_run_speaks_of_its_own_traces_and_erases_none(said, model):
    write_week("week", depot=3)
    assert "Unconfirmed" in said("week", *PREDICATE, "--fix")
    write_week("next", fine=1)
    text = said("next", *PREDICATE)
    assert "explain 0 of 1 trace in this run. The folder holds 3 more" in text
    text = said("week", "-p", "contains:banana")
    assert "0 causes explain 0 of 3 traces" in text
    assert "Earlier runs placed 3 traces here." in text
    paid = model.samples
    assert "1 cause explains 3 of 3 traces" in said("week", *PREDICATE)
    assert model.samples == paid
    text = said("week", *PREDICATE, "--model", "other")
    assert "1 cause explains 3 of 3 traces" in text
    assert "Unconfirmed" not in text
    assert "This patch was tested on m. It was not measured" in text


def test_every_quoted_call_costs_at_least_the_question(triage):
    write("a", "depot", remark="And " + "word " * 400 + "?")
    quote = triage("week", *PREDICATE, "--dry-run")
    assert quote["prompt_tokens"]["low"] >= 400 * quote["calls"]["low"]


def test_the_copies_of_a_cause_are_counted(said):
    write("a", "depot", "depot")
    text = said("week", *PREDICATE)
    assert text.count(CAUSES["depot"]) == 2


def test_a_rare_cause_makes_a_triage_wait_longer_for_a_failure():
    waits = [patience([History(1, 0.97), History(1, rate)]) for rate in (0.97, 0.2, 0.01)]
    assert waits == [9, 14, patience([])]
