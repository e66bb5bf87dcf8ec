"""Runs a strategy for flat lists over a tree: the units first, then inside the survivors."""

from collections.abc import Callable, Sequence

from mincontext_core.search.problem import Piece
from mincontext_core.search.strategies import Shrinkable
from mincontext_core.search.tree import left

# Kinds that are most often bulk come first. Any kind not named here goes with them.
_STAGES = {"message": 1, "tool_result": 2, "tool_schema": 3, "output_schema": 3, "system": 4}


def by_level(
    shrink: Callable[[Shrinkable, list[Piece]], None],
    context: Shrinkable,
    roots: Sequence[Piece],
    *,
    staged: bool,
) -> None:
    level = left(roots, context.cut)
    while level:
        stages: dict[int, list[Piece]] = {}
        for piece in level:
            stages.setdefault(_STAGES.get(piece.kind, 0) if staged else 0, []).append(piece)
        for stage in sorted(stages):
            shrink(context, stages[stage])
        parts = [part for piece in left(level, context.cut) for part in piece.parts()]
        level = left(parts, context.cut)
