"""A package's README: the finding, ready to paste into a bug report."""

import re
from collections.abc import Sequence

from mincontext_core.apis.wires import WIRES
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sections import sections
from mincontext_core.base.display import code_block, code_span
from mincontext_core.trace.reply import Reply

_TITLES = {
    "reduced": "A minimal context that still fails",
    "no_cause": "A failure that needs no context",
    "inconclusive": "An inconclusive reduction",
    "stopped": "A reduction that stopped early",
}
_OF_LENGTH = "A failure that comes with the context's length"


def readme(result: Result, observed: Sequence[Reply], good: Sequence[Reply] = ()) -> str:
    is_plain = result.status == "reduced" and bool(result.causes)
    title = _TITLES[result.status] if is_plain or result.status != "reduced" else _OF_LENGTH
    blocks = [f"# {title}"]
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
        blocks += ["## A good reply, which the model gave to `passing.json`"]
        blocks.append(code_block(good[0].summary()))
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
    tests = f"{result.predicate} {result.good}"
    if re.search(r"(?:^|[( ])(?:script|exit_code):", tests):
        blocks.append("The predicate runs code: read `predicate.json`, then add `--allow-script`.")
    if re.search(r"(?:^|[( ])judge\w*:", tests):
        blocks.append("A model judges the replies. `--judge-model` and `--judge-base-url` name it.")
    return "\n\n".join(blocks) + "\n"
