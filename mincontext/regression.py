"""Keeping a reproducer: exporting it, and running it again."""

from pathlib import Path

from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_text
from mincontext_core.base.records import Json
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.exporting import export_package
from mincontext_core.usecases.verification.fix import Fix
from mincontext_core.usecases.verification.outcome import Expectation, Verification
from mincontext_core.usecases.verification.verifier import Verifier

__all__ = ["export", "verify"]


def verify(
    package: Package | str | Path,
    *,
    expect: Expectation = "fails",
    connection: Connection | None = None,
    trials: int | None = None,
    system: str | Path | None = None,
    tools: str | Path | list[Json] | None = None,
    allow_script: bool = False,
) -> Verification:
    """Run a package against the model. The outcome is true only if `expect` holds.

    `system` is a system prompt to try, as text or a Path, and `tools` a list or file of tools.
    An endpoint that cannot be used gives the verdict `error`, and so a false outcome.
    """
    if expect not in ("fails", "fixed"):
        raise InputError('`expect` is "fails" or "fixed".')
    if trials is not None and trials < 1:
        raise InputError("`trials` must be at least 1.")
    if isinstance(system, Path):
        system = read_text(system)
    verifier = Verifier(
        connection=connection or Connection(),
        expect=expect,
        fix=Fix(system, tools),
        trials=trials,
        allow_script=allow_script,
    )
    outcome = verifier.package(_opened(package))
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome


def export(
    target: str,
    package: Package | str | Path,
    *,
    dataset: str = Destination.dataset,
    output: str | Path | None = None,
    redact: bool = False,
    allow_secrets: bool = False,
    connection: Connection | None = None,
    allow_script: bool = False,
) -> Exported:
    """Send a package to a platform's `dataset`, or write it to the file `output`.

    A credential in it raises InputError, unless `allow_secrets` or `redact` is set. `redact`
    checks against the model of `connection` that the failure still shows.
    """
    return export_package(
        target,
        _opened(package),
        Destination(dataset, Path(output) if output else None),
        allow_secrets=allow_secrets,
        redact_with=(connection or Connection()) if redact else None,
        allow_script=allow_script,
    )


def _opened(package: Package | str | Path) -> Package:
    return package if isinstance(package, Package) else Package.read(package)
