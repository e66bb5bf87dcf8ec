"""What the user should know before acting on a search's result."""

import json
from collections.abc import Iterator

from mincontext_core.apis.tokens import PROMPT_KEYS
from mincontext_core.base.display import one_line
from mincontext_core.base.messages import Message, advice
from mincontext_core.context.nodes import estimate_tokens
from mincontext_core.experiments.doubts import doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.search.found import Found

_UNSEEN_BY_THE_MODEL = ("metadata", "user")
_BULKY_TOKENS = 100


def cautions(experiment: Experiment, found: Found) -> Iterator[str]:
    if found.status == "no_cause" and not experiment.predicate.good:
        yield advice(
            "The predicate also holds with all context removed. Either the question alone causes "
            "the failure, or the predicate is too wide, as a not_contains easily is. Test for "
            "what the bad reply says, or {keep} what a right answer needs. To cut the question "
            "too, pass {free:question}."
        )
    for name, value in experiment.valid(found.cut).prompt.request.items():
        if name not in (*PROMPT_KEYS, *_UNSEEN_BY_THE_MODEL):
            tokens = estimate_tokens(json.dumps(value, ensure_ascii=False))
            if tokens >= _BULKY_TOKENS:
                yield (
                    f"The request's `{one_line(name)}` still has about {tokens:,} tokens that "
                    "cannot be cut. They are in the package, and may be part of the cause."
                )
    yield from doubts(experiment.trials.all(), experiment.subject)


def why_not_fair(good: object, is_learned: bool | None) -> Message:
    """`good` is the test of a good reply, in any form, if there is one."""
    is_given = good and not is_learned
    return Message(
        "This is not shown to be a fair test: nothing that is left is known to make the reply "
        "wrong, so no model may be able to pass it. ",
        advice("Name the fact or rule that the reply goes against with {keep:TEXT}"),
        "" if is_given else advice(", say what a good reply has with {good:contains:TEXT}"),
        advice(", or let a judge quote it with {judge_model:NAME}."),
    )
