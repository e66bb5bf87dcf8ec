"""What all stored formats share: one base model, and one way to report a bad file."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, WrapValidator

from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import Json as Json
from mincontext_core.base.messages import Message

Api = Literal["openai-chat", "openai-responses", "anthropic-messages", "gemini", "bedrock-converse"]
UnitKind = Literal[
    "system", "message", "document", "tool_schema", "tool_result", "memory", "output_schema"
]
Author = Literal["application", "document", "tool", "user", "model"]
Text = Annotated[str, WrapValidator(lambda v, check: v if isinstance(v, Message) else check(v))]
"""A string field that keeps a Message whole, where pydantic would copy it to a plain string."""
_NO_OBJECT = "must be an object of keys and values"
_FAULTS = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "model_attributes_type": _NO_OBJECT,
    "model_type": _NO_OBJECT,
    "too_short": "must have {min_length} or more entries",
    "too_long": "must have {max_length} or fewer entries",
    "union_tag_invalid": "{discriminator} is {tag!r}, and must be one of {expected_tags}",
    "union_tag_not_found": "{discriminator} is missing",
    "value_error": "{error}",
}
"""Where pydantic's own message speaks of its internals."""


class Record(BaseModel):
    """Unknown fields are ignored, so that adding an optional field needs no new version."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, value: object, origin: str, labels: Mapping[str, str] | None = None) -> Self:
        """Validate `value`, or raise one message that names `origin` and the first bad field.

        `labels` are the names under which the user knows some fields.
        """
        known = cls.model_fields.get("version")
        version = value.get("version") if isinstance(value, dict) else None
        if known and isinstance(version, int) and version > known.default:
            raise InputError(
                f"{origin} has format version {version}, and this release reads up to "
                f"{known.default}. Upgrade mincontext."
            )
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            field = next((v for k, v in (labels or {}).items() if (k,) == first["loc"][:1]), field)
            own = _FAULTS.get(first["type"])
            reason = own.format_map(first.get("ctx", {})) if own else first["msg"]
            raise InputError(f"{origin}: {field + ': ' if field else ''}{reason}") from None

    def as_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True, by_alias=True)
