"""The text that is left on the source trace. A platform may show only its first lines."""

from collections.abc import Iterable, Sequence

from mincontext_core.artifacts.finding import Field, Finding, fix_in_words
from mincontext_core.artifacts.triage import Membership
from mincontext_core.base.display import one_line, visible
from mincontext_core.base.messages import Words

RESULT_KEY = "mincontext_result"
"""The name of our answer on a trace. No trigger listens for it."""
_MOST_QUOTES = 3
_FIRST = ("cause", "fix")
_ON_THE_TRACE = ("question", "bad_reply")


def answer_text(
    finding: Finding,
    dataset: str | None = None,
    item: str | None = None,
    report: str | None = None,
    words: Words = str,
    more: Sequence[str] = (),
) -> str:
    """`item` and `report` are links. They come last, as they would fill Phoenix's popover."""
    first = [each for each in finding.lead() if each.key in _FIRST]
    rest = [each for each in finding.lead() if each.key not in (*_FIRST, *_ON_THE_TRACE)]
    lines = [*_lines(first, words), one_line(finding.headline, 400)]
    lines += _lines([*rest, *finding.evidence()], words)
    return _with_places([*lines, *more], dataset, item, report)


def member_text(
    findings: Sequence[Finding],
    evidence: Membership,
    failure: str | None,
    dataset: str | None = None,
    item: str | None = None,
    report: str | None = None,
) -> str:
    """For a trace that shares causes which were found in others."""
    lines = _lines([finding.cause() for finding in findings], str)
    lines.append(f"A known cause, first found in another trace. In this one, {evidence}.")
    if failure:
        lines.append(f"Failure: {one_line(failure, 400)}")
    if fix := findings[0].result.fix:
        lines.append(f"Fix, tested on that other trace: {fix_in_words(fix)}")
    return _with_places(lines, dataset, item, report)


def _lines(fields: Iterable[Field], words: Words) -> list[str]:
    """A quote gets no quotation marks, since one from JSON has its own."""
    lines = []
    for field in fields:
        for quote in field.quotes[:_MOST_QUOTES]:
            where = f", in {one_line(quote.where, 160)}" if quote.where else ""
            lines.append(f"{field.label}{where}: {one_line(quote.text, 200)}")
        if more := len(field.quotes[_MOST_QUOTES:]):
            lines.append(f"(and {more} more)")
        if field.text:
            lines.append(f"{field.label}: {one_line(words(field.text), 600)}")
    return lines


def _with_places(
    lines: list[str], dataset: str | None, item: str | None, report: str | None
) -> str:
    if dataset:
        lines.insert(1, f"Dataset: {dataset}")
    links = {"Report": report, "Reproducer": item}
    return visible("\n".join([*lines, *(f"{name}: {url}" for name, url in links.items() if url)]))
