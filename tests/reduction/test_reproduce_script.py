import ast
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from mincontext_core.artifacts.contents import reproduce_script
from tests.support.model_server import FAILURE, ModelServer, Status, fails_with, prompt_of
from tests.support.packages import DEMO_CASSETTE, demo_model, make_package
from tests.support.reducing import CAUSE, reduce_arguments


def reproduce(*flags):
    command = [sys.executable, "-I", "-S", "reproducer/reproduce.py", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_its_parts_share_no_name_and_need_no_new_syntax():
    module = ast.parse(reproduce_script(), feature_version=(3, 9))
    names = [getattr(node, "name", None) for node in module.body]
    names += [node.targets[0].id for node in module.body if isinstance(node, ast.Assign)]
    assert Counter(filter(None, names)).most_common(1)[0][1] == 1


def test_it_runs_against_a_cassette():
    make_package().write("reproducer")
    run = reproduce("--cassette", DEMO_CASSETTE)
    assert run.returncode == 0
    assert run.stdout.splitlines()[-1].startswith("Reproduced")


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages"])
def test_it_sends_the_minimal_request_to_each_api(api):
    with ModelServer(demo_model) as model:
        package = make_package(base_url=model.base_url, api=api)
        package.write("reproducer")
        assert reproduce("--base-url", model.base_url).returncode == 0
        assert json.dumps(model.requests[-1]) == json.dumps(package.request)

        model.behave = fails_with("absent")
        assert reproduce("--base-url", model.base_url, "--model", "better").returncode == 1
        assert model.requests[-1]["model"] == "better"

        for status in (400, 401):
            model.behave = lambda *_, status=status: Status(status)
            assert reproduce("--base-url", model.base_url).returncode == 4


def test_it_runs_code_only_when_allowed(cli):
    Path("check.py").write_text("def bad(reply):\n    return 'cancelled' in reply.text\n")
    with ModelServer(fails_with(CAUSE)) as model:
        both = "all(script:check:bad, exit_code:grep -q cancelled)"
        assert cli(*reduce_arguments(model, predicate=both)).exit_code == 0
        Path("check.py").unlink()
        refused = reproduce("--base-url", model.base_url)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert reproduce("--base-url", model.base_url, "--allow-script").returncode == 0


def test_it_asks_the_judge(cli):
    def model_and_judge(request, draw):
        if request["model"] == "wise":
            return "YES" if FAILURE in prompt_of(request) else "NO"
        return fails_with(CAUSE)(request, draw)

    with ModelServer(model_and_judge) as model:
        cli(*reduce_arguments(model, "--judge-model", "wise", predicate="judge:it cancels"))
        assert reproduce("--base-url", model.base_url, "--trials", 2).returncode == 0
    assert [request["model"] for request in model.requests[-2:]] == ["fake", "wise"]


def test_one_pass_among_errors_is_no_verdict():
    make_package().write("reproducer")
    replies = iter(["Fine."])
    with ModelServer(lambda request, draw: next(replies, Status(400, "no credit"))) as model:
        run = reproduce("--base-url", model.base_url)
    assert run.returncode == 4
    assert "only 1 of 10 replies could be judged" in run.stderr
