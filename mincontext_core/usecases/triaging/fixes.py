"""A fix for each cause: proved on its first trace, then screened on some of the others."""

import os
from contextlib import suppress
from pathlib import Path

from mincontext_core.artifacts.fixing import FIX_VERDICTS, Attempt
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sharing import without_credentials
from mincontext_core.artifacts.triage import Cause, CauseFix, PatchCheck
from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.listing import calls_in, find_calls
from mincontext_core.trace.query import FeedbackCondition, Query
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.fix import fix
from mincontext_core.usecases.fixing.proving import Proving
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.requests import FixRequest, TriageRequest
from mincontext_core.usecases.triaging.cases import OTHER_CAUSES, TriageCase
from mincontext_core.usecases.triaging.folder import TriageFolder
from mincontext_core.usecases.triaging.survey import Survey

_OTHERS_TRIED = 5
_GOOD_FETCHED, _GOOD_PROTECTED = 30, 5


class Fixer:
    def __init__(self, request: TriageRequest, survey: Survey, listener: Listener) -> None:
        """It finds the traces to protect, so that a fault there shows before anything is spent."""
        self._request, self._listener = request, listener
        self._survey = survey
        self._given = [survey.load(call) for ref in request.protect for call in calls_in(ref)]
        self._liked = self._with_good_feedback(survey)
        if not (self._given or self._liked):
            remedy = advice(" Name some with {protect}, or on a platform with {good_feedback}.")
            listener.warn(Message("No working trace is known, to test for side effects.", remedy))

    def _with_good_feedback(self, survey: Survey) -> list[Trace]:
        request, liked = self._request, []
        bad = request.feedback
        wanted = request.good_feedback or (bad and FeedbackCondition.parse(bad).opposite())
        if not (request.platform and wanted):
            return []
        query = Query(request.project, feedback=wanted, tag=request.tag, limit=_GOOD_FETCHED)
        failing = {entry.source.trace_id for entry in survey.entries if entry.source}
        for call in find_calls(request.platform, query):
            with suppress(InputError):
                if call.trace_id not in failing:
                    liked.append(survey.load(call))
        return liked

    def is_due(self, cause: Cause) -> bool:
        """A fix is sought once, and again when it can first be tested for side effects."""
        if not cause.fix:
            return True
        is_untested = bool(cause.fix.patch) and cause.fix.protected is None
        return is_untested and bool(self._given or self._liked)

    def fix(self, cause: Cause, folder: TriageFolder, session: Session) -> CauseFix | None:
        """Raises what ends sampling."""
        # Most patches change only the traces that hold the cause's text.
        lead = folder.known[cause.package].marks[0]
        liked = sorted(self._liked, key=lambda trace: not lead.find(Subject(trace).tree))
        file = f"patches/{Path(cause.package).name}.json"
        request = FixRequest(
            package=folder.path / cause.package,
            results=folder.results,
            protect=(*self._given, *liked[:_GOOD_PROTECTED]),
            output=folder.path / file,
            allow_script=self._survey.runs_code,
        )
        try:
            fixed = fix(request, session, self._listener)
        except NotReproducedError as error:
            return CauseFix(headline=Message(error))
        except InputError as error:
            self._listener.warn(Message(f"{cause.package} got no fix. ", error))
            return None
        if fixed.stopped_by:
            raise fixed.stopped_by
        fixing, result = fixed.fixing, fixed.reduction.result
        if not (winner := fixing.winner):
            return CauseFix(headline=f"{fixing.headline()} {fixing.next_step}", model=fixing.model)
        headline = fixing.headline()
        return CauseFix(
            headline=f"{headline} {OTHER_CAUSES}" if cause.is_further else headline,
            model=fixing.model,
            patch=os.path.relpath(fixed.patch_file or file, folder.path),
            # It is masked first, since a credential that is cut short is not recognised.
            change=str(Patch.of(without_credentials(winner.patch.as_json()))),
            protected=len(fixing.protected) if request.protect else None,
            others=[_check(winner.patch, case, result, session) for case in self._others(cause)],
        )

    def _others(self, cause: Cause) -> list[TriageCase]:
        """Spread over the group. One that has a second cause would fail with any patch."""
        members = [m for m in cause.traces[1:] if not (m.persists or m.others or m.earlier)]
        spread = members[:: max(1, len(members) // _OTHERS_TRIED)][:_OTHERS_TRIED]
        return list(filter(None, map(self._survey.case_of, spread)))


def _check(patch: Patch, case: TriageCase, result: Result, session: Session) -> PatchCheck:
    ledger, attempt = Ledger(session, proof=True), Attempt(patch=patch, author="mincontext")
    experiment = case.experiment(ledger)
    proving = Proving(experiment.subject, result, experiment.predicate, ledger)
    if proving.admit(attempt):
        proving.screen([attempt])
    passed = attempt.verdict == "promising"
    detail = None if passed else attempt.detail or FIX_VERDICTS[attempt.verdict]
    return PatchCheck(ref=case.entry.ref, passed=passed, rate=attempt.rate, detail=detail)
