"""A complaint in plain words, as the predicates of a reduction."""

from mincontext_core.artifacts.result import Complaint
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Ask, parse_predicate
from mincontext_core.predicates.drafting import Case, Draft, draft
from mincontext_core.sampling.session import Ledger
from mincontext_core.trace.trace import Run
from mincontext_core.usecases.reduction.steps import recorded_replies


def express(text: str, run: Run, ledger: Ledger) -> tuple[Draft, Complaint]:
    """The bad and the good predicate, of which one may be missing, and where they came from."""
    subject = _last_subject(run, ledger)
    model = ledger.connection.judge_model or subject.model
    if not model and not ledger.connection.cassette:
        raise InputError(advice("The trace does not name a model. Pass {model}."))
    replies = {n: reply for n, reply in recorded_replies(run) if not run.calls[n - 1].is_inferred}
    # Without a recorded reply, there is nothing to check a draft against.
    if replies:
        units = subject.tree.units
        tools = [unit.home.name for unit in units if unit.kind == "tool_schema"]
        tools += [call.name for reply in replies.values() for call in reply.tool_calls]
        context = "\n".join(unit.text for unit in units)
        case = Case(text, subject.question, replies, list(dict.fromkeys(tools)), context)
        try:
            drafted = draft(case, ledger.judge(subject.api, model))
        except EndpointError as error:
            raise EndpointError("No predicate could be drafted. ", error) from None
        if drafted.bad or drafted.good:
            return drafted, Complaint(text=text, drafted_by=model)
    return Draft(parse_predicate({"judge": text}), None, None), Complaint(text=text)


def judge_of(ledger: Ledger, model: str | None, run: Run) -> Ask:
    """The judge that reads the run's recorded replies. `model` is the predicate's own, if any."""
    subject = _last_subject(run, ledger)
    return ledger.judge(subject.api, ledger.connection.judge_model or model or subject.model)


def _last_subject(run: Run, ledger: Ledger) -> Subject:
    return Subject(
        run.step(run.meant[-1]), api=ledger.connection.api, model=ledger.connection.model
    )
