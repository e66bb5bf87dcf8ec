"""A package's README: the finding, ready to paste into a bug report."""

from mincontext_core.apis.wires import WIRES
from mincontext_core.artifacts.finding import Field, Finding
from mincontext_core.base.display import code_block, code_span
from mincontext_core.predicates.checks import checks_in


def readme(finding: Finding) -> str:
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
    return "\n\n".join(blocks) + "\n"


def _block(field: Field) -> str:
    blocks = [
        f"**{field.label}:** {code_span(field.text)}" if field.text else f"**{field.label}:**"
    ]
    for quote in field.quotes:
        blocks.append(code_block(quote.text))
        if quote.where:
            blocks.append(code_span(quote.where))
    return "\n\n".join(blocks)
