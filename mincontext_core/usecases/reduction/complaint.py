"""A complaint in plain words, as the predicates of a reduction."""

from mincontext_core.artifacts.result import Complaint
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.messages import advice
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.drafting import Case, draft
from mincontext_core.sampling.session import Ledger


def express(
    text: str, subject: Subject, ledger: Ledger
) -> tuple[Predicate | None, Predicate | None, Complaint]:
    """The bad and the good predicate, of which one may be missing, and where they came from."""
    model, reply = ledger.connection.judge_model or subject.model, subject.trace.reply
    if not model and not ledger.connection.cassette:
        raise InputError(advice("The trace does not name a model. Pass {model}."))
    # Without a recorded reply, there is nothing to check a draft against.
    if reply:
        units = subject.tree.units
        tools = [unit.home.name for unit in units if unit.kind == "tool_schema"]
        case = Case(text, subject.question, reply, tools, "\n".join(unit.text for unit in units))
        try:
            bad, good = draft(case, ledger.judge(subject.api, model))
        except EndpointError as error:
            raise EndpointError("No predicate could be drafted. ", error) from None
        if bad or good:
            return bad, good, Complaint(text=text, drafted_by=model)
    return parse_predicate({"judge": text}), None, Complaint(text=text)
