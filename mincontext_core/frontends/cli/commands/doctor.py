import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import click

from mincontext_core import __version__
from mincontext_core.apis.detection import api_of_model
from mincontext_core.apis.wires import COMPATIBLE, WIRES
from mincontext_core.artifacts.trigger import TOKEN_VARIABLE, load_trigger, read_token
from mincontext_core.base import plugins
from mincontext_core.base.errors import EndpointError, MincontextError
from mincontext_core.base.records import Api
from mincontext_core.frontends.cli.commands.serve import (
    config_option,
    database_option,
    require_serve_extra,
)
from mincontext_core.frontends.cli.help import Sectioned
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import json_option
from mincontext_core.frontends.cli.terminal import show, show_json
from mincontext_core.frontends.service.config import Config
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.session import Ledger, Session

_QUESTION = "Reply with the word OK."


@click.command("doctor", cls=Sectioned)
@database_option
@config_option
@json_option
@model_options
def command(
    database: str | None, config_path: Path | None, as_json: bool, connection: Connection
) -> None:
    """Check keys, endpoints and versions.

    Only what is configured is contacted. Each model that is named gets one short request.
    """

    findings = []
    for finding in diagnose(database, config_path, connection):
        findings.append(finding)
        if not as_json:
            show(f"{finding.state:<7} {finding.subject:<10} {finding.text}")
    if as_json:
        names = ("state", "subject", "text")
        show_json({"checks": [{name: getattr(f, name) for name in names} for f in findings]})
    raise click.exceptions.Exit(max(finding.exit_code for finding in findings))


@dataclass(frozen=True)
class Checkup:
    state: Literal["ok", "skipped", "FAILED"]
    subject: str
    text: str
    exit_code: int = 0


class _SkippedError(Exception):
    """There is nothing to check."""


def diagnose(
    database: str | None, config_path: Path | None, flags: Connection
) -> Iterator[Checkup]:
    """A check that fails does not stop the others."""
    yield Checkup("ok", "mincontext", f"{__version__} on Python {platform.python_version()}")
    config = Config()

    def read_config() -> Iterator[str]:
        nonlocal config
        config = Config.read(config_path)
        yield f"{config_path} is valid"

    if config_path:
        yield from _run("config", read_config)
    for name in plugins.names("triggers"):
        yield from _run(name, partial(_platform, name, config))
    yield from _run("model", partial(_model, flags, flags.model))
    for route in config.models:
        is_name = not set(route.match) & set("*?[")
        model = route.model or (route.match if is_name else None)
        yield from _run("model", partial(_model, route.connection(flags), model))
    if (judged := config.connection(flags, "")).judge_model:
        yield from _run("judge", partial(_judge, judged))
    yield from _run("service", partial(_service, database, bool(database or config_path)))


def _run(subject: str, check: Callable[[], Iterator[str]]) -> Iterator[Checkup]:
    try:
        for text in check():
            yield Checkup("ok", subject, text)
    except _SkippedError as reason:
        yield Checkup("skipped", subject, str(reason))
    except MincontextError as error:
        yield Checkup("FAILED", subject, str(error), error.exit_code)


def _platform(name: str, config: Config) -> Iterator[str]:
    trigger = load_trigger(name)
    projects = [project.name for project in config.projects if project.platform == name]
    if trigger.is_configured():
        yield from trigger.diagnose(projects)
    elif projects:
        raise EndpointError(f"It has projects in the configuration. Set {trigger.needs}.")
    else:
        raise _SkippedError(f"To use it, set {trigger.needs}.")


def _api(connection: Connection, model: str | None) -> Api:
    return connection.api or (COMPATIBLE if connection.base_url else api_of_model(model or ""))


def _model(connection: Connection, model: str | None) -> Iterator[str]:
    api = _api(connection, model)
    if not (model or connection.base_url or connection.api_key_env or connection.cassette):
        keys = dict.fromkeys(wire.key_variables[0] for wire in WIRES.values())
        names = [*keys, *dict.fromkeys(wire.url_variable for wire in WIRES.values())]
        found = ", ".join(name for name in names if os.environ.get(name))
        raise _SkippedError(
            f"Found {found}. Pass --model to try a request."
            if found
            else f"Set {' or '.join(keys)}, or pass --base-url."
        )
    with Session(connection) as session:
        address = session.endpoint(api, connection).provider.address
        if not model or connection.cassette:
            raise _SkippedError(f"{address} was not asked, since no model is named for it.")
        question = Prompt(WIRES[api].question(model, _QUESTION))
        [[reply]] = Ledger(session, cached=False).sampler(api).draw([(question, range(1))])
    if reply.error:
        raise EndpointError(f"{model} could not be used: {reply.error}")
    price = "known" if price_of(model, connection.price) else "unknown, so only calls are capped"
    yield f"{model} answers at {address}. Its price is {price}."


def _judge(connection: Connection) -> Iterator[str]:
    model = connection.judge_model or ""
    with Session(connection) as session:
        Ledger(session, cached=False).judge(_api(connection, model), model)(_QUESTION)
    yield f"{model} answers."


def _service(database_url: str | None, is_wanted: bool) -> Iterator[str]:
    if not (is_wanted or os.environ.get(TOKEN_VARIABLE)):
        raise _SkippedError(f"To use `mincontext serve`, set {TOKEN_VARIABLE}.")
    require_serve_extra()
    read_token()
    yield "Its packages are installed, and the token is set."
    if database_url:
        from mincontext_core.frontends.service.database import Database

        database = Database(database_url)
        try:
            database.prepare()
        finally:
            database.close()
        yield f"The database {database.shown_url} is ready."
