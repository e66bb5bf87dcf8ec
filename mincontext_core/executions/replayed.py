"""The result of one replay, as JSON and for people."""

from typing import Any, Literal, Self

from mincontext_core.base.display import counted
from mincontext_core.base.records import Record
from mincontext_core.executions.bundle import Bundle
from mincontext_core.executions.protocol import AnsweredBy, Raised, Report, Returned
from mincontext_core.executions.signature import (
    ending_text,
    ends_as_recorded,
    recorded_ending,
    signature_of,
)
from mincontext_core.executions.values import ABSENT, preview


class ReplayedCall(Record):
    name: str
    input: Any
    answered_by: AnsweredBy


class Replayed(Record):
    """What `mincontext replay --json` prints. Exported tests read it."""

    format: Literal["mincontext.replayed"] = "mincontext.replayed"
    version: Literal[1] = 1
    as_recorded: bool
    """Whether it raised the recorded exception, or returned the recorded output."""
    as_expected: bool | None
    """Whether it returned `--expect-output`, with no divergence."""
    output: Any
    exception: str | None
    divergence: str | None
    """The first call that had no answer."""
    calls: list[ReplayedCall]
    unused_calls: int
    """Recorded calls that the agent did not make."""
    printed: str

    @classmethod
    def of(cls, report: Report, bundle: Bundle, expected: Any) -> Self:
        ending, used = report.ending, {made.recorded_id for made in report.made}
        return cls(
            as_recorded=ends_as_recorded(report, bundle),
            as_expected=None if expected is ABSENT else not signature_of(report, expected),
            output=ending.value if isinstance(ending, Returned) else None,
            exception=ending_text(ending) if isinstance(ending, Raised) else None,
            divergence=next(map(str, report.divergences), None),
            calls=[
                ReplayedCall(name=m.request.name, input=m.request.input, answered_by=m.answered_by)
                for m in report.made
            ],
            unused_calls=sum(not call.inside and call.id not in used for call in bundle.calls),
            printed=report.printed,
        )


def replayed_text(result: Replayed, bundle: Bundle, expected: Any) -> str:
    lines = [f"{call.answered_by:10} {call.name}({preview(call.input)})" for call in result.calls]
    if result.unused_calls:
        lines.append(f"Not made: {counted(result.unused_calls, 'recorded call')}.")
    if result.divergence:
        lines.append(f"Diverged: {result.divergence}")
    if result.exception:
        lines.append(f"Raised {result.exception}")
    else:
        lines.append(f"Returned {preview(result.output, 300)}")
    if result.as_recorded:
        lines.append("That is how the recorded run ended.")
    else:
        lines.append(f"The recorded run ended otherwise: {ending_text(recorded_ending(bundle))}")
    if result.as_expected:
        lines.append("That is the expected output.")
    elif expected is not ABSENT:
        lines.append(f"The expected output is {preview(expected, 300)}")
    return "\n".join(lines)
