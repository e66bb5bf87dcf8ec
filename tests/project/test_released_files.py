"""What a release wrote opens in this one.

Each zip is a working directory after `demo`, `reduce --record tape.json --out taped --no-cache`,
`explain`, a `--turns` reduction to `loop`, and one job of the service.
"""

import json
import shutil
from pathlib import Path

import pytest

from mincontext_core.frontends.service.database import Database
from mincontext_core.frontends.service.store import Store
from tests.support.packages import DEMO_CAUSES
from tests.support.programs import ROOT
from tests.support.reducing import causes

TRACE, CASSETTE = "results/demo/trace.json", "results/demo/cassette.json"


@pytest.fixture(params=sorted((ROOT / "tests/data/released").glob("*.zip")), ids=lambda p: p.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)


pytestmark = pytest.mark.usefixtures("released")


def test_traces_and_the_cache(cli):
    for trace in [TRACE, *Path("results").glob("0*/trace.json")]:
        assert json.loads(cli("show", trace, "--json").stdout)["units"]
    run = cli("reduce", TRACE, "--cassette", CASSETTE, "--out", "new", "--json")
    assert json.loads(run.stdout)["cost"]["cached_calls"] > 0
    assert tuple(causes("new")) == DEMO_CAUSES


@pytest.mark.parametrize(
    ("package", "cassette"),
    [("reproducer", CASSETTE), ("taped", "tape.json"), ("loop", "loop.json")],
)
def test_packages_and_cassettes(cli, package, cassette):
    assert cli("verify", package, "--cassette", cassette).exit_code == 0
    assert cli("export", "jsonl", package, "-o", "items.jsonl").exit_code == 0


def test_results(cli):
    run = cli("explain", "reproducer", "--cassette", CASSETTE, "--no-cache", "--json")
    assert {removal["verdict"] for removal in json.loads(run.stdout)["removals"]} == {"cures"}


def test_the_job_database():
    database = Database(None)
    database.prepare()
    job = Store(database, max_queue=1).get(Path("job-id").read_text())
    database.close()
    assert (job.status, len(job.result.causes)) == ("done", 2)
