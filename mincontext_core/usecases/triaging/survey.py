"""From what was given to the cases of a triage. No model is called."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Never

from mincontext_core.artifacts.triage import ListedTrace, Unexplained
from mincontext_core.base import plugins
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.messages import Message, advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import parse_predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.pool import run_jobs
from mincontext_core.sampling.provider import endpoint_of
from mincontext_core.trace.last_message import with_last_message
from mincontext_core.trace.listing import calls_in, find_calls
from mincontext_core.trace.loss import supply
from mincontext_core.trace.query import Query
from mincontext_core.trace.trace import Call, Run, Trace
from mincontext_core.usecases.feedback import NoPredicateError, failure_of
from mincontext_core.usecases.interface import QUIET
from mincontext_core.usecases.load import Runs, load
from mincontext_core.usecases.pricing import Pricing
from mincontext_core.usecases.reduction.steps import first_failing
from mincontext_core.usecases.requests import LoadRequest, TriageRequest
from mincontext_core.usecases.triaging.cases import Pending, TriageCase

_FETCHED_AT_ONCE = 4
_SUPPLIED = ("tools", "params", "last_message", "allow_incomplete")


class Survey:
    def __init__(self, request: TriageRequest, connection: Connection) -> None:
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
        self.models: set[str] = set()
        self._found: dict[int, TriageCase | Unexplained] = {}
        calls = list(enumerate(list_traces(request)))
        run_jobs(calls, self._read, _FETCHED_AT_ONCE)
        found = [self._found[number] for number, _ in calls]
        self.cases = [each for each in found if isinstance(each, TriageCase)]
        self.unusable = [each for each in found if isinstance(each, Unexplained)]

    @property
    def first_trace(self) -> Trace:
        case = self.cases[0]
        given = {name: case.fields[name] for name in ("step", *_SUPPLIED) if name in case.fields}
        return load(LoadRequest(trace=case.load(), **given))

    def _read(self, numbered: tuple[int, Call], stopping: threading.Event) -> list[Never]:
        (number, call), to = numbered, self._connection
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
            self._found[number] = Unexplained(
                **dict(entry), outcome="not_reproduced", reason=Message(error)
            )
        except NoPredicateError as error:
            remedy = advice(" Comment on the trace, or pass {predicate} or {good} for all.")
            reason = Message(error, remedy)
            self._found[number] = Unexplained(**dict(entry), outcome="no_predicate", reason=reason)
        except (InputError, EndpointError) as error:
            outcome: Any = "damaged" if isinstance(error, InputError) else "error"
            self._found[number] = Unexplained(**dict(entry), outcome=outcome, reason=Message(error))
        else:
            said = {name: str(value) for name, value in failure.items()}
            if "complaint" not in said:  # A person's words are not for a shared file.
                entry.failure = said.get("predicate") or f"not({said['good']})"
            asked = digest([subject.tree.request, said, subject.api])[:32]
            entry.fingerprint = f"{asked}@{digest(endpoint_of(subject.api, to))[:8]}"
            # A platform's run would be fetched again, so it is kept.
            is_remote = trace.source and trace.source.platform in plugins.names("exporters")
            case = TriageCase(
                entry, partial(_as_it_is, found) if is_remote else call.run, failure | fields
            )
            self._found[number] = case
            self.pending.add(case, number, (unit.text for unit in subject.tree.entries))
            self.models.add(subject.model)
            if full := subject.candidate():
                bare = subject.candidate(subject.tree.roots) or full
                pricing = Pricing(subject, failure.get("predicate"), to)
                self.pricings.append((pricing, bare.tokens))
        return []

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


def _as_it_is(run: Run) -> Run:
    return run
