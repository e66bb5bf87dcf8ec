"""A source file's text as a prompt would have it, and the way back to where each character is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from mincontext_core.patches.matching import Wanted

_TEMPLATES = (".j2", ".jinja", ".jinja2", ".hbs", ".mustache", ".liquid", ".tmpl", ".tpl")
PROSE = ("", ".txt", ".md", ".mdx", ".rst", ".prompt", ".prompty", *_TEMPLATES)
YAML = (".yaml", ".yml")
JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
HOLE = "{value}"
"""It stands for what code puts into a string."""

Span = tuple[int, int]

_SPACE = r"(?P<space>\s+)"
_ESCAPES = (
    r"(?P<gap>\\[nrt ])|(?P<wrap>\\\r?\n)|\\(?P<quoted>[\"'`\\/$])"
    r"|(?P<code>(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-fA-F]{2}|\\U[0-9a-fA-F]{8})"
)
_YAML_ESCAPES = r"(?P<fold>\\\r?\n[ \t]*)|(?P<apostrophe>'')"
# From the end of one string literal to the start of the next, which continues it.
_BETWEEN = r"\s*\+\s*|,?[ \t]*(?:\\|(?:#|//).*)?\r?\n\s*|[ ]+"
_JOINT = rf"(?P<joint>[\"'`](?:{_BETWEEN})[fr]{{0,2}}(?!\"{{3}}|'{{3}})[\"'`])"
_OPERAND = r"(?P<operand>[\"'`]\s*\+\s*[\w.()]+\s*\+\s*[\"'`])"
HOLES = re.compile(
    r"\{\{-? ?[\w.$][^{}]{0,80}\}\}|\$\{[^{}]{1,80}\}|\{(?![\s\"%#])[^{}]{0,80}\}"
    r"|%(?:\(\w+\))?(?:[sd]|\.\df)\b|\$[A-Za-z_]\w*"
)
_DOUBLED = r"(?P<doubled>\{\{|\}\}|%%)"
_JINJA_COMMENT = r"\{#[\s\S]*?#\}"
_HASH_COMMENT = r"(?<!\S)#(?!\d).*"
_SLASH_COMMENT = r"(?<!\S)(?://.*|/\*[\s\S]*?\*/)"
_STRING = r"(\"{3}|'{3}|`)[\s\S]*?\1|([\"'])(?:\\.|[^\\\n])*?\2"
_BLOCK_SCALAR = r"(?m:^(?P<margin> *)[^\s#].*[|>][+-]?\r?\n(?:(?P=margin) .*\n?|\r?\n)*)"
_QUOTED_SCALAR = r"""(?<=[:-] )(?:"(?:\\[\s\S]|[^"\\])*+"|'(?:''|[^'])*+')"""
_LEAST_LITERAL = 0.6
"""The share of a text that a template must spell out, since a hole would match anything."""


@dataclass(frozen=True)
class Run:
    """Characters `start` to `end` of a text stand in a spelling from `at` on."""

    start: int
    end: int
    at: int

    @property
    def to(self) -> int:
        """Where they end in the spelling."""
        return self.at + self.end - self.start

    @property
    def is_empty(self) -> bool:
        """The text starts or ends in the hole beside it."""
        return self.start == self.end


