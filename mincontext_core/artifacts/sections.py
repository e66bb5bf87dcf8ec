"""What is left of a context, grouped as every summary shows it."""

from collections.abc import Iterable

from mincontext_core.artifacts.result import FOUND_BY, Excerpt, Result, Survivor

PINNED = "Pinned"
UNTESTED = "Also left, and not shown to be needed"
Entries = list[tuple[str, list[str]]]
"""Each has a title that says where the text is, and the text."""


def sections(result: Result) -> list[tuple[str, Entries]]:
    units = result.survivors
    pinned = [(u, each) for u in units for each in u.excerpts if each.pinned and not each.role]
    props = "Also left, only to hold the rate up" if result.minimal else UNTESTED
    grouped = {
        "Cause" if result.status == "reduced" else "Left so far": result.pieces("cause"),
        "Support, which makes the reply wrong": result.pieces("support"),
        # Without a cause, the props are all of a long context.
        props: result.pieces("prop") if result.causes else [],
        PINNED: pinned,
    }
    return [(heading, _entries(result, pieces)) for heading, pieces in grouped.items() if pieces]


def _entries(result: Result, pieces: Iterable[tuple[Survivor, Excerpt]]) -> Entries:
    entries: Entries = []
    for unit, excerpt in pieces:
        note = FOUND_BY[excerpt.found_by] if excerpt.found_by else None
        title = unit.where(excerpt) + (f"; {note}" if note else "")
        if not entries or entries[-1][0] != title:
            entries.append((title, []))
        entries[-1][1].append(excerpt.text)
    return entries
