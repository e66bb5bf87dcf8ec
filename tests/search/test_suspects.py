"""Causes that each add a little to the rate, which are inferred from all samples at once."""

from itertools import islice
from statistics import mode

import pytest

from mincontext_core.base.errors import BudgetError
from mincontext_core.search.samples import Samples
from mincontext_core.search.suspects import Suspects
from mincontext_core.search.tree import keep_only, smallest_left
from tests.search.problems import STRATEGIES, Scripted, flat, needs, nested

CAUSES = {"s3", "s10", "s20"}


def adding_up(kept):
    return 0.05 + 0.3 * len(kept & CAUSES)


def test_keeping_some_leaves_removes_the_largest_pieces_without_them():
    problem = Scripted(nested(3), None)
    start = problem.without("s0")
    leaves = problem.without("s1", "s6", "s7")
    cut = keep_only(problem.roots, start, leaves)
    assert set(smallest_left(problem.roots, cut)) == leaves
    assert {piece.id for piece in cut - start} == {"u0.1", "u1.0", "u2"}


def test_the_candidates_close_in_on_the_causes():
    favourites = []
    for seed in range(8):
        problem = Scripted(flat(100), adding_up, seed)
        samples = Samples(problem)
        candidates = Suspects(samples, problem.roots, frozenset(), high=0.86).candidates()
        for cut in islice(candidates, 100):
            samples.draw(cut, 4)
        favourites.append(mode(kept for kept, _ in problem.drawn[-80:]))
    assert favourites.count(CAUSES) >= 6


def test_the_candidates_end_where_the_causes_are_too_many():
    problem = Scripted(flat(14), needs(*[f"s{index}" for index in range(14)]))
    samples = Samples(problem)
    samples.draw(frozenset(), 30)
    for root in problem.roots:
        samples.draw(frozenset({root}), 10)
    candidates = Suspects(samples, problem.roots, frozenset(), high=0.86).candidates()
    assert len(list(islice(candidates, 20))) < 20


def test_there_may_be_no_leaf_to_suspect():
    suspects = Suspects(Samples(Scripted([], None)), [], frozenset(), high=0.86)
    assert next(suspects.candidates()) == frozenset()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_pieces_that_add_up_are_found_with_the_same_draws_each_time(strategy):
    for seed in range(3):
        runs = [Scripted(nested(), adding_up, seed) for _ in range(2)]
        for problem in runs:
            found = problem.search(strategy=strategy)
            assert (found.status, problem.kept(found.cut)) == ("reduced", CAUSES)
        assert runs[0].drawn == runs[1].drawn


def test_inference_sends_no_invalid_request_and_nothing_of_start():
    for seed in range(5):
        problem = Scripted(nested(), adding_up, seed, valid=lambda kept: "s0" in kept)
        found = problem.search(start=problem.without("s1"))
        assert problem.kept(found.cut) == {"s0", *CAUSES}
        assert not any("s1" in kept for kept, _ in problem.drawn)


def test_a_stop_during_inference_names_no_cause():
    class Stopping(Scripted):
        def outcome(self, kept, index):
            if len(self.drawn) >= 150:
                raise BudgetError("spent")
            return super().outcome(kept, index)

    for seed in range(5):
        found = Stopping(nested(), adding_up, seed).search()
        assert (found.status, found.minimal) == ("stopped", False)


def test_a_failure_under_the_bar_is_not_chased_for_long():
    for seed in range(12):
        problem = Scripted(nested(), needs("s3", "s20", high=0.68), seed)
        assert problem.search().status != "reduced"
        assert len(problem.drawn) < 700
