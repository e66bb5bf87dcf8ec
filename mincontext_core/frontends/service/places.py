"""What a reviewer sees on the platform: how to say what is wrong, a status, and the answer."""

from mincontext_core.artifacts.exporter import AnswerKeeper, Platform
from mincontext_core.artifacts.result import FOUND
from mincontext_core.artifacts.trigger import STATUS_KEY, Watcher, load_trigger
from mincontext_core.base import plugins
from mincontext_core.base.errors import MincontextError
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.job import JobOutcome, JobRequest
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.frontends.service.logs import log
from mincontext_core.predicates import Predicate
from mincontext_core.trace.trace import Source, Trace
from mincontext_core.usecases.feedback import (
    Failure,
    NoPredicateError,
    failure_of,
    untrusted_predicate,
)

UNDER_WAY = "status"
"""In place of the fingerprint of a job's answer, once its status has been shown."""
_LATER = "\n\nA later request ended as "


def job_line(job_id: str, config: Config) -> str:
    return f"Job: {config.public_url}/jobs/{job_id}" if config.public_url else f"Job: {job_id}"


def is_watched(place: Source) -> bool:
    """Langfuse is not, and shows a message of its own at the click."""
    return isinstance(load_trigger(place.platform), Watcher)


def show_status(lease: Lease, config: Config, label: str, text: str) -> None:
    """Under a name of its own, so that whoever waits for the answer sees only answers."""
    place = lease.job.request.clicked
    if place and is_watched(place):
        lease.update(answered=UNDER_WAY)
        try:
            set_status(place, label, f"{text}\n{job_line(lease.job.id, config)}")
        except MincontextError:
            log.warning("Job %s could not show its status on %s.", lease.job.id, place.platform)


def set_status(place: Source, label: str, text: str) -> None:
    platform = plugins.load("exporters", place.platform)()
    if isinstance(platform, AnswerKeeper):
        platform.annotate(place, label, text, STATUS_KEY)


def answer(place: Source, outcome: JobOutcome, text: str) -> None:
    """A request that failed is told of below a finding that is already there."""
    platform, label = plugins.load("exporters", place.platform)(), str(outcome)
    if outcome not in FOUND and isinstance(platform, AnswerKeeper):
        held = platform.answer_on(place)
        if held and held[0] in FOUND:
            label, text = held[0], f"{held[1].partition(_LATER)[0]}{_LATER}{outcome}. {text}"
    if isinstance(platform, Platform):
        platform.annotate(place, label, text)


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
