"""Making one change of the prompt in a file, so that the file gives the prompt that was tested.

The program is not run. Each draft of the file is parsed instead, and is taken only if its strings
have changed by just the characters by which the prompt did, and nothing else has.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import PurePath

from mincontext_core.patches.applying import Change
from mincontext_core.patches.drafts import NoHunkError, differences, removals, rewrites
from mincontext_core.patches.matching import Wanted, framed
from mincontext_core.patches.repository import Place, places_in
from mincontext_core.patches.spelling import HOLE, HOLES, Spelling
from mincontext_core.patches.strings import Strings, is_parsed, strings_of

APART = "\0"
"""It stands between the strings of a request."""
_GAPS = ("\n", "\n\n", " ", "")
_STRIPPED = re.compile(r"(?<!\s)\s+(?=\{[%{#]-)|(?<=-[%}#]\})\s+")
"""The white space that a tag of a template removes."""
_SEAM = 30
"""By so many characters on each side, two items of a list are known to meet in the prompt."""


@dataclass(frozen=True)
class _Joint:
    """How code makes one text of a list."""

    gap: str
    opening: str
    closing: str

    def join(self, items: list[str]) -> str:
        return self.gap.join(self.opening + item + self.closing for item in items)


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
        if not (old := strings_of(file.path, file.raw)):
            raise NoHunkError(f"The file of {place} does not parse, so no edit can be checked.")
        drafts = rewrites(file, changed) if self.after else removals(file, changed[0])
        usable: dict[str, tuple[int, int]] = {}
        misplaces_rule = False
        for draft in dict.fromkeys(drafts):
            if not (strings := self._changed_strings(old, strings_of(file.path, draft))):
                continue
            self._check_neighbours(place, strings[0], takes_holes=bool(fillings))
            for error in self._errors(*strings, fillings):
                if self.openings and not self._ends_the_prompt(*strings):
                    misplaces_rule = True
                elif not any(error):
                    return draft
                else:
                    usable[draft] = min(error, usable.get(draft, error))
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

    def _check_neighbours(self, place: Place, template: str, takes_holes: bool) -> None:
        """Notes or another prompt may have the passage too, but among other words."""
        fits = []
        inner = places_in(Spelling(PurePath(), template), self.before)
        for each, found in product(inner, self._pattern.finditer(self.prompt)):
            first, last, text = each.runs[0], each.runs[-1], each.file.text
            earlier, later = _neighbours(found)
            left = _agree(text[: first.at].split()[-1:], earlier)
            right = _agree(text[last.to :].split()[:1], later)
            # A hole at an end may hold more than the passage, unless its neighbour is seen.
            ends = ((first, left), (last, right))
            if takes_holes and any(run.is_empty and not seen for run, seen in ends):
                raise NoHunkError(f"At {place}, the text to change is filled in by a template.")
            fits.append(True in (left, right) or False not in (left, right))
        # A document is cut into chunks anywhere.
        if fits and not any(fits) and is_parsed(place.file.path) and not self._is_in_a_document:
            raise NoHunkError(f"The text around {place} is not what the prompt has there.")

    @property
    def _is_in_a_document(self) -> bool:
        return self.copies[0].author == "document"

    def _changed_strings(self, old: Strings, new: Strings | None) -> tuple[str, str] | None:
        """Those that differ, before and after. None if anything else does."""
        if not new or (old.outline, len(old.lists)) != (new.outline, len(new.lists)):
            return None
        pairs = []
        for was, now in zip(old.lists, new.lists, strict=True):
            if len(was) > 1 and now.count("") > was.count(""):
                return None  # Whatever joins the items would be left behind.
            if was != now and (joint := _joint(was, self.prompt)):
                was, now = [joint.join(was)], [joint.join(now)]
            if len(was) != len(now):
                return None
            pairs += [pair for pair in zip(was, now, strict=True) if pair[0] != pair[1]]
        if len(pairs) != 1:
            return None
        one, other = (_STRIPPED.sub("", text) for text in pairs[0])
        keeps_margin = any(line in self.prompt for line in re.findall(r"\n[ \t]+\S.*", one))
        return (one, other) if keeps_margin else (_dedented(one), _dedented(other))

    def _errors(self, old: str, new: str, fillings: list[str]) -> Iterator[tuple[int, int]]:
        """The line breaks and spaces by which it misses a copy, if it is near enough to one.

        Line breaks may differ only at an end of the prompt, or in a document, whose layout is the
        retriever's.
        """
        # JSON within a message may have the passage escaped.
        copies = list(self._pattern.finditer(self.prompt)) or self._pattern.finditer(self.before)
        for found in copies:
            error = _characters(new, found[0], *[HOLE] * len(fillings))
            error.subtract(_characters(old, self._replacement(found), *fillings))
            breaks, spaces = abs(error.pop("\n", 0)), abs(error.pop(" ", 0))
            is_free = self._is_in_a_document or not (self.after or all(_neighbours(found)))
            if not any(error.values()) and (is_free or not breaks):
                yield breaks, spaces

    def _ends_the_prompt(self, old: str, new: str) -> bool:
        """Only a string that has both ends of the prompt is known to be in it once, and always."""
        template = Spelling(PurePath(), old)
        rule = self.after.removeprefix(self.before).split()
        is_last = new.split()[-len(rule) :] == rule
        return is_last and any(places_in(template, opening) for opening in self.openings)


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


def _joint(items: list[str], prompt: str) -> _Joint | None:
    """The one with which the prompt shows that code has joined them."""
    prompt, seams = _flush(prompt), []
    for one, other in pairwise(number for number, item in enumerate(items) if item.strip()):
        end, start = HOLES.split(items[one])[-1][-_SEAM:], HOLES.split(items[other])[0][:_SEAM]
        if all(each.strip() and _flush(each).strip() in prompt for each in (end, start)):
            seams.append([end, *items[one + 1 : other], start])
    for (opening, closing), gap, seam in product(_frames(prompt) if seams else (), _GAPS, seams):
        if _flush((closing + gap + opening).join(seam)).strip() in prompt:
            return _Joint(gap, opening, closing)
    return None


def _frames(prompt: str) -> list[tuple[str, str]]:
    """What opens and closes its lines. Numbers are left out, since they change with a removal."""
    lines = (framed(line.strip()) for line in prompt.replace(APART, "\n").split("\n"))
    frames = ((start, end) for start, _, end in lines if not any(map(str.isdigit, start)))
    return list(dict.fromkeys([("", ""), *frames]))


def _flush(text: str) -> str:
    return re.sub(r"\r?\n[ \t]*", "\n", text)


def _dedented(text: str) -> str:
    first, line_break, rest = text.partition("\n")
    return first + line_break + textwrap.dedent(rest)


def _characters(*texts: str) -> Counter[str]:
    """All holes are alike. Braces and percent signs are left out, since a template doubles them."""
    spelled = "".join(HOLES.sub(APART, text) for text in texts)
    return Counter(re.sub(r"[^\S\n]", " ", re.sub(r"[{}%\r]", "", spelled)))
