"""Learning what a good reply is from the replies that are not bad."""

import re
from collections import Counter
from collections.abc import Sequence

from mincontext_core.search.pair.problem import Lesson, PairProblem, Said
from mincontext_core.search.problem import FULL, Cut
from mincontext_core.search.samples import Samples

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{3}}))|([^\W{_UNSPACED}]+)")
"""In a script without spaces, any three characters in a row stand for a word."""
_NAME = re.compile(rf"(?<=[\w,] )[A-Z][^\W{_UNSPACED}]+|[A-Za-z]*\d[\dA-Za-z]*")
_ENDING = re.compile("[\u3040-\u309f]")  # Hiragana mostly spell grammar, and seldom a fact.
_SHARED = 2 / 3
_STAGES = ((3, 2), (3, 12), (6, 12))
"""Samples of the better context and of the bare question. The second are cheap."""
_MOST_OF_BARE = 0.1
_AGREED = 0.85  # Of the replies that call a tool. A 40% guess gets 7 of 8 about once in 100 times.
_OF_A_GUESS, _OF_THE_ORIGINAL = 8, 16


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
            samples.fill(cut, _STAGES[0][0])
            lesson = _tool(problem, samples, cut) or _confirmed_word(problem, samples, cut, bare)
            if lesson:
                return lesson
    if sum(not said.is_bad for said in problem.said(FULL)) < _STAGES[0][0]:
        return None
    if tool := _usual_tool(problem.said(FULL)):
        return tool
    if _word(problem.said(FULL), problem, bare):
        samples.fill(bare, _STAGES[-1][1])
    return _word(problem.said(FULL), problem, bare)


def _tool(problem: PairProblem, samples: Samples, better: Cut) -> Lesson | None:
    """A model that has lost its first choice may only be guessing among the other tools.

    Then the original's own passing replies decide, since they had every tool to choose from.
    """
    if not _calls(_replies(problem, better)) or problem.repeats:
        return _usual_tool(_replies(problem, better))
    if problem.rivals() or not _usual_tool(_replies(problem, better)):
        samples.fill(better, _OF_A_GUESS)
    replies = _replies(problem, better)
    if (usual := _usual_tool(replies)) or len(guesses := _calls(replies)) < 2:
        return usual
    seen = samples.tally(FULL)
    while not _calls(problem.said(FULL)) and seen.judgeable and seen.samples < _OF_THE_ORIGINAL:
        samples.fill(FULL, seen.samples + 4)
    own = _calls(problem.said(FULL))
    return next((Lesson("tool", name) for name in own if len(own) == 1 and guesses[name] > 1), None)


def _confirmed_word(
    problem: PairProblem, samples: Samples, better: Cut, bare: Cut
) -> Lesson | None:
    lesson = None
    for of_better, of_bare in _STAGES[: 1 if problem.repeats else None]:
        samples.fill_each({better: of_better, bare: of_bare})
        lesson = _word(_replies(problem, better), problem, bare)
        if not (lesson or _has_name(problem, better, bare)):
            break
    return lesson


def _replies(problem: PairProblem, better: Cut) -> list[Said]:
    return [*problem.said(better), *problem.said(FULL)]


def _is_new(better: Sequence[Said], bare: Sequence[Said]) -> bool:
    """Whether a reply that is not bad has a word or a call that the bare question never got."""
    known = {word for said in bare for word in _words(said.text)}
    return any(said.tools or _words(said.text) - known for said in better if not said.is_bad)


def _has_name(problem: PairProblem, better: Cut, bare: Cut) -> bool:
    """Whether a reply has a new name or number. The first few may have lacked it by luck."""
    known = _words(" ".join([problem.question, *(said.text for said in problem.said(bare))]))
    good = (said.text for said in problem.said(better) if not said.is_bad)
    return any(name.lower() not in known for text in good for name in _NAME.findall(text))


def _calls(replies: Sequence[Said]) -> Counter[str]:
    """The tools that are called instead: not those that the bad replies call too, on their way."""
    on_the_way = {name for said in replies if said.is_bad for name in said.tools}
    return Counter(n for said in replies for n in dict.fromkeys(said.tools) if n not in on_the_way)


def _usual_tool(replies: Sequence[Said]) -> Lesson | None:
    good = [said for said in replies if not said.is_bad]
    for name, count in (calls := _calls(replies)).most_common(1):
        calling = sum(any(tool in calls for tool in said.tools) for said in good)
        if count >= max(2, len(good) / 2, _AGREED * calling):
            return Lesson("tool", name)
    return None


def _word(replies: Sequence[Said], problem: PairProblem, of_bare: Cut) -> Lesson | None:
    """A name or a number is a fact if most replies have it.

    Any other word must be in all of them and in no bad one, and come from the context.
    """
    good = [said for said in replies if not said.is_bad]
    bad, bare = [said for said in replies if said.is_bad], problem.said(of_bare)
    in_bare = Counter(word for said in bare for word in _words(said.text))
    in_bad = Counter(word for said in bad for word in _words(said.text))
    names = {name.lower(): name for said in good for name in _NAME.findall(said.text)}
    asked = _words(problem.question)
    own = {
        word: count
        for word, count in _shared(good).items()
        if word not in asked
        and in_bare[word] <= _MOST_OF_BARE * len(bare)
        and in_bad[word] <= (len(bad) / 2 if word in names else 0)
        and (word in names or (count == len(good) and _is_quoted(word, problem)))
    }
    ranks = {w: (w in names, own[w], -len(_ENDING.findall(w)), len(w)) for w in sorted(own)}
    best = max(ranks, key=ranks.__getitem__, default=None)
    return Lesson("word", names.get(best, best)) if best else None


def _is_quoted(word: str, problem: PairProblem) -> bool:
    is_long = len(word) > 3 or not word.isascii()
    return is_long and any(word in root.text.lower() for root in problem.roots)


def _shared(replies: Sequence[Said]) -> dict[str, int]:
    counts = Counter(word for said in replies for word in _words(said.text))
    return {word: n for word, n in counts.items() if n >= max(2, _SHARED * len(replies))}


def _words(text: str) -> set[str]:
    return {run or word for run, word in _WORD.findall(text.lower())}
