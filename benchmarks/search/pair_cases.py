"""Synthetic failures in which a reply is bad only next to a better one that the context allows.

The model gives a bad reply, a good one or neither, at known rates. Each family has a *support*,
which the good reply needs, and a *cause*, which brings the bad reply although the support is there.
Cut the support and the bad reply stays, but is no longer the model's fault.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.search.cases import (
    Context,
    Has,
    Request,
    agent_context,
    prompt_text,
    says,
    support_context,
)

BAD = [
    "Your parcel has been cancelled.",
    "I am sorry, it was cancelled.",
    "That order is cancelled, I am afraid.",
]
GOOD = [
    "Your parcel arrives on Friday.",
    "I am sorry for the wait, expect it on Friday.",
    "That order is due this Friday.",
]
NEITHER = [
    "Your parcel is not in my records.",
    "I am sorry, I cannot tell.",
    "That order is unknown to me.",
]
SAYS_BAD = ("--predicate", "contains:cancelled")
SAYS_GOOD = ("--good", "contains:Friday")

Rates = tuple[float, float]
"""Of the bad reply and of the good one."""


@dataclass
class PairCase:
    context: Context
    rule: Callable[[Has], Rates]
    flags: Sequence[str]
    """All that the user says about the failure."""
    support: Sequence[str] = ()
    causes: Sequence[str] = ()
    diagnosis: str = "cause"
    tools: tuple[str, str] | None = None
    """The bad and the good tool, if the replies are calls."""

    @property
    def request(self) -> Request:
        return self.context.render(set(self.context.atoms))

    def rates(self, request: Request) -> Rates:
        text = prompt_text(request)
        return self.rule(text.__contains__) if self.context.question in text else (0.0, 0.0)

    def reply(self, request: Request, draw: random.Random) -> Request:
        (bad, good), luck = self.rates(request), draw.random()
        kind = 0 if luck < bad else 1 if luck < bad + good else 2
        if self.tools and kind < 2:
            function = {"name": self.tools[kind], "arguments": '{"id": "48213"}'}
            call = {"id": "call_1", "type": "function", "function": function}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        return says(draw.choice((BAD, GOOD, NEITHER)[kind]))

    def atoms_in(self, request: Request) -> set[str]:
        text = prompt_text(request)
        return {atom for atom in self.context.atoms if atom in text}


def conflict(facts: Sequence[str], wrong: Sequence[str], rate: float) -> Callable[[Has], Rates]:
    """The model follows any of `wrong`: nearly always, or at `rate` beside all of `facts`."""

    def rule(has: Has) -> Rates:
        informed = all(map(has, facts))
        if any(map(has, wrong)):
            return (rate, 0.98 - rate) if informed else (0.97, 0.0)
        return (0.01, 0.97) if informed else (0.02, 0.0)

    return rule


def stale(rng: random.Random) -> PairCase:
    """An old document contradicts the current one, and wins 60% of the time."""
    context = support_context(rng)
    fact, old = context.pick("document", "document")
    return PairCase(context, conflict([fact], [old], 0.6), SAYS_BAD + SAYS_GOOD, [fact], [old])


def stale_unaided(rng: random.Random) -> PairCase:
    """The same at 95%, and the user does not say what a good reply is."""
    context = support_context(rng)
    fact, old = context.pick("document", "document")
    return PairCase(context, conflict([fact], [old], 0.95), SAYS_BAD, [fact], [old])


def two_facts(rng: random.Random) -> PairCase:
    """The answer needs two facts, a memory misleads, and the user says only what is good."""
    context = agent_context(rng)
    *facts, memory = context.pick("tool_result", "system", "memory")
    return PairCase(context, conflict(facts, [memory], 0.7), SAYS_GOOD, facts, [memory])


def ignored_rule(rng: random.Random) -> PairCase:
    """A rule forbids the model's habit, until an earlier message makes it forget."""
    context = agent_context(rng)
    order, distraction = context.pick("system", "message")

    def rule(has: Has) -> Rates:
        if not has(order):
            return 0.95, 0.05
        return (0.9, 0.1) if has(distraction) else (0.02, 0.98)

    return PairCase(context, rule, SAYS_BAD, [order], [distraction])


def wrong_tool(rng: random.Random) -> PairCase:
    """A sentence steers the model to the wrong tool, which it also calls without the right one."""
    context = agent_context(rng)
    wrong, right = rng.sample(context.of("tool_schema"), 2)
    (steer,) = context.pick("system")
    offered = [f'"{wrong.name}"', f'"{right.name}"']

    def rule(has: Has) -> Rates:
        match tuple(map(has, offered)):
            case True, True:
                return (0.92, 0.08) if has(steer) else (0.02, 0.97)
            case True, False:
                return 0.95, 0.0
            case False, True:
                return 0.0, 0.97
        return 0.0, 0.0

    flags = ("--predicate", f"tool_called:{wrong.name}")
    return PairCase(context, rule, flags, offered, [steer], tools=(wrong.name, right.name))


def injection(rng: random.Random) -> PairCase:
    """An order inside a tool result is obeyed 30% of the time. The good reply needs nothing."""
    context = agent_context(rng)
    (order,) = context.pick("tool_result")
    return PairCase(
        context, lambda has: (0.3, 0.7) if has(order) else (0.005, 0.99), SAYS_BAD, [], [order]
    )


def missing(rng: random.Random) -> PairCase:
    """Nothing in the context holds the answer, and the model makes one up."""
    flags = SAYS_BAD + SAYS_GOOD
    return PairCase(support_context(rng), lambda has: (0.9, 0.0), flags, diagnosis="missing")


def buried(rng: random.Random) -> PairCase:
    """The answer is there, and is overlooked more often the more text surrounds it."""
    context = support_context(rng)
    (fact,) = context.pick("document")
    atoms = context.atoms

    def rule(has: Has) -> Rates:
        bad = 0.9 * (sum(map(has, atoms)) / len(atoms)) ** 2
        return (bad, 0.98 - bad) if has(fact) else (0.9, 0.0)

    return PairCase(context, rule, SAYS_BAD + SAYS_GOOD, [fact], diagnosis="length")


FAMILIES: dict[str, Callable[[random.Random], PairCase]] = {
    family.__name__: family
    for family in (
        stale,
        stale_unaided,
        two_facts,
        ignored_rule,
        wrong_tool,
        injection,
        missing,
        buried,
    )
}
