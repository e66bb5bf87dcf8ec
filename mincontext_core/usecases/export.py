"""The one way out for a package: it is checked for credentials, then given to an exporter."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from mincontext_core.apis import APIS
from mincontext_core.artifacts.exporter import Destination, Exported, Exporter, Platform
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import results_of, unmasked
from mincontext_core.artifacts.sharing import (
    CredentialsError,
    find_credentials,
    masking_of,
    redacted,
    without_private_text,
)
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.sampling.session import Session
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.redaction import remeasured
from mincontext_core.usecases.requests import ExportRequest


def export(request: ExportRequest, session: Session) -> Exported:
    """Raises CredentialsError, with nothing sent, unless they are allowed or redacted.

    The session's model has to show the failure again once they are redacted.
    """
    exporter, outgoing, notes, is_changed = _prepared(request)
    if is_changed:
        _try_target(exporter, outgoing, request.destination)
        outgoing = remeasured(outgoing, session, request.allow_script)
        notes.append(f"The redacted context fails {outgoing.result.rate}.")
    exported = exporter.export(outgoing, request.destination)
    return replace(exported, warnings=[*notes, *exported.warnings])


def preview_export(request: ExportRequest, listener: Listener = QUIET) -> Json:
    """What `export` would send. No model or platform is called."""
    exporter, outgoing, notes, is_changed = _prepared(request)
    if is_changed:
        notes.append("A dry run does not verify the redacted context, so its rate is the old one.")
    for note in notes:
        listener.warn(note)
    return exporter.preview(outgoing, request.destination)


class _Prepared(NamedTuple):
    exporter: Exporter
    outgoing: Package
    notes: list[str]
    is_changed: bool
    """Redaction has changed the test, so its recorded rate may no longer be true."""


def _prepared(request: ExportRequest) -> _Prepared:
    given = Package.of(request.package)
    # Credentials that were masked come back, so that the user decides what becomes of them.
    package = without_private_text(unmasked(given, results_of(given)))
    exporter: Exporter = plugins.load("exporters", request.target)()
    outgoing, notes = _cleared(package, request.allow_secrets, request.redact)
    names = ("request.json", "predicate.json", "turns.json")
    differs = any(outgoing.files.get(name) != package.files.get(name) for name in names)
    was_masked = bool(request.redact and masking_of(package))
    return _Prepared(exporter, outgoing, notes, differs or was_masked)


def _cleared(package: Package, allow_secrets: bool, redact: bool) -> tuple[Package, list[str]]:
    result, notes = package.result, []
    APIS[result.api].prepare(package.request)  # Refuses a malformed request.
    if not result.is_finished:
        raise InputError(
            f"{result.headline()} What is left is no finding, and may be most of the prompt, so "
            "it is not exported."
        )
    if (masking := masking_of(package)) and not redact:
        notes.append(masking.text)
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
