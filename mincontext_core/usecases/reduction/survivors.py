"""What is left of each unit, and the part that each piece plays in the result."""

from collections.abc import Iterable

from mincontext_core.artifacts.result import CONTRIBUTING, Excerpt, Passage, Role, Survivor
from mincontext_core.context.nodes import Grain, Node
from mincontext_core.context.places import json_path, place_of
from mincontext_core.context.remains import Remains
from mincontext_core.context.tree import Tree
from mincontext_core.experiments.experiment import nodes
from mincontext_core.search.pair.finding import FoundBy, Pair
from mincontext_core.search.problem import Cut


class Survivors:
    def __init__(self, tree: Tree, cut: Cut, pair: Pair | None, blames_all: bool) -> None:
        self._tree, self._pair, self._blames_all = tree, pair, blames_all
        self._cause = nodes(frozenset(pair.cause if pair else ()))
        self._support: dict[Node, FoundBy] = {}
        if pair:
            self._support = {node: pair.support[node] for node in nodes(frozenset(pair.support))}
            self._support |= dict.fromkeys(tree.kept, "keep")
        self._remains = Remains(tree, nodes(cut), apart=[*self._cause, *self._support])

    def units(self) -> list[Survivor]:
        """In prompt order."""
        return [
            Survivor(
                id=unit.id,
                kind=unit.kind,
                name=unit.home.name,
                origin=unit.home.origin,
                place=place_of(self._tree, unit),
                excerpts=[*self._bare_tool(unit, pieces), *self._excerpts(pieces)],
            )
            for unit, pieces in self._remains.by_unit.items()
        ]

    def _bare_tool(self, unit: Node, pieces: list[Node]) -> list[Excerpt]:
        """A tool's name plays a part of its own, beside what is left of its description."""
        has_role = unit in self._cause or unit in self._support
        if unit.kind != "tool_schema" or unit in pieces or not has_role:
            return []
        text = Remains(self._tree, [*self._remains.cut, *unit.parts()]).text(unit)
        return [self._excerpt(unit.id, unit, [unit]).model_copy(update={"text": text})]

    def _excerpts(self, pieces: Iterable[Node]) -> list[Excerpt]:
        shown: dict[str, tuple[Node, list[Node]]] = {}
        for piece in pieces:
            is_word = piece.grain == Grain.WORD and piece.owner
            whole = piece.container if is_word and piece.container else piece
            shown.setdefault(excerpt_id(piece), (whole, []))[1].append(piece)
        return [self._excerpt(piece_id, *parts) for piece_id, parts in shown.items()]

    def _excerpt(self, piece_id: str, whole: Node, pieces: list[Node]) -> Excerpt:
        found_by = next((self._support[piece] for piece in pieces if piece in self._support), None)
        role: Role | None = None
        if self._cause.intersection(pieces) or (self._blames_all and not whole.holds_pin):
            role, found_by = "cause", None
        elif found_by:
            role = "support"
        elif self._pair and self._pair.diagnosis and not whole.holds_pin:
            role = CONTRIBUTING
        return Excerpt(
            id=piece_id,
            text=self._remains.text(whole),
            pinned=whole.holds_pin,
            path=json_path(whole),
            role=role,
            found_by=found_by,
        )


def passage_of(tree: Tree, node: Node, text: str | None = None) -> Passage:
    """`text` is for a sentence of which only some words are to blame."""
    unit = next(each for each in node.lineage() if each.unit)
    return Passage(
        id=node.id,
        text=node.text.strip() if text is None else text,
        author=node.author,
        kind=unit.kind,
        name=unit.home.name,
        origin=unit.home.origin,
        place=place_of(tree, unit),
        path=json_path(node),
    )


def excerpt_id(piece: Node) -> str:
    """The words that are left of a sentence are read, and explained, together."""
    return piece.owner.id if piece.grain == Grain.WORD and piece.owner else piece.id
