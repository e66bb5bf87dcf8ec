"""A problem whose true failure rate is known, to try the search on without a model."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from mincontext_core.search.pair.problem import Lesson, Said
from mincontext_core.search.problem import Cut, Draw, Outcome, Piece
from mincontext_core.search.tree import share_left, weight


class Planted:
    """Fails at `rate(cut)`, and counts what the samples would have cost.

    `sizes` are the tokens of the empty and of the full context. Others lie between, by weight.
    As a pair, it has a cause and needs no support.
    """

    repeats = False
    failing_text = question = ""
    knows_good = False

    def __init__(
        self,
        roots: Sequence[Piece],
        rate: Callable[[Cut], float],
        seed: int,
        sizes: tuple[int, int],
    ) -> None:
        self.roots = roots
        self.samples = self.tokens = 0
        self._rate = rate
        self._random = random.Random(seed)
        self._sizes = sizes
        self._weight = weight(roots)
        self._luck: dict[Hashable, dict[int, float]] = defaultdict(dict)

    def key(self, cut: Cut) -> Hashable | None:
        return cut

    def size(self, cut: Cut) -> int:
        empty, full = self._sizes
        return round(empty + (full - empty) * share_left(self._weight, cut))

    def sample(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [[luck < self._rate(draw.cut) for luck in self.luck(draw)] for draw in draws]

    def luck(self, draw: Draw) -> list[float]:
        """A number from 0 to 1 for each sample, which decides its reply."""
        drawn, indexes = self._luck[self.key(draw.cut)], range(draw.start, draw.start + draw.count)
        for index in indexes:
            if index not in drawn:
                drawn[index] = self._random.random()
                self.samples += 1
                self.tokens += self.size(draw.cut)
        return [drawn[index] for index in indexes]

    def sample_good(self, draws: Sequence[Draw]) -> list[list[Outcome]]:
        return [[not failed for failed in outcomes] for outcomes in self.sample(draws)]

    def said(self, cut: Cut) -> Sequence[Said]:
        return []

    def adopt(self, lesson: Lesson) -> None:
        raise NotImplementedError("Replies without words teach nothing.")

    def hinted(self) -> Sequence[Piece]:
        return []

    quoted = rivals = hinted

    def is_bad_tool(self, piece: Piece) -> bool:
        return False

    def copies(self, piece: Piece) -> Sequence[Piece]:
        return []
