"""What a pair adds to an item, an evaluator and an exported test."""

import json
from pathlib import Path

import pytest
import yaml

from mincontext import evaluators
from mincontext_core.artifacts.exporter import Destination
from mincontext_core.artifacts.package import Package
from mincontext_core.base import plugins
from tests.support.packages import as_pair, make_package

GOOD = {"role": "assistant", "content": "At the depot."}


@pytest.fixture(scope="module")
def package():
    return make_package()


def exported(target, package):
    done = plugins.load("exporters", target)().export(package, Destination(output=Path(target)))
    return Path(target).read_text(), done.warnings


def test_a_line_of_jsonl_keeps_an_expected_output_that_a_person_edited(package):
    row = json.loads(exported("jsonl", as_pair(package))[0])
    assert (row["expected_output"], row["metadata"]["output_written_by"]) == (GOOD, "model")
    Path("jsonl").write_text(json.dumps(row | {"expected_output": "Theirs"}))
    row = json.loads(exported("jsonl", as_pair(package))[0])
    assert row["expected_output"] == "Theirs" and "output_written_by" not in row["metadata"]


@pytest.mark.parametrize("target", ["jsonl", "promptfoo", "pytest"])
@pytest.mark.parametrize("fair", [True, False])
def test_an_export_says_if_it_is_not_fair_and_what_to_supply(package, target, fair):
    text, warnings = exported(target, as_pair(package, fair=fair))
    for said in (text, str(warnings)):
        assert ("not shown to be passable" in said and "--keep" in said) is not fair


@pytest.mark.parametrize(
    ("good", "kind", "has"),
    [
        ({"tool_called": "track"}, "javascript", "'(Array"),
        ({"regex": "dep[o]t"}, "python", '"not": {"regex"'),
        ({"judge_in_context": "It follows the documents"}, "llm-rubric", "Where is"),
    ],
)
def test_promptfoo_also_asserts_the_good_reply(package, good, kind, has):
    [test] = yaml.safe_load(exported("promptfoo", as_pair(package, good=good))[0])
    gone, is_good, _whole = test["assert"]
    assert gone["value"].startswith("!") and is_good["type"] == kind
    assert has.lower() in str(is_good).lower()


@pytest.mark.parametrize(
    ("message", "score", "label"),
    [
        (GOOD, 1, "fixed"),
        ({"content": "No idea."}, 0, "not_good"),
        (GOOD | {"tool_calls": [{"name": "cancel_shipment"}]}, 0, "fails"),
        ({"content": "At the dep", "finish_reason": "length"}, None, "unresolved"),
    ],
)
def test_an_evaluator_wants_the_good_reply(package, message, score, label):
    verdict = evaluators.for_phoenix(as_pair(package))(message, {})
    assert (verdict["score"], verdict["label"]) == (score, label)


def test_a_learned_reply_is_no_expected_output_and_fails_no_model(package):
    row = json.loads(exported("jsonl", as_pair(package))[0])
    row["metadata"]["good_is_learned"] = True
    Path("jsonl").write_text(json.dumps(row))
    files = as_pair(package).files
    result = json.loads(files["result.json"]) | {"good_is_learned": True}
    learned = Package(files | {"result.json": json.dumps(result).encode()})
    assert "expected_output" not in json.loads(exported("jsonl", learned)[0])
    row["metadata"]["predicate"]["good"]["learned"] = True
    assert evaluators.for_phoenix()({"content": "In Leeds."}, row["metadata"])["score"] == 1


def test_an_evaluators_judge_is_shown_the_items_request():
    predicate = {"test": {"judge_in_context": "It contradicts the documents"}}
    item = {"format": "mincontext.item", "predicate": predicate}
    assess = evaluators.for_phoenix(judge=lambda prompt: "Yes" if "14 days" in prompt else "No")
    for text, score in (("14 days", 0), ("30 days", 1)):
        assert assess("You have 30 days.", item | {"request": {"input": text}})["score"] == score
    assert assess("You have 30 days.", item)["score"] is None
