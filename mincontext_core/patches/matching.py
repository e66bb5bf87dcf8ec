"""Finding an edit's text in a tree, also where JSON has escaped it."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from mincontext_core.context import splitting
from mincontext_core.context.nodes import Grain, Group, Node
from mincontext_core.context.text import JsonString
from mincontext_core.context.tree import QUESTION, Tree

# Thai, Lao, kana and Han have no spaces between words, and Korean joins its particles to them.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Accents and vowel signs belong to their word, although \w does not match them.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])"
_IN_A_NUMBER = "[.,:'\u00a0\u202f]"
_MARKER = re.compile(rf"\A(?:{splitting.MARKER}|\[\d{{1,3}}\] )")
# A bare value in tags, such as a status, would be found in too many files without them.
_TAGGED_SENTENCE = re.compile(r"(<([\w-]+)>)([^<>]+[.!?。！？])(</\2>)")


class Wanted:
    """Whole words and numbers only: "500" is not in "1,500" or "500.50", nor "id" in "order_id"."""

    def __init__(self, text: str) -> None:
        text = text.strip()
        pattern = r"\s+".join(map(re.escape, text.split()))
        if re.match(_LETTER, text[0]):
            pattern = rf"(?<!{_LETTER})(?<!{_LETTER}_){pattern}"
        if re.match(_LETTER, text[-1]):
            pattern = rf"{pattern}(?!_?{_LETTER})"
        if text[0].isdecimal():
            pattern = rf"(?<!\d{_IN_A_NUMBER}){pattern}"
        if text[-1].isdecimal():
            pattern = rf"{pattern}(?!{_IN_A_NUMBER}\d)"
        self.pattern = re.compile(pattern)
        # No escaping changes this word, so a node without it need not be split.
        self._word = max(re.findall("[A-Za-z0-9]+", text), key=len, default="")

    def is_in(self, nodes: Iterable[Node]) -> bool:
        return next(self.holders(nodes), None) is not None

    def holders(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """The smallest nodes in which the text stands."""
        for node in nodes:
            if self._word not in node.text or node.grain == Grain.WORD:
                continue
            inner = list(self.holders(node.children()))
            if isinstance(node, Group) or (isinstance(node, JsonString) and inner):
                yield from [node] if not inner and self.is_all_of(node) else inner
            elif self._count(node) > sum(map(self._count, inner)):
                yield node  # Some of it runs over several parts.
            else:
                yield from inner

    def is_all_of(self, node: Node) -> bool:
        return bool(self.pattern.fullmatch(node.text.strip()))

    def _count(self, node: Node) -> int:
        return len(self.pattern.findall(node.text))


def history_of(tree: Tree) -> list[Node]:
    """The units that come before the question."""
    asking = {node.home.id for node in tree.matching(QUESTION)}
    return list(takewhile(lambda unit: unit.home.id not in asking, tree.units)) if asking else []


def whole_of(node: Node) -> Node:
    """The list item that holds nothing else, since removing only its text would leave "" behind."""
    outer = node.container
    return outer if isinstance(outer, JsonString) and not outer.start else node


def marker_of(text: str) -> str:
    """The bullet or number with which an item of a list starts, and the space after it."""
    return "".join(_MARKER.findall(text))


def framed(text: str) -> tuple[str, str, str]:
    """An item of a list, between what code may have put around it: a bullet or a pair of tags."""
    if tagged := _TAGGED_SENTENCE.fullmatch(text):
        return tagged[1], tagged[3], tagged[4]
    marker = marker_of(text)
    return marker, text.removeprefix(marker), ""


def sentences_in(text: str) -> list[str]:
    parts = splitting.paragraphs(text) if text else []
    return [each.strip() for part in parts for each in splitting.sentences(part) if each.strip()]
