"""What a reviewer sees on the platform: how to say what is wrong, a status, and the answer."""

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.exporter import AnswerKeeper, Platform
from mincontext_core.artifacts.result import FOUND
from mincontext_core.artifacts.trigger import STATUS_KEY, Watcher, load_trigger
from mincontext_core.base import plugins
from mincontext_core.base.errors import MincontextError
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.job import JobRequest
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


def job_line(job_id: str, config: Config) -> str:
    return f"Job: {config.public_url}/jobs/{job_id}" if config.public_url else f"Job: {job_id}"


def is_watched(place: Source) -> bool:
    """Langfuse is not, and shows a message of its own at the click."""
    return isinstance(load_trigger(place.platform), Watcher)


def show_status(lease: Lease, config: Config, label: str, text: str) -> None:
    """Under a name of its own, so that whoever waits for the answer sees only answers."""
    job = lease.job
    if job.request.is_scheduled or not (job.place and is_watched(job.place)):
        return
    lease.update(answered=UNDER_WAY)
    text = f"{text} Reload the page to see the answer.\n{job_line(job.id, config)}"
    try:
        annotate(job.place, label, text, STATUS_KEY)
        if (held := answer_on(job.place)) and held[0] not in FOUND:
            annotate(job.place, "superseded", f"It was asked again. See {STATUS_KEY}.")
    except MincontextError:
        log.warning("Job %s could not show its status on %s.", job.id, job.place.platform)


def annotate(place: Source, label: str, text: str, key: str = RESULT_KEY) -> None:
    platform = plugins.load("exporters", place.platform)()
    if key == RESULT_KEY and isinstance(platform, Platform):
        platform.annotate(place, label, text)
    elif isinstance(platform, AnswerKeeper):
        platform.annotate(place, label, text, key)


def answer_on(place: Source) -> tuple[str, str] | None:
    platform = plugins.load("exporters", place.platform)()
    return platform.answer_on(place) if isinstance(platform, AnswerKeeper) else None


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
