"""The options of every command that calls a model."""

import functools
import re
from typing import Annotated, Any, get_args

import click
from pydantic import TypeAdapter, ValidationError

from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Api
from mincontext_core.frontends.cli.options import Command, with_options
from mincontext_core.sampling.connection import OPTIONS, Connection


def _parse_headers(context: click.Context, option: click.Parameter, pairs: list[str]) -> Any:
    matches = [re.fullmatch(r"([\w-]+)\s*[:=]\s*(.*?)\s*", pair, re.ASCII) for pair in pairs]
    if not all(matches):
        raise click.BadParameter("write NAME=VALUE.")
    return {match[1]: match[2] for match in matches if match}


def _parse(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    field, is_price = OPTIONS[str(option.name)], option.name == "price"
    kind: Any = Annotated[field.annotation, None, *field.metadata]
    try:
        return TypeAdapter(kind).validate_python(text.split(",") if is_price else text)
    except ValidationError as error:
        problem = (
            "write two or three prices, as in 2.50,10,0.25"
            if is_price
            else error.errors()[0]["msg"]
        )
        raise click.BadParameter(f"{problem}.") from None


def _option(name: str) -> Any:
    field, flag = OPTIONS[name], str(Setting(name))
    if field.annotation is bool:
        return click.option(flag, is_flag=True, help=field.description)
    metavar = next((shown for end, shown in _METAVARS.items() if name.endswith(end)), "N")
    default = "" if field.default is None else f"  [default: {field.default}]"
    return click.option(
        flag, metavar=metavar, callback=_parse, help=f"{field.description}{default}"
    )


_METAVARS = {"url": "URL", "model": "NAME", "env": "NAME", "cassette": "FILE"}
_METAVARS |= {"timeout": "SECONDS", "cost": "USD", "price": "IN,OUT[,CACHED]"}
_OWN_FORM = {
    "api": click.option("--api", type=click.Choice(get_args(Api)), help=OPTIONS["api"].description),
    "headers": click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parse_headers,
        help="Send this header to the endpoint. Repeatable.",
    ),
    "cache": click.option(
        "--no-cache", is_flag=True, help="Neither read nor write the reply cache."
    ),
}


def model_options(command: Command) -> Command:
    """Adds the options, and passes them to the command as `connection`."""

    @functools.wraps(command)
    def with_connection(*arguments: Any, **options: Any) -> Any:
        options["cache"] = not options.pop("no_cache")
        given = {name: value for name in OPTIONS if (value := options.pop(name)) is not None}
        return command(*arguments, connection=Connection(**given), **options)

    return with_options(with_connection, [_OWN_FORM.get(n) or _option(n) for n in OPTIONS])
