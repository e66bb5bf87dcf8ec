"""A package's README: the finding, ready to paste into a bug report."""

import re
from collections.abc import Sequence

from mincontext_core.apis.wires import WIRES
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sections import sections
from mincontext_core.base.display import code_block, code_span
from mincontext_core.trace.reply import Reply


def _title(result: Result) -> str:
    if result.status == "reduced" and not result.causes:
        return "A failure that comes with the context's length"
    needed = "only its support" if result.pieces("support") else "no context"
    return {
        "reduced": f"A {'minimal ' * result.minimal}context that still fails",
        "no_cause": f"A failure that needs {needed}",
        "inconclusive": "An inconclusive reduction",
        "stopped": "A reduction that stopped early",
    }[result.status]


def readme(result: Result, observed: Sequence[Reply], good: Sequence[Reply] = ()) -> str:
    is_plain = result.status == "reduced" and bool(result.causes)
    blocks = [f"# {_title(result)}"]
    if not is_plain or result.persists or result.diagnosis == "missing":
        blocks.append(result.headline() if not is_plain else code_span(result.headline()))
    facts = [*result.facts(), ("Source", result.source.url if result.source else None)]
    blocks.append("\n".join(f"- {name}: {code_span(value)}" for name, value in facts if value))
    for heading, entries in sections(result):
        blocks.append(f"## {heading}")
        for title, texts in entries:
            blocks += [code_span(title), code_block("\n".join(texts))]
    if observed:
        blocks += ["## A failing reply", code_block(observed[0].summary())]
    if good:
        side = "`passing.json`" if result.passing else "the same request"
        blocks += [f"## A good reply, which the model gave to {side}"]
        blocks.append(code_block(good[0].summary()))
    if result.controls:
        blocks += [
            "## Does removing it cure the original?",
            code_block("\n".join(result.control_lines())),
        ]
    if result.warnings:
        blocks += ["## Warnings", code_block("\n".join(map(str, result.warnings)))]
    blocks += [
        "## Run it",
        code_block("python3 reproduce.py --base-url URL [--model NAME]", "sh"),
        "It needs only Python. For the vendor's own API, set "
        f"`{WIRES[result.api].key_variables[0]}` and leave out `--base-url`. "
        "`request.json` is the request that it sends.",
    ]
    tests = f"{result.predicate} {result.good}"
    if re.search(r"(?:^|[( ])(?:script|exit_code):", tests):
        blocks.append("The predicate runs code: read `predicate.json`, then add `--allow-script`.")
    if re.search(r"(?:^|[( ])judge\w*:", tests):
        blocks.append("A model judges the replies. `--judge-model` and `--judge-base-url` name it.")
    return "\n\n".join(blocks) + "\n"
