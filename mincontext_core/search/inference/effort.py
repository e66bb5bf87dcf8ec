"""What locating a cause has cost so far, and when that is enough to change course."""

from dataclasses import dataclass

# Samples and full-size prompts, for a failure that always shows. A rarer one is given more.
_MOST_SAMPLES, _MOST_PROMPTS = 500, 110
_FIRST_LOOK_FOR_LENGTH = 6
_SLOWEST = 0.4
_WITHOUT_PROGRESS = 36
_PROGRESS = 0.7  # A share of the atoms.
_CLEAR = 0.8
_FIRST_DOUBT = 30
_AMONG_BOOSTERS = 110


@dataclass
class Effort:
    atoms: int
    """Of the best context, when it last got much smaller."""
    rate: float = 1.0
    """The failure's, as far as is known."""
    samples: int = 0
    prompts: float = 0.0
    among_boosters: int = 0
    """Samples spent while only a few boosters were in doubt, and on candidates that fell short."""
    _progress_at: float = 24  # Five causes take this long to come into view.
    _look_at: float = _FIRST_LOOK_FOR_LENGTH
    _doubt_at: int = _FIRST_DOUBT

    @property
    def _pace(self) -> float:
        return max(self.rate, _SLOWEST)

    @property
    def is_spent(self) -> bool:
        return self._pace * max(self.samples / _MOST_SAMPLES, self.prompts / _MOST_PROMPTS) > 1

    @property
    def is_time_for_length(self) -> bool:
        return self.prompts * self._pace > self._look_at

    def look_for_length_later(self) -> None:
        self._look_at = 1.5 * self.prompts * self._pace

    def is_time_to_settle(self) -> bool:
        if self.among_boosters * self._pace < _AMONG_BOOSTERS:
            return False
        self.among_boosters //= 2
        return True

    def is_slow(self) -> bool:
        """True each time that the samples have doubled, while outcomes are not clear."""
        if self.rate > _CLEAR or self.samples < self._doubt_at:
            return False
        self._doubt_at = 2 * self.samples
        return True

    def is_stuck(self, atoms: int) -> bool:
        """True at most once."""
        if atoms < _PROGRESS * self.atoms:
            self.atoms, self._progress_at = atoms, max(self._progress_at, self.samples)
        if self.rate > _CLEAR and self.samples > self._progress_at + _WITHOUT_PROGRESS:
            self._progress_at = float("inf")
            return True
        return False
