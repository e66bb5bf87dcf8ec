"""A job: what was asked, and how far it has come."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model

from mincontext_core.artifacts.result import FOUND, Result
from mincontext_core.artifacts.triage import Membership
from mincontext_core.artifacts.trigger import Click
from mincontext_core.base.display import visible
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Json, Record
from mincontext_core.sampling.cost import Cost
from mincontext_core.search import membership
from mincontext_core.trace.trace import Source
from mincontext_core.usecases.interface import Progress
from mincontext_core.usecases.options import Offered, offered
from mincontext_core.usecases.requests import ReduceRequest

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
JobOutcome = Literal[
    "reduced",
    "no_cause",
    "inconclusive",
    "not_reproduced",
    "over_budget",
    "needs_predicate",
    "not_exported",
    "unavailable",
    "error",
    "cancelled",
    "fixed",
    "unconfirmed",
    "no_fix",
]
ACTIVE: tuple[JobStatus, ...] = ("queued", "running")
WAITING: tuple[JobOutcome, ...] = ("needs_predicate", "not_reproduced")
"""The outcomes after which a new comment starts the same job again."""
_VERDICTS: tuple[JobOutcome, ...] = ("not_reproduced", "inconclusive")
DONE: tuple[JobOutcome, ...] = (*FOUND, "fixed", "unconfirmed", "no_fix")
SCHEDULED = "triage"
"""The `via` of a job that a project's schedule started."""
FileName = Literal["trace", "step", "package", "record", "report", "fixing"]


OPTIONS = {each.name: each for each in offered(ReduceRequest, "form")}
"""What a job may be told of its reduction."""


def _stored(each: Offered) -> tuple[Any, Any]:
    """As JSON. It can never be a file's name or a function."""
    kind: Any = list[Json] if each.kind == "tools" else each.value_type
    kind = list[kind] if each.is_many else Annotated[kind, None, *each.limits]
    return kind | None, Field(default=None, description=each.help)


if TYPE_CHECKING:

    class _Options(Record):
        def __getattr__(self, name: str) -> Any: ...

else:
    _Options = create_model(
        "_Options", __base__=Record, **{name: _stored(each) for name, each in OPTIONS.items()}
    )


class Asked(_Options):
    """What a request may say about the failure and its search."""

    in_full: bool | None = None
    """Reduce it, even if a known cause of its project would explain it."""

    @property
    def search_options(self) -> Json:
        """The options that were given, except those that state the failure or repair the trace."""
        others = {"predicate", "complaint", "good", "tools", "params", "last_message"}
        return {name: value for name in OPTIONS.keys() - others if (value := getattr(self, name))}

    @property
    def wants_own_search(self) -> bool:
        return bool(self.in_full or self.search_options)

    @property
    def says_failure(self) -> bool:
        return (self.predicate, self.good) != (None, None) or bool((self.complaint or "").strip())


class JobRequest(Asked):
    """It has a `ref` or a `clicked` place, or else the trace came with it."""

    via: str
    """A trigger's name, `api`, `page` or `triage`."""
    ref: str | None = None
    project: str | None = None
    """Where to look up a `ref` that is an id."""
    clicked: Source | None = None
    comment: str | None = None
    polled: bool = False
    """A poll found the click, so the reviewer may still have been typing."""
    fix_of: str | None = None
    """The job for whose finding this one looks for a fix."""
    protect: list[str] | None = None
    """Links to traces that the fix must not spoil."""
    patch: Json | None = None
    """The user's own, to be tested in place of a search for a fix."""
    again_of: str | None = None
    """The job with a finding on whose page this one was asked for."""
    file_name: str | None = None

    @property
    def is_scheduled(self) -> bool:
        return self.via == SCHEDULED

    @property
    def brought_trace(self) -> bool:
        return not (self.ref or self.clicked)


@dataclass(frozen=True)
class Submission:
    request: JobRequest
    trace: bytes | None = None
    question: str | None = None
    target: str | None = None
    """What the request's `ref` names, in one spelling for all links to it."""
    fresh: bool = False
    """It shares no replies with earlier jobs."""
    mark: str | None = None
    revision: str | None = None
    is_answered: bool = False
    """These three are as in a Click."""
    redelivered: bool = False
    """The platform sent it, so if its mark is known, something on the trace has changed."""

    @classmethod
    def of(cls, click: Click, redelivered: bool = False) -> Self:
        via, place = click.place.platform, click.place
        return cls(
            JobRequest(via=via, clicked=place, comment=click.comment, polled=not redelivered),
            mark=click.mark and digest([via, click.mark]),
            revision=click.revision and digest([via, click.mark, click.revision]),
            is_answered=click.is_answered,
            redelivered=redelivered,
        )

    @cached_property
    def key(self) -> str:
        """Equal for requests that one running job can serve."""
        asked = self.request.model_dump(exclude={"via", "polled", "again_of", "file_name"})
        asked["ref"] = self.target or self.request.ref
        return digest([asked, self.trace and self.trace.decode()])

    @cached_property
    def place(self) -> str | None:
        clicked = self.request.clicked
        return digest([clicked.platform, clicked.call_id or clicked.trace_id]) if clicked else None


