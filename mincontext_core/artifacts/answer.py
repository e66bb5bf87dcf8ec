"""The text that is left on the source trace. A platform may show only its first lines."""

from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.triage import Membership
from mincontext_core.base.display import one_line, visible

RESULT_KEY = "mincontext_result"
"""The name of our answer on a trace. No trigger listens for it."""
_QUOTED_CAUSES = 3


def answer_text(
    result: Result, dataset: str | None = None, item: str | None = None, report: str | None = None
) -> str:
    """`item` and `report` are links. They come last, as they would fill Phoenix's popover."""
    causes = _causes(result)
    lines = causes[:1] or [one_line(result.headline(), 400)]
    lines += [f"Dataset: {dataset}"] if dataset else []
    lines += [f"Fix: {result.fix}"] if result.fix else []
    lines += causes[1:_QUOTED_CAUSES]
    if len(causes) > _QUOTED_CAUSES:
        lines.append(f"(and {len(causes) - _QUOTED_CAUSES} more)")
    lines += [one_line(result.headline(), 400)] if causes else []
    if result.rate:
        lines.append(f"Failure ({one_line(result.predicate, 200)}): {result.rate}.")
    if result.good:
        learned = ", learned from the model's own replies" * bool(result.good_is_learned)
        lines.append(f"Good reply: {one_line(result.good, 200)}{learned}")
    lines += [
        f"Goes against {one_line(unit.title(), 120)}: {one_line(piece.text, 200)}"
        for unit, piece in result.pieces("support")[:_QUOTED_CAUSES]
    ]
    if result.is_finished_pair and not result.fair:
        lines.append(f"Fair test: {result.fairness()}.")
    lines += filter(None, [result.remedy()])
    lines += [str(result.complaint)] if result.complaint else []
    lines += [f"Report: {report}"] if report else []
    lines += [f"Reproducer: {item}"] if item else []
    return visible("\n".join(lines))


def member_text(
    result: Result,
    evidence: Membership,
    failure: str | None,
    dataset: str | None = None,
    item: str | None = None,
    report: str | None = None,
) -> str:
    """For a trace that shares the cause which `result` found in another."""
    lines = _causes(result)[:_QUOTED_CAUSES]
    lines[1:1] = [f"Dataset: {dataset}"] if dataset else []
    lines += [f"A known cause, first found in another trace. In this one, {evidence}."]
    lines += [f"Failure: {one_line(failure, 400)}"] if failure else []
    lines += [f"Fix, proved on that other trace: {result.fix}"] if result.fix else []
    lines += [f"Report: {report}"] if report else []
    lines += [f"Reproducer: {item}"] if item else []
    return visible("\n".join(lines))


def _causes(result: Result) -> list[str]:
    """A cause gets no quotation marks, since one from JSON has its own."""
    return [
        f"Cause, in {one_line(unit.where(piece), 160)}: {one_line(piece.text, 200)}"
        for unit in (result.causes if result.status == "reduced" else [])
        for piece in unit.causes
    ]
