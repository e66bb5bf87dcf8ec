"""What the failure is. A click does not say, so it is worked out from what the trace carries."""

import re
from collections.abc import Mapping

from mincontext_core.base import plugins
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.frontends.service.job import JobRequest
from mincontext_core.frontends.service.triggers import REQUEST_KEY
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.default import same_tool_call, suggestion
from mincontext_core.predicates.parsing import CodeRefusedError
from mincontext_core.predicates.predicate import COMBINATORS
from mincontext_core.trace.trace import Trace

_LONGEST_PREDICATE = 10_000
_CLICKS, _REMARKS = (REQUEST_KEY, "mincontext"), ("comment", "note")
"""The names of feedback that people write. Any other may be an evaluator's."""


class NoPredicateError(InputError):
    """The reviewer has to say, or say better, what the failure is."""


def untrusted_predicate(spec: object) -> Predicate:
    """From a request or a comment, so it may not run code."""
    if len(to_bytes(spec)) > _LONGEST_PREDICATE:
        raise InputError(f"The predicate is longer than {_LONGEST_PREDICATE:,} characters.")
    try:
        return parse_predicate(spec)
    except CodeRefusedError:
        raise InputError(
            "The predicate runs code. The service takes those only from its own configuration."
        ) from None


def choose_predicate(
    request: JobRequest, trace: Trace, configured: Predicate | None, has_judge: bool
) -> tuple[Predicate, str]:
    """The predicate, and where it came from."""
    if request.predicate is not None:
        return untrusted_predicate(request.predicate), "the request"
    # A later comment corrects an earlier predicate, wherever a person wrote it.
    comments = _comments(request, trace, dict.fromkeys(_CLICKS + _REMARKS, 0))
    if written := next(filter(None, map(_as_predicate_text, comments)), None):
        try:
            return untrusted_predicate(written), "a comment"
        except InputError as error:
            problem = f"The comment {one_line(written)!r} cannot be used. {error}"
            raise NoPredicateError(f"{problem} {_what_to_write(request, trace)}") from None
    if configured:
        return configured, "the configuration"
    if trace.reply and trace.reply.tool_calls:
        return same_tool_call(trace.reply), "the recorded tool call"
    if comments and has_judge:
        ranks = dict.fromkeys(_CLICKS, 0) | dict.fromkeys(_REMARKS, 1)
        description = _comments(request, trace, ranks)[0]
        return parse_predicate({"judge": description[:_LONGEST_PREDICATE]}), "a comment"
    advice = _what_to_write(request, trace)
    raise NoPredicateError(f"mincontext cannot tell what the failure is. {advice}")


def _what_to_write(request: JobRequest, trace: Trace) -> str:
    where = "as the request's `predicate`" if request.brought_trace else "in a comment on the trace"
    reply = trace.reply
    example = one_line(suggestion(reply), 100) if reply and not reply.tool_calls else None
    return (
        f"Say what is wrong {where}, and ask again. Write one line, such as "
        f"`{example or 'contains:WORDS OF THE BAD REPLY'}`, `not_contains:WORDS IT SHOULD HAVE`, "
        "`tool_called:NAME` or `judge:A DESCRIPTION OF THE FAILURE`."
    )


def _comments(request: JobRequest, trace: Trace, ranks: Mapping[str, int]) -> list[str]:
    """The click's own first, then by the rank of their name, and within a rank newest first."""
    # An evaluator's reasoning describes no failure, unless it was written as a request to us.
    feedback = [each for each in trace.feedback[::-1] if each.name in ranks or not each.automatic]
    feedback.sort(key=lambda each: ranks.get(each.name, len(ranks)))
    comments = [request.comment, *(each.comment for each in feedback)]
    return [comment.strip() for comment in comments if comment and comment.strip()]


def _as_predicate_text(comment: str) -> str | None:
    """A comment that is meant as a predicate, even a faulty one, is never taken as prose."""
    text = comment.strip("`").strip()
    checks, joins = "|".join(map(re.escape, plugins.names("predicates"))), "|".join(COMBINATORS)
    start = rf'(?:{checks}):|(?:{joins})\(|[\[\s]*\{{\s*"(?:{checks}|{joins}|test)"'
    if not re.match(start, text):
        return None
    # Later lines are the reviewer's remarks, except in a description or in JSON.
    return text if text.startswith(("judge:", "{", "[")) else text.splitlines()[0].rstrip("` ")
