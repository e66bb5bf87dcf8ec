"""A package's README: the finding, ready to paste into a bug report."""

from mincontext_core.apis.wires import WIRES
from mincontext_core.artifacts.finding import Field, Finding
from mincontext_core.base.display import code_block, code_span
from mincontext_core.base.jsontext import digest
from mincontext_core.predicates.checks import checks_in

_END = "<!-- mincontext rewrites what is above this line ({}). Notes below it are kept. -->\n"

EARLIER_TEXT = "# The earlier text of this page"


def readme(finding: Finding, earlier: str = "") -> str:
    """Whatever a person has added to the `earlier` page is kept below the new one."""
    page = _page(finding)
    return page + _end_of(page) + _notes_in(earlier)


def _end_of(page: str) -> str:
    return _END.format(digest(page)[:12])


def _notes_in(earlier: str) -> str:
    """All of it, if our own part was edited, or has no mark at its end."""
    above = ""
    for line in earlier.splitlines(keepends=True):
        if line.startswith("<!--") and line == _end_of(above):
            return earlier[len(above + line) :]
        above += line
    return f"\n{EARLIER_TEXT}\n\n{earlier}" if earlier.strip() else ""


def _page(finding: Finding) -> str:
    result = finding.result
    blocks = ["# A reproducer by mincontext", code_span(finding.headline)]
    blocks += map(_block, finding.lead())
    blocks += ["## Evidence", *map(_block, [*finding.evidence(), *finding.details()])]
    if result.source and result.source.url:
        blocks.append(f"**Source:** {code_span(result.source.url)}")
    if finding.warnings:
        blocks += ["## Warnings", code_block("\n".join(map(str, finding.warnings)))]
    blocks += [
        "## Run it",
        code_block("python3 reproduce.py --base-url URL [--model NAME]", "sh"),
        "It needs only Python. For the vendor's own API, set "
        f"`{WIRES[result.api].key_variables[0]}` and leave out `--base-url`. "
        "`request.json` is the request that it sends.",
    ]
    good = (finding.tests.get("good") or {}).get("test", {})
    checks = {name for name, _ in checks_in({"all": [finding.tests["test"], good]})}
    if checks & {"script", "exit_code"}:
        blocks.append("The predicate runs code: read `predicate.json`, then add `--allow-script`.")
    if checks & {"judge", "judge_in_context"}:
        blocks.append("A model judges the replies. `--judge-model` and `--judge-base-url` name it.")
    return "\n\n".join(blocks) + "\n\n"


def _block(field: Field) -> str:
    blocks = [
        f"**{field.label}:** {code_span(field.text)}" if field.text else f"**{field.label}:**"
    ]
    for quote in field.quotes:
        blocks.append(code_block(quote.text))
        if quote.where:
            blocks.append(code_span(quote.where))
    return "\n\n".join(blocks)
