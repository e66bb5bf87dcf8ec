"""The changes of a patch as a diff of the user's files. What is in doubt is left to the user."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from mincontext_core.base.display import one_line
from mincontext_core.base.jsontext import decoded, digest, strings_in
from mincontext_core.base.records import Json
from mincontext_core.patches.applying import Change
from mincontext_core.patches.drafts import NoHunkError
from mincontext_core.patches.editing import SourceEdit
from mincontext_core.patches.joints import APART
from mincontext_core.patches.matching import Wanted, sentences_in
from mincontext_core.patches.repository import Place, Repository, places_in
from mincontext_core.patches.spelling import Spelling

_OF_TEXT = ("remove", "replace", "describe_tool", "add_to_system", "drop_document")
_MOST_IN_AN_END = 3
"""So many sentences may be needed to know an end of a prompt by, if holes fill much of them."""


def diff_of(
    changes: Sequence[Change], repository: Repository, original: Json, tested: Json
) -> tuple[str, list[str]]:
    """The diff that turns the `original` request into the `tested` one, or else the obstacles.

    Half of a patch was never tested, so none is written.
    """
    copies = defaultdict(list)
    for change in sorted(changes, key=lambda change: change.op == "add_to_system"):
        copies[change.op, change.before, change.after].append(change)
    repository.look_up(change.before for change in changes)
    files, obstacles = _Files(repository, _text_of(original), _text_of(tested)), []
    for each in copies.values():
        try:
            files.make(each)
        except NoHunkError as error:
            obstacles.append(str(error))
    if obstacles:
        return "", list(dict.fromkeys(obstacles))
    return _signed("".join(files.hunks())), []


def is_unedited(diff: bytes) -> bool:
    """Whether `diff_of` wrote it, and nobody has changed it since."""
    text = diff.decode(errors="replace")
    return text == _signed(text.partition("\n\n")[2])


def _signed(hunks: str) -> str:
    how = "Apply it with `git apply`, at the top of the work tree."
    return f"Written by `mincontext fix` ({digest(hunks)[:8]}). {how}\n\n{hunks}"


class _Files:
    """The user's files and the prompt, as they are after the changes so far."""

    def __init__(self, repository: Repository, prompt: str, tested: str) -> None:
        self._repository, self._prompt, self._tested = repository, prompt, tested
        self._originals: dict[PurePath, str] = {}
        self._edited: dict[PurePath, Spelling] = {}

    def hunks(self) -> Iterator[str]:
        for path, raw in sorted(self._originals.items()):
            yield from _unified(path, raw, self._edited[path].raw)

    def make(self, copies: list[Change]) -> None:
        """One change, which the request has in so many places."""
        op, before, after = copies[0].op, copies[0].before, copies[0].after
        if op not in _OF_TEXT:
            raise NoHunkError(f"The edit `{op}` is a change to code, which is yours to write.")
        sentences, quoted = sentences_in(before), one_line(before, 120)
        if not after and len(sentences) > 1 and any(map(self._is_kept, sentences)):
            raise NoHunkError(f"The tested prompt keeps a part of this: {quoted}")
        parts = [self._places(sentence) for sentence in sentences]
        if op == "add_to_system":
            self._add_rule(copies[0])
        elif self._places(before) or not any(parts):
            self._edit(SourceEdit(before, after, self._prompt, copies))
        elif all(parts) and not after:
            for sentence in sentences:  # Code has put them together.
                self._edit(SourceEdit(sentence, "", self._prompt, copies))
        else:
            named = _named([place for places in parts for place in places])
            raise NoHunkError(f"Your files have only parts of this ({named}): {quoted}")

    def _is_kept(self, sentence: str) -> bool:
        """As a heading is, while anything is left under it."""
        return 0 < self._prompt.count(sentence) <= self._tested.count(sentence)

    def _add_rule(self, change: Change) -> None:
        """It is written as a rewrite of the last words of the system prompt."""
        system = self._tested.rpartition(f"\n\n{change.after}")[0].rpartition(APART)[2].strip()
        openings, endings = _ends_of(system)
        self._repository.look_up([*openings, *endings])
        for ending in endings:
            if any(map(_ends_as_written, self._places(ending))):
                after = f"{ending}\n\n{change.after}"
                self._edit(SourceEdit(ending, after, self._prompt, [change], openings))
                return
        starts = next(filter(None, map(self._places, openings)), [])
        where = f" It starts at {_named(starts)}." if starts else ""
        raise NoHunkError(
            f"Your files do not spell out the end of the system prompt.{where} This goes after "
            f"all of it: {one_line(change.after, 120)}"
        )

    def _edit(self, edit: SourceEdit) -> None:
        places = self._places(edit.before)
        _check_carriers(edit, places)
        # From the last, so that an edit which keeps the old text does not renumber the others.
        for number in reversed(range(len(places))):
            place = self._places(edit.before)[number]
            file = place.file
            self._edited[file.path] = Spelling(file.path, edit.made_at(place))
            self._originals.setdefault(file.path, file.raw)
        self._prompt = edit.edited_prompt()

    def _places(self, text: str) -> list[Place]:
        if not text:
            return []
        places = [p for p in self._repository.places(text) if p.file.path not in self._edited]
        places += [place for file in self._edited.values() for place in places_in(file, text)]
        return sorted(places, key=lambda place: (place.file.path, place.offset))


def _check_carriers(edit: SourceEdit, places: list[Place]) -> None:
    """A prompt may use one string twice, but not in parts that come from different sources."""
    named, quoted = _named(places), one_line(edit.before or edit.after, 120)
    sources = {each.where if each.author == "application" else each.author for each in edit.copies}
    if not places:
        raise NoHunkError(f"This is not in your files: {quoted}")
    if len(places) > len(edit.copies):
        raise NoHunkError(f"This stands in several places ({named}): {quoted}")
    if len(places) < len(sources):
        raise NoHunkError(f"The prompt has more copies of this than your files ({named}): {quoted}")


def _named(places: list[Place]) -> str:
    return ", ".join(map(str, places[:8]))


def _ends_of(text: str) -> tuple[list[str], list[str]]:
    """Its first sentences and its last, the fewest first. The last keep their white space."""
    sentences = sentences_in(text)
    counts = range(1, min(len(sentences), _MOST_IN_AN_END) + 1)
    openings = [" ".join(sentences[:count]) for count in counts]
    last = [Wanted(" ".join(sentences[-count:])).pattern for count in counts]
    return openings, [ending for pattern in last for ending in pattern.findall(text)[-1:]]


def _ends_as_written(place: Place) -> bool:
    """A hole that is no mere part of a sentence would also match what code adds after it."""
    if len(place.runs) == 1:
        return True
    previous, last = place.runs[-2:]
    return not last.is_empty and len(sentences_in(place.text[previous.end : last.start])) < 2


def _text_of(value: object) -> str:
    """All strings of a request, also those in JSON that is sent as text."""
    texts = ((text, decoded(text)) for text in strings_in(value))
    return APART.join(
        _text_of(inner) if isinstance(inner, dict | list) else text for text, inner in texts
    )


def _lines(text: str) -> list[str]:
    """As git sees them: `str.splitlines` also ends one at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _unified(path: PurePath, old: str, new: str) -> Iterator[str]:
    """With a `diff --git` line, `git apply` would silently skip files outside its folder."""
    names = [f"{side}/{path.as_posix()}" for side in "ab"]
    if re.search(r'[\s"\\]', names[0]):
        names = [json.dumps(name, ensure_ascii=False) for name in names]
    for line in difflib.unified_diff(_lines(old), _lines(new), names[0], names[1]):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
