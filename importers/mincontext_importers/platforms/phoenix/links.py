"""Links into Phoenix's UI, read and written."""

import base64
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_importers.platforms import urls

_PROJECT = re.compile(r"/projects/([^/]+)(?:/(spans|traces|sessions)(?:/([^/]+))?)?/?$")
_DIRECT = re.compile(r"/(?:redirects/(?:spans|traces)|playground/spans)/([^/]+)/?$")
_EXPERIMENTS = re.compile(r"/datasets/([^/]+)/(?:compare|experiments)")
_EXAMPLE = re.compile(r"/datasets/([^/]+)/examples/([^/]+)/?$")


@dataclass(frozen=True)
class Target:
    trace_id: str | None = None
    span_id: str | None = None
    span_node: str | None = None
    """Phoenix's own id of a span. It is a row number, so it means nothing on another server."""


def is_link(url: str) -> bool:
    link = urls.split(url)
    path = unquote(link.path) if link else ""
    page = _PROJECT.search(path) or _EXPERIMENTS.search(path)
    return bool(_DIRECT.search(path) or (page and node_type(page[1]) in ("Project", "Dataset")))


def parse(ref: str) -> Target:
    link = urls.split(ref)
    if link is None:
        return _parse_id(ref)
    path = unquote(link.path)
    if direct := _DIRECT.search(path):
        return _parse_id(direct[1])
    query, page = urls.query(link), _PROJECT.search(path)
    # After /spans/ comes the id of the trace.
    trace = page[3] if page and page[2] != "sessions" else query.get("selectedTraceId")
    span_node = query.get("selectedSpanNodeId")
    if not (trace or span_node):
        raise InputError("This Phoenix link names no trace. Open the span and copy the link again.")
    return Target(trace and trace.lower(), span_node=span_node)


def _parse_id(text: str) -> Target:
    digits = text.lower().removeprefix("0x")
    if re.fullmatch("[0-9a-f]{16}", digits):
        return Target(span_id=digits)
    if re.fullmatch("[0-9a-f]{32}", digits):
        return Target(trace_id=digits)
    if node_type(text) == "Span":
        return Target(span_node=text)
    raise InputError(
        f"{one_line(text)!r} is not a Phoenix span id (16 hex digits), trace id (32) or link."
    )


def node_type(text: str) -> str | None:
    """A node id is the base64 of `Type:row`."""
    try:
        found = re.fullmatch(rb"(\w+):\d+", base64.b64decode(text, validate=True))
    except ValueError:
        return None
    return found[1].decode() if found else None


def refuse_if_elsewhere(ref: str, server_url: str) -> None:
    """For a link with only node ids, which on another server would name another record."""
    if advice := urls.host_advice(ref, server_url, "PHOENIX_ENDPOINT"):
        raise InputError(f"This link holds only row numbers of its own Phoenix server.{advice}")


def example(ref: str) -> tuple[str | None, str]:
    """The dataset's node id, where `ref` is a link, and the example's id or node id."""
    link = urls.split(ref)
    if link is None:
        return None, ref
    if found := _EXAMPLE.search(link.path):
        return unquote(found[1]), unquote(found[2])
    raise InputError("This Phoenix link names no example. Open the example and copy its link.")


def span_url(ui: str, span_id: str) -> str:
    return f"{ui}/redirects/spans/{span_id}"


def example_url(ui: str, dataset_node: str, example_id: str) -> str:
    return f"{ui}/redirects/datasets/{dataset_node}/examples/{quote(example_id, safe='')}"
