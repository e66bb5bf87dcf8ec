"""A job: what was asked, and how far it has come."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field

from mincontext_core.artifacts.result import Result
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Json, Record
from mincontext_core.frontends.service.triggers import Click
from mincontext_core.sampling.cost import Cost
from mincontext_core.search.found import Phase
from mincontext_core.trace.trace import Source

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
]
ACTIVE: tuple[JobStatus, ...] = ("queued", "running")
FOUND: tuple[JobOutcome, ...] = ("reduced", "no_cause")
"""The outcomes that make a dataset item, and a job that is `done`."""
FileName = Literal["trace", "package", "report"]


class JobRequest(Record):
    """It has a `ref` or a `clicked` place, or else the trace came with it."""

    via: str
    """A trigger's name, `api` or `page`."""
    ref: str | None = None
    clicked: Source | None = None
    comment: str | None = None
    predicate: Any = None

    @property
    def brought_trace(self) -> bool:
        return not (self.ref or self.clicked)


@dataclass(frozen=True)
class Submission:
    request: JobRequest
    trace: bytes | None = None
    mark: str | None = None
    redelivered: bool = False
    """The platform sent it, so if its mark is known, something on the trace has changed."""

    @classmethod
    def of(cls, click: Click, redelivered: bool = False) -> Self:
        platform = click.place.platform
        request = JobRequest(via=platform, clicked=click.place, comment=click.comment)
        return cls(request, None, click.mark and digest([platform, click.mark]), redelivered)

    @property
    def key(self) -> str:
        """Equal for requests that one running job can serve."""
        asked = self.request.model_dump(exclude={"via"})
        return digest([asked, self.trace and self.trace.decode()])


class JobProgress(Record):
    phase: Phase
    tokens: int
    """Estimated, of the smallest failing context so far."""
    original_tokens: int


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
    predicate: str | None
    """The failure test that was chosen, and where it came from."""
    progress: JobProgress | None
    cost: Cost
    """What all attempts paid for. Only the result counts replies from the cache."""
    result: Result | None
    """The package's result.json. A job that ended early has the best result so far."""
    item_url: str | None
    created_at: datetime
    finished_at: datetime | None
    retry_at: datetime | None
    """After an outage, when the job starts again by itself."""

    attempt: int = Field(exclude=True)
    interruptions: int = Field(exclude=True)
    outages: int = Field(exclude=True)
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
            "retry_at": _time(row.due_at) if row.status == "failed" else None,
        }
        return cls.model_validate(row._asdict() | derived)

    def document(self) -> Json:
        """Every field is present, and `result` is exactly the package's result.json."""
        return dict.fromkeys(self.model_dump()) | self.as_json()

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def can_cancel(self) -> bool:
        return (self.is_active and not self.outcome) or bool(self.retry_at)

    @property
    def can_retry(self) -> bool:
        return self.status in ("failed", "cancelled")


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(int(seconds), UTC)
