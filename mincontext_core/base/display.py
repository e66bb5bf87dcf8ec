"""Untrusted text, made fit to show."""

import re

# Escape sequences can rewrite a terminal, direction marks can reorder what is read, and text
# that cannot be seen may be the very cause.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    "\u200b\u2060\ufeff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """`text` with its control characters written as escapes."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def code_block(text: str, language: str = "text") -> str:
    """A Markdown fence that `text` cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text)}\n{fence}"


def code_span(text: str) -> str:
    """Inline Markdown code that `text` cannot close."""
    line = visible(" ".join(text.split()))
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", line))])
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line}`"
