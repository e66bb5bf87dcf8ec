"""A structured output's format, of which most tracers keep only the schema."""

import re

from mincontext_core.base.records import Json
from mincontext_importers.dialects.attributes import invocation_parameters
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, first, nested, under

_OLD_KIND = "gen_ai.openai.request.response_format"
_FORMAT_TYPES = ("json_schema", "json_object", "text")


def output_format(span: Span) -> Json | None:
    """As `response_format`, where it is recorded apart from the other parameters."""
    recorded = _recorded(span)
    if not recorded or recorded.get("type") in _FORMAT_TYPES:
        return recorded or None
    name = span.attributes.get("ai.schema.name") or recorded.get("title") or "response"
    return with_schema(recorded, {"name": re.sub("[^A-Za-z0-9_-]", "_", str(name))})


def is_format_incomplete(span: Span, fields: Json) -> bool:
    """A pydantic class is recorded by its name or its schema, and some spans say only `json`."""
    if recorded := _recorded(span):
        return recorded.get("type") not in _FORMAT_TYPES
    given = {**span.metadata, **invocation_parameters(span), **fields}
    if as_dict(given.get("response_format")) or as_dict(given.get("text")):
        return False
    if "format" in as_dict(invocation_parameters(span).get("output_config")):
        return False
    kind = first(span.attributes, "gen_ai.output.type", _OLD_KIND)
    is_json = kind in ("json", "json_schema")
    return is_json or bool(first(given, "response_format", "text_format", "output_format"))


def with_schema(schema: Json, about: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "response", **about, "schema": schema}}


def _recorded(span: Span) -> Json:
    """A whole format, or a bare schema."""
    metadata = span.metadata
    sent = invocation_parameters(span).get("response_format")
    langchain = as_dict(as_dict(metadata.get("ls_structured_output_format")).get("schema"))
    langchain = as_dict(as_dict(langchain.get("function")).get("parameters")) or langchain
    return (
        as_dict(metadata.get("response_format"))
        or nested(under(metadata, "response_format"))
        or as_dict(first(span.attributes, "gen_ai.request.structured_output_schema", "ai.schema"))
        or ({"type": "json_object"} if span.attributes.get(_OLD_KIND) == "json_object" else {})
        or (langchain if isinstance(sent, str) else {})
    )
