"""The descriptions in a request's output schema, which the model reads like any other prompt.

The schema's shape is never cut: the application and the predicate read the reply by it.
"""

from collections.abc import Iterator
from typing import Any

from mincontext_core.apis.edits import Path
from mincontext_core.apis.outline import Entry, Slot
from mincontext_core.base.records import Json

_FIELDS = (
    "response_format",
    "text",
    "output_config",
    "output_format",
    "generationConfig",
    "generation_config",
)
_HOLDS_ONE = (
    "json_schema",
    "format",
    "schema",
    "items",
    "additionalProperties",
    "responseSchema",
    "response_schema",
    "responseJsonSchema",
    "response_json_schema",
)
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_NAMED = ("properties", "$defs", "definitions")


def output_schema_entries(request: Json) -> Iterator[Entry]:
    for field in _FIELDS:
        yield from _described(request.get(field), (field,), ())


def _described(schema: Any, path: Path, names: tuple[str, ...]) -> Iterator[Entry]:
    if not isinstance(schema, dict):
        return
    for key, inner in schema.items():
        where = (*path, key)
        if key == "description" and isinstance(inner, str) and inner.strip():
            name = ".".join(names) or "description"
            yield Entry("output_schema", name, slots=[Slot(where, inner, erased_with=where)])
        elif key in _HOLDS_ONE:
            yield from _described(inner, where, names)
        elif key in _HOLDS_LIST and isinstance(inner, list):
            for index, each in enumerate(inner):
                yield from _described(each, (*where, index), names)
        elif key in _HOLDS_NAMED and isinstance(inner, dict):
            for name, each in inner.items():
                yield from _described(each, (*where, name), (*names, name))
