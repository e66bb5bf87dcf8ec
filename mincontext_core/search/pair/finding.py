"""What the search for a pair gives back, beside the failing side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mincontext_core.search.pair.blame import Removal
from mincontext_core.search.problem import Cut, Piece
from mincontext_core.search.rates import Rate

Diagnosis = Literal["cause", "length", "missing"]
"""
cause: these pieces bring the failure.
length: no piece does. The support is overlooked as the context grows.
missing: no part of the context that was tried gives a good reply.
"""
FoundBy = Literal["search", "text", "tool", "judge", "keep"]


@dataclass(frozen=True)
class Pair:
    diagnosis: Diagnosis | None = None
    """None where the search ended early, or where a side that can be good fails as often."""
    cause: Sequence[Piece] = ()
    """The lead first. What the failing side holds beyond this and the support is a prop."""
    support: Mapping[Piece, FoundBy] = field(default_factory=dict)
    passing: Cut | None = None
    """The question and the support. None if it was not shown to be better."""
    passing_bad: Rate | None = None
    passing_good: Rate | None = None
    """Of the passing side, over fresh samples. It counts good replies as `failures`."""
    fair: bool = False
    removals: Sequence[Removal] = ()
    bar: float | None = None
