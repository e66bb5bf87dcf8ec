import itertools
import random

import pytest

from mincontext_core.search.baseline import shrink_failure
from mincontext_core.search.problem import FULL
from mincontext_core.search.proposers.classic import wins_its_rounds
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from tests.search.problems import CLASSIC, MODES, STRATEGIES, Scripted, flat, needs, nested, node


@pytest.mark.parametrize(
    ("strategy", "mode"), [("posterior", "adaptive"), *itertools.product(CLASSIC, MODES)]
)
def test_a_culprit_is_found_at_every_position(strategy, mode):
    for position in range(24):
        problem = Scripted(nested(), needs(f"s{position}"))
        found = problem.search(strategy=strategy, stats_mode=mode)
        assert (found.status, found.minimal) == ("reduced", True)
        assert problem.kept(found.failing.cut) == {f"s{position}"}


@pytest.mark.parametrize("order", ["staged", "flat"])
@pytest.mark.parametrize("strategy", CLASSIC)
def test_every_pair_of_culprits_is_found(strategy, order):
    for pair in itertools.combinations([f"s{index}" for index in range(12)], 2):
        problem = Scripted(nested(3), needs(*pair), deterministic=True)
        assert problem.kept(problem.search(strategy=strategy, unit_order=order).failing.cut) == set(
            pair
        )


@pytest.mark.parametrize("strategy", CLASSIC)
def test_no_single_piece_can_go_whatever_the_rule(strategy):
    """The rule is an arbitrary function of the context, so nothing is monotone."""
    for seed in range(60):

        def rate(kept, seed=seed):
            lucky = random.Random(f"{seed}/{sorted(kept)}").random() < 0.3
            return float(len(kept) == 24 or (lucky and len(kept) > 1))

        problem = Scripted(nested(), rate, deterministic=True)
        found = shrink_failure(problem, SearchSettings(strategy=strategy))
        kept = problem.kept(found.failing.cut)
        assert (found.status, found.minimal, rate(kept)) == ("reduced", True, 1)
        assert not any(rate(kept - {text}) for text in kept)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_frame_is_kept_without_its_parts(strategy):
    roots = nested(3)
    roots[1].has_frame = True
    problem = Scripted(roots, needs(roots[1].text))
    assert problem.kept(problem.search(strategy=strategy).failing.cut) == {roots[1].text}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_context_that_is_all_needed_comes_back_whole(strategy):
    problem = Scripted(flat(5), needs("s0", "s1", "s2", "s3", "s4"))
    found = problem.search(strategy=strategy)
    assert (found.status, found.failing.cut, found.minimal) == ("reduced", frozenset(), True)


def test_staged_order_tries_documents_before_the_system_prompt():
    steps = []
    Scripted(nested(), needs("s0", "s4")).search(steps.append, strategy="ddmin")
    first_after_empty = [step for step in steps if step.phase == "search"][1]
    assert {piece.kind for piece in first_after_empty.cut} == {"document", "memory"}


def test_bisect_drops_a_huge_unit_first():
    roots = [*flat(30), node("huge", "document", "x" * 40_000)]
    problem = Scripted(roots, needs("s7"))
    problem.search(strategy="bisect")
    assert all(len(kept) >= 30 for kept, _ in problem.drawn if roots[-1].text in kept)


def test_one_round_falls_for_the_flakiness_multiplier_and_three_do_not():
    """Without one of its two passages, the rate falls from 1 to 0.6."""

    def lucky_steps(mode):
        steps = []
        for seed in range(15):
            problem = Scripted(flat(8), lambda k: ("s0" in k) * (1 if "s5" in k else 0.6), seed)
            own = []
            problem.search(own.append, strategy="ddmin", stats_mode=mode)
            kept = (problem.kept(s.cut) for s in own if s.phase == "search" and s.accepted)
            steps.append(any("s5" not in each for each in kept))
        return sum(steps)

    assert lucky_steps("mxn") <= 1 < lucky_steps("kofn")


@pytest.mark.parametrize("passes, drawn", [({0, 1, 2}, 3), ({0, 1, 3}, 4), ({4, 12, 13, 16}, 17)])
def test_m_by_n_leaves_a_round_as_soon_as_it_is_lost(passes, drawn):
    class Passing(Scripted):
        def reply(self, kept, index):
            return "good" if index in passes else "bad"

    problem = Passing([], None)
    assert not wins_its_rounds(Samples(problem).series(FULL), SearchSettings(stats_mode="mxn"))
    assert len(problem.drawn) == drawn
