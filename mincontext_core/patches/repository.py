"""Where a prompt's text stands in the user's own files. No file is ever changed."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mincontext_core.base.errors import InputError
from mincontext_core.patches.matching import framed, sentences_in
from mincontext_core.patches.spelling import Run, Spelling

_MOST_BYTES = 2_000_000
_FEWEST_PAIRS = 4
_NOT_SOURCE = re.compile(
    r"(^|/)(tests?|__tests__|fixtures|node_modules)/|(^|/)(test_|\.env|README|CHANGELOG)[^/]*$"
    r"|[._](test|spec)\.\w+$|\.(diff|patch|log|har)$"
)
_OURS = re.compile(
    r"""["']format["']: ?["']mincontext\.|written by `mincontext export|<title>mincontext: """
)
_DATA = (".json", ".jsonl", ".ndjson", ".csv")
_USERS_TURN = re.compile(r"\b(?:role|type)\W+(?:user|human)\b")
_NAMED_HOLE = re.compile(r"\{ ?\w+ ?\}")


@dataclass(frozen=True)
class Place:
    file: Spelling
    text: str
    """What was looked for, with single spaces, and without a bullet or tags that the file lacks."""
    runs: list[Run]

    @property
    def offset(self) -> int:
        """In the file's `raw`."""
        spans = self.file.spans
        return spans[min(self.runs[0].at, len(spans) - 1)][0]

    @property
    def end(self) -> int:
        """In the file's `text`."""
        return self.runs[-1].to

    @property
    def is_comment(self) -> bool:
        # A text that opens with its own # is a Markdown heading.
        return any(start < self.offset < end for start, end in self.file.comments)

    def __str__(self) -> str:
        line = self.file.raw.count("\n", 0, self.offset) + 1
        return f"{self.file.path.as_posix()}:{line}"


def places_in(file: Spelling, text: str) -> list[Place]:
    """Outside comments. The bullet, number or tags of a list's item may be put there by code."""
    text = " ".join(text.split())
    opening, bare, closing = framed(text)
    for reading in file.readings(text):
        # By where the bare text ends, so that a place with the frame replaces the one without.
        places = {place.end: place for place in _found(reading, bare)}
        for place in _found(reading, text) if opening else ():
            if file.raw.startswith(opening, place.offset):  # A hole is not taken for a bullet.
                places[place.end - len(closing)] = place
        if places:
            return list(places.values())
    return []


def _found(file: Spelling, text: str) -> list[Place]:
    places = (Place(file, text, runs) for runs in file.find(text))
    return [place for place in places if not place.is_comment]


class Repository:
    def __init__(self, folder: Path, question: str = "") -> None:
        if not shutil.which("git"):
            raise InputError("Finding text in your files takes git, which is not installed.")
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        self._folder, self.question = folder.resolve(), question
        """A data file that holds the question is a record of the run, and not its source."""
        self._root = work_tree(folder) or self._folder
        """Paths start here, as `git apply` expects."""
        self._places: dict[str, list[Place]] = {}

    @classmethod
    def of(cls, given: Path | None, question: str = "") -> Self | None:
        """By default the git work tree around the current folder, if there is one."""
        folder = given or work_tree(Path())
        return cls(folder, question) if folder else None

    def places(self, text: str) -> list[Place]:
        self.look_up([text])
        return self._places[" ".join(text.split())]

    def has_the_question(self, file: Spelling) -> bool:
        asked = " ".join(self.question.partition("\n")[0].split())[:80]
        return bool(asked) and asked in file.text

    def lines(self, texts: Iterable[str]) -> dict[str, list[str]]:
        """Each text's places, as FILE:LINE. Code may have put its sentences together."""
        self.look_up(texts := list(texts))
        lines = {}
        for text in texts:
            apart = [place for sentence in sentences_in(text) for place in self.places(sentence)]
            lines[text] = list(dict.fromkeys(map(str, self.places(text) or apart)))
        return lines

    def look_up(self, texts: Iterable[str]) -> None:
        """These and their sentences, in one pass over the files."""
        parts = (part for text in texts for part in (text, *sentences_in(text)))
        new = {" ".join(part.split()) for part in parts} - self._places.keys()
        self._places |= {text: [] for text in new}
        signs = {text: _signs_of(text) for text in new if text}
        for path, raw in self._files() if signs else ():
            likely = [text for text in signs if _may_hold(raw, signs[text])]
            if not likely or _is_a_record(path, raw):
                continue
            file = Spelling(path.relative_to(self._root), raw)
            if path.suffix in _DATA and self.has_the_question(file):
                continue
            for text in likely:
                self._places[text] += places_in(file, text)

    def _files(self) -> Iterator[tuple[Path, str]]:
        for name in _not_ignored(self._folder):
            path = self._folder / name
            if _NOT_SOURCE.search(name) or path.resolve() != path:
                continue
            try:
                if path.is_file() and path.stat().st_size <= _MOST_BYTES:
                    yield path, path.read_bytes().decode()
            except (OSError, UnicodeDecodeError):
                continue


def _is_a_record(path: Path, raw: str) -> bool:
    is_in_a_package = (path.parent / "predicate.json").exists()
    # A conversation with nothing left to fill in is another call's, and no template.
    is_a_call = path.suffix in _DATA and _USERS_TURN.search(raw) and not _NAMED_HOLE.search(raw)
    return is_in_a_package or bool(is_a_call or _OURS.search(raw))


def _signs_of(text: str) -> list[str]:
    """Short stretches of it, most of which any file that has it spells the same way."""
    pairs = re.findall("(?=([A-Za-z]+ [A-Za-z]+))[A-Za-z]+", text)[:40]
    if len(pairs) >= _FEWEST_PAIRS:
        return pairs
    word = max(re.findall(r"\w+", text), key=len, default=text)[:8]
    return re.findall(r"[^\W\x00-\x7f]{3}", text)[:40] or [word]


def _may_hold(raw: str, signs: list[str]) -> bool:
    def has(sign: str) -> bool:
        if sign.isascii():
            return sign in raw
        # YAML writes the digits of an escape in capitals.
        escaped = json.dumps(sign)[1:-1]
        return any(each in raw for each in (sign, escaped, escaped.upper().replace("\\U", "\\u")))

    return 3 * sum(map(has, signs)) >= len(signs)


def work_tree(folder: Path) -> Path | None:
    top = _git(folder, "rev-parse", "--show-toplevel")
    return Path(top.removesuffix("\n")).resolve() if top else None


def _not_ignored(folder: Path) -> list[str]:
    listing = ("ls-files", "-z", "--exclude-standard")
    # A folder that the user names is searched even if the work tree around it ignores it.
    if work_tree(folder) and _git(folder, "check-ignore", str(folder)) is None:
        names = _git(folder, *listing, "--cached", "--others")
        ignored = _git(folder, *listing, "--cached", "--ignored") or ""
    else:
        # Git reads the .gitignore files of a plain folder too, if it is lent an empty repository.
        with tempfile.TemporaryDirectory() as empty:
            _git(Path(empty), "init", "--bare")
            names = _git(folder, f"--git-dir={empty}", "--work-tree=.", *listing, "--others")
        ignored = ""
    return sorted(set((names or "").split("\0")) - {"", *ignored.split("\0")})


def _git(folder: Path, *arguments: str) -> str | None:
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)