class Job(Record):
    """What GET /api/jobs/ID returns."""

    format: Literal["mincontext.job"] = "mincontext.job"
    version: Literal[1] = 1
    id: str
    status: JobStatus
    outcome: JobOutcome | None
    message: str | None
    """The finding, or what went wrong and what to do."""
    warnings: list[str]
    request: JobRequest
    source: Source | None
    """The model call, once it has been fetched."""
    project: str | None
    question: str | None
    reply: str | None
    """The call's question, and the start of its recorded reply."""
    predicate: str | None
    """The failure test that was chosen, and where it came from."""
    progress: Progress | None
    cost: Cost
    """What all attempts paid for. Only the result counts replies from the cache."""
    result: Result | None
    """The package's result.json. A job that ended early has the best result so far."""
    cause: str | None
    """The job that first found its cause in this project, which may be this one."""
    is_added: bool | None
    """It was added to that job's cause, and shares its item. Unless it was reduced in full, the
    result, the package and the report are that job's too."""
    evidence: Membership | None
    """What shows that the cause is behind this job's trace."""
    item_url: str | None
    created_at: datetime
    finished_at: datetime | None
    retry_at: datetime | None
    """After an outage or the day's cap, when the job starts again by itself."""

    resumes_at: float | None = Field(exclude=True)
    scope: str | None = Field(exclude=True)
    call: str | None = Field(exclude=True)
    tried: dict[str, membership.Finding] | None = Field(exclude=True)
    attempt: int = Field(exclude=True)
    joined: str | None = Field(exclude=True)
    answered: str | None = Field(exclude=True)
    counted_calls: int = Field(exclude=True)
    counted_usd: float = Field(exclude=True)

    @classmethod
    def of(cls, row: Any) -> Self:
        cost = Cost(
            calls=row.calls,
            failed_calls=row.failed_calls,
            prompt_tokens=row.prompt_tokens,
            completion_tokens=row.completion_tokens,
            tokens_estimated=bool(row.estimated),
            usd=None if row.unpriced else row.usd,
        )
        derived = {
            "cost": cost,
            "warnings": row.warnings or [],
            "created_at": _time(row.created_at),
            "finished_at": _time(row.finished_at),
            "retry_at": _time(row.resumes_at) if row.status == "failed" else None,
        }
        return cls.model_validate(row._asdict() | derived)

    def document(self) -> Json:
        """Every field is present, and `result` is exactly the package's result.json."""
        return dict.fromkeys(self.model_dump()) | self.as_json()

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def is_postponed(self) -> bool:
        """It waits for the comment of its click."""
        return self.status == "queued" and bool(self.resumes_at)

    @property
    def place(self) -> Source | None:
        """Where its reviewer looks."""
        return self.request.clicked or self.source

    @property
    def can_cancel(self) -> bool:
        return (self.is_active and not self.outcome) or bool(self.retry_at)

    @property
    def can_retry(self) -> bool:
        """Whether going on as it was can end in another way."""
        is_decided = self.outcome in WAITING or self.outcome in _VERDICTS
        return self.status in ("failed", "cancelled") and not is_decided

    @property
    def can_be_fixed(self) -> bool:
        is_found = bool(self.result and self.result.status in FOUND)
        return is_found and not (self.is_active or self.is_added)

    @property
    def explained_by(self) -> list[str]:
        return [name for name, finding in (self.tried or {}).items() if finding == "explains"]

    @property
    def is_recognised(self) -> bool:
        """A known cause explained it, so it was not reduced."""
        return bool(self.explained_by)

    @property
    def seen_at(self) -> datetime:
        """When its call was made, if that is known."""
        with suppress(ValueError, OverflowError):
            made = datetime.fromisoformat((self.source and self.source.start_time) or "")
            return made.astimezone(UTC) if made.tzinfo else made.replace(tzinfo=UTC)
        return self.created_at

    @property
    def needs_fresh_samples(self) -> bool:
        """The stored ones would lead to the same verdict."""
        return self.outcome in _VERDICTS

    @property
    def causes(self) -> list[str]:
        return [passage.text for passage in self.result.cause] if self.result else []

    @property
    def fix_badge(self) -> str | None:
        if not (self.result and self.result.fix):
            return None
        return "has a fix" if self.result.fix.good else "has an unconfirmed fix"

    @property
    def words(self) -> str:
        """All that a search looks in."""
        place = self.source or self.request.clicked
        ids = [place.platform, place.trace_id, place.call_id] if place else []
        said = [self.question, self.reply, self.predicate, self.message, self.project, *self.causes]
        said += [self.request.file_name, self.fix_badge]
        return searchable(" ".join(" ".join(filter(None, [self.id, *ids, *said])).split()))


def searchable(text: str) -> str:
    """With nothing in it that a database would refuse."""
    return visible(text).casefold()


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(int(seconds), UTC)
