"""The folder of a triage. It is also its memory: a later run on it goes on where this one ends."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import REPORT, RESULTS, Reduction
from mincontext_core.artifacts.saving import save
from mincontext_core.artifacts.triage import (
    TRIAGE,
    Cause,
    CausePiece,
    CauseState,
    Entry,
    Member,
    Membership,
    Triage,
    Unexplained,
)
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.writing import check_folder, write_file
from mincontext_core.search.rates import pooled
from mincontext_core.usecases.triaging.known import KnownCause

_CAUSES = "causes"


class TriageFolder:
    def __init__(self, path: Path) -> None:
        """Nothing is written yet."""
        check_folder(path, Setting("out"))
        self.path, file = path, path / TRIAGE
        self.results = path / _CAUSES / RESULTS
        """Beside the packages, where `fix` and `explain` look for it."""
        if not file.exists() and path.exists() and any(path.iterdir()):
            problem = f"{path} holds files that are not a triage. "
            raise InputError(problem, advice("Choose a new or empty folder with {out}."))
        earlier = Triage.parse(read_json(file), str(file)) if file.exists() else Triage()
        self.causes = {cause.package: cause for cause in earlier.causes}
        self.known = {name: self._known(name) for name in self.causes}
        # One with no fingerprint cost nothing, and is listed anew if it is given again.
        self._unexplained = {identity(e): e for e in earlier.unexplained if e.fingerprint}
        self._members = {identity(m): (c, m) for c in earlier.causes for m in c.traces}
        # A run that was stopped and the one that goes on with it are one run.
        goes_on = earlier.pending or earlier.stopped_early
        self._before: dict[str, CauseState] = {
            name: _BEFORE[cause.state] if goes_on else _AFTER[cause.state]
            for name, cause in self.causes.items()
        }
        self._present: set[str] = set()

    def _known(self, name: str) -> KnownCause:
        """A triage file is not trusted to name a path outside its folder."""
        number = name.removeprefix(f"{_CAUSES}/")
        known = number.isdecimal() and KnownCause.of(Package.read(self.path / name).result)
        if not known:
            raise InputError(f"{self.path / TRIAGE} names {name!r}, which holds no cause.")
        return known

    def has_outcome(self, entry: Entry) -> bool:
        """Whether an earlier run settled this trace as it is now. If not, it is forgotten."""
        key = identity(entry)
        cause, member = self._members.get(key, (None, None))
        earlier = member or self._unexplained.get(key)
        is_final = not isinstance(earlier, Unexplained) or earlier.outcome != "error"
        if earlier and earlier.fingerprint == entry.fingerprint and is_final:
            self._present.update([cause.package] if cause else [])
            return True
        self._unexplained.pop(key, None)
        if cause and member:
            cause.traces.remove(member)
            del self._members[key]
        return False

    def place(self, name: str, member: Member) -> None:
        self.causes[name].traces.append(member)
        self._members[identity(member)] = self.causes[name], member
        self._present.add(name)

    def leave(self, unexplained: Unexplained) -> None:
        if placed := self._members.get(identity(unexplained)):
            self._present.add(placed[0].package)  # It could not be read this time.
        else:
            self._unexplained[identity(unexplained)] = unexplained

    def keep(self, reduction: Reduction) -> str:
        """Save the run, and say where its package is."""
        save(reduction, self.results)
        return f"{_CAUSES}/{RESULTS}/{reduction.result.id}/reproducer"

    def add_cause(self, reduction: Reduction, known: KnownCause) -> str:
        name = next(n for number in count(1) if (n := f"{_CAUSES}/{number}") not in self.causes)
        reduction.package.write(self.path / name)
        result = reduction.result
        pieces = [
            CausePiece(
                text=each.text, where=unit.title() + (f" at {each.path}" if each.path else "")
            )
            for unit, each in result.pieces("cause")
        ]
        self.causes[name] = Cause(
            package=name,
            report=f"{_CAUSES}/{RESULTS}/{result.id}/{REPORT}",
            pieces=pieces,
            diagnosis=result.diagnosis,
            fair=bool(result.fair),
        )
        self.known[name], self._before[name] = known, "new"
        return name

    def current(self) -> list[Cause]:
        """The causes that a trace of this run has, the largest first."""
        seen = (cause for name, cause in self.causes.items() if name in self._present)
        return sorted(seen, key=lambda cause: -len(cause.traces))

    def write(self, progress: Triage) -> Triage:
        """`progress` has what is pending, why, and the cost."""
        for name, cause in self.causes.items():
            is_open = name in self._present or bool(progress.pending)
            is_back = self._before[name] == "back" and name not in self._present
            cause.state = self._before[name] if is_open and not is_back else "gone"
            cause.evidence = _pooled(
                member.evidence for member in cause.traces if not member.reduced
            )
            times = sorted(
                m.source.start_time for m in cause.traces if m.source and m.source.start_time
            )
            cause.first_seen, cause.last_seen = (times[0], times[-1]) if times else (None, None)
        ranked = sorted(self.causes.values(), key=lambda c: (c.state == "gone", -len(c.traces)))
        found = {"causes": ranked, "unexplained": list(self._unexplained.values())}
        triage = progress.model_copy(update=found)
        write_file(self.path / TRIAGE, to_file_bytes(triage.as_json()))
        return triage


_BEFORE: dict[CauseState, CauseState] = {
    "new": "new",
    "ongoing": "ongoing",
    "gone": "back",
    "back": "back",
}
_AFTER: dict[CauseState, CauseState] = {**_BEFORE, "new": "ongoing", "back": "ongoing"}
"""The state of a cause if this run sees it, after a run that was stopped and after a whole one."""


def identity(entry: Entry) -> str:
    """The same for a call that comes once as a link and once by a search, or by two paths."""
    if (source := entry.source) and source.trace_id:
        return f"{source.trace_id}/{source.call_id}"
    return str(Path(entry.ref).absolute())


def _pooled(members: Iterable[Membership]) -> Membership | None:
    if not (members := list(members)):
        return None
    return Membership(
        enough=pooled(member.enough for member in members),
        original=pooled(member.original for member in members),
        without=pooled(member.without for member in members),
    )
