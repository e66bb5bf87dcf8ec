"""What the user should know before acting on a search's result."""

import json
from collections import Counter
from collections.abc import Iterator

from mincontext_core.apis.tokens import PROMPT_KEYS
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.messages import Message, advice
from mincontext_core.context.nodes import estimate_tokens
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.trials import Trial
from mincontext_core.predicates.checks import UNRECORDED_CALL
from mincontext_core.search.found import Found

_UNSEEN_BY_THE_MODEL = ("metadata", "user")
_BULKY_TOKENS = 100


def cautions(experiment: Experiment, found: Found) -> Iterator[str]:
    if found.status == "no_cause":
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
    yield from about_unanswered(experiment)
    causes = Counter(_why_unresolved(t) for t in _trials(experiment) if t.outcome is None)
    for cause, count in causes.most_common():
        yield f"{counted(count, 'trial')} stayed unresolved, because of {cause}."


def about_unanswered(experiment: Experiment) -> Iterator[str]:
    cut = (
        t for t in _trials(experiment) if t.outcome is False and t.reply.finish_reason == "length"
    )
    if count := sum(experiment.predicate.is_no_answer(trial.reply) for trial in cut):
        yield Message(
            f"In {counted(count, 'trial')} the model hit the token limit before it answered. That "
            "counts as not failing, so a piece may seem needed only because it keeps the ",
            advice("thinking short. {param} can raise the limit."),
        )


def _trials(experiment: Experiment) -> Iterator[Trial]:
    return (trial for log in experiment.trials.log.values() for trial in log.values())


def _why_unresolved(trial: Trial) -> str:
    if trial.reply.error:
        return "an error from the endpoint"
    reasons = {UNRECORDED_CALL: "a tool call that was never recorded", "length": "the token limit"}
    return reasons.get(trial.reply.finish_reason or "", "a predicate that could not tell")
