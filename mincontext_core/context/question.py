"""Finding the user's question in a message that it shares with other text."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from mincontext_core.context import splitting
from mincontext_core.context.nodes import Unit
from mincontext_core.context.regions import Region
from mincontext_core.context.speakers import SHELL_PROMPT, STOP_WORD

_SHORT_MESSAGE = 400
"""Up to this many characters, a message without documents is all question."""
_LONG_PARAGRAPH = 1000
_INTRODUCED = re.compile(
    r"^[ \t#*<]*+(?:(?:user|customer|current|new)(?:'s)?[ _])?"
    r"(?:question|query|task|q|(?-i:ISSUE)|(?<=<)(?:issue|pr)(?:_description)?)\b"
    r"\**[ \t\r]*+(?::|>|$)",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS = re.compile(r"[?？؟](?![\w=&])")
_TASK = re.compile(
    r"\W*+(?:(?:please|can you|could you),? )*+(?:summari[sz]e|translate|fix|debug|refactor|rewrite"
    r"|rephrase|review|proofread|correct|edit|shorten|classify|extract|explain|analy[sz]e|convert"
    r"|draft|reply to|respond to)\b|.{0,40}(?:翻译|翻譯|总结|總結|翻訳|要約)",
    re.IGNORECASE,
)
"""How an order about pasted text begins. That text may hold questions of its own."""
_CUE = re.compile(r"[\W_]*+(?:\w++ )?\w++[:>]\s*+|[\W_]++")
"""A line such as "Answer:", "</context>" or "---", which is template and not question."""
_DIFF = re.compile(r"^(?:diff --git |@@ -\d)", re.MULTILINE)
_DIFF_LINES = re.compile(r"(?:(?:[-+ @\\]|diff |index |new file |deleted file ).*\n?|\n)*+")

Span = tuple[int, int, int]
"""Which text of the message, and the start and end in it."""


def is_all_question(texts: Sequence[str], known: str | None) -> bool:
    whole = "\n\n".join(texts).strip()
    if known and known.strip() == whole:
        return True
    if _INTRODUCED.search(whole, 1) or _is_scaffolding(whole.rpartition("\n")[2]):
        return False
    one_paragraph = len(whole) <= _LONG_PARAGRAPH and len(splitting.paragraphs(whole)) == 1
    return one_paragraph or len(whole) <= _SHORT_MESSAGE


def find_question(
    texts: Sequence[str], documents: Sequence[Sequence[Region]], known: str | None
) -> list[tuple[int, Region]]:
    """The paragraphs that ask, and which text each is in. `documents` are ruled out."""
    gaps = [
        (index, start, end)
        for index, (text, regions) in enumerate(zip(texts, documents, strict=True))
        for start, end in zip(
            [0, *(region.end for region in regions)],
            [*(region.start for region in regions), len(text)],
            strict=True,
        )
        if text[start:end].strip()
    ]
    spans = [span for gap in gaps for span in _candidates(texts[gap[0]], *gap)]
    sure = _known_span(texts, gaps, spans, known)
    found = [sure] if sure else _likeliest(texts, _outside_code(texts, spans) or spans)
    return [(index, Region(start, end, Unit("message", "question"))) for index, start, end in found]


def is_templated(texts: Sequence[str], known: str | None) -> bool:
    """Whether a program put the question into a longer text, as far as that shows."""
    asked = (known or "").strip()
    return any(_INTRODUCED.search(text) or (asked and asked in text) for text in texts)


def _is_scaffolding(text: str) -> bool:
    last = text.rstrip().rpartition("\n")[2]
    return bool(STOP_WORD.fullmatch(text) or SHELL_PROMPT.match(last))


def _code_in(text: str) -> list[tuple[int, int]]:
    """Where the fenced blocks stand, or else a pasted diff."""
    blocks = splitting.fenced(text)
    if not blocks and (diff := _DIFF.search(text)):
        lines = _DIFF_LINES.match(text, diff.start())
        return [(diff.start(), lines.end() - 1)] if lines else []
    return blocks


def _outside_code(texts: Sequence[str], spans: list[Span]) -> list[Span]:
    blocks = [_code_in(text) for text in texts]

    def is_code(index: int, start: int) -> bool:
        before = bisect_right(blocks[index], start, key=lambda block: block[0])
        return before > 0 and start <= blocks[index][before - 1][1]

    return [span for span in spans if not is_code(*span[:2])]


def _candidates(text: str, index: int, start: int, end: int) -> list[Span]:
    parts = [p for part in splitting.paragraphs(text[start:end]) for p in _at_introductions(part)]
    for finer in (splitting.lines, splitting.sentences):
        parts = [p for part in parts for p in (finer(part) if _is_long(part) else [part])]
    return [(index, *edges) for edges in pairwise(accumulate(map(len, parts), initial=start))]


def _at_introductions(text: str) -> list[str]:
    cuts = [match.start() for match in _INTRODUCED.finditer(text, 1)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _is_long(text: str) -> bool:
    return len(text) > _LONG_PARAGRAPH


def _known_span(
    texts: Sequence[str], gaps: list[Span], spans: list[Span], known: str | None
) -> Span | None:
    wanted = (known or "").strip()
    for index, start, end in reversed(gaps) if wanted else ():
        if (at := texts[index].rfind(wanted, start, end)) >= 0:
            over = [s for s in spans if s[0] == index and s[2] > at and s[1] < at + len(wanted)]
            return index, over[0][1], over[-1][2]
    return None


def _likeliest(texts: Sequence[str], spans: list[Span]) -> list[Span]:
    """Templates put the question last or first, so the ends are trusted before the middle."""
    words: dict[Span, str] = {}
    for index, start, end in spans:
        last = next(reversed(words), None)
        # A bare heading such as "## Question" belongs to the paragraph after it.
        if last and last[::2] == (index, start) and _INTRODUCED.fullmatch(words[last].strip()):
            start = words.popitem()[0][1]
        words[index, start, end] = texts[index][start:end]
    spans = [span for span, text in words.items() if not _CUE.fullmatch(text)]
    spans = [span for span in spans if not _is_scaffolding(words[span])] or spans
    if not spans:
        return []
    first, last = spans[0], spans[-1]
    order = [first] if _TASK.match(words[first]) else []
    ends, near_ends = [last, first, *spans[-2:]], [*spans[:-5:-1], *spans[:3]]
    for among, sign in (
        (ends, _INTRODUCED),
        (ends, _ASKS),
        (spans[::-1], _INTRODUCED),
        (near_ends, _ASKS),
    ):
        if found := next((span for span in among if sign.search(words[span])), None):
            return [found] if sign is _INTRODUCED else sorted({*order, found})
    # "Make this shorter:" followed by pasted text asks at the top.
    return [first] if order or words[first].rstrip().endswith((":", "：")) else [last]
