"""From what was given to the cases of a triage. No model is called."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mincontext_core.apis import APIS
from mincontext_core.artifacts.triage import ListedTrace, Unexplained, Unplaced
from mincontext_core.base import plugins
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.pool import run_each
from mincontext_core.sampling.provider import endpoint_of
from mincontext_core.trace.last_message import with_last_message
from mincontext_core.trace.listing import calls_in, find_calls
from mincontext_core.trace.query import Query
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Call, Trace
from mincontext_core.usecases.feedback import NoPredicateError, failure_of
from mincontext_core.usecases.interface import QUIET
from mincontext_core.usecases.load import Runs
from mincontext_core.usecases.pricing import Pricing
from mincontext_core.usecases.reduction.steps import first_failing
from mincontext_core.usecases.requests import LoadRequest, TriageRequest
from mincontext_core.usecases.triaging.cases import Pending, TriageCase
from mincontext_core.usecases.triaging.folder import identity

_FETCHED_AT_ONCE = 4
_SUPPLIED = ("tools", "params", "last_message", "allow_incomplete")


class Survey:
    def __init__(
        self,
        request: TriageRequest,
        connection: Connection,
        settled: Sequence[ListedTrace] = (),
        most_fetched: int | None = None,
    ) -> None:
        """Of a platform, it fetches no trace that was `settled` with the same options."""
        if (request.protect or request.good_feedback) and not request.fix:
            raise InputError(advice("{protect} and {good_feedback} are for {fix}."))
        self._request, self._connection = request, connection
        self._common = {
            name: parse_predicate(spec, allow_script=True)
            for name, spec in (("predicate", request.predicate), ("good", request.good))
            if spec is not None
        }
        self.runs_code = any(each.runs_code for each in self._common.values())
        """Only then may a package in the folder run a script."""
        self.pending = Pending()
        self.pricings: list[tuple[Pricing, int]] = []
        """Of each case, with the estimated tokens of its bare question."""
        self._options = self._digest_of_options()
        self._found: dict[int, TriageCase | Unexplained] = {}
        self.calls = {call.id: call for call in list_traces(request)}
        known = {each.ref: each for each in settled if each.options == self._options}
        self.settled = [known[ref] for ref in self.calls if request.platform and ref in known]
        """As an earlier run listed them. They are fetched only when `case_of` asks for one."""
        if request.fix and len(self.settled) == len(self.calls):
            del self.settled[0]  # A fix is priced by the size of a trace.
        skipped = {entry.ref for entry in self.settled}
        wanted = list(enumerate(call for call in self.calls.values() if call.id not in skipped))
        read = wanted[:most_fetched] if request.platform else wanted
        self.unread = len(wanted) - len(read)
        run_each(read, self._note, _FETCHED_AT_ONCE)
        found = [self._found[number] for number, _ in read]
        self.cases = [each for each in found if isinstance(each, TriageCase)]
        self.unusable = [each for each in found if isinstance(each, Unexplained)]

    @property
    def entries(self) -> list[ListedTrace]:
        """Of the traces that can be used."""
        return [*(case.entry for case in self.cases), *self.settled]

    def case_of(self, entry: ListedTrace) -> TriageCase | None:
        """None if this run does not have that trace, or can no longer read it."""
        for case in self.cases:
            if identity(case.entry) == identity(entry):
                return case
        found = self._read(self.calls[entry.ref]) if entry.ref in self.calls else None
        return found[0] if isinstance(found, tuple) else None

    def _digest_of_options(self) -> str:
        to, endpoints = self._connection, []
        for api in APIS:
            with suppress(InputError):  # Only the API that a trace uses has to be set up.
                endpoints.append(endpoint_of(api, to))
        supplied = {name: getattr(self._request, name) for name in _SUPPLIED}
        said = {name: each.file().test for name, each in self._common.items()}
        return digest([supplied, said, to.api, to.model, endpoints])[:16]

    def _note(self, numbered: tuple[int, Call]) -> None:
        number, call = numbered
        found = self._read(call)
        if isinstance(found, Unexplained):
            self._found[number] = found
            return
        case, subject = found
        self._found[number] = case
        self.pending.add(case, number, (unit.text for unit in subject.tree.entries))
        bare = subject.candidate(subject.tree.roots) or subject.full
        pricing = Pricing(subject, case.fields.get("predicate"), self._connection)
        self.pricings.append((pricing, bare.tokens))

    def _read(self, call: Call) -> tuple[TriageCase, Subject] | Unexplained:
        to = self._connection
        entry = ListedTrace(ref=call.id)
        fields = {name: getattr(self._request, name) for name in (*_SUPPLIED, "settings")}
        try:
            found = call.run()
            runs = Runs(LoadRequest(trace=found, **{name: fields[name] for name in _SUPPLIED}))
            run, step = runs.last()
            with suppress(InputError):  # An earlier step may be whole, and show the failure.
                entry.source = run.step(step).source
            failure = self._common or self._own(run.step(step))
            if "predicate" in failure and not failure["predicate"].asks_model:
                run, step = first_failing(runs, failure["predicate"], QUIET)
                fields["step"] = step
            trace = run.step(step)
            entry.source = trace.source
            subject = Subject(trace, api=to.api, model=to.model, depth=self._request.settings.depth)
            entry.question = one_line(masked(subject.question), 200)
        except NotReproducedError as error:
            return Unexplained(**dict(entry), outcome="not_reproduced", reason=Message(error))
        except NoPredicateError as error:
            remedy = advice(" Comment on the trace, or pass {predicate} or {good} for all.")
            return Unexplained(**dict(entry), outcome="no_predicate", reason=Message(error, remedy))
        except (InputError, EndpointError) as error:
            outcome: Unplaced = "damaged" if isinstance(error, InputError) else "error"
            return Unexplained(**dict(entry), outcome=outcome, reason=Message(error))
        said = {name: str(value) for name, value in failure.items()}
        if "complaint" not in said:  # A person's words are not for a shared file.
            entry.failure = said.get("predicate") or f"not({said['good']})"
        asked = digest([subject.tree.request, said, subject.api])[:32]
        entry.fingerprint = f"{asked}@{digest(endpoint_of(subject.api, to))[:8]}"
        entry.model, entry.options = subject.model, self._options
        # A platform's run would be fetched again, so it is kept.
        is_remote = trace.source and trace.source.platform in plugins.names("exporters")
        load_run = (lambda: found) if is_remote else call.run
        return TriageCase(entry, load_run, failure | fields), subject

    def load(self, call: Call) -> Trace:
        trace = with_last_message(call.load(), self._request.last_message)
        return supply(trace, self._request.tools, self._request.params)

    @staticmethod
    def _own(trace: Trace) -> dict[str, Any]:
        failure = failure_of(trace)
        if failure.predicate:
            return {"predicate": failure.predicate}
        return {"complaint": failure.complaint}


def list_traces(request: TriageRequest) -> Sequence[Call]:
    names = (name for name in Query.__dataclass_fields__ if name != "wants_feedback")
    conditions = {name: getattr(request, name) for name in names}
    if request.platform:
        is_said = request.predicate is not None or request.good is not None
        calls = find_calls(request.platform, Query(**conditions, wants_feedback=not is_said))
    elif given := [name for name, value in conditions.items() if value and name != "limit"]:
        raise InputError(
            f"The conditions ({', '.join(given)}) are for searching a platform. Name one, such as "
            "phoenix, in place of the files."
        )
    else:
        listed = {call.id: call for ref in request.refs for call in calls_in(ref)}
        calls = list(listed.values())[: request.limit]
    if not calls:
        raise InputError("No trace was found, so there is nothing to triage.")
    return calls
