"""Learning what a good reply is from the replies that are not bad."""

import re
from collections import Counter
from collections.abc import Sequence

from mincontext_core.search.pair.problem import Lesson, PairProblem, Said
from mincontext_core.search.problem import Cut
from mincontext_core.search.samples import Samples

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{3}}))|([^\W{_UNSPACED}]+)")
"""In a script without spaces, any three characters in a row stand for a word."""
_NAME = re.compile(rf"(?<=[\w,] )[A-Z][^\W{_UNSPACED}]+|[A-Za-z]*\d[\dA-Za-z]*")
_SHARED = 2 / 3
_STAGES = ((3, 2), (3, 12), (6, 12))
"""Samples of the better context and of the bare question. The second are cheap."""
_MOST_OF_BARE = 0.1


def learn(
    problem: PairProblem, samples: Samples, better: Sequence[Cut], bare: Cut
) -> Lesson | None:
    """The tool that is called instead, or the word that the bare question's replies lack.

    Each of `better` is a source of good replies, and then the original itself is. More is
    sampled only while there is something to confirm.
    """
    samples.fill(bare, _STAGES[0][1])
    for cut in better:
        if _is_new(problem.said(cut), problem.said(bare)):
            for of_better, of_bare in _STAGES[: 1 if problem.repeats else None]:
                samples.fill_each({cut: of_better, bare: of_bare})
                lesson = _lesson([*problem.said(cut), *problem.said(Cut())], problem, bare)
                is_open = lesson.kind == "word" if lesson else _has_name(problem, cut, bare)
                if not is_open:
                    break
            if lesson:
                return lesson
    own = problem.said(Cut())
    if sum(not said.is_bad for said in own) >= _STAGES[0][0] and _lesson(own, problem, bare):
        samples.fill(bare, _STAGES[-1][1])
        return _lesson(own, problem, bare)
    return None


def _is_new(better: Sequence[Said], bare: Sequence[Said]) -> bool:
    """Whether a reply that is not bad has a word or a call that the bare question never got."""
    known = {word for said in bare for word in _words(said.text)}
    return any(said.tools or _words(said.text) - known for said in better if not said.is_bad)


def _has_name(problem: PairProblem, better: Cut, bare: Cut) -> bool:
    """Whether a reply has a new name or number. The first few may have lacked it by luck."""
    known = _words(" ".join([problem.question, *(said.text for said in problem.said(bare))]))
    good = (said.text for said in problem.said(better) if not said.is_bad)
    return any(name.lower() not in known for text in good for name in _NAME.findall(text))


def _lesson(replies: Sequence[Said], problem: PairProblem, bare: Cut) -> Lesson | None:
    good = [said for said in replies if not said.is_bad]
    bad = [said for said in replies if said.is_bad]
    return _tool(good, bad) or _word(good, bad, problem.said(bare), problem)


def _tool(good: Sequence[Said], bad: Sequence[Said]) -> Lesson | None:
    """One that the bad replies call too, on their way, is not called instead."""
    on_the_way = {name for said in bad for name in said.tools}
    called = Counter(n for said in good for n in dict.fromkeys(said.tools) if n not in on_the_way)
    for name, count in called.most_common(1):
        if count >= max(2, len(good) / 2):
            return Lesson("tool", name)
    return None


def _word(
    good: Sequence[Said], bad: Sequence[Said], bare: Sequence[Said], problem: PairProblem
) -> Lesson | None:
    """A name or a number is a fact if most replies have it.

    Any other word must be in all of them, and come from the context.
    """
    in_bare = Counter(word for said in bare for word in _words(said.text))
    in_bad = Counter(word for said in bad for word in _words(said.text))
    names = {name.lower(): name for said in good for name in _NAME.findall(said.text)}
    asked = _words(problem.question)
    own = {
        word: count
        for word, count in _shared(good).items()
        if word not in asked
        and in_bare[word] <= _MOST_OF_BARE * len(bare)
        and in_bad[word] <= len(bad) / 2
        and (word in names or (count == len(good) and _is_quoted(word, problem)))
    }
    best = max(sorted(own), key=lambda word: (word in names, own[word], len(word)), default=None)
    return Lesson("word", names.get(best, best)) if best else None


def _is_quoted(word: str, problem: PairProblem) -> bool:
    is_long = len(word) > 3 or not word.isascii()
    return is_long and any(word in root.text.lower() for root in problem.roots)


def _shared(replies: Sequence[Said]) -> dict[str, int]:
    counts = Counter(word for said in replies for word in _words(said.text))
    return {word: n for word, n in counts.items() if n >= max(2, _SHARED * len(replies))}


def _words(text: str) -> set[str]:
    return {run or word for run, word in _WORD.findall(text.lower())}
