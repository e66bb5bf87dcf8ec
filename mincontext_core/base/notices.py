"""A warning, or the reason for an outcome, as data."""

from typing import Annotated, Any, Self

from pydantic import Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from mincontext_core.base.messages import Message, Remedy, Setting
from mincontext_core.base.records import Json, Record

_Parts = str | list[str | Setting]


def _stored(message: object) -> _Parts:
    parts = Message(message).parts
    return list(parts) if any(isinstance(part, Setting) for part in parts) else str(message)


def _message_schema(_: object, handler: Any) -> core_schema.CoreSchema:
    """JSON has a message's parts, so that its settings are still data when it is read again."""
    parts = handler.generate_schema(_Parts)
    restored = core_schema.no_info_after_validator_function(
        lambda value: Message(*value) if isinstance(value, list) else Message(value),
        parts,
        serialization=core_schema.plain_serializer_function_ser_schema(
            _stored, return_schema=parts
        ),
    )
    return core_schema.no_info_before_validator_function(
        lambda value: _stored(value) if isinstance(value, Message) else value, restored
    )


_Words = Annotated[str, GetPydanticSchema(_message_schema)]


class Notice(Record):
    """Code tests its `code` and `values`, and never its words. It can be a part of any error."""

    code: str
    text: _Words
    """What happened."""
    values: Json = Field(default_factory=dict)
    remedies: list[_Words] = Field(default_factory=list)
    """A whole sentence each. A front end leaves out those that its user cannot follow."""
    shareable: bool = False
    """It quotes no prompt, reply or person, so it may go into a package."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        """Earlier formats stored only the words."""
        if isinstance(value, str):
            return {"code": "other", "text": value, "shareable": True}
        return value

    @classmethod
    def of(cls, given: Self | str, code: str = "other", *, shareable: bool = False) -> Self:
        """`given`, if it is a notice already."""
        return cls(code=code, text=given, shareable=shareable) if isinstance(given, str) else given

    @property
    def message(self) -> Message:
        return Message(
            self.text, *(Remedy(" ", *Message(remedy).parts) for remedy in self.remedies)
        )

    def __str__(self) -> str:
        return str(self.message)
