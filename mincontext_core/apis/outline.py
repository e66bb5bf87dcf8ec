"""What an API's request holds and where, in terms that are the same for all APIs."""

from dataclasses import dataclass, field

from mincontext_core.apis.edits import Path
from mincontext_core.base.records import UnitKind


@dataclass(frozen=True)
class Slot:
    """A text in the request."""

    path: Path
    text: str
    erased_with: Path | None = None
    """What is deleted when no text is left. With None, an empty string stays."""
    document: str | None = None
    """If the API itself marks this text as a document: its title, or ""."""
    holds_object: bool = False
    """The request has a JSON value here, and `text` is its serialisation."""


@dataclass(eq=False)
class Entry:
    """A message's text, a piece of media, a tool, or a tool call with its result."""

    kind: UnitKind
    name: str
    turn: int = -1
    """Its place in the conversation. -1 for what stands outside it."""
    role: str = ""
    slots: list[Slot] = field(default_factory=list)
    frame: list[Path] = field(default_factory=list)
    """What is deleted when the entry is removed. Plain text has no frame."""
    caption: str = ""
    """How people are shown the frame."""
    media: list[Path] = field(default_factory=list)
    """Opaque blocks inside the frame."""
    arguments: Slot | None = None
    schema: Path | None = None
    required_because: str | None = None
    """Why the API would refuse the request without the frame."""
