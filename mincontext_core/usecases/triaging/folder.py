"""The folder of a triage. It is also its memory: a later run on it goes on where this one ends."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import REPORT, RESULTS, Reduction, unmasked
from mincontext_core.artifacts.report import render_triage
from mincontext_core.artifacts.saving import place, save
from mincontext_core.artifacts.sharing import find_credentials, shareable, without_credentials
from mincontext_core.artifacts.triage import (
    TRIAGE,
    TRIAGE_PAGE,
    Cause,
    CausePassage,
    CauseState,
    ListedTrace,
    Member,
    Membership,
    Triage,
    Unexplained,
)
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import read_json
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.base.messages import Setting, advice
from mincontext_core.base.records import Json
from mincontext_core.base.writing import DRAFT, check_folder, write_file
from mincontext_core.search.membership import History
from mincontext_core.usecases.triaging.known import KnownCause

_CAUSES = "causes"


class TriageFolder:
    def __init__(self, path: Path) -> None:
        """Nothing is written yet."""
        check_folder(path, Setting("out"))
        self.path, file = path, path / TRIAGE
        self.results = path / _CAUSES / RESULTS
        """Beside the packages, where `fix` and `explain` look for it."""
        if not file.exists() and any(not each.name.startswith(DRAFT) for each in path.glob("*")):
            problem = f"{path} holds files that are not a triage. "
            raise InputError(problem, advice("Choose a new or empty folder with {out}."))
        earlier = Triage.parse(read_json(file), str(file)) if file.exists() else Triage()
        self.causes = {cause.package: cause for cause in earlier.causes}
        self.known = {name: self._known(name) for name in self.causes}
        # One with no fingerprint cost nothing, and is listed anew if it is given again.
        self._unexplained = {identity(e): e for e in earlier.unexplained if e.fingerprint}
        self._members: defaultdict[str, list[tuple[Cause, Member]]] = defaultdict(list)
        for cause in earlier.causes:
            for member in cause.traces:
                member.earlier = True
                self._members[identity(member)].append((cause, member))
        for entry in self._unexplained.values():
            entry.earlier = True
        self.persisted: Counter[str] = Counter()
        self._secrets: list[str] = []
        self.models: set[str] = set()
        """Those that the traces of this run go to."""
        # A run that was stopped and the one that goes on with it are one run.
        self.goes_on = bool(earlier.pending or earlier.stopped_early)
        self._if_seen: dict[str, CauseState] = {
            name: _state_if_seen(cause.state, self.goes_on) for name, cause in self.causes.items()
        }

    def _known(self, name: str) -> KnownCause:
        """A triage file is not trusted to name a path outside its folder."""
        number = name.removeprefix(f"{_CAUSES}/")
        known = number.isdecimal() and KnownCause.of(self.package(name))
        if not known:
            raise InputError(f"{self.path / TRIAGE} names {name!r}, which holds no cause.")
        return replace(known, rest=())  # A triage lists each of those as a cause of its own.

    def history(self, name: str) -> History:
        members = self.causes[name].traces
        tried = (m.evidence for m in members if not (m.reduced or m.others or m.persists))
        return self.known[name].history(tried, self.persisted[name])

    def findings(self) -> dict[str, Finding]:
        """From the packages as the folder has them, with credentials masked."""
        known = {name: KnownCause.of(Package.read(self.path / name)) for name in self.causes}
        return {name: cause.finding for name, cause in known.items() if cause}

    def package(self, name: str) -> Package:
        """That of a cause, with any credentials that are masked in the folder."""
        return unmasked(Package.read(self.path / name), self.results)

    def settled(self, retry: bool) -> list[ListedTrace]:
        """The traces for which `has_outcome` holds unless they have changed."""
        members = (member for cause in self.causes.values() for member in cause.traces)
        left = (each for each in self._unexplained.values() if each.outcome != "error")
        return [*members, *(() if retry else left)]

    def has_outcome(self, entry: ListedTrace, retry: bool) -> bool:
        """Whether an earlier run settled this trace as it is now. It then counts for this one.

        With `retry`, a trace that got no cause is not settled.
        """
        key = identity(entry)
        left = self._unexplained.pop(key, None)
        # A stored fingerprint may lack its second part, which stands for the endpoint.
        fitting = (entry.fingerprint, str(entry.fingerprint).partition("@")[0])
        same: list[ListedTrace] = [m for _, m in self._members[key] if m.fingerprint in fitting]
        if left and left.fingerprint in fitting and not (same or retry or left.outcome == "error"):
            self._unexplained[key] = left
            same = [left]
        for each in same:
            each.earlier, each.model, each.options = None, entry.model, entry.options
        return bool(same)

    def place(self, name: str, member: Member) -> None:
        """It takes the place of what earlier runs found for this trace."""
        placed = self._members[identity(member)]
        for cause, old in [each for each in placed if each[1].earlier]:
            cause.traces.remove(old)
            placed.remove((cause, old))
        self.causes[name].traces.append(member)
        placed.append((self.causes[name], member))

    def leave(self, unexplained: Unexplained) -> None:
        placed = self._members[identity(unexplained)]
        if unexplained.fingerprint or not placed:
            self._unexplained[identity(unexplained)] = unexplained
        else:  # It could not be read this time.
            for _, member in placed:
                member.earlier = None

    def keep(self, reduction: Reduction) -> str:
        """Save the run, and say where its package is."""
        save(reduction, self.results)
        return f"{_CAUSES}/{RESULTS}/{reduction.result.id}/reproducer"

    def add_cause(self, reduction: Reduction, known: KnownCause, is_further: bool) -> str:
        name = next(n for number in count(1) if (n := f"{_CAUSES}/{number}") not in self.causes)
        place(shareable(reduction.package), self.path / name, self.results, lambda _: None)
        result, finding = reduction.result, known.finding
        passages = [
            CausePassage(text=each.text, where=each.where) for each in finding.cause().quotes
        ]
        self.causes[name] = Cause(
            package=name,
            report=f"{_CAUSES}/{RESULTS}/{result.id}/{REPORT}",
            pieces=passages,
            model=result.model,
            failure=finding.failure,
            is_further=is_further or None,
            diagnosis=result.diagnosis,
            fair=bool(result.fair),
        )
        self.known[name], self._if_seen[name] = replace(known, rest=()), "new"
        self._secrets += (each.value for each in find_credentials(reduction.package))
        return name

    def current(self) -> list[Cause]:
        """The causes that a trace of this run has, the largest first."""
        seen = (cause for cause in self.causes.values() if cause.current)
        return sorted(seen, key=_rank)

    def write(self, progress: Triage) -> Triage:
        """`progress` has what is pending, why, and the cost."""
        for name, cause in self.causes.items():
            current = cause.current
            may_come = progress.pending and self._if_seen[name] != "back"
            cause.state = self._if_seen[name] if current or may_come else "gone"
            members = current or cause.traces
            cured = [member for member in members if not member.persists]
            alone = [member for member in cured if not member.others]
            cause.evidence = Membership.pooled(m.evidence for m in alone or cured or members)
            if (fix := cause.fix) and fix.model and self.models:
                fix.is_of_another_model = fix.model not in self.models or None
            times = sorted(
                m.source.start_time for m in cause.traces if m.source and m.source.start_time
            )
            cause.first_seen, cause.last_seen = (times[0], times[-1]) if times else (None, None)
        ranked = sorted(self.causes.values(), key=_rank)
        found = {"causes": ranked, "unexplained": list(self._unexplained.values())}
        triage = progress.model_copy(update=found)
        write_file(self.path / TRIAGE, to_file_bytes(self._shareable(triage)))
        return triage

    def write_page(self, triage: Triage) -> None:
        shared = Triage.model_validate(self._shareable(triage))
        write_file(self.path / TRIAGE_PAGE, render_triage(shared, self.findings()).encode())

    def _shareable(self, triage: Triage) -> Json:
        """The packages' credentials are masked too: a cause may quote one without its context."""
        document: Json = without_credentials(without_credentials(triage.as_json(), self._secrets))
        return document


def _state_if_seen(state: CauseState, goes_on: bool) -> CauseState:
    """What becomes of a cause's state if this run sees it. A run that `goes_on` is no new one."""
    if state == "gone":
        return "back"
    return state if goes_on else "ongoing"


def identity(entry: ListedTrace) -> str:
    """The same for a call that comes once as a link and once by a search, or by two paths."""
    if (source := entry.source) and source.trace_id:
        return f"{source.trace_id}/{source.call_id}"
    return str(Path(entry.ref).absolute())


def _rank(cause: Cause) -> tuple[bool, int, int]:
    return cause.state == "gone", -cause.explained, -len(cause.traces)
