"""Making one change of the prompt in a file, so that the file gives the prompt that was tested.

The program is not run. Each draft of the file is parsed instead, and is taken only if its strings
have changed by just the characters by which the prompt did, and nothing else has.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

from mincontext_core.patches.applying import Change
from mincontext_core.patches.drafts import NoHunkError, differences, removals, rewrites
from mincontext_core.patches.joints import APART, joint_of
from mincontext_core.patches.matching import Wanted
from mincontext_core.patches.repository import Place, places_in
from mincontext_core.patches.spelling import HOLE, HOLES, Spelling
from mincontext_core.patches.strings import Strings, is_parsed, strings_of

_STRIPPED = re.compile(r"(?<!\s)\s+(?=\{[%{#]-)|(?<=-[%}#]\})\s+")
"""The white space that a tag of a template removes."""


class _Mismatch(NamedTuple):
    """By how many of each a draft would miss the tested prompt."""

    line_breaks: int
    spaces: int


@dataclass(frozen=True)
class SourceEdit:
    before: str
    after: str
    prompt: str
    """All text of the request, before this edit."""
    copies: Sequence[Change]
    openings: Sequence[str] = ()
    """For an added rule: how the system prompt starts, in fewer words and in more."""

    def edited_prompt(self) -> str:
        return self._pattern.sub(self._replacement, self.prompt)

    def made_at(self, place: Place) -> str:
        """The new content of its file."""
        file, changed = place.file, differences(place, self.before, self.after)
        fillings = [filling for each in changed for filling in each.fillings]
        self._check_reach(place)
        if not (parsed := strings_of(file.path, file.raw)):
            raise NoHunkError(f"The file of {place} does not parse, so no edit can be checked.")
        drafts = rewrites(file, changed) if self.after else removals(file, changed[0])
        usable: dict[str, _Mismatch] = {}
        misplaces_rule = False
        for draft in dict.fromkeys(drafts):
            if not (string := self._changed_string(parsed, strings_of(file.path, draft))):
                continue
            old, new = string
            self._check_neighbours(place, old, takes_holes=bool(fillings))
            mismatch = self._mismatch(old, new, fillings)
            if mismatch is None:
                continue
            if self.openings and not self._ends_the_prompt(old, new):
                misplaces_rule = True
            elif mismatch == (0, 0):
                return draft
            else:
                usable[draft] = mismatch
        if usable:
            return min(usable, key=usable.__getitem__)
        if misplaces_rule:
            raise NoHunkError(
                f"The system prompt ends at {place}, but in a part that may be conditional, "
                "repeated or shared, so a rule there might not end every such prompt."
            )
        raise NoHunkError(f"No edit at {place} is sure to give the prompt that was tested.")

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\s)(\s*)({Wanted(self.before).pattern.pattern})(\s*)")

    def _replacement(self, found: re.Match[str]) -> str:
        """Of the gaps around a removed passage the wider stays, as it does in a unit tree."""
        left, _, right = found.groups()
        if self.after:
            return left + self.after + right
        earlier, later = _neighbours(found)
        if earlier and (not later or right.count("\n") >= left.count("\n")):
            return right
        return left

    def _check_reach(self, place: Place) -> None:
        """A template in a loop, or a description that two tools share, gives other text too."""
        if len(place.runs) == 1 and self.copies[0].op in ("remove", "replace", "drop_document"):
            return  # These are meant for every copy of their text.
        literals = (place.text[run.start : run.end].split() for run in place.runs)
        pattern = r"\s*.+?\s*".join(r"\s+".join(map(re.escape, each)) for each in literals if each)
        if len(re.findall(pattern, self.prompt)) > len(self.copies):
            raise NoHunkError(f"The text at {place} is used for other parts of the prompt too.")

    def _check_neighbours(self, place: Place, string: str, takes_holes: bool) -> None:
        """Notes or another prompt may have the passage too, but among other words."""
        fits = []
        inner = _places_in_string(string, self.before)
        for each, found in product(inner, self._pattern.finditer(self.prompt)):
            first, last, text = each.runs[0], each.runs[-1], each.file.text
            earlier, later = _neighbours(found)
            left = _agree(text[: first.at].split()[-1:], earlier)
            right = _agree(text[last.to :].split()[:1], later)
            # A hole at an end may hold more than the passage, unless its neighbour is seen.
            ends = ((first, left), (last, right))
            if takes_holes and any(run.is_empty and not seen for run, seen in ends):
                raise NoHunkError(f"At {place}, the text to change is filled in by a template.")
            # One side that agrees is enough, and so are two that cannot be told.
            fits.append(True in (left, right) or False not in (left, right))
        # A document is cut into chunks anywhere.
        if fits and not any(fits) and is_parsed(place.file.path) and not self._is_in_a_document:
            raise NoHunkError(f"The text around {place} is not what the prompt has there.")

    @property
    def _is_in_a_document(self) -> bool:
        return self.copies[0].author == "document"

    def _changed_string(self, old: Strings, new: Strings | None) -> tuple[str, str] | None:
        """The one that differs, before and after. None if anything else does."""
        if not new or (old.outline, len(old.lists)) != (new.outline, len(new.lists)):
            return None
        pairs = []
        for was, now in zip(old.lists, new.lists, strict=True):
            if len(was) > 1 and now.count("") > was.count(""):
                return None  # Whatever joins the items would be left behind.
            if was != now and (joint := joint_of(was, self.prompt)):
                was, now = [joint.join(was)], [joint.join(now)]
            if len(was) != len(now):
                return None
            pairs += [pair for pair in zip(was, now, strict=True) if pair[0] != pair[1]]
        if len(pairs) != 1:
            return None
        one, other = (_STRIPPED.sub("", text) for text in pairs[0])
        keeps_margin = any(line in self.prompt for line in re.findall(r"\n[ \t]+\S.*", one))
        return (one, other) if keeps_margin else (_dedented(one), _dedented(other))

    def _mismatch(self, old: str, new: str, fillings: list[str]) -> _Mismatch | None:
        """With the nearest copy in the prompt. None if the string has changed otherwise than any.

        Line breaks may differ only at an end of the prompt, or in a document, whose layout is the
        retriever's.
        """
        # JSON within a message may have the passage escaped.
        copies = list(self._pattern.finditer(self.prompt)) or self._pattern.finditer(self.before)
        mismatches = []
        for found in copies:
            # The string's change less the prompt's. A hole that goes stands for its filling.
            excess = _characters(new, found[0], *[HOLE] * len(fillings))
            excess.subtract(_characters(old, self._replacement(found), *fillings))
            mismatch = _Mismatch(abs(excess.pop("\n", 0)), abs(excess.pop(" ", 0)))
            goes_from_an_end = not self.after and not all(_neighbours(found))
            breaks_may_differ = self._is_in_a_document or goes_from_an_end
            if not any(excess.values()) and (breaks_may_differ or not mismatch.line_breaks):
                mismatches.append(mismatch)
        return min(mismatches, default=None)

    def _ends_the_prompt(self, old: str, new: str) -> bool:
        """Only a string that has both ends of the prompt is known to be in it once, and always."""
        rule = self.after.removeprefix(self.before).split()
        is_last = new.split()[-len(rule) :] == rule
        return is_last and any(_places_in_string(old, opening) for opening in self.openings)


def _neighbours(found: re.Match[str]) -> tuple[list[str], list[str]]:
    """The word on each side, if there is one within one string of the request."""
    earlier = found.string[: found.start()].rpartition(APART)[2].rsplit(maxsplit=1)
    later = found.string[found.end() :].partition(APART)[0].split(maxsplit=1)
    return earlier[-1:], later[:1]


def _agree(written: list[str], sent: list[str]) -> bool | None:
    """Of the neighbours on one side. None where code may have put any word there."""
    if written == sent:
        return True
    if not written or re.search("[{}]", written[0]) or HOLES.search(written[0]):
        return None
    # In a script without spaces, a word runs on to the end of its string.
    return not written[0].isascii() and written[0] in "".join(sent)


def _places_in_string(string: str, text: str) -> list[Place]:
    """The string was parsed already, so it is read as prose, which has no escapes."""
    return places_in(Spelling(PurePath(), string), text)


def _dedented(text: str) -> str:
    first, line_break, rest = text.partition("\n")
    return first + line_break + textwrap.dedent(rest)


def _characters(*texts: str) -> Counter[str]:
    """All holes are alike. Braces and percent signs are left out, since a template doubles them."""
    spelled = "".join(HOLES.sub(APART, text) for text in texts)
    return Counter(re.sub(r"[^\S\n]", " ", re.sub(r"[{}%\r]", "", spelled)))
