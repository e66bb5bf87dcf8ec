"""Downloading the package of a dataset item."""

from pathlib import Path

from mincontext_core.artifacts.contents import reproduce_script
from mincontext_core.artifacts.exporter import open_platform
from mincontext_core.artifacts.package import Package, check_destination
from mincontext_core.usecases.interface import QUIET, Listener, UseCaseRequest


class PullRequest(UseCaseRequest):
    platform: str
    item: str
    dataset: str | None = None
    out: Path | None = None


def pull(request: PullRequest, listener: Listener = QUIET) -> Package:
    platform = open_platform(request.platform, "pull")
    if request.out:
        check_destination(request.out)
    package = platform.pull(request.item, request.dataset)
    if request.out:
        package.write(request.out)
    # The checksum is no signature: whoever can edit the item can replace both.
    if package.files.get("reproduce.py", b"") not in (b"", reproduce_script().encode()):
        listener.warn(
            f"{Path(request.out or '', 'reproduce.py')} is not the script that this release "
            "writes: it was edited, or is from another release. Read it before you run it. "
            "`mincontext verify` never runs it."
        )
    return package
