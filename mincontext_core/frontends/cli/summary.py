"""A reduction as the terminal shows it."""

import json
import textwrap

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Survivor
from mincontext_core.base.display import counted, one_line
from mincontext_core.frontends.cli.terminal import labelled

_MAX_UNITS = 12
_MAX_EXCERPTS = 8
_MAX_CHARACTERS = 600


def summary(package: Package, places: dict[str, object]) -> str:
    """`places` are the files that were written, by what they are."""
    result = package.result
    blocks = [result.headline()]
    shown = [unit for unit in result.survivors if unit.excerpts]
    shown.sort(key=lambda unit: not unit.causes)
    blocks += map(_unit, shown[:_MAX_UNITS])
    if len(shown) > _MAX_UNITS:
        blocks.append(f"  ... and {counted(len(shown) - _MAX_UNITS, 'more unit')}")
    reply = one_line(package.observed[0].summary(), 200) if package.observed else None
    failure, *facts = result.facts()
    blocks.append(labelled([failure, ("Reply", reply), *facts, *places.items()]))
    return "\n\n".join(blocks)


def _unit(unit: Survivor) -> str:
    lines = [f"  {one_line(unit.title(), 120)}{'' if unit.causes else ', pinned'}"]
    for excerpt in unit.excerpts[:_MAX_EXCERPTS]:
        text = excerpt.text[:_MAX_CHARACTERS] + "..." * (len(excerpt.text) > _MAX_CHARACTERS)
        lines.append(textwrap.indent(text, "  | ", lambda line: True))
    if len(unit.excerpts) > _MAX_EXCERPTS:
        lines.append(f"  ... and {counted(len(unit.excerpts) - _MAX_EXCERPTS, 'more piece')}")
    return "\n".join(lines)


def unsaved(package: Package) -> str:
    """All that a user needs of a package which could not be written."""
    request = f"request.json: {json.dumps(package.request, ensure_ascii=False)}"
    return "\n".join([summary(package, {}), *package.result.control_lines(), "", request, ""])
