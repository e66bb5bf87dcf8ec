"""`--help` in sections, with the common path first."""

import click

from mincontext_core.sampling.connection import OPTIONS
from mincontext_core.search.settings import SearchSettings

COMMANDS = {
    "From a failing call to a tested fix": ("demo", "reduce", "fix", "verify", "export", "triage"),
    "Looking closer": ("show", "import", "explain", "pull"),
    "For a team, or a coding agent": ("serve", "setup", "mcp", "doctor"),
    "Recorded runs of an agent's code": ("minimize", "replay", "diff"),
}
_OWN = "Options"
_SECTIONS = {
    "Which traces of a platform": {"project", "feedback", "since", "until", "tag", "has_error"},
    "The model": {"base_url", "model", "api_key_env", "cassette"},
    "Spending": {"dry_run", "max_calls", "max_cost", "price"},
    "Which call, and what its tracer lost": {"call", "project", "tools", "params", "last_message"},
    "The search": {"keep", "free", "turns", "one_sided", *SearchSettings.model_fields},
    "Less often needed": {
        *OPTIONS,
        "no_cache",
        "predicate_file",
        "allow_script",
        "results",
        "record",
    },
}
"""An option goes to the first section that has its name, and else comes first."""


class Sectioned(click.Command):
    """For a command with more options than can be taken in at a glance."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in (_OWN, *_SECTIONS)}
        options = self.get_params(ctx)
        names = {option.name for option in options}
        for option in options:
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                rows[_section(str(option.name), names)].append(record)
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title])


def _section(name: str, beside: set[str]) -> str:
    """A name such as `trials` means something else in a command that does not search."""
    absent = {
        "Which traces of a platform": "feedback",
        "The search": "strategy",
        "Which call, and what its tracer lost": "call",
    }
    applying = (title for title in _SECTIONS if title not in absent or absent[title] in beside)
    return next((title for title in applying if name in _SECTIONS[title]), _OWN)
