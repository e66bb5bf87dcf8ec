"""Whether the package's own test can be passed, once `fix` is told what a good reply is.

A patch that passed on the original does not show that, since the reproducer may lack what the good
reply needs. The evidence is that of a reduction: good replies to the passing side.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field

from mincontext_core.artifacts.contents import json_lines, later_results
from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.sharing import without_credentials
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.records import Json
from mincontext_core.experiments.replays import Replays
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.session import Ledger
from mincontext_core.search.comparisons import ALPHA, MOSTLY
from mincontext_core.search.found import STOPS
from mincontext_core.search.rates import GoodRate
from mincontext_core.search.samples import Counts, Samples
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Trace

_SAMPLES = 8
"""The fewest that show good replies to come mostly, if one of them is not good."""


@dataclass(frozen=True)
class Amendment:
    """What changes in a package."""

    fields: dict[str, object] = field(default_factory=dict)
    """Of its result."""
    files: dict[str, bytes] = field(default_factory=dict)


def passing_replies(reduction: Reduction, predicate: Predicate, ledger: Ledger) -> list[Reply]:
    """Those of its fresh samples that are not bad. If sampling stops, the fix still stands."""
    if not (side := _passing_side(reduction)):
        return []
    replays = Replays(side, predicate, ledger)
    series = Samples(replays).series(side.full, fresh=True)
    with suppress(*STOPS):
        series.samples.draw({series: _SAMPLES})
    trials = replays.trials(series)
    return [t.reply.model_copy(update={"usage": None}) for t in trials if t.outcome is False]


def with_good_reply(
    reduction: Reduction, predicate: Predicate, replies: list[Reply], ledger: Ledger
) -> Amendment:
    """`replies` are those of `passing_replies`. What an earlier good reply showed is void."""
    result, good, side = reduction.result, predicate.good, _passing_side(reduction)
    assert good, "the user has given it"
    verdicts = are_good(good, replies, side, side.trace.request, ledger) if side else []
    good_replies = [reply for reply, is_good in zip(replies, verdicts, strict=True) if is_good]
    evidence = MOSTLY.evidence(Counts(len(good_replies), _SAMPLES))
    fields: dict[str, object] = {"good": str(good), "good_is_learned": False}
    if result.fair is not None:
        fields["fair"] = evidence >= -math.log(ALPHA)
    if result.confirmation:
        fields["confirmation"] = result.confirmation.model_copy(update={"good": None})
    if result.passing:
        outcomes = [*verdicts, *[False] * (_SAMPLES - len(replies))]
        rate = GoodRate.of(outcomes, repeats=not (result.rate and result.rate.interval))
        fields["passing"] = result.passing.model_copy(update={"good": rate if replies else None})
    shared = (
        each for each in good_replies if without_credentials(each.as_json()) == each.as_json()
    )
    files = {
        "predicate.json": to_file_bytes(predicate.file().as_json()),
        "good.jsonl": json_lines(shared),
    }
    return Amendment(fields, files)


def are_good(
    good: Predicate, replies: list[Reply], subject: Subject, request: Json, ledger: Ledger
) -> list[bool | None]:
    """Of stored replies that the subject's model gave to `request`."""
    judge = ledger.judge_model(good) or subject.model
    ask = ledger.judge(subject.api, judge) if good.asks_model else None
    replay = ledger.replayer(subject.model)
    return [good.holds(reply, ask, request, replay) for reply in replies]


def _passing_side(reduction: Reduction) -> Subject | None:
    package, subject = reduction.package, reduction.subject
    if "passing.json" not in package.files:
        return None
    fields = {
        "api": package.result.api,
        "request": package.document("passing.json"),
        "later_results": later_results(package, of_passing_side=True),
    }
    trace = Trace.model_validate(fields)
    return Subject(trace, api=subject.api, model=subject.model, turns=subject.turns)
