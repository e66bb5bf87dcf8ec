"""Filling in the page."""

from functools import cache
from typing import TYPE_CHECKING, Any

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.report.charts import Plot, lanes
from mincontext_core.artifacts.report.passages import Passages, shortened
from mincontext_core.artifacts.result import VERDICTS, Result
from mincontext_core.artifacts.sections import PINNED, sections
from mincontext_core.artifacts.triage import Triage
from mincontext_core.base.display import counted, one_line, visible
from mincontext_core.experiments.subject import Subject

if TYPE_CHECKING:
    from jinja2 import Environment

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
)
_CARDS = 12
_CARDS_WITHOUT_A_CAUSE = 3


def render_report(reduction: Reduction) -> str:
    """The page holds the whole original context, so it is as private as the trace."""
    result, points = reduction.result, reduction.record.search
    tree = _as_reduced(reduction).tree
    passages = Passages(tree, reduction.record.removed, result)
    left = [unit for unit in result.survivors if unit.excerpts and unit.id in passages.units]
    blamed, supporting = result.causes, [unit for unit, _ in result.pieces("support")]
    left.sort(key=lambda unit: [*blamed, *supporting, unit].index(unit))
    cards = _CARDS if result.status == "reduced" and blamed else _CARDS_WITHOUT_A_CAUSE
    link = result.source.url if result.source else None
    return (
        _environment()
        .get_template("report.html")
        .render(
            policy=CONTENT_SECURITY_POLICY,
            result=result,
            fixing=reduction.fixing,
            title=_title(result),
            link=link if link and link.startswith(("http://", "https://")) else None,
            cards=[
                (unit, shortened(passages.of(passages.units[unit.id]))) for unit in left[:cards]
            ],
            more_cards=max(0, len(left) - cards),
            sections=[each for each in sections(result) if each[0] != PINNED],
            replies=reduction.package.observed,
            good_replies=reduction.package.good_replies,
            recorded=reduction.subject.trace.reply,
            excerpts={each.id: each for unit in result.survivors for each in unit.excerpts},
            verdicts=VERDICTS,
            lanes=lanes(passages),
            plot=Plot(points) if points else None,
            context=[(top, passages.of(top)) for top in tree.entries],
        )
    )


def render_triage(triage: Triage) -> str:
    """Its links to reports and patches are relative to the triage's folder."""
    template = _environment().get_template("triage.html")
    return template.render(policy=CONTENT_SECURITY_POLICY, triage=triage)


def _as_reduced(reduction: Reduction) -> Subject:
    """`explain --api` has another tree than the one that the result's ids are of."""
    subject, result = reduction.subject, reduction.result
    if subject.api == result.api:
        return subject
    return Subject(
        subject.trace, api=result.api, keep=subject.keep, free=subject.free, turns=result.turns
    )


def _title(result: Result) -> str:
    pieces = sum(len(unit.causes) for unit in result.survivors)
    if result.status == "reduced" and not pieces:
        return "The failure comes with the length of the context"
    kept = " but the support" * bool(result.pieces("support"))
    return {
        "reduced": f"The failure comes down to {counted(pieces, 'piece')} of the context",
        "no_cause": "It fails with all context removed" + kept,
        "inconclusive": "Inconclusive: no cause was established",
        "stopped": "Stopped early: this is what is left so far",
    }[result.status]


@cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "one_line": one_line,
        "number": "{:,}".format,
        "percent": "{:.0%}".format,
        "place": "{:.3f}%".format,
        "words": lambda name: name.replace("_", " "),
    }
    return environment


def _shown(value: Any) -> Any:
    """Markup is a subclass of str, and is ours."""
    return visible(value) if type(value) is str else value
