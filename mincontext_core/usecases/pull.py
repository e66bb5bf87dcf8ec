"""Downloading the package of a dataset item."""

import hashlib

from mincontext_core.artifacts.contents import reproduce_script
from mincontext_core.artifacts.exporter import open_platform
from mincontext_core.artifacts.package import Package, check_destination
from mincontext_core.artifacts.record import RESULTS
from mincontext_core.artifacts.saving import place
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.requests import PullRequest

_RELEASED_SCRIPTS = {
    "c409852cbcd4e6f92e71965586732fba622e945b1f1cd183edb1357725983795",
    "ba87d9d2dd1cc7529c45fb2936078dfe26e7ffef4f9cebee46c51f3cbbf49ca7",
    "872b7d0ab30ba7741a249dea2712c11915c88a0b808c083a8a09913a898603f9",
}
"""The SHA-256 of the reproduce.py of each earlier release."""


def pull(request: PullRequest, listener: Listener = QUIET) -> Package:
    platform = open_platform(request.platform, "pull")
    if request.out:
        check_destination(request.out)
    package = platform.pull(request.item, request.dataset)
    # The checksum is no signature: whoever can edit the item can replace both.
    script = reproduce_script().encode()
    given = package.files.get("reproduce.py", script)
    if given != script and hashlib.sha256(given).hexdigest() not in _RELEASED_SCRIPTS:
        package = Package(package.files | {"reproduce.py": script}, package.origin)
        listener.warn("The item's reproduce.py is not of a known release, so ours replaces it.")
    if request.out:
        place(package, request.out, RESULTS, listener.warn)
    return package
