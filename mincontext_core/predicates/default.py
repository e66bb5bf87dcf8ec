"""The predicate for a user who gave none, and hints for one whose predicate meets nothing."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.context.splitting import sentences
from mincontext_core.predicates.checks import answer_in, checks_in
from mincontext_core.predicates.parsing import parse_predicate
from mincontext_core.predicates.predicate import Predicate
from mincontext_core.trace.reply import Reply

SILENCE = Reply(text="…", finish_reason="stop")
"""A complete reply that says nothing. An empty one could not be judged."""
_FIGURE = re.compile(r"(?<![\w#.,:-])[$€£]?\d+(?:[.,:]\d+)*(?:%| [^\W\d]{3,})|[$€£]\d+(?:[.,]\d+)*")
"""With its unit. A number without one is more likely an id, which a good reply has too."""
_NAME = re.compile(r"(?<=[a-z] )[A-Z][\w-]{2,}(?: [A-Z][\w-]+)*")


def same_tool_call(recorded: Reply | None) -> Predicate:
    """The recorded reply's tools are called again. For any other reply, say what to write."""
    if recorded and recorded.tool_calls:
        names = dict.fromkeys(call.name for call in recorded.tool_calls)
        return parse_predicate([{"tool_called": name} for name in names])
    if not recorded:
        raise InputError(
            "The trace has no recorded reply, so say what the failure is, for example ",
            advice("{predicate:words:WRONG WORDS} or {predicate:tool_called:NAME}."),
        )
    raise InputError(
        f"The recorded reply is not a tool call:\n\n    {one_line(recorded.summary(), 600)}\n\n",
        advice(
            "Say what is wrong with it, for example {predicate}", predicate=suggestion(recorded)
        ),
        advice(" if a good reply would not say that. Or say what a good reply has, with "),
        advice("{good:words:RIGHT WORDS}, or use plain words with {complaint:TEXT}."),
    )


def what_differs(bad: Reply, good: Reply) -> Predicate | None:
    """A call or a fact that only the bad reply has, or else the lack of one of the good reply's."""

    def marks(reply: Reply, other: Reply) -> Iterator[Predicate]:
        text = answer_in(reply.text)
        tests = [{"tool_called": call.name} for call in reply.tool_calls]
        tests += [{"words": fact} for fact in (*_FIGURE.findall(text), *_NAME.findall(text))]
        return (
            each
            for each in map(parse_predicate, tests)
            if each.holds(reply) and not each.holds(other)
        )

    lacks = (parse_predicate({"not": each.file().test}) for each in marks(good, bad))
    return next(chain(marks(bad, good), lacks), None)


def why_unmet(predicate: Predicate, replies: Sequence[Reply]) -> str:
    """A sentence, after a space, if the replies show the likely mistake. Otherwise nothing."""
    calls = [call for reply in replies for call in reply.tool_calls]
    as_text = [Reply(text=f"{call.name}\n{call.arguments}") for call in calls]
    for name, argument in checks_in(predicate.file().test):
        if name not in ("contains", "regex", "words"):
            continue
        check = parse_predicate({name: argument})
        if any(map(check.holds, replies)):
            continue
        for call, text in zip(calls, as_text, strict=True):
            if check.holds(Reply(text=call.name)):
                return (
                    f" {name} reads only a reply's text. For a call, use tool_called:{call.name}."
                )
            if check.holds(text):
                pattern = argument if name == "regex" else re.sub(r"([^\w\s])", r"\\\1", argument)
                return (
                    f" {name} does not read tool calls, and this is in a call to "
                    f"{one_line(call.name)}. Use arguments:{pattern}."
                )
    return ""


def suggestion(recorded: Reply) -> str:
    """A predicate that holds for this reply, as an example of what to write."""
    if recorded.error or recorded.refusal or recorded.finish_reason == "content_filter":
        return "error:"
    if not (text := answer_in(recorded.text).strip()):
        return "exact:"
    # A good reply shares the sentence's frame with the bad one, and differs in its fact.
    if fact := _FIGURE.search(text) or _NAME.search(text):
        return f"words:{fact[0]}"
    opening = sentences(text)[0].rstrip(" \r\n.!")
    return "words:" + " ".join(opening.split(" ")[-5:])
