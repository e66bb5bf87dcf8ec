"""Python can do what the command line can, and is told so in its own words."""

import json
from pathlib import Path

import pytest

import mincontext
from tests.support.model_server import ModelServer, fails_with
from tests.support.reducing import CAUSE, causes, small_request

PREDICATE = "contains:cancelled"
REQUEST = small_request(temperature=0)


@pytest.fixture
def model():
    with ModelServer(fails_with(CAUSE)) as server:
        yield server


@pytest.fixture
def to(model):
    return {"connection": mincontext.Connection(base_url=model.base_url)}


def test_an_earlier_package_is_put_aside(model, to):
    first = mincontext.reduce(REQUEST, PREDICATE, out="reproducer", **to)
    model.behave = fails_with("Rule 2a is about parcels.")
    mincontext.reduce(REQUEST | {"model": "other"}, PREDICATE, out="reproducer", **to)
    assert causes() == ["Rule 2a is about parcels."]
    assert mincontext.Package.read(f"results/{first.result.id}/reproducer").files == first.files


def test_the_quote_is_that_of_a_dry_run(model, to, cli):
    Path("trace.json").write_text(json.dumps(REQUEST))
    printed = cli("reduce", "trace.json", "-p", PREDICATE, "--dry-run", "--json").stdout
    assert mincontext.quote("trace.json", PREDICATE, **to).as_json() == json.loads(printed)
    assert not model.requests


def test_explain(to):
    package = mincontext.reduce(REQUEST, PREDICATE, results="kept", **to)
    explanation = mincontext.explain(package, results="kept", **to)
    assert [removal.verdict for removal in explanation.removals] == ["cures"]


def test_a_dataset_is_verified_and_its_item_pulled(langfuse, to):
    package = mincontext.reduce(REQUEST, PREDICATE, **to)
    exported = mincontext.export("langfuse", package, dataset="bugs")
    assert mincontext.pull("langfuse", exported.item_id).files == package.files
    verification = mincontext.verify(platform="langfuse", dataset="bugs", **to)
    assert [item.verdict for item in verification.items] == ["fails"]


def test_no_cause_reaches_the_logger_with_arguments_for_flags(to, caplog):
    assert mincontext.reduce(REQUEST, "contains:I", **to).result.status == "no_cause"
    assert "matches with all context removed" in caplog.text
    assert "`free='question'`" in caplog.text and "--" not in caplog.text


def test_an_error_names_arguments_and_leaves_the_users_text_alone(to):
    trace = {
        "format": "mincontext.trace",
        "api": "openai-chat",
        "request": REQUEST,
        "reply": {"text": "Pass --force to it."},
    }
    with pytest.raises(mincontext.InputError) as raised:
        mincontext.reduce(trace, **to)
    assert "`predicate='words:Pass --force to it'`" in str(raised.value)
    assert "--predicate" not in str(raised.value)
