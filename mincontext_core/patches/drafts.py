"""The ways in which a file might be edited. They know no format, so each has to be checked."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from mincontext_core.patches.matching import framed
from mincontext_core.patches.repository import Place
from mincontext_core.patches.spelling import Span, Spelling
from mincontext_core.patches.strings import is_parsed

_TOKEN = re.compile(r"[A-Za-z0-9]+|\s+|.")
_POSITIONAL = re.compile(r"\{\d*(?:[!:].*)?\}|%[^(].*")
_EMPTY_LITERAL = re.compile(r"""[fr]{0,2}(?:""|''|``) ?\+?""")
_ITEM_OPENS, _ITEM_CLOSES = r"""[fr]{0,2}["'`]+""", r"""(?:\\n| )*["'`]+"""
_COMMA, _SPACER = r",\s*", """f?(?:""|'')"""
_EDITED = "\0"
"""It marks the lines that a splice has touched."""

_Splice = tuple[int, int, str]


class NoHunkError(Exception):
    """Its text says why, and names the places."""


@dataclass(frozen=True)
class Difference:
    """Characters `start` to `end` of a file's `text` make way for `added`."""

    start: int
    end: int
    added: str
    fillings: list[str]
    """What the prompt had in the holes that go with them."""


def differences(place: Place, before: str, after: str) -> list[Difference]:
    """Only what differs is touched, so that the wrapping and the holes around it stay."""
    if place.text != " ".join(before.split()):
        before, after = framed(before)[1], framed(after)[1]
    old, new = _TOKEN.findall(before.strip()), _TOKEN.findall(after.strip())
    offsets = list(accumulate((1 if each.isspace() else len(each) for each in old), initial=0))
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [
        _difference(place, offsets[start], offsets[end], "".join(new[first:last]))
        for kind, start, end, first, last in steps
        if kind != "equal"
    ]


def _difference(place: Place, start: int, end: int, added: str) -> Difference:
    """A hole may go with the words around it, unless the arguments are counted."""
    edges = [
        run.at + edge - run.start
        for edge in (start, end)
        for run in place.runs
        if run.start <= edge <= run.end
    ]
    holes = [(a, b) for a, b in pairwise(place.runs) if start <= a.end and b.start <= end]
    spelled = [place.file.text[a.to : b.at] for a, b in holes]
    if len(edges) != 2 or (holes and added) or any(map(_POSITIONAL.fullmatch, spelled)):
        raise NoHunkError(f"At {place}, the text to change is filled in by a template.")
    return Difference(edges[0], edges[1], added, [place.text[a.end : b.start] for a, b in holes])


def removals(file: Spelling, removed: Difference) -> Iterator[str]:
    """The text goes with its lines, with the gap on one side, or as an item of a list."""
    raw, (start, end) = file.raw, _span(file, removed)
    top, bottom = _line_start(raw, start), _line_end(raw, end)
    above = _line_start(raw, max(top - 1, 0))
    yield raw[:top] + raw[bottom:]
    yield raw[:top] + re.sub(r"\A\s*\n", "", raw[bottom:])
    if file.text.startswith(" ", removed.end):
        yield from _spliced(file, [(start, file.spans[removed.end][1], "")])
    if file.text.endswith(" ", 0, removed.start):
        yield from _spliced(file, [(file.spans[removed.start - 1][0], end, "")])
    # An item takes the comma after it, or the one before it, or a blank item that follows too.
    for opens, closes in (("", _COMMA), (_COMMA, ""), ("", f"{_COMMA}{_SPACER}{_COMMA}")):
        opening = re.compile(rf"{opens}{_ITEM_OPENS}\Z").search(raw, above, start)
        closing = re.compile(_ITEM_CLOSES + closes).match(raw, end)
        if opening and closing:
            yield raw[: opening.start()] + raw[closing.end() :]
    # An item may open on the line above its text, and close on the line below.
    for below in (bottom, _line_end(raw, bottom)):
        yield raw[:above] + raw[below:]
    # A plain value in YAML needs quotes to be an empty string.
    for rest in ("", '""'):
        yield from _spliced(file, [(start, end, rest)])


def rewrites(file: Spelling, changed: Sequence[Difference]) -> Iterator[str]:
    """With each way of spelling quotes and line breaks, the plainest first."""
    added = " ".join(each.added for each in changed)
    has_percent_holes = any(file.text[start] == "%" for start, _ in file.holes)
    if re.search(r"[{}]|%[s(d]|\$[A-Za-z_]", added) or ("%" in added and has_percent_holes):
        return  # Whether the string is a template cannot be told.
    if not is_parsed(file.path) and re.search(r"""["'`\\<&\n]""", added):
        return
    spans = [_span(file, each) for each in changed]
    spellings = (_spellings(file, d.added, at) for d, (at, _) in zip(changed, spans, strict=True))
    for texts in dict.fromkeys(zip(*spellings, strict=True)):
        yield from _spliced(file, [(*span, text) for span, text in zip(spans, texts, strict=True)])


def _spellings(file: Spelling, text: str, at: int) -> Iterator[str]:
    """As many for any text, so that the nth of each added text is in the same style."""
    line = file.raw[_line_start(file.raw, at) : at]
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    ending, text = "\r\n" if "\r\n" in file.raw else "\n", text.replace("\r", "")
    escaped = [re.sub(rf"([\\{quote}])", r"\\\1", text) for quote in "\"'`"]
    doubled = [text.replace(quote, 2 * quote) for quote in "'\""]
    for quoted in (text, *escaped, *doubled):
        folded = re.sub(r"\n+", r"\n\g<0>", quoted)  # YAML folds a single line break away.
        yield re.sub(r"\n(?!\n)", f"\n{indent}", quoted).replace("\n", ending)
        yield quoted.replace("\n", ending)
        yield quoted.replace("\n", "\\n")
        for margin in (indent, f"{indent}  "):
            yield re.sub(r"\n(?!\n)", f"\n{margin}", folded).replace("\n", ending)


def _span(file: Spelling, difference: Difference) -> Span:
    """In `raw`. An empty stretch lies after the character before it."""
    start, end = difference.start, difference.end
    if start < end:
        return file.spans[start][0], file.spans[end - 1][1]
    follows_text = start and file.text[start - 1] != " "
    edge = file.spans[start - 1][1] if follows_text else file.spans[start][0]
    return edge, edge


def _spliced(file: Spelling, splices: Sequence[_Splice]) -> Iterator[str]:
    """Without the lines on which only an empty literal is left, and then with them."""
    parts, done = [], 0
    for start, end, text in (each for splice in splices for each in _around_joints(file, *splice)):
        parts += [file.raw[done:start], text, _EDITED]
        done = end
    lines = ("".join(parts) + file.raw[done:]).split("\n")
    needed = [
        line
        for line in lines
        if not (_EDITED in line and _EMPTY_LITERAL.fullmatch(line.replace(_EDITED, "").strip()))
    ]
    for kept in (needed, lines):
        yield "\n".join(kept).replace(_EDITED, "")


def _around_joints(file: Spelling, start: int, end: int, text: str) -> Iterator[_Splice]:
    """The quotes between wrapped literals stay, since these may be of different kinds."""
    for opening, closing in file.joints:
        if start <= opening and closing <= end:
            yield start, opening, text
            start, text = closing, ""
    yield start, end, text


def _line_start(raw: str, at: int) -> int:
    return raw.rfind("\n", 0, at) + 1 or len(raw) - len(raw.removeprefix("\ufeff"))


def _line_end(raw: str, at: int) -> int:
    return raw.find("\n", at) + 1 or len(raw)
