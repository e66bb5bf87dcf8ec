"""A recording as a series of problems for the search."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from mincontext_core.executions.payload import Part
from mincontext_core.executions.recording import Recording
from mincontext_core.search.problem import Cut, Draw, Outcome


@dataclass(frozen=True, eq=False)
class Sealed:
    """A part that the search can remove, but not open."""

    part: Part
    id: str
    kind: str
    weight: int
    text: str
    has_frame = False

    def parts(self) -> Sequence[Part]:
        return ()


def problems(recording: Recording, stage: str | None) -> Iterator["RecordingProblem"]:
    """The searches of one stage. Each is made from what the one before has left.

    The search proves only that no smallest piece can go. But code that needs an item's key may
    not need the item, so each level of what is left is then tried whole.
    """
    if roots := recording.pieces(stage):
        yield RecordingProblem(recording, roots)
    level = recording.pieces(stage)
    while level := [part for part in level if part.parts()]:
        yield RecordingProblem(
            recording, [Sealed(p, p.id, p.kind, p.weight, p.text) for p in level]
        )
        level = [inner for part in level if not part.removed for inner in part.parts()]


def _opened(cut: Cut) -> Cut:
    return frozenset(piece.part if isinstance(piece, Sealed) else piece for piece in cut)


@dataclass(frozen=True)
class RecordingProblem:
    """Some pieces of a recording, with the rest as it stands."""

    recording: Recording
    roots: Sequence[Part | Sealed]

    @property
    def repeats(self) -> bool:
        return self.recording.repeats

    def commit(self, cut: Cut) -> None:
        self.recording.commit(_opened(cut))

    def key(self, cut: Cut) -> Hashable:
        return self.recording.key(_opened(cut))

    def size(self, cut: Cut) -> int:
        return self.recording.size(_opened(cut))

    def sample(self, draws: Sequence[Draw[Cut]]) -> list[list[Outcome]]:
        # One at a time, as the agent's own code may use files or ports.
        return [
            [
                self.recording.outcome(_opened(draw.candidate), draw.start + index)
                for index in range(draw.count)
            ]
            for draw in draws
        ]

    def sample_good(self, draws: Sequence[Draw[Cut]]) -> list[list[Outcome]]:
        return [[None if bad is None else not bad for bad in some] for some in self.sample(draws)]
