"""Makes docs/images/report.png: the report of the demo, after `explain`, as Chromium shows it.

Run it with the development environment: .venv/bin/python scripts/report_picture.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.browser import chromium  # noqa: E402

PICTURE = ROOT / "docs" / "images" / "report.png"
WIDTH = 1120


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for words in ("demo", "explain reproducer --cassette results/demo/cassette.json"):
            command = [sys.executable, "-m", "mincontext_core", *words.split()]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        [report] = Path(folder).glob("results/*/report.html")
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        last = page.locator("#passages").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 20}
        page.screenshot(path=PICTURE, clip=clip, full_page=True)
    print(PICTURE.relative_to(ROOT))


if __name__ == "__main__":
    main()
