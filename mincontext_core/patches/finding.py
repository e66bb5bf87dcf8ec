"""Finding an edit's text in a tree, also where JSON has escaped it."""

import re
from collections.abc import Iterable, Iterator

from mincontext_core.context import splitting
from mincontext_core.context.nodes import Grain, Group, Node
from mincontext_core.context.text import JsonString


class Wanted:
    def __init__(self, text: str) -> None:
        text = text.strip()
        # "14 days" must not be found in "114 days". Scripts without spaces have no such edges.
        edge = "[A-Za-z0-9]"
        before = f"(?<!{edge})" if re.match(edge, text[0]) else ""
        after = f"(?!{edge})" if re.match(edge, text[-1]) else ""
        self.pattern = re.compile(before + r"\s+".join(map(re.escape, text.split())) + after)
        # No escaping changes this word, so a node without it need not be split.
        self._word = max(re.findall(f"{edge}+", text), key=len, default="")

    def holders(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """The smallest nodes in which the text stands."""
        for node in nodes:
            if self._word not in node.text or node.grain == Grain.WORD:
                continue
            inner = list(self.holders(node.children()))
            if isinstance(node, Group) or (isinstance(node, JsonString) and inner):
                yield from inner or [node] * self.is_all_of(node)
            elif self._count(node) > sum(map(self._count, inner)):
                yield node  # Some of it runs over several parts.
            else:
                yield from inner

    def is_all_of(self, node: Node) -> bool:
        return bool(self.pattern.fullmatch(node.text.strip()))

    def _count(self, node: Node) -> int:
        return len(self.pattern.findall(node.text))


def whole_of(node: Node) -> Node:
    """The list item that holds nothing else, since removing only its text would leave "" behind."""
    outer = node.container
    return outer if isinstance(outer, JsonString) and not outer.start else node


def sentences_in(text: str) -> list[str]:
    parts = splitting.paragraphs(text) if text else []
    return [each.strip() for part in parts for each in splitting.sentences(part) if each.strip()]
