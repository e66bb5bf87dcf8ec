import os
import shutil

import pytest

from tests.support.programs import ROOT

KEPT = sorted((ROOT / "tests/data/released").glob("*.zip"))
"""What each release wrote, by `scripts/check-release FILE.zip`. They are never edited."""
COMPLETE = [path for path in KEPT if path.stem != "0.1"]
"""0.1.zip holds only traces, results, packages, cassettes, the cache and a finished job."""

in_every_archive = pytest.mark.parametrize("_released", KEPT, ids=lambda p: p.stem, indirect=True)


@pytest.fixture(params=COMPLETE, ids=lambda path: path.stem, autouse=True)
def _released(request, tmp_path):
    """`scripts/check-release` names a fresh archive to take the place of the last release's."""
    fresh = request.param == COMPLETE[-1] and os.environ.get("RELEASED_FILES")
    shutil.unpack_archive(fresh or request.param, tmp_path)
