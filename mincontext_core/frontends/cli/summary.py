"""A finding, and the quote of a dry run, as the terminal shows them."""

import json
from collections.abc import Callable, Iterable, Iterator

from mincontext_core.artifacts.finding import Field, Finding
from mincontext_core.artifacts.package import Package
from mincontext_core.base.display import counted, one_line
from mincontext_core.frontends.cli.terminal import LABEL_WIDTH, show, show_json
from mincontext_core.usecases.pricing import AtLength, Estimate, Quote
from mincontext_core.usecases.triage import TriageQuote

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
            rows.append(label.ljust(LABEL_WIDTH) + line)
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


def show_quote(estimate: Quote | TriageQuote, as_json: bool) -> None:
    if as_json:
        return show_json(estimate.as_json())
    if isinstance(estimate, Quote):
        about = f"{counted(estimate.units, 'unit')}, about {estimate.context_tokens:,} tokens."
    else:
        about = (
            f"{counted(estimate.traces, 'trace')} to triage, {estimate.settled:,} settled before, "
            f"{estimate.unusable:,} unusable."
        )
    return show(_text(estimate, about))


def _text(estimate: Estimate, about: str) -> str:
    tokens = f"{estimate.prompt_tokens.spread()} in"
    if not estimate.by_reply_length:
        tokens += f", {estimate.completion_tokens.spread()} out"
    fields = [Field("", "Model calls", estimate.calls.spread()), Field("", "Tokens", tokens)]
    for label, figure in (("Price", _price), ("Time", _time)):
        fields += _under(label, _by_length(estimate, figure))
    if isinstance(estimate, Quote):
        for label, part in (("A step back", estimate.step_back), ("A fix after", estimate.fix)):
            if part:
                calls = f"{part.calls.spread()} model calls"
                fields += _under(label, [calls, *_by_length(part, _price_and_time)])
    notes = [
        "The price counts on the provider's prompt cache, and the time on no rate limit.",
        "A rare failure costs several times more. --max-calls and --max-cost set a limit.",
    ]
    if estimate.by_reply_length:
        notes.insert(0, "The length of this model's replies is not known. Thinking is part of it.")
    about = " ".join([about, *estimate.omissions()])
    return "\n\n".join(
        [f"Dry run: no model was called. {about}", fields_text(fields), "\n".join(notes)]
    )


def _under(label: str, lines: Iterable[str]) -> list[Field]:
    return [Field("", "" if number else label, line) for number, line in enumerate(lines)]


def _by_length(estimate: Estimate, figure: Callable[[Estimate | AtLength], str]) -> list[str]:
    """Lengths are left out where they change nothing, as beyond the request's token limit."""
    lengths: dict[str, int] = {}
    for row in estimate.by_reply_length or ():
        lengths.setdefault(figure(row), row.reply_tokens)
    if len(lengths) > 1:
        return [f"{text} at {tokens:,} tokens a reply" for text, tokens in lengths.items()]
    return list(lengths) or [figure(estimate)]


def _price(cost: Estimate | AtLength) -> str:
    return cost.usd.spread(_dollars) if cost.usd else "unknown; pass --price IN,OUT"


def _time(cost: Estimate | AtLength) -> str:
    return cost.seconds.spread(_duration) if cost.seconds else "unknown"


def _price_and_time(cost: Estimate | AtLength) -> str:
    return f"{_price(cost)} and {_time(cost)}" if cost.usd else _time(cost)


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.4f}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
