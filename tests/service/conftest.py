import time

import pytest

from mincontext_core.frontends.service.database import Database
from mincontext_core.frontends.service.store import Store
from tests.service.world import Gate, World, quick_request
from tests.support.model_server import fails_with
from tests.support.reducing import CAUSE
from tests.support.running_service import until

ACTIVE_JOBS = ('jobs{status="queued"}', 'jobs{status="running"}')
CONFIG = """
max_body_mb = 1
poll = []

[defaults]
known_causes = false  # All these tests have one cause.

[[projects]]
platform = "langsmith"
name = "configured"
predicate = "contains:I have cancel"
dataset = "of-the-project"

[[projects]]
platform = "langsmith"
name = "thrifty"
max_calls = 25

[judge]
model = "the-judge"

[[models]]
match = "recorded-*"
base_url = "MODEL_URL"
api_key_env = "ROUTE_KEY"
model = "served"
price = [1.0, 2.0]
"""


@pytest.fixture
def store():
    database = Database(None)
    database.prepare()
    yield Store(database, max_queue=5)
    database.close()


@pytest.fixture
def wait(monkeypatch):
    def skip(seconds):
        later = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)

    return skip


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    environment = {"LANGFUSE_WEBHOOK_SECRET": "lf-whsec_example", "ROUTE_KEY": "key-of-the-route"}
    with World(quick_request) as world:
        config = CONFIG.replace("MODEL_URL", world.model.base_url)
        folder = tmp_path_factory.mktemp("service")
        with world.service(folder, config=config, environment=environment) as service:
            yield world, service


@pytest.fixture
def world(_shared):
    world, service = _shared
    yield world
    if isinstance(world.model.behave, Gate):
        world.model.behave.opened.set()
    # A job that went on would spend calls which the next test counts as its own.
    until(lambda: not any(map(service.metric, ACTIVE_JOBS)))
    world.model.behave = fails_with(CAUSE)
    world.langfuse.recover()


@pytest.fixture
def service(_shared, world):
    """One for the whole session, since it takes seconds to start."""
    return _shared[1]
