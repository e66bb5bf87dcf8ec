"""What `fix` tried, as the terminal shows it."""

import textwrap

from mincontext_core.base.display import one_line
from mincontext_core.frontends.cli.terminal import labelled, table
from mincontext_core.usecases.fix import Fixed


def fixing_text(fixed: Fixed) -> str:
    fixing = fixed.fixing
    blocks = [fixing.headline()]
    if fixing.winner:
        blocks.append(textwrap.indent("\n".join(fixing.winner.diff()), "  "))
    rows = [(one_line(name, 56), *rest) for name, *rest in fixing.rows()]
    blocks.append(table([("CHANGE", "BAD", "GOOD", "VERDICT"), *rows]))
    blocks.append(
        "\n".join(f"{one_line(a.title(), 56)}\n  {a.detail}" for a in fixing.attempts if a.detail)
    )
    places = [("Patch", fixed.patch_file), ("Report", fixed.reduction.report)]
    todo = ("To do", fixing.next_step)
    blocks.append(labelled([*fixing.facts(), todo, ("Spent", fixing.cost), *places]))
    return "\n\n".join(filter(None, blocks))
