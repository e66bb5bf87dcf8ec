import shutil

import pytest

from tests.support.programs import ROOT

KEPT = [ROOT / f"tests/data/released/{name}.zip" for name in ("0.1", "acf2bce", "3b365d7")]
"""What each release wrote, by `writing.py`, the oldest first. They are never edited."""
COMPLETE = [path for path in KEPT if path.stem != "0.1"]
"""0.1.zip holds only traces, results, packages, cassettes, the cache and a finished job."""

in_every_archive = pytest.mark.parametrize("_released", KEPT, ids=lambda p: p.stem, indirect=True)
in_the_latest_archive = pytest.mark.parametrize("_released", KEPT[-1:], indirect=True)


@pytest.fixture(params=COMPLETE, ids=lambda path: path.stem, autouse=True)
def _released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
