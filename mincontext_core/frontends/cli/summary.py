"""A reduction as the terminal shows it."""

import json
import textwrap

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.sections import UNTESTED, sections
from mincontext_core.base.display import counted, one_line
from mincontext_core.frontends.cli.terminal import labelled

_MAX_UNITS = 12
_MAX_UNTESTED = 3  # They may be all of a long context, and would push the cause off the screen.
_MAX_EXCERPTS = 8
_MAX_CHARACTERS = 600


def summary(package: Package, places: dict[str, object]) -> str:
    """`places` are the files that were written, by what they are."""
    result = package.result
    blocks = [result.headline()]
    for heading, entries in sections(result):
        most = _MAX_UNTESTED if heading == UNTESTED else _MAX_UNITS
        lines = [f"{heading}:", *(_entry(*entry) for entry in entries[:most])]
        if len(entries) > most:
            lines.append(f"  ... and {len(entries) - most:,} more")
        blocks.append("\n".join(lines))
    failure, good, *facts = result.facts()
    bad_reply, good_reply = (
        one_line(replies[0].summary(), 200) if replies else None
        for replies in (package.observed, package.good_replies)
    )
    rows = [failure, ("Reply", bad_reply), good, ("Instead", good_reply), *facts]
    blocks.append(labelled([*rows, *places.items()]))
    return "\n\n".join(blocks)


def _entry(title: str, texts: list[str]) -> str:
    lines = [f"  {one_line(title, 200)}"]
    for text in texts[:_MAX_EXCERPTS]:
        shown = text[:_MAX_CHARACTERS] + "..." * (len(text) > _MAX_CHARACTERS)
        lines.append(textwrap.indent(shown, "  | ", lambda line: True))
    if len(texts) > _MAX_EXCERPTS:
        lines.append(f"  ... and {counted(len(texts) - _MAX_EXCERPTS, 'more piece')}")
    return "\n".join(lines)


def unsaved(package: Package) -> str:
    """All that a user needs of a package which could not be written."""
    request = f"request.json: {json.dumps(package.request, ensure_ascii=False)}"
    return "\n".join([summary(package, {}), *package.result.control_lines(), "", request, ""])
