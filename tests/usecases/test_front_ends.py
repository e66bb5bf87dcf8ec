"""One table of cases gives equal results on the command line, in Python and in the service."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import mincontext
from tests.support.model_server import FAILURE, SUCCESS, ModelServer, prompt_of
from tests.support.reducing import CAUSE, small_request
from tests.support.running_service import RunningService

SETTINGS = {"trials": 20}


@dataclass
class Case:
    outcome: str
    predicate: str = "contains:cancelled"
    request: dict = field(default_factory=small_request)


def asking(question, **parameters):
    request = small_request(**parameters)
    request["messages"][-1]["content"] = question
    return request


CASES = {
    "a cause": Case("reduced"),
    "temperature 0": Case("reduced", request=asking("Where is it?", temperature=0)),
    "no cause": Case("no_cause", "contains:I", asking("Is it late?")),
    "another failure": Case("not_reproduced", "contains:refund", asking("Is it lost?")),
    # 9 of 20 is over a threshold of 8, and far under the 16 that follows from the trials.
    "too rare": Case("inconclusive", request=asking("Is it rare?")),
}


def behave(request, draw):
    prompt = prompt_of(request)
    return FAILURE if CAUSE in prompt and draw < (0.45 if "rare" in prompt else 1) else SUCCESS


@pytest.fixture(scope="module")
def model():
    with ModelServer(behave) as server:
        yield server


@pytest.fixture(scope="module")
def service(model, tmp_path_factory):
    flags = ("--base-url", model.base_url, "--max-choices", 1, "--concurrency", 1)
    config = f"[defaults.search]\ntrials = {SETTINGS['trials']}\n"
    with RunningService(tmp_path_factory.mktemp("service"), *flags, config=config) as running:
        yield running


def on_the_command_line(case, model, cli):
    Path("trace.json").write_text(json.dumps(case.request))
    flags = ["--base-url", model.base_url, "--max-choices", 1, "--concurrency", 1, "--no-cache"]
    flags += ["--trials", SETTINGS["trials"], "--json"]
    run = cli("reduce", "trace.json", "-p", case.predicate, *flags)
    return None if run.exit_code == 1 else json.loads(run.stdout)


def in_python(case, model):
    to = mincontext.Connection(base_url=model.base_url, max_choices=1, concurrency=1, cache=False)
    settings = mincontext.SearchSettings(**SETTINGS)
    try:
        package = mincontext.reduce(case.request, case.predicate, connection=to, settings=settings)
    except mincontext.NotReproducedError:
        return None
    return package.result.as_json()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_front_end_gives_the_same(case, model, service, cli):
    def observed(reduce):
        model.start_over()
        result = reduce()
        finding = result and {k: v for k, v in result.items() if k not in ("id", "created_at")}
        return finding, sorted(map(prompt_of, model.requests))

    def in_the_service():
        job = service.finished(service.submit(trace=case.request, predicate=case.predicate))
        assert job["outcome"] == case.outcome
        return job["result"]

    finding, sent = observed(lambda: on_the_command_line(case, model, cli))
    assert observed(lambda: in_python(case, model)) == (finding, sent)
    assert observed(in_the_service) == (finding, sent)
    assert (finding["status"] if finding else "not_reproduced") == case.outcome
    assert not finding or finding["settings"]["threshold"] == 16
