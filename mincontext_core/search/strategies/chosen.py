"""Running the strategy that the settings name."""

from collections.abc import Sequence

from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.strategies import Shrinkable
from mincontext_core.search.strategies.bisect import Suspicion, bisect
from mincontext_core.search.strategies.ddmin import ddmin
from mincontext_core.search.strategies.levels import by_level
from mincontext_core.search.strategies.probdd import probdd
from mincontext_core.search.tree import smallest_left


def run_strategy(
    settings: SearchSettings, context: Shrinkable, roots: Sequence[Piece], suspicion: Suspicion
) -> None:
    """Run it, and then try each remaining piece alone until none can go."""
    if settings.strategy == "bisect":
        bisect(context, roots, suspicion)
    else:
        shrink = ddmin if settings.strategy == "ddmin" else probdd
        by_level(shrink, context, roots, staged=settings.unit_order == "staged")
    before: Cut | None = None
    while before != context.cut:
        before = context.cut
        for piece in smallest_left(roots, before):
            context.remove([piece])
