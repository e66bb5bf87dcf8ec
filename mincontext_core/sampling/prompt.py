"""A request on its way to a model."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from mincontext_core.apis.tokens import Attachment, attachments, estimate_prompt
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Json
from mincontext_core.sampling.playback import without_bookkeeping


@dataclass(eq=False)
class Prompt:
    """A request, with what is costly to work out about it."""

    request: Json = field(repr=False)
    limit: int | None = None
    """The token limit to send it with. It is no part of the address of its replies."""
    is_question: bool = False
    """It is sent once, so the provider is not asked to cache it."""

    @cached_property
    def hash(self) -> str:
        return digest(without_bookkeeping(self.request))

    @cached_property
    def tokens(self) -> int:
        return estimate_prompt(self.request)

    @cached_property
    def attachments(self) -> Counter[Attachment]:
        return attachments(self.request)
