"""A cause that one reduction found, and trying it on another trace."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from mincontext_core.artifacts.result import CONTRIBUTING, Excerpt, Result, Role, Survivor
from mincontext_core.artifacts.triage import Membership
from mincontext_core.context.nodes import Node
from mincontext_core.context.tree import Tree
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.search.membership import Finding, History, check_membership
from mincontext_core.search.passages import Passages
from mincontext_core.search.problem import FULL, Cut
from mincontext_core.search.rates import GoodRate, Rate, pooled
from mincontext_core.search.samples import Samples
from mincontext_core.usecases.triaging.templates import template_of

_PER_LOOK = 10_000  # Repeat indexes.


@dataclass(frozen=True)
class Mark:
    """How a piece is recognised in another request."""

    text: str
    is_tool: bool = False
    """Then `text` is the name of a tool that matters by being offered."""

    @classmethod
    def of(cls, unit: Survivor, excerpt: Excerpt) -> Self:
        is_tool = unit.kind == "tool_schema" and excerpt.id == unit.id
        return cls(unit.name if is_tool else excerpt.text, is_tool)

    def find(self, tree: Tree) -> list[Node]:
        if self.is_tool:
            return [r for r in tree.roots if r.kind == "tool_schema" and r.home.name == self.text]
        return tree.reachable(tree.spanning(self.text) or tree.spanning(self.template))

    @property
    def template(self) -> re.Pattern[str]:
        return template_of(self.text)


@dataclass(frozen=True)
class KnownCause:
    pieces: tuple[Mark, ...]
    """The lead first. A trace must hold them all."""
    beside: tuple[Mark, ...]
    """The rest of the reproducer. A small prompt keeps what the trace has of it."""
    rate: Rate
    original_rate: Rate

    @classmethod
    def of(cls, result: Result) -> Self | None:
        """None if the result blames no piece."""
        cause = result.pieces("cause")
        if not result.cause or not cause or not result.rate:
            return None
        cause.sort(key=lambda piece: piece[1].id != result.cause[0].id)
        roles: tuple[Role, ...] = ("support", "precondition", CONTRIBUTING)
        beside = [piece for role in roles for piece in result.pieces(role)]
        pieces, others = (tuple(Mark.of(*piece) for piece in some) for some in (cause, beside))
        return cls(pieces, others, result.rate, result.original_rate)

    def is_same(self, other: "KnownCause") -> bool:
        """One may have kept a piece that the other could do without."""
        own, others = ({mark.template for mark in each.pieces} for each in (self, other))
        return own <= others or others <= own

    def history(self, members: Iterable[Membership] = (), persisted: int = 0) -> History:
        members = list(members)
        small = pooled([self.rate, *(member.enough for member in members)])
        full = pooled([self.original_rate, *(member.original for member in members)])
        # Sampling stops at a failure, so these run high. One pass more keeps them cautious.
        small_rate, full_rate = (rate.failures / (rate.samples + 1) for rate in (small, full))
        return History(small_rate, full_rate, len(members), persisted)


def leads_in(tree: Tree, causes: Iterable[KnownCause]) -> frozenset[Node]:
    """What must go for a request to lack all of `causes`."""
    return frozenset(node for cause in causes for node in cause.pieces[0].find(tree))


def good_rate(experiment: Experiment, cut: Cut) -> GoodRate | None:
    """Among the samples already drawn. A good reply that was only learned is left out."""
    predicate, trials = experiment.predicate, experiment.trials_of(cut)
    if not predicate.good or predicate.good_is_learned or not trials:
        return None
    return GoodRate.pooled([GoodRate.of(experiment.trials.are_good(trials))])


def try_cause(
    experiment: Experiment,
    cause: KnownCause,
    history: History,
    look: int = 0,
    others: Sequence[KnownCause] = (),
) -> tuple[Finding, Membership] | None:
    """None if the trace does not hold the cause. Each `look` draws samples of its own.

    `others` are causes that were enough for this trace too. They are removed along with it.
    """
    tree = experiment.subject.tree
    found = [mark.find(tree) for mark in cause.pieces]
    if not all(found):
        return None
    held = [
        node for nodes in (*found, *(mark.find(tree) for mark in cause.beside)) for node in nodes
    ]
    passages = Passages(tree.roots)
    small = passages.cut(passages.framed(node for node in held if node in passages.all))
    without = Cut(leads_in(tree, [cause, *others]))
    samples = Samples(experiment, look * _PER_LOOK)
    finding = check_membership(samples, small, without, history)
    enough, original, better = (samples.series(cut).rate for cut in (small, FULL, without))
    good = good_rate(experiment, without) if finding == "explains" else None
    return finding, Membership(enough=enough, original=original, without=better, good=good)
