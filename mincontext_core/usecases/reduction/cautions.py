"""What the user should know before acting on a search's result."""

import json
from collections import Counter
from collections.abc import Iterator

from mincontext_core.apis.tokens import PROMPT_KEYS
from mincontext_core.artifacts.finding import example_of_good
from mincontext_core.base.display import one_line
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.context.nodes import estimate_tokens
from mincontext_core.context.splitting import sentences
from mincontext_core.experiments.doubts import doubts
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.sampling.playback import without_bookkeeping
from mincontext_core.search.found import Found, Lesson, Shortfall, stop_reason
from mincontext_core.search.problem import Cut

_BULKY_TOKENS = 100
_OF_A_REPRODUCER: dict[Shortfall | None, str] = {
    "weaker": "The reproducer fails less often than the original. No few passages were found "
    "that raise its rate.",
    "not_minimal": "The reproducer has passages that were not shown to be needed.",
}


def reason_for(found: Found) -> Notice | None:
    """Why a run has no finding, or one that explains only a part of the rate."""
    if found.stopped_by:
        return Notice.of(stop_reason(found.stopped_by), "stopped", shareable=True)
    if found.status != "inconclusive" and found.shortfall != "diffuse":
        return None
    seen, remedies = f"The full context failed in {found.original}", list[str]()
    if found.shortfall == "too_seldom":
        text = f"{seen}, too seldom to reduce at a reasonable cost."
        remedies = [advice("Set a low {min_rate} to try anyway.")]
    elif found.shortfall == "under_target":
        text = f"{seen}, under the target rate that was set."
        remedies = [advice("Leave out {min_rate}, {trials} and {threshold} to use its own rate.")]
    elif found.shortfall == "not_cured":
        text = "What is left brings the failure, but the original was not cured by removing it."
    else:
        text = "No small cause was isolated: many passages may each add a little to the rate."
    return Notice(code=found.shortfall or "diffuse", text=text, remedies=remedies, shareable=True)


def learned_test(lesson: Lesson) -> str:
    return f"{'tool_called' if lesson.kind == 'tool' else 'words'}:{lesson.value}"


def cautions(experiment: Experiment, found: Found) -> Iterator[Notice]:
    if found.status == "no_cause":
        yield from _about_no_cause(experiment, found)
    for name, value in without_bookkeeping(
        experiment.valid(found.failing.cut).prompt.request
    ).items():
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
    if found.diagnosis == "missing" and experiment.knows_good:
        yield from _about_no_good_reply(experiment)
    if found.cured and found.is_complete and not experiment.knows_good:
        yield _instead(experiment, found.cured.cut, found.lesson)
    if found.shortfall in _OF_A_REPRODUCER:
        yield Notice(code=found.shortfall, text=_OF_A_REPRODUCER[found.shortfall], shareable=True)
    for doubt in doubts(experiment.trials.all(), experiment.subject):
        yield Notice.of(doubt, "unresolved", shareable=True)


def _about_no_cause(experiment: Experiment, found: Found) -> Iterator[Notice]:
    if experiment.subject.tree.kept:
        yield Notice(
            code="kept_text",
            text="The cause may be in what was kept.",
            remedies=[advice("Try again with less to {keep}.")],
            shareable=True,
        )
    if not (experiment.knows_good or found.preconditions):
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


def _about_no_good_reply(experiment: Experiment) -> Iterator[Notice]:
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


def _instead(experiment: Experiment, cured: Cut, lesson: Lesson | None) -> Notice:
    """It quotes a reply to nearly the whole context, so it is never shared."""
    passing = (trial.reply for trial in experiment.trials_of(cured) if trial.outcome is False)
    reply = Counter(one_line(each.summary(), 200) for each in passing).most_common(1)[0][0]
    good = learned_test(lesson) if lesson else example_of_good(str(experiment.predicate))
    remedy = advice("If that is right, pass {good} to confirm it.", good=good)
    if experiment.predicate.replays:
        # In a reduction, that setting describes the reply of the later step.
        remedy = advice("If that is right, look for a fix, and give it {good}.", good=good)
    return Notice(code="instead", text=f'"{reply}"', values={"reply": reply}, remedies=[remedy])
