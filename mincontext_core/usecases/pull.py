"""Downloading the package of a dataset item."""

from mincontext_core.artifacts.contents import reproduce_script
from mincontext_core.artifacts.exporter import open_platform
from mincontext_core.artifacts.package import Package, check_destination
from mincontext_core.artifacts.record import RESULTS
from mincontext_core.artifacts.saving import place
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.requests import PullRequest


def pull(request: PullRequest, listener: Listener = QUIET) -> Package:
    platform = open_platform(request.platform, "pull")
    if request.out:
        check_destination(request.out)
    package = platform.pull(request.item, request.dataset)
    # The checksum is no signature: whoever can edit the item can replace both.
    script = reproduce_script().encode()
    if package.files.get("reproduce.py", script) != script:
        package = Package(package.files | {"reproduce.py": script}, package.origin)
        listener.remark("The item has another reproduce.py. This release's takes its place.")
    if request.out:
        place(package, request.out, RESULTS, listener.warn)
    return package
