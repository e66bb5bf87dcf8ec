"""An export from the command line: whatever stops it, the message gives the command to go on."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.sharing import CredentialsError
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import Setting
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.terminal import say, show
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.usecases.export import export
from mincontext_core.usecases.requests import ExportRequest

_SWITCHES = ("allow_secrets", "redact", "allow_script")


def export_and_tell(
    request: ExportRequest, connection: Connection, terminal: Terminal, as_json: bool
) -> Exported:
    switches = [name for name in _SWITCHES if getattr(request, name)]
    with telling_how_to_go_on(request, *switches), Session(connection) as session:
        return tell(export(request, session), terminal, as_json)


def tell(exported: Exported, terminal: Terminal, as_json: bool) -> Exported:
    for warning in exported.warnings:
        terminal.warn(warning)
    (say if as_json else show)(f"Exported: {exported.location}")
    return exported


@contextmanager
def telling_how_to_go_on(request: ExportRequest, *switches: str) -> Iterator[None]:
    words = ["mincontext", "export", request.target, str(request.package)]
    if request.output:
        words += ["-o", str(request.output)]
    if request.dataset != Destination.dataset:
        words += ["--dataset", request.dataset]
    command = shlex.join([*words, *(str(Setting(name)) for name in switches)])
    try:
        yield
    except CredentialsError as error:
        raise InputError(
            f"{error}\nTo replace them, and check against the model that it still fails:\n"
            f"  {command} --redact\nTo export them as they are:\n  {command} --allow-secrets"
        ) from None
    except EndpointError as error:
        how = ", with the same model options" if request.redact else ""
        raise EndpointError(
            f"{error}\nThe package is safe in {request.package}. To try again{how}:\n  {command}"
        ) from None
