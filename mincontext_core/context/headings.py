"""Which parts of a text stand under a heading. A rule may mean something else without it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TITLE = re.compile(r"\s*+(?:(#{1,6}) [^\n]{1,80}|\*\*[^\n*]{1,60}\*\*:?)[^\S\n]*+(?:\n\s*+|\Z)")
_LEAD_IN = re.compile(r"[^\n.!?]{1,120}:[^\S\n]*+\n\s*+")
_TABLE_HEAD = re.compile(r"[^\n]*+\n[ \t]*+\|?[ :]*+--(?=[-: ]*+\|)[-|: ]*+\r?\n")
_ITEM = re.compile(r"\s*+(?:[-*•|]|\d{1,3}[.)] )")
_BOLD_LEVEL = 7


@dataclass(frozen=True)
class Section:
    heading: str
    """With the white space after it. The part at `start` begins with it."""
    start: int
    end: int


def sections(parts: Sequence[str | None]) -> Iterator[Section]:
    """A part that is None belongs to no section, and ends those before it."""
    titles = [_TITLE.match(part or "") for part in parts]
    levels = [len(title[1] or "#" * _BOLD_LEVEL) if title else None for title in titles]
    for start, (part, title, level) in enumerate(zip(parts, titles, levels, strict=True)):
        end = start + 1
        if title and level:
            while end < len(parts) and parts[end] and (levels[end] or level + 1) > level:
                end += 1
            yield Section(title[0], start, end)
        elif part and (_LEAD_IN.fullmatch(part) or _TABLE_HEAD.fullmatch(part)):
            while end < len(parts) and _goes_on(
                parts[end - 1], parts[end], is_first=end == start + 1
            ):
                end += 1
            if end > start + 1:
                yield Section(part, start, end)


def _goes_on(before: str | None, part: str | None, is_first: bool) -> bool:
    """Whether `part` is the next item of a list, or the next sentence of an item."""
    if not part or _LEAD_IN.fullmatch(part):
        return False
    return bool(_ITEM.match(part)) or not (is_first or (before or "").endswith("\n"))
