"""What the failure of a job is, and how its reviewer can say so."""

from mincontext_core.artifacts.trigger import load_trigger
from mincontext_core.frontends.service.job import JobRequest
from mincontext_core.predicates import Predicate
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.feedback import (
    Failure,
    NoPredicateError,
    failure_of,
    untrusted_predicate,
)


def choose_failure(request: JobRequest, trace: Trace, configured: Predicate | None) -> Failure:
    if request.says_failure:
        given = None if request.predicate is None else untrusted_predicate(request.predicate)
        return Failure("the request", given, request.complaint)
    try:
        return failure_of(trace, configured, request.comment)
    except NoPredicateError as error:
        raise NoPredicateError(error, f" {what_to_write(request)}") from None


def what_to_write(request: JobRequest) -> str:
    how = "Write it on the job's page, and ask again."
    if request.clicked:
        how = load_trigger(request.clicked.platform).how_to_say
    elif request.via == "api":
        how = "Send it as the request's `predicate` or `complaint`, or write it on the job's page."
    return f"{how} Plain words will do, such as: it should have said 60 days."
