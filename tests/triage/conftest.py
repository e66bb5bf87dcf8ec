import json

import pytest

from tests.support.model_server import ModelServer
from tests.triage.week import behave


@pytest.fixture
def model():
    with ModelServer(behave) as server:
        yield server


@pytest.fixture
def triage(cli, model):
    """What `triage --json` prints. Without the cache, every sample reaches the model."""

    def run(*arguments, exit_code=0):
        done = cli("triage", *arguments, "--base-url", model.base_url, "--no-cache", "--json")
        assert done.exit_code == exit_code, done.stderr
        return json.loads(done.stdout)

    return run
