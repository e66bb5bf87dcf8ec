"""An export from the command line: whatever stops it, the message gives the command to go on."""

import shlex
from collections.abc import Callable
from pathlib import Path

from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.frontends.cli.terminal import show, warn
from mincontext_core.sampling.connection import Connection
from mincontext_core.usecases.exporting import CredentialsError, export_package


def export_and_tell(
    target: str,
    package: Package,
    folder: Path,
    destination: Destination,
    print_line: Callable[[str], None] = show,
    *,
    allow_secrets: bool = False,
    redact_with: Connection | None = None,
    allow_script: bool = False,
) -> Exported:
    """`folder` is where the package is on disk."""
    flags = {
        "--allow-secrets": allow_secrets,
        "--redact": redact_with,
        "--allow-script": allow_script,
    }
    command = export_command(target, folder, destination, *filter(flags.get, flags))
    try:
        exported = export_package(
            target,
            package,
            destination,
            allow_secrets=allow_secrets,
            redact_with=redact_with,
            allow_script=allow_script,
        )
    except CredentialsError as error:
        raise with_remedies(error, command) from None
    except EndpointError as error:
        how = ", with the same model options" if redact_with else ""
        raise EndpointError(
            f"{error}\nThe package is safe in {folder}. To try again{how}:\n  {command}"
        ) from None
    tell(exported, print_line)
    return exported


def tell(exported: Exported, print_line: Callable[[str], None]) -> None:
    for warning in exported.warnings:
        warn(warning)
    print_line(f"Exported: {exported.location}")


def export_command(target: str, folder: Path, destination: Destination, *flags: str) -> str:
    words = ["mincontext", "export", target, str(folder)]
    if destination.output:
        words += ["-o", str(destination.output)]
    if destination.dataset != Destination.dataset:
        words += ["--dataset", destination.dataset]
    return shlex.join([*words, *flags])


def with_remedies(error: CredentialsError, command: str) -> InputError:
    return InputError(
        f"{error}\nTo replace them, and check against the model that it still fails:\n"
        f"  {command} --redact\nTo export them as they are:\n  {command} --allow-secrets"
    )
