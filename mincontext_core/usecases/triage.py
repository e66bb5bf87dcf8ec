"""From many failing traces to the few causes behind them."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from mincontext_core.artifacts.sharing import CredentialsError
from mincontext_core.artifacts.triage import Triage
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import Message
from mincontext_core.base.records import Record
from mincontext_core.base.writing import locked
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.prices import price_of
from mincontext_core.sampling.session import Session
from mincontext_core.search.found import STOPS, stop_reason
from mincontext_core.trace.reply import Usage
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.quote import Range
from mincontext_core.usecases.requests import TriageRequest
from mincontext_core.usecases.triaging.fixes import Fixer
from mincontext_core.usecases.triaging.folder import TriageFolder, identity
from mincontext_core.usecases.triaging.grouping import Grouping
from mincontext_core.usecases.triaging.publishing import Publisher
from mincontext_core.usecases.triaging.survey import Survey

# Calls and full-size prompts, as benchmarks/ measures them. Expected, low and high.
_TRIED = ((9, 3.2), (6, 2), (20, 8))
_REDUCED = ((100, 15), (65, 10), (220, 40))
_SHARE_REDUCED = (0.05, 0, 0.3)
_FIRST_CAUSES = (4, 1, 8)
_FIXED = (90, 60, 300)
"""Full-size prompts for the fix of one cause."""
_REPLY_TOKENS = 200


@dataclass(frozen=True)
class Triaged:
    triage: Triage
    folder: TriageFolder
    stopped_by: BaseException | None
    withheld: list[str]
    """The packages that were not exported, because they hold credentials."""


class TriageQuote(Record):
    """The output of `triage --dry-run`. All of it is estimated."""

    format: Literal["mincontext.triage-quote"] = "mincontext.triage-quote"
    version: Literal[1] = 1
    traces: int
    """Those that are still to be paid for."""
    settled: int
    unusable: int
    calls: Range
    prompt_tokens: Range
    usd: Range | None = None


def triage(request: TriageRequest, session: Session, listener: Listener = QUIET) -> Triaged:
    """A budget, an outage or Ctrl-C ends it with what it has. The same request goes on."""
    waiting = f"Another triage is at work in {request.out}. Waiting for it to end."
    with locked(request.out, lambda: listener.remark(waiting)):
        return _triage(request, session, listener)


def _triage(request: TriageRequest, session: Session, listener: Listener) -> Triaged:
    folder, survey = _opened(request, session.connection)
    for unusable in survey.unusable:
        folder.leave(unusable)
    fixer = Fixer(request, survey, listener) if request.fix else None
    publisher = Publisher(request, survey, listener) if request.export and survey.cases else None
    grouping = Grouping(folder, survey.pending, session, request.settings, listener)
    stopped_by, withheld = None, {}
    try:
        grouping.write()  # From here on, the folder is known to be a triage.
        grouping.run()
        for cause in folder.current():
            if fixer and fixer.is_due(cause):
                cause.fix = fixer.fix(cause, folder, session)
                grouping.write()
            if publisher:
                try:
                    publisher.publish(cause, folder, session)
                except CredentialsError as error:
                    withheld[cause.package] = error
    except STOPS as stop:
        stopped_by = stop
    finally:
        found = grouping.write(stop_reason(stopped_by) if stopped_by else None)
        folder.write_page(found)
    for name, problem in withheld.items():
        listener.warn(Message(folder.path / name, " was not exported. ", problem))
    return Triaged(found, folder, stopped_by, list(withheld))


def quote_triage(request: TriageRequest, connection: Connection) -> TriageQuote:
    folder, survey = _opened(request, connection)
    traces, size = len(survey.pending), fmean([full for full, _ in survey.tokens] or [0])
    bare = fmean([question for _, question in survey.tokens] or [0])
    calls, tokens = [], []
    for tried, reduced, share, first, fixed in zip(
        _TRIED, _REDUCED, _SHARE_REDUCED, _FIRST_CAUSES, _FIXED, strict=True
    ):
        reductions = min(traces, max(0, first - len(folder.causes)) + share * traces)
        fixing = request.fix * fixed * (reductions + sum(not c.fix for c in folder.current()))
        cost = [
            (traces - reductions) * a + reductions * b + fixing
            for a, b in zip(tried, reduced, strict=True)
        ]
        calls.append(round(cost[0]))
        # Every call costs at least the bare question.
        tokens.append(round(calls[-1] * bare + cost[1] * (size - bare)))
    models = set(survey.models)
    price, usd = price_of(models.pop(), connection.price) if len(models) == 1 else None, None
    if price:
        each = [
            Usage(prompt_tokens=t // (n or 1), completion_tokens=_REPLY_TOKENS)
            for n, t in zip(calls, tokens, strict=True)
        ]
        usd = Range.of([round(n * price(usage), 6) for n, usage in zip(calls, each, strict=True)])
    return TriageQuote(
        traces=traces,
        settled=len(survey.cases) - traces,
        unusable=len(survey.unusable),
        calls=Range.of(calls),
        prompt_tokens=Range.of(tokens),
        usd=usd,
    )


def _opened(request: TriageRequest, connection: Connection) -> tuple[TriageFolder, Survey]:
    folder, survey = TriageFolder(request.out), Survey(request, connection)
    if not survey.cases and (folder.causes or len(survey.unusable) == 1):
        # A mistyped path or an outage must not mark every known cause as gone.
        unusable = survey.unusable[0]
        kind = EndpointError if unusable.outcome == "error" else InputError
        raise kind("No trace can be used, so there is nothing to triage. ", unusable.reason)
    folder.models = survey.models
    first: dict[tuple[str, str | None], object] = {}
    for case in survey.cases:
        # Two exports can overlap.
        is_copy = first.setdefault((identity(case.entry), case.entry.fingerprint), case) is not case
        if is_copy or folder.has_outcome(case.entry, retry=not connection.cache):
            survey.pending.remove(case)
    return folder, survey
