"""Cassettes: a file that answers in place of a model."""

from collections.abc import Iterable
from contextlib import suppress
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
    """Stored cassettes may have it. It has no effect."""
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
                "answers only the command that recorded it, with the same options.",
                advice(" Check {api} and {one_sided}, or record it again with {record}."),
            )
        if reply.get("error"):
            raise RejectedError(reply["error"])
        return [Reply.model_validate(reply)]

    def close(self) -> None:
        pass


def check_cassette_destination(path: Path) -> None:
    """Called before anything is spent."""
    check_folder(path.parent, Setting("record"))
    _recorded_in(path)


def write_cassette(
    path: Path, replies: Iterable[tuple[str, int, Reply]], *, overwrite: bool
) -> None:
    """Add to the cassette at `path`. A reply that it already has stays, unless `overwrite`.

    Only a run that found a cause should overwrite, so that a mistake cannot spoil a recording.
    """
    cassette = _recorded_in(path)
    recorded = cassette.replies if cassette else {}
    for request_hash, index, reply in sorted(replies, key=lambda entry: entry[:2]):
        by_index = recorded.setdefault(request_hash, {})
        if overwrite or str(index) not in by_index:
            by_index[str(index)] = reply
    if recorded:
        merged = Cassette(replies=recorded, description=cassette.description if cassette else None)
        write_file(path, to_file_bytes(merged.as_json()))


def _recorded_in(path: Path) -> Cassette | None:
    if not path.exists():
        return None
    with suppress(InputError):
        cassette = read_cassette(path)
        if not (cassette.rules or cassette.otherwise):
            return cassette
    raise InputError(path, advice(" is not a recorded cassette, so {record} does not write to it."))
