"""Whether a patch spoils a trace that works today."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import decoded
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.predicates import Predicate
from mincontext_core.predicates.checks import answer_in
from mincontext_core.sampling.session import Ledger
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import Trace

_FIRST, _MOST = 6, 18
_KEPT_SHARE = 0.75
"""A patch does harm if what worked is kept less often than this, relative to before."""

_DENYING_WORDS = (
    "no not never cannot none nicht nein kein keine keinen pas non não niet geen nie nej inte ikke "
    "hayır değil tidak không не нет нельзя ні немає δεν όχι لا ليس לא 안"
)
# Where words have no spaces or take endings, the negation is a part of one.
_DENYING_PARTS = r"n['’]t\b|[不没沒无無]|ません|ない|않|없|아니|ไม่|नहीं"
_NEGATION = re.compile(rf"\b(?:{_DENYING_WORDS.replace(' ', '|')})\b|{_DENYING_PARTS}", re.I)

Keeps = Callable[[Reply], bool]


class Protected:
    def __init__(self, name: str, trace: Trace, good: Predicate | None, ledger: Ledger) -> None:
        self.name, self._trace, self._good, self._ledger = name, trace, good, ledger
        self._api = ledger.connection.api or trace.api
        self.doubt: str | None = None
        """Why it could not be tested."""

    def is_untouched_by(self, patch: Patch) -> bool:
        return apply_patch(patch, self._trace).trace.request == self._trace.request

    def harm(self, patch: Patch) -> str | None:
        """What it loses. A patch that does not change its request costs no call."""
        try:
            patched = apply_patch(patch, self._trace).trace
        except InputError as error:
            return f"{self.name}: {error}"
        if patched.request == self._trace.request or not self._works:
            return None
        what, keeps = self._works
        for count in (_FIRST, _MOST):
            before, after = (
                sum(map(keeps, self._replies(t, count))) for t in (self._trace, patched)
            )
            if after >= before or (after == 0 and before >= _FIRST - 1):
                break
        if after >= _KEPT_SHARE * before:
            return None
        return f"{self.name} loses {what}: {before}/{count} before, {after}/{count} with it."

    @cached_property
    def _works(self) -> tuple[str, Keeps] | None:
        """What the trace must keep, in words and as a test."""
        today = self._replies(self._trace, _FIRST)
        usual = Counter(_tools(reply) for reply in today).most_common(1)[0][0]
        reference = self._trace.reply or next(r for r in today if _tools(r) == usual)
        what, keeps = self._test(reference, today)
        if not what or 2 * sum(map(keeps, today)) < len(today):
            self.doubt = f"{self.name} was not protected: replays do not keep to its reply."
            return None
        return what, keeps

    def _test(self, reference: Reply, today: Sequence[Reply]) -> tuple[str, Keeps]:
        if tools := _tools(reference):
            return f"its call of {', '.join(sorted(tools))}", _calls_like(reference, today)
        good = self._good
        if good and not good.asks_model and good.holds(reference):
            return f"its good reply ({good})", lambda reply: bool(good.holds(reply))
        # Without a predicate, a good reply is known by the words on which the replays agree.
        asked = _words(Subject(self._trace).question)
        seen = Counter(word for reply in today for word in _words(reply.text))
        stable = {w for w in _words(reference.text) if seen[w] >= len(today) * 2 / 3}
        stable = stable - asked or stable
        figures = {word for word in stable if any(map(str.isdigit, word))}

        called = {name for reply in today for name in _tools(reply)}
        polarities = {_denies(reply) for reply in (reference, *today)}

        def keeps(reply: Reply) -> bool:
            said = _words(reply.text)
            is_turned = _denies(reply) not in polarities
            if not _tools(reply) <= called:
                return False
            return figures <= said and not is_turned and 2 * len(stable & said) > len(stable)

        return f"its reply ({one_line(reference.text, 60)})" if stable else "", keeps

    def _replies(self, trace: Trace, count: int) -> list[Reply]:
        full = Subject(trace, api=self._api, model=self._ledger.connection.model).full
        return self._ledger.sampler(self._api).draw([(full.prompt, range(count))])[0]


def _calls_like(reference: Reply, today: Sequence[Reply]) -> Keeps:
    """The same calls and no new one, with the same value of each argument that replays agree on."""
    seen = Counter(argument for reply in today for argument in _arguments(reply))
    recorded = _arguments(reference)
    # A figure or a switch has to stay within what was seen, even where the replays differ.
    checked = {name for name, value in [*seen, *recorded] if not isinstance(value, str)}
    stable = {argument for argument, count in seen.items() if count >= len(today) * 2 / 3}
    checked |= {name for name, _ in stable}
    called = {name for reply in (reference, *today) for name in _tools(reply)}

    def keeps(reply: Reply) -> bool:
        arguments = _arguments(reply)
        new = arguments - seen.keys() - recorded
        is_changed = not stable <= arguments or any(name in checked for name, _ in new)
        return _tools(reference) <= _tools(reply) <= called and not is_changed

    return keeps


def _arguments(reply: Reply) -> set[tuple[str, object]]:
    """Each plain value, by its path from the tool's name."""

    def leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict):
            for key, each in value.items():
                yield from leaves(f"{path}.{key}", each)
        elif isinstance(value, list):
            for each in value:
                yield from leaves(path, each)
        else:
            yield path, value

    return {
        leaf for call in reply.tool_calls for leaf in leaves(call.name, decoded(call.arguments))
    }


def _tools(reply: Reply) -> frozenset[str]:
    return frozenset(call.name for call in reply.tool_calls)


def _denies(reply: Reply) -> bool:
    """One short word can turn a reply into its opposite."""
    return bool(_NEGATION.search(answer_in(reply.text)))


def _words(text: str) -> set[str]:
    """Short words say little, unless the reply has no others."""
    words = set(re.findall(r"\w+", answer_in(text).casefold()))
    return {word for word in words if len(word) > 3 or not word.isalpha()} or words
