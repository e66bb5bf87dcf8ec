"""The options of every command that calls a model."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from mincontext_core.base.records import Api
from mincontext_core.sampling.connection import Connection

Command = Callable[..., Any]

api_option = click.option(
    "--api", type=click.Choice(get_args(Api)), help="Convert the request to this API."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
allow_script_option = click.option(
    "--allow-script", is_flag=True, help="Let a predicate from a file or package run code."
)


def _parse_headers(context: click.Context, option: click.Parameter, pairs: list[str]) -> Any:
    matches = [re.fullmatch(r"([\w-]+)\s*[:=]\s*(.*?)\s*", pair, re.ASCII) for pair in pairs]
    if not all(matches):
        raise click.BadParameter("write NAME=VALUE.")
    return {match[1]: match[2] for match in matches if match}


def _parse_price(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        prompt, completion = map(float, text.split(","))
    except ValueError:
        prompt = completion = -1
    if not (0 <= prompt < 1e9 and 0 <= completion < 1e9):
        raise click.BadParameter("write two prices, as in 2.50,10.")
    return prompt, completion


_POSITIVE = click.FloatRange(min=0, min_open=True)
_OPTIONS = [
    click.option(
        "--base-url",
        metavar="URL",
        help="The endpoint. Default: OPENAI_BASE_URL or ANTHROPIC_BASE_URL, else the vendor's.",
    ),
    click.option("--model", metavar="NAME", help="Use this model instead of the recorded one."),
    api_option,
    click.option(
        "--api-key-env",
        metavar="NAME",
        help="The variable that holds the key. Default: OPENAI_API_KEY or ANTHROPIC_API_KEY.",
    ),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parse_headers,
        help="Send this header to the endpoint. Repeatable.",
    ),
    click.option(
        "--cassette",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Answer from a cassette instead of a model.",
    ),
    click.option(
        "--concurrency",
        type=click.IntRange(1, 1000),
        default=Connection.concurrency,
        show_default=True,
        metavar="N",
        help="Requests in flight at once.",
    ),
    click.option(
        "--timeout",
        type=_POSITIVE,
        default=Connection.timeout,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for one reply.",
    ),
    click.option(
        "--max-choices",
        type=click.IntRange(min=1),
        default=Connection.max_choices,
        show_default=True,
        metavar="N",
        help="The most choices (n) to ask for in one request. 1 never sends n.",
    ),
    click.option(
        "--max-calls",
        type=click.IntRange(min=0),
        metavar="N",
        help="Never make more calls than this.",
    ),
    click.option("--max-cost", type=_POSITIVE, metavar="USD", help="Stop before spending more."),
    click.option(
        "--price",
        metavar="IN,OUT",
        callback=_parse_price,
        help="Dollars for a million input and output tokens, instead of the list price.",
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the reply cache."),
    click.option(
        "--judge-model", metavar="NAME", help="The model for judge:. Default: the one under test."
    ),
    click.option(
        "--judge-base-url", metavar="URL", help="An OpenAI-compatible endpoint for judge:."
    ),
    click.option(
        "--judge-api-key-env",
        metavar="NAME",
        help="The variable that holds its key. Default: no key.",
    ),
]


def with_options(command: Command, options: Sequence[Any]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def model_options(command: Command) -> Command:
    """Adds the options, and passes them to the command as `connection`."""

    @functools.wraps(command)
    def with_connection(*arguments: Any, **options: Any) -> Any:
        options["cache"] = not options.pop("no_cache")
        given = {field.name: options.pop(field.name) for field in dataclasses.fields(Connection)}
        return command(*arguments, connection=Connection(**given), **options)

    return with_options(with_connection, _OPTIONS)
