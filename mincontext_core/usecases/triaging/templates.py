"""Recognising a passage where it is wrapped otherwise, or has other values filled in."""

import re
from functools import lru_cache
from itertools import groupby

_GAP = r"(?:\s|\\[nrt ]|\\$)++"
"""White space, also as JSON and YAML escape it."""
_TOKEN = re.compile(r"""(?<!\w)(?:'[^']{1,200}'|"[^"]{1,200}")\S*|\S+""")
_VALUE = re.compile(r"""['"(]*+(?:\S*[\d@/_]\S*|[A-Z][a-z]\S*)|['"].*""", re.DOTALL)
_ANY_VALUE = r"\S.{0,200}?"
_FEWEST_WORDS = 6
"""Fewer words in common may be chance."""


@lru_cache(maxsize=1024)
def template_of(text: str) -> re.Pattern[str]:
    """Figures, names, addresses and quotations count as values, if most of the text is none."""
    spaced = re.sub(_GAP, " ", text, flags=re.MULTILINE)
    tokens = _TOKEN.findall(spaced)
    # The first word has its capital from the sentence.
    words = [None if at and _VALUE.fullmatch(token) else token for at, token in enumerate(tokens)]
    fixed = len(words) - words.count(None)
    if fixed < max(_FEWEST_WORDS, len(words) / 2):
        words = [*spaced.split()]
    parts: list[str] = []
    for is_fixed, run in groupby(words, key=bool):
        parts += [re.escape(word or "") for word in run] if is_fixed else [_ANY_VALUE]
    if parts[-1:] == [_ANY_VALUE]:
        parts[-1] = r"\S+"
    return re.compile(_GAP.join(parts), re.MULTILINE | re.DOTALL)
