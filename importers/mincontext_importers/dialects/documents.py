"""The documents and memories that a span retrieved, and the query that it ran."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Label
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import (
    as_dict,
    as_name,
    as_number,
    as_text,
    first,
    numbered,
    structure,
    under,
)

_TEXT_KEYS = (
    *("page_content", "pageContent", "content", "text", "memory", "document", "chunk", "snippet"),
    *("passage", "body"),
)
_QUERY_KEYS = ("query", "question", "q", "query_str", "input", "text")
_LISTS_IN_HITS = ("tags", "embedding", "vector", "values", "keywords")
_MAX_WRAPPING = 5


def retrieved(span: Span) -> Iterator[Label]:
    """Whether the prompt has them is not known yet."""
    name = span.name.lower()
    is_memory = span.kind == "memory" or bool(re.search("memor|mem0", name))
    is_search = (
        is_memory or span.kind == "retriever" or (span.kind == "other" and "retriev" in name)
    )
    attributes = span.attributes
    listed = [
        {
            **under(flat, "document"),
            "metadata": as_dict(flat.get("document.metadata")) or under(flat, "document.metadata"),
        }
        for prefix in ("retrieval.documents", "reranker.output_documents")
        for flat in numbered(attributes, prefix).values()
    ]
    output = listed or first(attributes, "gen_ai.retrieval.documents", "gen_ai.memory.records")
    output = output or span.output or first(attributes, "output.value", "traceloop.entity.output")
    is_search = is_search or bool(listed)
    # Elsewhere, only LangChain's own document type is a sure sign.
    if is_search or not isinstance(output, str) or "page_content" in output:
        kind: Literal["memory", "document"] = "memory" if is_memory else "document"
        value = structure(output)
        hits = [value] if isinstance(value, str) and span.kind in ("retriever", "memory") else value
        yield from _labels(hits, kind, is_search, _MAX_WRAPPING)


def _labels(
    value: Any, kind: Literal["memory", "document"], is_search: bool, depth: int
) -> Iterator[Label]:
    if isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, str) and is_search:
                yield Label(kind=kind, text=item)
            else:
                yield from _labels(item, kind, is_search, depth - 1)
    if not isinstance(value, dict) or "role" in value or not depth:
        return
    fields = {**value, **as_dict(first(value, "kwargs", "node", "payload", "_source"))}
    text = first(fields, *(_TEXT_KEYS if is_search else _TEXT_KEYS[:2]))
    if is_search and text is None:
        text = first(as_dict(fields.get("metadata")), *_TEXT_KEYS) or _longest_prose(fields)
    if not isinstance(text, str) and not (kind == "memory" and "content" in fields):
        for member in value.values():
            yield from _labels(member, kind, is_search, depth - 1)
        return
    about = {
        **as_dict(fields.get("metadata")),
        **{k: v for k, v in fields.items() if isinstance(v, str | int | float)},
    }
    yield Label(
        kind=kind,
        text=as_text(text),
        id=as_name(first(about, "id", "id_", "doc_id", "document_id", "_id", "source")),
        title=as_name(first(about, "title", "name", "file_name", "source", "url")),
        score=as_number(first(about, "score", "relevance_score", "similarity", "_score")),
    )


def _longest_prose(fields: Json) -> str | None:
    """The text of a hit that has a name of its own for it. A list beside it would be the hits."""
    if any(isinstance(v, list) and v and key not in _LISTS_IN_HITS for key, v in fields.items()):
        return None
    texts = (v for key, v in fields.items() if isinstance(v, str) and key not in _QUERY_KEYS)
    is_wrapper = any(as_dict(v).keys() & set(_TEXT_KEYS) for v in fields.values())
    longest = max(texts, key=len, default="")
    return longest if " " in longest and not is_wrapper else None


def query_of(span: Span) -> str | None:
    keys = ("gen_ai.retrieval.query.text", "gen_ai.memory.query.text", "input.value")
    query = structure(first(span.attributes, *keys) or span.input)
    if isinstance(query, dict):
        given = {**query, **as_dict(query.get("kwargs"))}
        query = first(given, *_QUERY_KEYS) or next(iter(given.get("args") or ()), None)
    return query if isinstance(query, str) and query.strip() else None
