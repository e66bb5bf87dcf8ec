import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from mincontext_core.frontends.cli import main

pytest_plugins = [
    "tests.support.browser",
    "tests.support.fake_platform",
    "tests.support.fake_langfuse",
    "tests.support.fake_langsmith",
    "tests.support.phoenix_server",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_FOREIGN = ("LANGSMITH_", "LANGCHAIN_", "LANGFUSE_", "PHOENIX_", "OTEL_", "OPENAI_", "ANTHROPIC_")
_FOREIGN += ("AZURE_", "AWS_", "GOOGLE_", "GEMINI_", "CLOUDSDK_", "CLOUD_ML_", "CLAUDE_CODE_USE_")
for _name in [name for name in os.environ if name.startswith((*_FOREIGN, "MINCONTEXT_"))]:
    del os.environ[_name]
# Nothing listens on the discard port, so an SDK that a test forgot to configure stays on loopback.
_NOWHERE = "http://127.0.0.1:9"
os.environ.update(
    LANGSMITH_ENDPOINT=_NOWHERE,
    LANGSMITH_CONFIG_FILE=os.devnull,
    LANGSMITH_TRACING="false",
    LANGFUSE_BASE_URL=_NOWHERE,
    PHOENIX_ENDPOINT=_NOWHERE,
    PHOENIX_DISCOVER_CONFIG="false",
    OTEL_EXPORTER_OTLP_ENDPOINT=_NOWHERE,
    OPENAI_BASE_URL=_NOWHERE,
    ANTHROPIC_BASE_URL=_NOWHERE,
    GOOGLE_GEMINI_BASE_URL=_NOWHERE,
    AWS_ENDPOINT_URL=_NOWHERE,
    # Neither cloud's library may find the user's credentials, or ask a metadata server for some.
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    CLOUDSDK_CONFIG=os.devnull,
    NO_GCE_CHECK="true",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Phoenix is slow to start, so its tests share one worker and one server."""
    for item in items:
        if item.get_closest_marker("phoenix"):
            item.add_marker(pytest.mark.xdist_group("phoenix"))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """Results and the reply cache are written to the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    """Runs a command in this process. The result has exit_code, stdout and stderr."""

    def run(*arguments, input=None):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(main, words, input=input, catch_exceptions=False)

    return run
