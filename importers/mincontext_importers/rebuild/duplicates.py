"""Which spans record the same model call. Two tracers around one call are normal."""

from collections import defaultdict
from datetime import timedelta

from mincontext_importers.dialects.conventions import has_prompt
from mincontext_importers.dialects.replies import response_id
from mincontext_importers.spans.span import Span

# Some platforms cut times to milliseconds.
_ROUNDING = timedelta(milliseconds=1)
_MAX_CONCURRENT = 64


def group_calls(spans: list[Span]) -> list[list[Span]]:
    """The model spans of one trace, oldest first, grouped by call. Each group's best is first."""
    spans = _without_wrappers(spans)
    by_id = {span.id: span for span in spans}
    responses = {span.id: response_id(span) for span in spans}
    filled = {span.id for span in spans if has_prompt(span)}
    children: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.parent_id in by_id and span.parent_id != span.id:
            children[span.parent_id].append(span)
    groups = {span.id: [span] for span in spans}

    def may_be_same(one: Span, other: Span) -> bool:
        ids = responses[one.id], responses[other.id]
        return None in ids or ids[0] == ids[1]

    def merge(one: Span, other: Span) -> None:
        if groups[one.id] is not groups[other.id]:
            merged = groups[one.id] + groups[other.id]
            groups.update(dict.fromkeys((span.id for span in merged), merged))

    for parent_id, inner in children.items():
        # A span around several calls stands for the last, whose reply it shows.
        with_content = [span for span in inner if span.id in filled]
        for span in with_content[-1:] or inner:
            if may_be_same(by_id[parent_id], span):
                merge(by_id[parent_id], span)
    for position, span in enumerate(spans):
        nearby = reversed(spans[max(0, position - _MAX_CONCURRENT) : position])
        running = [other for other in nearby if _starts_within(span, other)]
        same = [o for o in running if responses[span.id] and responses[o.id] == responses[span.id]]
        if not same and span.id not in filled and len(groups[span.id]) == 1:
            same = [o for o in running if o.id in filled and may_be_same(o, span)]
        if same and not _are_twins(span, same[0], filled):
            merge(same[0], span)
    distinct = {id(group): group for group in groups.values()}.values()
    return [sorted(group, key=lambda span: _rank(span, by_id, filled)) for group in distinct]


def _without_wrappers(spans: list[Span]) -> list[Span]:
    """A span around several calls must not stand in for one whose prompt was not recorded."""
    inner: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        inner[span.parent_id].append(span)

    def wraps_an_unrecorded_call(calls: list[Span]) -> bool:
        filled = [span for span in calls if has_prompt(span)]
        return bool(filled) and any(
            span.usage
            and not any(_starts_within(span, o) or _starts_within(o, span) for o in filled)
            for span in calls
            if not has_prompt(span)
        )

    return [span for span in spans if not wraps_an_unrecorded_call(inner[span.id])]


def _are_twins(one: Span, other: Span, filled: set[str]) -> bool:
    """Concurrent calls by one tracer, to which a mock or a cache gave the same response id."""
    return (
        one.name == other.name
        and {one.id, other.id} <= filled
        and (one.attributes.keys() == other.attributes.keys())
    )


def _starts_within(span: Span, other: Span) -> bool:
    if not (span.start and other.start and other.end):
        return False
    return other.start - _ROUNDING <= span.start < max(other.end, other.start + _ROUNDING)


def _rank(span: Span, by_id: dict[str, Span], filled: set[str]) -> tuple[bool, int, float]:
    """Content first, then the innermost: it is nearest to the wire."""
    depth, outer = 0, span
    while outer.parent_id in by_id and depth < len(by_id):
        depth, outer = depth + 1, by_id[outer.parent_id]
    return span.id not in filled, -depth, -span.start.timestamp() if span.start else 0
