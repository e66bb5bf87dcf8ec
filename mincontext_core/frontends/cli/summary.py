"""A finding as the terminal shows it."""

import json
from collections.abc import Iterable, Iterator

from mincontext_core.artifacts.finding import Field, Finding
from mincontext_core.artifacts.package import Package
from mincontext_core.base.display import one_line

_LABEL = 14
_MOST_QUOTES = 8
_MOST_LINES = 6
_MOST_CHARACTERS = 600


def summary(finding: Finding, command: str = "", **places: object) -> str:
    """`command` carries out the next step. `places` are the files that were written."""
    lead = [*finding.lead(), Field("command", "", command)]
    end = {"Spent": finding.result.cost, **places}
    rest = [*finding.evidence(), *(Field("", name, str(at)) for name, at in end.items() if at)]
    return "\n\n".join([finding.headline, fields_text(lead), fields_text(rest)])


def fields_text(fields: Iterable[Field]) -> str:
    rows = []
    for field in fields:
        for number, line in enumerate(_lines(field)):
            label = f"{field.label}:" if field.label and not number else ""
            rows.append(label.ljust(_LABEL) + line)
    return "\n".join(rows)


def _lines(field: Field) -> Iterator[str]:
    """Each line of a quote is marked, so that a trace's text cannot pose as ours."""
    for quote in field.quotes[:_MOST_QUOTES]:
        text = quote.text.strip() if quote.where else one_line(quote.text, 200)
        shown = "\n".join(text[:_MOST_CHARACTERS].splitlines()[:_MOST_LINES])
        shown += "..." if len(shown) < len("\n".join(text.splitlines())) else ""
        yield from (f"| {line}" for line in shown.split("\n"))
        if quote.where:
            yield one_line(quote.where, 200)
    if more := len(field.quotes[_MOST_QUOTES:]):
        yield f"... and {more:,} more"
    if field.text:
        yield one_line(field.text, _MOST_CHARACTERS)


def unsaved(package: Package) -> str:
    """All that a user needs of a package which could not be written."""
    request = json.dumps(package.request, ensure_ascii=False)
    return f"{summary(package.finding)}\n\nrequest.json: {request}\n"
