"""The strategies. Each proposes removals to a `Shrinkable`, and knows nothing of statistics.

A strategy must be deterministic: the search backtracks by running it again from the start,
with the verdicts that still stand. It need not end minimal, as a last sweep sees to that.
"""

from collections.abc import Sequence
from typing import Protocol

from mincontext_core.search.problem import Cut, Piece


class Shrinkable(Protocol):
    @property
    def cut(self) -> Cut:
        """What has been removed so far."""

    def remove(self, pieces: Sequence[Piece]) -> bool:
        """Remove `pieces` if the failure stays without them, and say whether it did."""
