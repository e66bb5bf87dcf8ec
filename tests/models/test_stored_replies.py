"""The model behind a name can change, so a stored reply is good for little, and not for long."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.model_server import FAILURE, ModelServer, fails_with
from tests.support.reducing import CAUSE, reduce_arguments, written

HOUR = 3600


@pytest.fixture
def model():
    with ModelServer(fails_with(CAUSE)) as server:
        yield server


@pytest.fixture
def later(monkeypatch):
    def move_on(seconds):
        class Clock:
            time = staticmethod(lambda: time.time() + seconds)

        monkeypatch.setattr("mincontext_core.sampling.cache.time", Clock)

    return move_on


def fix(cli, model, *flags):
    return cli("fix", "reproducer", "--base-url", model.base_url, *flags)


def reduce(cli, model, *flags):
    return cli(*reduce_arguments(model, "--good", "contains:on its way", *flags))


def test_a_recent_reduce_repeats_for_free_with_its_date_and_an_old_one_does_not(cli, model, later):
    reduce(cli, model)
    paid = model.samples
    assert fix(cli, model).exit_code == 0
    model.samples = 0
    run = reduce(cli, model)
    assert (model.samples, f"since {datetime.now(UTC):%Y-%m-%d}" in run.output) == (0, True)
    later(25 * HOUR)
    reduce(cli, model)
    assert model.samples == paid


def test_an_unfinished_run_resumes_days_later(cli, model, later):
    assert reduce(cli, model, "--max-calls", 12).exit_code == 3
    paid = model.samples
    later(72 * HOUR)
    assert reduce(cli, model).exit_code == 0
    assert written("result.json")["cost"]["cached_calls"] == paid


def test_a_second_fix_sees_that_the_model_has_changed(cli, model):
    reduce(cli, model)
    assert fix(cli, model).exit_code == 0
    model.behave = lambda *_: FAILURE
    assert fix(cli, model).exit_code == 1


def test_a_fix_takes_nothing_from_a_reduce_of_hours_ago(cli, model, later):
    reduce(cli, model)
    later(2 * HOUR)
    model.behave = lambda *_: FAILURE
    run = fix(cli, model)
    assert run.exit_code == 1 and "from the cache" not in run.output


def test_a_triage_does_not_keep_the_verdicts_of_a_wrong_endpoint(cli, model):
    def triage(server, *flags):
        [_, *arguments] = reduce_arguments(server, *flags, "--json")
        return len(json.loads(cli("triage", *arguments).stdout)["causes"])

    with ModelServer(fails_with("nothing that is there")) as wrong:
        assert triage(wrong) == 0
        wrong.behave = model.behave
        assert triage(wrong) == 0
        assert triage(wrong, "--no-cache") == 1
        wrong.behave = fails_with("nothing that is there")
        assert (triage(wrong, "--out", "other"), triage(model, "--out", "other")) == (0, 1)


def test_a_stopped_fix_goes_on_where_it_was(cli, model, later):
    reduce(cli, model)
    later(2 * HOUR)
    assert fix(cli, model, "--max-calls", 10, "--max-choices", 1).exit_code == 3
    run = fix(cli, model)
    assert run.exit_code == 0 and "10 from the cache" in run.output
