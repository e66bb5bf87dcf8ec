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
_REQUESTS, _NOTES = (REQUEST_KEY, "mincontext"), ("comment", "note")
"""The names of feedback that reviewers write. Any other may be an evaluator's, or an end user's."""
_ADDRESS = re.compile(rf"@?(?:mincontext|{REQUEST_KEY})[:,]\s*", re.IGNORECASE)
_PROSE = re.compile(r"(?:error|words):\s+\S")
"""People also begin a sentence with the names of these predicates."""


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
    """What a reviewer said last. `comment` came with the request. Raises NoPredicateError."""
    said, unaddressed = _last_said(comment, trace)
    others = [
        each.comment.strip()
        for each in trace.feedback[::-1]
        if each.comment and each.name not in (*_REQUESTS, *_NOTES) and not each.automatic
    ]
    if written := next(filter(None, map(as_predicate_text, [said] if said else others)), None):
        try:
            return Failure(FROM_COMMENT, untrusted_predicate(written))
        except InputError as error:
            problem = f"The comment {one_line(written)!r} cannot be used. {error}"
            raise NoPredicateError(problem) from None
    if configured and not (said and _misses(configured, trace)):
        return Failure("the configuration", configured)
    if not said and trace.reply and trace.reply.tool_calls:
        return Failure("the recorded tool call", same_tool_call(trace.reply))
    if complaint := said or next(filter(None, others), None):
        return Failure(FROM_COMMENT, complaint=complaint[:LONGEST_PREDICATE])
    problem = "Nothing says what is wrong with the reply."
    if unaddressed:
        problem += f" The note {one_line(unaddressed)!r} does not start with `mincontext:`."
    raise NoPredicateError(problem)


def as_predicate_text(comment: str) -> str | None:
    """A comment that is meant as a predicate, even a mistyped one, is never taken as prose."""
    text, names = comment.strip("`").strip(), plugins.names("predicates")
    checks, joins = "|".join(map(re.escape, names)), "|".join(COMBINATORS)
    start = rf'(?:{checks}):|(?:{joins})\(|[\[\s]*\{{\s*"(?:{checks}|{joins}|test)"'
    named = re.match(r"([\w-]+):\S", text)
    if _PROSE.match(text) or not (
        re.match(start, text) or (named and get_close_matches(named[1], names, cutoff=0.75))
    ):
        return None
    # Later lines are the reviewer's remarks, except in a description or in JSON.
    return text if text.startswith(("judge:", "{", "[")) else text.splitlines()[0].rstrip("` ")


def _misses(predicate: Predicate, trace: Trace) -> bool:
    return bool(trace.reply and not predicate.asks_model and predicate.holds(trace.reply) is False)


def _last_said(comment: str | None, trace: Trace) -> tuple[str | None, str | None]:
    """The newest words that are meant for us, or else the newest note that is not.

    A request has a comment of its own, so a note beside it may be about anything.
    """
    said = [(each.name, (each.comment or "").strip()) for each in trace.feedback[::-1]]
    if (own := (comment or "").strip()) and own not in (text for _, text in said):
        return own, None
    has_request, unaddressed = any(name in _REQUESTS for name, _ in said), None
    for name, text in said:
        if not text or name not in (*_REQUESTS, *_NOTES):
            continue
        if name in _REQUESTS or not has_request or _ADDRESS.match(text) or as_predicate_text(text):
            return _ADDRESS.sub("", text, count=1) if _ADDRESS.match(text) else text, None
        unaddressed = unaddressed or text
    return None, unaddressed