class Spelling:
    """Escapes are decoded, wrapped literals are joined, and each run of white space is a space."""

    def __init__(
        self, path: PurePath, raw: str, *, is_raw: bool = False, is_doubled: bool = False
    ) -> None:
        """A raw string has no escapes, and a format string doubles each brace or percent sign."""
        self.path, self.raw = path, raw
        self.joints: list[Span] = []
        self._characters: list[str] = []
        self.spans: list[Span] = []
        """Where each character of `text` stands in `raw`. A space has all of its run."""
        self._read(is_raw, is_doubled)
        self.text = "".join(self._characters)
        self.holes = [match.span() for match in HOLES.finditer(self.text)]
        self.comments = list(self._comments())
        """Where they stand in `raw`."""

    def readings(self, text: str) -> Iterator["Spelling"]:
        """This one, and then those that could make a difference to `text`."""
        yield self
        if re.search("[{}%]", text):
            yield Spelling(self.path, self.raw, is_doubled=True)
        if "\\" in text:
            yield Spelling(self.path, self.raw, is_raw=True)

    def find(self, text: str) -> list[list[Run]]:
        """Each place of `text`, whose white space is single spaces. Holes lie between its runs."""
        exact = Wanted(text).pattern.finditer(self.text)
        found = [[Run(0, len(text), match.start())] for match in exact]
        return found or list(self._through_holes(text))

    def _read(self, is_raw: bool, is_doubled: bool) -> None:
        suffix, patterns = self.path.suffix.lower(), [_SPACE]
        if suffix in YAML and not is_raw:
            patterns += [_YAML_ESCAPES, _ESCAPES]
        elif suffix not in (*PROSE, *YAML):
            patterns += [_OPERAND, _JOINT] if is_raw else [_ESCAPES, _OPERAND, _JOINT]
        if is_doubled:
            patterns.append(_DOUBLED)
        for token in re.finditer("|".join([*patterns, "."]), self.raw):
            if token.lastgroup == "joint":
                self.joints.append(token.span())
            for character in _meaning(token):
                if character.isspace() and self._characters[-1:] == [" "]:
                    self.spans[-1] = self.spans[-1][0], token.end()
                else:
                    self._characters.append(" " if character.isspace() else character)
                    self.spans.append(token.span())

    def _comments(self) -> Iterator[Span]:
        suffix, pattern = self.path.suffix.lower(), f"(?P<comment>{_JINJA_COMMENT})"
        if suffix not in PROSE:
            has_slashes = suffix not in (".py", ".toml", *YAML)
            comment = f"{_HASH_COMMENT}|{_SLASH_COMMENT}" if has_slashes else _HASH_COMMENT
            # Strings are matched too, so that a # in one starts no comment.
            string = f"{_QUOTED_SCALAR}|{_STRING}|{_BLOCK_SCALAR}" if suffix in YAML else _STRING
            pattern = f"{string}|(?P<comment>{_JINJA_COMMENT}|{comment})"
        return (match.span() for match in re.finditer(pattern, self.raw) if match["comment"])

    def _through_holes(self, text: str) -> Iterator[list[Run]]:
        reached = 0
        for first, (start, _) in enumerate(self.holes):
            if start < reached:
                continue
            runs = self._from_hole(text, first)
            if sum(run.end - run.start for run in runs) >= _LEAST_LITERAL * len(text):
                reached = runs[-1].to
                yield runs

    def _from_hole(self, text: str, first: int) -> list[Run]:
        start = self.holes[first][0]
        head = max(n for n in range(len(text)) if self.text.endswith(text[:n], 0, start))
        runs = [Run(0, head, start - head)]
        ends = [*(start for start, _ in self.holes[first + 1 :]), len(self.text)]
        for (_, at), end in zip(self.holes[first:], ends, strict=True):
            literal, rest = self.text[at:end], runs[-1].end + 1
            found = text.find(literal, rest)
            if found < 0 or found + len(literal) >= len(text) or end == len(self.text):
                tail = next(n for n in range(rest, len(text) + 1) if literal.startswith(text[n:]))
                return [*runs, Run(tail, len(text), at)]
            runs.append(Run(found, found + len(literal), at))
        return runs


def unescaped(text: str) -> str:
    return re.sub(_ESCAPES, _meaning, text)


def _meaning(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "gap":
            return {"n": "\n", "r": "\r", "t": "\t"}.get(token[0][-1], " ")
        case "operand":
            return HOLE
        case "joint":  # The items of a list are joined by some white space.
            return " " if "," in token[0] else ""
        case "wrap" | "fold":
            return ""
        case "quoted" | "apostrophe" | "doubled":
            return token[0][-1]
        case "code":
            with suppress(UnicodeError):
                units = token[0].encode().decode("unicode_escape").encode("utf-16", "surrogatepass")
                return units.decode("utf-16")
    return token[0]
