"""A package's README: the finding, ready to paste into a bug report."""

import re
from collections.abc import Sequence

from mincontext_core.apis.wires import WIRES
from mincontext_core.artifacts.result import Result
from mincontext_core.base.display import code_block, code_span
from mincontext_core.trace.reply import Reply

_TITLES = {
    "reduced": "A minimal context that still fails",
    "no_cause": "A failure that needs no context",
    "inconclusive": "An inconclusive reduction",
    "stopped": "A reduction that stopped early",
}


def readme(result: Result, observed: Sequence[Reply]) -> str:
    blocks = [f"# {_TITLES[result.status]}"]
    if result.status != "reduced":
        blocks.append(result.headline())
    facts = [*result.facts(), ("Source", result.source.url if result.source else None)]
    blocks.append("\n".join(f"- {name}: {code_span(value)}" for name, value in facts if value))
    blocks.append("## What is left")
    for survivor in filter(lambda survivor: survivor.excerpts, result.survivors):
        kept = "" if survivor.causes else " (pinned)"
        blocks.append(f"{code_span(survivor.title())}{kept}")
        blocks.append(code_block("\n".join(excerpt.text for excerpt in survivor.excerpts)))
    if observed:
        blocks += ["## A failing reply", code_block(observed[0].summary())]
    if result.controls:
        blocks += [
            "## Does removing it cure the original?",
            code_block("\n".join(result.control_lines())),
        ]
    if result.warnings:
        blocks += ["## Warnings", code_block("\n".join(result.warnings))]
    blocks += [
        "## Run it",
        code_block("python3 reproduce.py --base-url URL [--model NAME]", "sh"),
        "It needs only Python. For the vendor's own API, set "
        f"`{WIRES[result.api].key_variables[0]}` and leave out `--base-url`. "
        "`request.json` is the request that it sends.",
    ]
    if re.search(r"(?:^|[( ])(?:script|exit_code):", result.predicate):
        blocks.append("The predicate runs code: read `predicate.json`, then add `--allow-script`.")
    if re.search(r"(?:^|[( ])judge:", result.predicate):
        blocks.append("A model judges the replies. `--judge-model` and `--judge-base-url` name it.")
    return "\n\n".join(blocks) + "\n"
