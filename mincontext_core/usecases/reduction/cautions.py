"""What the user should know before acting on a search's result."""

import json
from collections.abc import Iterator

from mincontext_core.apis.tokens import PROMPT_KEYS
from mincontext_core.base.display import one_line
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.context.nodes import estimate_tokens
from mincontext_core.context.splitting import sentences
from mincontext_core.experiments.doubts import doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.sampling.playback import without_bookkeeping
from mincontext_core.search.found import Found
from mincontext_core.search.pair.finding import Pair

_BULKY_TOKENS = 100


def cautions(experiment: Experiment, found: Found) -> Iterator[Notice]:
    if found.status == "no_cause":
        yield from _about_no_cause(experiment)
    for name, value in without_bookkeeping(experiment.valid(found.cut).prompt.request).items():
        if name not in PROMPT_KEYS:
            tokens = estimate_tokens(json.dumps(value, ensure_ascii=False))
            if tokens >= _BULKY_TOKENS:
                yield Notice(
                    code="bulky_field",
                    text=f"The request's `{one_line(name)}` still has about {tokens:,} tokens that "
                    "cannot be cut. They are in the package, and may be part of the cause.",
                    values={"field": name, "tokens": tokens},
                    shareable=True,
                )
    for doubt in doubts(experiment.trials.all(), experiment.subject):
        yield Notice.of(doubt, "unresolved", shareable=True)


def _about_no_cause(experiment: Experiment) -> Iterator[Notice]:
    if experiment.subject.tree.kept:
        yield Notice(
            code="kept_text",
            text="The cause may be in what was kept.",
            remedies=[advice("Try again with less to {keep}.")],
            shareable=True,
        )
    if not experiment.predicate.good:
        yield Notice(
            code="wide_predicate",
            text="The predicate also matches with all context removed. Either the question alone "
            "causes the failure, or the predicate is too wide, as a not_contains easily is.",
            remedies=[
                advice("Test for what the bad reply says, or {keep} what a right answer needs."),
                advice("To cut the question too, pass {free:question}."),
            ],
            shareable=True,
        )
    elif len(sentences(experiment.subject.question)) > 1:
        remedy = advice(
            "To cut it too, pass {free:question}, with {keep:TEXT} for the sentence that asks."
        )
        yield Notice(
            code="long_question",
            text="The question has several sentences, and the cause may be one of them.",
            remedies=[remedy],
            shareable=True,
        )


def about_the_pair(experiment: Experiment, pair: Pair) -> Iterator[Notice]:
    if experiment.predicate.good and pair.diagnosis == "missing":
        # The longest context is the likeliest to have held the answer.
        cuts = sorted(experiment.cuts.values(), key=experiment.size, reverse=True)
        passing = [t for cut in cuts for t in experiment.trials_of(cut) if t.outcome is False]
        verdicts = list(map(experiment.trials.was_good, passing))
        if False in verdicts and not any(verdicts):
            reply = one_line(passing[verdicts.index(False)].reply.summary(), 200)
            yield Notice(
                code="never_good",
                text=f"No reply was good. One that was neither bad nor good: {reply}",
                values={"reply": reply},
                remedies=[advice("Check that {good} matches a good reply as the model words it.")],
            )
