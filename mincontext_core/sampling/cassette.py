"""Cassettes: a file that answers in place of a model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.jsontext import digest, to_file_bytes
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.records import Json, Record
from mincontext_core.base.writing import check_folder, write_file
from mincontext_core.sampling.playback import play
from mincontext_core.sampling.provider import RejectedError
from mincontext_core.trace.reply import Reply


class WrittenReply(Reply):
    """A reply that a person wrote. A misspelt field would silently make it an empty one."""

    model_config = ConfigDict(extra="forbid")


class Rule(Record):
    """If the request holds every `when` text and no `unless` text, give `reply` at this rate."""

    model_config = ConfigDict(extra="forbid")

    when: list[str] = Field(default_factory=list)
    unless: list[str] = Field(default_factory=list)
    rate: float = Field(default=1.0, ge=0, le=1)
    reply: WrittenReply


class Cassette(Record):
    """Replies recorded from a live run, or rules that draw synthetic ones."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["mincontext.cassette"] = "mincontext.cassette"
    version: Literal[1] = 1
    description: str | None = None
    replies: dict[str, dict[str, Reply]] = Field(default_factory=dict)
    """By the SHA-256 of the request, then by repeat index."""
    method: Literal["pair"] | None = None
    """How the recorded reduction searched. Without it, recorded replies are of a one-sided one."""
    seed: int = 0
    rules: list[Rule] = Field(default_factory=list)
    """The first that applies is used."""
    otherwise: WrittenReply | None = None
    """The reply when no rule applies, or when its draw misses."""

    @model_validator(mode="after")
    def _can_answer(self) -> Self:
        if not self.replies and not self.otherwise:
            raise ValueError("a cassette needs recorded `replies`, or `rules` and `otherwise`")
        return self


def read_cassette(path: str | Path) -> Cassette:
    return Cassette.parse(read_json(Path(path)), str(path))


class CassetteProvider:
    max_choices = 1

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._content = read_cassette(path).as_json()
        self.address = f"cassette:{digest(self._content)[:16]}"

    def complete(self, request: Json, index: int, count: int, reused: bool) -> list[Reply]:
        reply = play(self._content, request, index)
        if reply is None:
            raise EndpointError(
                f"The cassette {self._path} has no reply to this request. A recorded cassette "
                "answers only the command, with the same options, that recorded it. If an earlier "
                "version did, which may have imported the call otherwise, reduce the trace.json "
                "in that run's results folder."
            )
        if reply.get("error"):
            raise RejectedError(reply["error"])
        return [Reply.model_validate(reply)]

    def close(self) -> None:
        pass


def is_one_sided(path: Path) -> bool:
    """Whether it can answer only the one-sided search, which is the one that it recorded."""
    cassette = read_cassette(path)
    return not (cassette.method or cassette.otherwise)


def check_cassette_destination(path: Path) -> None:
    """Called before anything is spent."""
    check_folder(path.parent, Setting("record"))
    if path.exists():
        try:
            read_cassette(path)
        except InputError:
            problem = advice(" is not a cassette, so {record} does not replace it.")
            raise InputError(path, problem) from None


def write_cassette(
    path: Path, replies: Iterable[tuple[str, int, Reply]], *, pair: bool = False
) -> None:
    recorded: dict[str, dict[str, Reply]] = {}
    for request_hash, index, reply in sorted(replies, key=lambda entry: entry[:2]):
        recorded.setdefault(request_hash, {})[str(index)] = reply
    if recorded:
        cassette = Cassette(replies=recorded, method="pair" if pair else None)
        write_file(path, to_file_bytes(cassette.as_json()))
