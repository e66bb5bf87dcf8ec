"""How code has made one text of a list of strings, as far as the prompt shows it."""

import re
from dataclasses import dataclass
from itertools import pairwise, product

from mincontext_core.patches.matching import framed
from mincontext_core.patches.spelling import HOLES

APART = "\0"
"""It stands between the strings of a request, where they are searched as one text."""
_GAPS = ("\n", "\n\n", " ", "")
_SEAM = 30
"""By so many characters on each side, two items of a list are known to meet in the prompt."""


@dataclass(frozen=True)
class Joint:
    gap: str
    opening: str
    closing: str

    def join(self, items: list[str]) -> str:
        return self.gap.join(self.opening + item + self.closing for item in items)


def joint_of(items: list[str], prompt: str) -> Joint | None:
    """None if no two of the items are seen to meet."""
    prompt = _unindented(prompt)
    if not (seams := _seams(items, prompt)):
        return None
    for (opening, closing), gap, seam in product(_frames(prompt), _GAPS, seams):
        if _unindented((closing + gap + opening).join(seam)).strip() in prompt:
            return Joint(gap, opening, closing)
    return None


def _seams(items: list[str], prompt: str) -> list[list[str]]:
    """The end of an item, any blank items and the start of the next, where the prompt has both."""
    seams = []
    for one, other in pairwise(number for number, item in enumerate(items) if item.strip()):
        end, start = HOLES.split(items[one])[-1][-_SEAM:], HOLES.split(items[other])[0][:_SEAM]
        if all(each.strip() and _unindented(each).strip() in prompt for each in (end, start)):
            seams.append([end, *items[one + 1 : other], start])
    return seams


def _frames(prompt: str) -> list[tuple[str, str]]:
    """What opens and closes its lines. Numbers are left out, since they change with a removal."""
    lines = (framed(line.strip()) for line in prompt.replace(APART, "\n").split("\n"))
    frames = ((start, end) for start, _, end in lines if not any(map(str.isdigit, start)))
    return list(dict.fromkeys([("", ""), *frames]))


def _unindented(text: str) -> str:
    return re.sub(r"\r?\n[ \t]*", "\n", text)
