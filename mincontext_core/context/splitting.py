"""Text into paragraphs, sentences and words. The parts always join back to the text.

A wrong boundary only changes the grain of the search, while a lost character would change the
request. So these are a few rules rather than a language model. White space goes with the part
before it, except that a line keeps its indentation.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_LINE_BREAKS = r"\n(?:[^\S\n]*+\n)*+"
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")
_LINE_END = re.compile(_LINE_BREAKS)
_CLOSERS = r"[\"'”’»)\]」』）]*+"
_GAP = rf"[^\S\n]*+(?:{_LINE_BREAKS})?"
_SENTENCE_END = re.compile(
    rf"(?P<stop>[.!?…]){_CLOSERS}(?=\s){_GAP}|[。！？।؟۔։።။។]++{_CLOSERS}{_GAP}|{_LINE_BREAKS}"
)
_NO_END = re.compile(
    r"(?:\b(?:mr|mrs|ms|dr|prof|st|vs|e\.g|i\.e|cf|fig|approx|inc|ltd|z\.b|bzw|nr|ca)"
    r"|(?<![\w'’-])(?-i:[A-ZА-Я])|(?:\A|\n)[ \t]*\d{1,3})\Z",
    re.IGNORECASE,
)
_ROW = re.compile(
    r"^(?:[^\n|]*+\|[^\n]*+\n[ \t]*+\|?[ :]*+--(?=[-: ]*+\|)[-|: ]*+"  # A table's head
    r"|[ \t]*+\|[^\n]*+|[^\n|]*+ ?(?:(?<= )\| [^\n|]*+){2,}|[^\n\t]++(?:\t[^\n\t]*+){2,})",
    re.MULTILINE,
)
_FIELD = r"[\w\"'][\w\"' -]{0,40}:(?=\s)"
_RECORD = re.compile(
    # An item that starts with a field, or a key above fields that have their values beside them.
    rf"^( *+)(?:- {_FIELD}[^\n]*+(?=\n\1 +{_FIELD})(?:\n\1 [^\n]*+)++"
    rf"|[\w-]++:\r?(?:\n\1 ++{_FIELD} [^\n]++)++(?!\n\1 ))",
    re.MULTILINE,
)
_WRAPPED_LINE = re.compile(r"(?:[^\W\d_]++[,;]? ){3}[^\n]{0,40}[\w,;)\"'’”]\\?[ \r]*+\Z")
_OPEN_END = re.compile(r"(?:,|\b(?:an?|the|of|to|in|on|at|by|for|from|with|and|or|is|are))\s*\Z")
MARKER = r"(?:[-*+–—] |[•・●○■□◦▪‣→※①-⑳] ?|\d{1,3}(?:[.)] |[、．）])|\(\d{1,3}\) |（\d{1,3}）)"
"""The bullet or number with which an item of a list starts, and the space after it."""
_NEW_ITEM = re.compile(rf"""[ \t]*+(?:{MARKER}|[-*#>|<]|\w{{1,3}}[.)] |[\w-]++:|"[\w -]++":)""")
_SENTENCE_GOES_ON = re.compile(r"(?:[^\n]|\n(?!\s*\n)){0,400}?[.!?:][\"'”’)]*(?:\s|\Z)")
_SHORTEST_WRAPPED = 30
_CLAUSE_END = re.compile(r"[,;，；、،؛]\s*+(?=\D)")
_ELEMENT_END = re.compile(r"</[\w:-]++>\s*+(?!</)(?=<)")
_STRETCH = 150
_WORD_END = re.compile(rf"(?<=\S)(?=\s){_GAP}|(?<=[\u3040-\u30ff\u4e00-\u9fff])(?=\w)")
_TITLE = re.compile(r"\s*+(?:(#{1,6}) [^\n]{1,80}|\*\*[^\n*]{1,60}\*\*:?)[^\S\n]*+(?:\n\s*+|\Z)")
_LEAD_IN = re.compile(r"[^\n.!?]{1,120}:[^\S\n]*+\n\s*+")
_TABLE_HEAD = re.compile(r"[^\n]*+\n[ \t]*+\|?[ :]*+--(?=[-: ]*+\|)[-|: ]*+\r?\n")
_ITEM = re.compile(rf"\s*+(?:{MARKER}|[-*|])")
_BOLD_LEVEL = 7


def paragraphs(text: str) -> list[str]:
    """Cut at blank lines. Fenced code stays in one paragraph."""
    blocks = iter(fenced(text))
    block = next(blocks, None)
    cuts = []
    for gap in _BLANK_LINES.finditer(text):
        while block and block[1] < gap.start():
            block = next(blocks, None)
        if not block or gap.start() < block[0]:
            cuts.append(gap.end())
    return _cut_at(text, cuts)


def fenced(text: str) -> list[tuple[int, int]]:
    """Where the opening and the closing fence of each block of code start."""
    fences = [match.start() for match in _FENCE.finditer(text)]
    return list(zip(fences[::2], fences[1::2], strict=False))


def sentences(text: str, keep_rows: bool = True) -> list[str]:
    """Cut after sentence ends, and after lines that are not just wrapped. Code is cut by line.

    A table's row and a YAML record stay whole, since one field says little without the others.
    """
    if _FENCE.match(text):
        return lines(text)
    rows = sorted(_rows(text)) if keep_rows else []

    def is_inside_a_row(position: int) -> bool:
        before = bisect_right(rows, position, key=lambda row: row[0])
        return before > 0 and position < rows[before - 1][1]

    ends = (
        end.end()
        for end in _SENTENCE_END.finditer(text)
        if not (
            _is_abbreviation(text, end) or _is_wrap(text, end) or is_inside_a_row(end.end() - 1)
        )
    )
    return _cut_at(text, ends)


def _rows(text: str) -> Iterator[tuple[int, int]]:
    for pattern in (_ROW, _RECORD):
        yield from (match.span() for match in pattern.finditer(text))


def _is_wrap(text: str, end: re.Match[str]) -> bool:
    """A line of prose broke off, and the next one carries its sentence on to a full stop."""
    if end[0] != "\n" or _NEW_ITEM.match(text, end.end()):
        return False
    line = text[max(0, end.start() - 120) : end.start()].rpartition("\n")[2]
    if line.startswith("#") or not _WRAPPED_LINE.search(line):
        return False
    following = text[end.end() : end.end() + 80].lstrip(" \t")[:1]
    is_open = _OPEN_END.search(line) or (len(line) >= _SHORTEST_WRAPPED and not following.isupper())
    return bool(is_open and _SENTENCE_GOES_ON.match(text, end.end()))


def lines(text: str) -> list[str]:
    return _cut_at(text, (end.end() for end in _LINE_END.finditer(text)))


def clauses(text: str) -> list[str]:
    """For a long run with no sentence end, such as minified HTML or a printed Python list.

    Text with no marks at all, such as Thai or a transcript, is cut into stretches of words,
    and text with no spaces either is cut by length.
    """
    for ends in (_ELEMENT_END, _CLAUSE_END):
        if len(parts := _cut_at(text, (end.end() for end in ends.finditer(text)))) > 1:
            return parts
    cuts = [0]
    for end in (*(gap.end() for gap in _WORD_END.finditer(text)), len(text)):
        while end - cuts[-1] > 3 * _STRETCH:
            cuts.append(cuts[-1] + _STRETCH)
        if end - cuts[-1] >= _STRETCH:
            cuts.append(end)
    return _cut_at(text, cuts)


def words(text: str) -> list[str]:
    return _cut_at(text, (end.end() for end in _WORD_END.finditer(text)))


def _is_abbreviation(text: str, end: re.Match[str]) -> bool:
    if end["stop"] != "." or "\n" in end[0]:
        return False
    return bool(_NO_END.search(text, max(0, end.start() - 8), end.start()))


def _cut_at(text: str, cuts: Iterable[int]) -> list[str]:
    """No part is only white space, unless the whole text is."""
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    edges = [0]
    for cut in cuts:
        if first < cut < last and text[edges[-1] : cut].strip():
            edges.append(cut)
    return [text[start:end] for start, end in pairwise([*edges, len(text)])] if text else []


@dataclass(frozen=True)
class Section:
    heading: str
    """With the white space after it. The part at `start` begins with it."""
    start: int
    end: int


def sections(parts: Sequence[str | None]) -> Iterator[Section]:
    """Which parts stand under a heading. A rule may mean something else without it.

    A part that is None belongs to no section, and ends those before it.
    """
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
