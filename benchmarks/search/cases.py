"""Synthetic failing requests whose true failure rate is known for every sub-request.

A context is made of atoms: sentences and JSON values that each occur once. A few atoms,
drawn at random and worded like all the others, decide how often the model fails.
"""

# ruff: noqa: SIM905
from __future__ import annotations

import json
import random
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

FAILURE = "I have cancelled it."
SUCCESS = "It is on its way."
PREDICATE = "contains:cancelled"

Request = dict[str, Any]
Has = Callable[[str], bool]

_SUBJECTS = "depot carrier courier customer warehouse broker auditor vendor clerk planner".split()
_VERBS = "reviews confirms records updates forwards holds labels weighs inspects files".split()
_OBJECTS = "invoice parcel pallet manifest refund voucher address booking claim receipt".split()
_TIMES = ["each morning", "before noon", "on request", "after pickup", "within two days"]


class Model(Protocol):
    def reply(self, request: Request, draw: random.Random) -> Request:
        """The assistant's message."""


def says(text: str) -> Request:
    return {"role": "assistant", "content": text}


@dataclass
class Unit:
    kind: str
    name: str
    paragraphs: list[list[str]]

    @property
    def atoms(self) -> list[str]:
        return [atom for paragraph in self.paragraphs for atom in paragraph]


@dataclass
class Context:
    """Units in prompt order, the user's question, and where the documents are pasted."""

    rng: random.Random
    documents_in_question: bool = False
    units: list[Unit] = field(default_factory=list)
    question: str = "Where is my package, which was due on Tuesday?"
    _serial: int = 1000

    def add(self, kind: str, count: int, paragraphs: int, sentences: int) -> None:
        for _ in range(count):
            body = [[self._sentence() for _ in range(sentences)] for _ in range(paragraphs)]
            self.units.append(Unit(kind, f"{kind}_{len(self.units)}", body))

    def pick(self, *kinds: str) -> list[str]:
        """One atom for each kind named, each from a different unit."""
        taken: list[Unit] = []
        for kind in kinds:
            taken.append(self.rng.choice([u for u in self.of(kind) if u not in taken]))
        return [self.rng.choice(unit.atoms) for unit in taken]

    def of(self, kind: str) -> list[Unit]:
        return [unit for unit in self.units if unit.kind == kind]

    @property
    def atoms(self) -> list[str]:
        return [atom for unit in self.units for atom in unit.atoms]

    def render(self, kept: Collection[str]) -> Request:
        """The Chat Completions request that holds only the atoms in `kept`."""
        messages: list[Request] = []
        tools: list[Request] = []
        pasted: list[str] = []
        for position, unit in enumerate(self.units):
            body = [[atom for atom in p if atom in kept] for p in unit.paragraphs]
            body = [paragraph for paragraph in body if paragraph]
            text = "\n\n".join(" ".join(paragraph) for paragraph in body)
            if not body:
                continue
            if unit.kind in ("document", "memory"):
                pasted.append(f"[{unit.name}]\n{text}")
            elif unit.kind == "tool_schema":
                tools.append(_tool(unit.name, text))
            elif unit.kind == "tool_result":
                messages += _tool_exchange(unit.name, body)
            elif unit.kind == "system":
                messages.append({"role": "system", "content": text})
            else:
                messages.append({"role": ("assistant", "user")[position % 2], "content": text})
        context = ["\n\n".join(pasted)] if pasted else []
        turns = [*context, self.question]
        if self.documents_in_question:
            turns = ["\n\n".join(turns)]
        messages += [{"role": "user", "content": turn} for turn in turns]
        request: Request = {"model": "planted", "temperature": 1.0, "messages": messages}
        return {**request, "tools": tools} if tools else request

    def _sentence(self) -> str:
        self._serial += 1
        subject, verb, noun, time = map(self.rng.choice, (_SUBJECTS, _VERBS, _OBJECTS, _TIMES))
        return f"The {subject} {verb} {noun} R{self._serial} {time}."


@dataclass
class Case:
    context: Context
    rule: Callable[[Has], float]
    needed: int
    """Atoms in the smallest request that is not degraded."""
    degraded_below: float = 0.7
    """A result whose true failure rate is under this is a degraded reproducer."""
    flags: tuple[str, ...] = ()

    @property
    def request(self) -> Request:
        return self.context.render(set(self.context.atoms))

    def rate(self, request: Request) -> float:
        text = prompt_text(request)
        return self.rule(text.__contains__) if self.context.question in text else 0.0

    def reply(self, request: Request, draw: random.Random) -> Request:
        return says(FAILURE if draw.random() < self.rate(request) else SUCCESS)

    def excess(self, request: Request) -> int:
        """Atoms left beyond those that are needed."""
        text = prompt_text(request)
        return max(0, sum(atom in text for atom in self.context.atoms) - self.needed)


