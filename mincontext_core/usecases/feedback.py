"""What a trace's own feedback says is wrong with it. A click or a thumb down does not say."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from mincontext_core.artifacts.trigger import REQUEST_KEY
from mincontext_core.base import plugins
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.default import same_tool_call
from mincontext_core.predicates.parsing import CodeRefusedError
from mincontext_core.predicates.predicate import COMBINATORS
from mincontext_core.trace.trace import Trace

LONGEST_PREDICATE = 10_000
FROM_COMMENT = "a comment"
_TO_US = (REQUEST_KEY, "mincontext", "comment", "note")
"""The names of feedback that people write. Any other may be an evaluator's, or an end user's."""
_COMMENTS_READ = 3


class NoPredicateError(InputError):
    """The reviewer has to say, or say better, what the failure is."""


@dataclass(frozen=True)
class Failure:
    """A predicate, or the plain words from which a model will draft one."""

    origin: str
    predicate: Predicate | None = None
    complaint: str | None = None

    def __str__(self) -> str:
        return str(self.predicate or self.complaint)


def untrusted_predicate(spec: object) -> Predicate:
    """From a request or a comment, so it may not run code."""
    if len(to_bytes(spec)) > LONGEST_PREDICATE:
        raise InputError(f"The predicate is longer than {LONGEST_PREDICATE:,} characters.")
    try:
        return parse_predicate(spec)
    except CodeRefusedError:
        raise InputError(
            "The predicate runs code. One from a request or a comment may not."
        ) from None


def failure_of(
    trace: Trace, configured: Predicate | None = None, comment: str | None = None
) -> Failure:
    """`comment` came with the request, and is the newest. Raises NoPredicateError."""
    to_us, others = _comments(comment, trace)
    words = [text for text in to_us if not as_predicate_text(text)]
    if written := next(filter(None, map(as_predicate_text, to_us + others)), None):
        # Later words correct a predicate only if it is faulty, or misses the recorded reply.
        is_superseded = bool(words) and words[0] == to_us[0]
        try:
            predicate = untrusted_predicate(written)
            if not (is_superseded and _misses(predicate, trace)):
                return Failure(FROM_COMMENT, predicate)
        except InputError as error:
            if not is_superseded:
                problem = f"The comment {one_line(written)!r} cannot be used. {error}"
                raise NoPredicateError(problem) from None
    elif configured and not (words and _misses(configured, trace)):
        return Failure("the configuration", configured)
    if not words and trace.reply and trace.reply.tool_calls:
        return Failure("the recorded tool call", same_tool_call(trace.reply))
    if complaint := "\n".join(reversed(words[:_COMMENTS_READ] or others[:1])):
        return Failure(FROM_COMMENT, complaint=complaint[-LONGEST_PREDICATE:])
    raise NoPredicateError("Nothing says what is wrong with the reply.")


def as_predicate_text(comment: str) -> str | None:
    """A comment that is meant as a predicate, even a mistyped one, is never taken as prose."""
    text, names = comment.strip("`").strip(), plugins.names("predicates")
    checks, joins = "|".join(map(re.escape, names)), "|".join(COMBINATORS)
    start = rf'(?:{checks}):|(?:{joins})\(|[\[\s]*\{{\s*"(?:{checks}|{joins}|test)"'
    named = re.match(r"([\w-]+):\S", text)
    if not (re.match(start, text) or (named and get_close_matches(named[1], names, cutoff=0.75))):
        return None
    # Later lines are the reviewer's remarks, except in a description or in JSON.
    return text if text.startswith(("judge:", "{", "[")) else text.splitlines()[0].rstrip("` ")


def _misses(predicate: Predicate, trace: Trace) -> bool:
    return bool(trace.reply and not predicate.asks_model and predicate.holds(trace.reply) is False)


def _comments(comment: str | None, trace: Trace) -> tuple[list[str], list[str]]:
    """Those written to us, and people's other comments. Each list is newest first."""
    said = [(each, (each.comment or "").strip()) for each in trace.feedback[::-1]]
    to_us = [text for each, text in said if text and each.name in _TO_US]
    # An evaluator's reasoning describes no failure, unless it was written as a request to us.
    others = [text for each, text in said if text and not (each.name in _TO_US or each.automatic)]
    own = (comment or "").strip()
    return [own, *to_us] if own and own not in to_us else to_us, others
