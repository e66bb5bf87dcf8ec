"""The one way out for a package: it is checked for credentials, then given to an exporter."""

from contextlib import suppress
from dataclasses import replace

from mincontext_core.apis import APIS
from mincontext_core.artifacts.exporter import Destination, Exported, Exporter, Platform
from mincontext_core.artifacts.package import Package
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.exporting.redaction import redacted, remeasured
from mincontext_core.usecases.exporting.scan import CredentialsError, find_credentials

__all__ = ["CredentialsError", "export_package", "preview_export"]


def export_package(
    target: str,
    package: Package,
    destination: Destination = Destination(),  # noqa: B008 (it is frozen)
    *,
    allow_secrets: bool = False,
    redact_with: Connection | None = None,
    allow_script: bool = False,
) -> Exported:
    """Raises CredentialsError, with nothing sent, unless they are allowed or redacted.

    `redact_with` is the model that has to show the failure again once they are redacted.
    """
    exporter: Exporter = plugins.load("exporters", target)()
    outgoing, notes = _cleared(package, allow_secrets, redact=redact_with is not None)
    if redact_with and _runs_differently(outgoing, package):
        _try_target(exporter, outgoing, destination)
        outgoing = remeasured(outgoing, redact_with, allow_script)
        notes.append(f"The redacted context fails {outgoing.result.rate}.")
    exported = exporter.export(outgoing, destination)
    return replace(exported, warnings=[*notes, *exported.warnings])


def preview_export(
    target: str,
    package: Package,
    destination: Destination,
    *,
    allow_secrets: bool = False,
    redact: bool = False,
) -> tuple[Json, list[str]]:
    """What `export_package` would send, and its warnings. No model or platform is called."""
    exporter: Exporter = plugins.load("exporters", target)()
    outgoing, notes = _cleared(package, allow_secrets, redact)
    if _runs_differently(outgoing, package):
        notes.append("A dry run does not verify the redacted context, so its rate is the old one.")
    return exporter.preview(outgoing, destination), notes


def _cleared(package: Package, allow_secrets: bool, redact: bool) -> tuple[Package, list[str]]:
    result, notes = package.result, []
    APIS[result.api].prepare(package.request)  # Refuses a malformed request.
    if result.status in ("stopped", "inconclusive"):
        notes.append(f"The reduction did not finish. {result.headline()}")
    found = find_credentials(package)
    if found and redact:
        notes += [f"Redacted in the export, not on disk: {each}." for each in found]
        return redacted(package, [each.value for each in found]), notes
    if found and not allow_secrets:
        raise CredentialsError(found)
    return package, notes + [f"Not redacted: {each}." for each in found]


def _try_target(exporter: Exporter, package: Package, destination: Destination) -> None:
    """No samples are paid for where the target refuses the package, lacks a key or is down."""
    exporter.preview(package, destination)
    if isinstance(exporter, Platform):
        with suppress(InputError):  # The dataset need not exist yet.
            next(iter(exporter.items(destination.dataset)), None)


def _runs_differently(one: Package, other: Package) -> bool:
    names = ("request.json", "predicate.json", "turns.json")
    return any(one.files.get(name) != other.files.get(name) for name in names)
