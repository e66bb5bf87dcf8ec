"""`--help` in sections, with the common path first."""

from typing import Any

import click

from mincontext_core.frontends.cli.options import Rare
from mincontext_core.sampling.connection import OPTIONS

COMMANDS = {
    "From a failing call to a tested fix": ("demo", "reduce", "fix", "verify", "export", "triage"),
    "Looking closer": ("show", "import", "explain", "pull"),
    "For a team, or a coding agent": ("serve", "setup", "mcp", "doctor"),
    "Recorded runs of an agent's code": ("minimize", "replay", "diff"),
}
OWN = ("Options", "Less often needed")
"""The sections of a command's own options. The others are the same in every command."""
_SHARED = {
    "The model": {"base_url", "model", "api_key_env", "cassette"},
    "Spending": {"max_calls", "max_cost", "price"},
    "More on the model": {*OPTIONS, "no_cache"},
}
_TUNING = "Tuning the search"
_SHORT = ("Options", "The model", "Spending")


class Tuning(click.Option):
    """A setting of the search."""


class Sectioned(click.Command):
    """For a command with more options than can be taken in at a glance."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        everything = click.Option(
            ["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_all,
            help="Also list the options that are seldom needed.",
        )
        self.params.append(everything)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in self.sections(ctx).items():
            if title in ctx.meta.get("sections", _SHORT):
                with formatter.section(title):
                    formatter.write_dl(rows)

    def sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        rows: dict[str, list[tuple[str, str]]] = {t: [] for t in (*OWN, *_SHARED, _TUNING)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                rows[_section(option)].append(record)
        return {title: listed for title, listed in rows.items() if listed}


def _section(option: click.Option) -> str:
    if isinstance(option, Tuning):
        return _TUNING
    common, rare = OWN
    own = rare if isinstance(option, Rare) else common
    return next((title for title, names in _SHARED.items() if option.name in names), own)


def _show_all(ctx: click.Context, option: click.Parameter, is_given: bool) -> None:
    if is_given:
        ctx.meta["sections"] = (*OWN, *_SHARED, _TUNING)
        click.echo(ctx.get_help())
        ctx.exit()