def prompt_text(request: Request) -> str:
    return json.dumps([request.get("messages"), request.get("tools")])


def prompt_tokens(request: Request) -> int:
    return len(prompt_text(request)) // 4


def _tool(name: str, description: str) -> Request:
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _tool_exchange(name: str, rows: list[list[str]]) -> list[Request]:
    call = {"id": name, "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    result = json.dumps({"rows": [{"notes": row} for row in rows]})
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": result},
    ]


def all_of(causes: Iterable[str], high: float, low: float) -> Callable[[Has], float]:
    return lambda has: high if all(map(has, causes)) else low


def support_context(rng: random.Random) -> Context:
    """39 units, about 2,100 tokens."""
    context = Context(rng)
    context.add("system", 1, 1, 4)
    context.add("message", 2, 1, 2)
    context.add("tool_result", 1, 2, 2)
    context.add("memory", 2, 1, 1)
    context.add("document", 31, 2, 2)
    context.add("tool_schema", 2, 3, 1)
    return context


def agent_context(rng: random.Random) -> Context:
    """73 units, about 12,000 tokens, most of them JSON tool results."""
    context = Context(rng)
    context.add("system", 1, 8, 4)
    for _ in range(10):
        context.add("message", 2, 1, 3)
        context.add("tool_result", 3, 6, 3)
    context.add("memory", 10, 1, 1)
    context.add("tool_schema", 12, 2, 2)
    return context


def support(rng: random.Random) -> Case:
    """A document's sentence and a tool description's sentence, together."""
    context = support_context(rng)
    return Case(context, all_of(context.pick("document", "tool_schema"), 0.995, 0.01), 2)


def large(rng: random.Random) -> Case:
    """80,000 tokens, with the documents pasted into the question's own message."""
    context = Context(rng, documents_in_question=True)
    context.add("system", 1, 10, 4)
    context.add("message", 40, 2, 3)
    context.add("document", 300, 4, 5)
    context.add("tool_schema", 30, 2, 2)
    return Case(context, all_of(context.pick("document", "message"), 0.98, 0.01), 2)


def agent(rng: random.Random) -> Case:
    """One value of one JSON tool result and one sentence of the system prompt."""
    context = agent_context(rng)
    return Case(context, all_of(context.pick("tool_result", "system"), 0.97, 0.02), 2)


def interaction(rng: random.Random) -> Case:
    """Five atoms of five kinds, all needed."""
    context = agent_context(rng)
    causes = context.pick("system", "message", "tool_result", "memory", "tool_schema")
    return Case(context, all_of(causes, 0.98, 0.01), 5)


def trap(rng: random.Random) -> Case:
    """The flakiness multiplier: without a second atom the rate falls from 0.995 to 0.45."""
    context = support_context(rng)
    core, booster = context.pick("document", "document")
    return Case(context, lambda has: (0.995 if has(booster) else 0.45) if has(core) else 0.01, 2)


def noisy(rng: random.Random) -> Case:
    """Fails 92% of the time with its causes, and 10% of the time without."""
    context = support_context(rng)
    return Case(context, all_of(context.pick("document", "system"), 0.92, 0.10), 2)


def redundant(rng: random.Random) -> Case:
    """A tool's sentence and any one of three documents."""
    context = support_context(rng)
    tool, *copies = context.pick("tool_schema", "document", "document", "document")
    return Case(context, lambda has: 0.98 if has(tool) and any(map(has, copies)) else 0.01, 2)


def antidote(rng: random.Random) -> Case:
    """Not monotone: one atom prevents the failure unless another overrides it."""
    context = support_context(rng)
    cause, cure, override = context.pick("document", "document", "memory")

    def rule(has: Has) -> float:
        return 0.98 if has(cause) and (has(override) or not has(cure)) else 0.01

    return Case(context, rule, 1)


def rare(rng: random.Random) -> Case:
    """Fails only 35% of the time, which no fixed 8-of-10 threshold can reduce."""
    context = support_context(rng)
    rule = all_of(context.pick("document", "tool_schema"), 0.35, 0.01)
    return Case(context, rule, 2, degraded_below=0.3, flags=("--min-rate", "0.2"))


FAMILIES: dict[str, Callable[[random.Random], Case]] = {
    family.__name__: family
    for family in (support, large, agent, interaction, trap, noisy, redundant, antidote, rare)
}
