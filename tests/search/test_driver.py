import re

import pytest

from mincontext_core.base.errors import BudgetError, EndpointError
from mincontext_core.search.problem import FRESH
from tests.search.problems import MODES, STRATEGIES, Scripted, flat, needs, nested


def test_the_reported_rate_comes_from_30_samples_drawn_after_every_decision():
    problem = Scripted(nested(), needs("s3", "s20", high=0.95, low=0.05))
    found = problem.search()
    result = problem.kept(found.cut)
    assert problem.drawn[-30:] == [(result, FRESH + index) for index in range(30)]
    assert all(index < FRESH for _, index in problem.drawn[:-30])
    assert found.measured.failures == sum(problem.outcome(*slot) for slot in problem.drawn[-30:])
    assert found.measured.samples == 30


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_second_run_asks_for_the_same_samples_and_none_twice(strategy, mode):
    runs = [Scripted(nested(), needs("s3", "s20", high=0.93, low=0.3), seed=5) for _ in range(2)]
    for problem in runs:
        problem.search(strategy=strategy, stats_mode=mode)
    assert runs[0].drawn == runs[1].drawn
    assert len(set(runs[0].drawn)) == len(runs[0].drawn)


def test_the_gate_costs_two_samples_and_reports_their_wide_interval():
    gate = Scripted(nested(), needs("s3")).search().gate
    assert (gate.failures, gate.samples) == (2, 2)
    assert gate.interval[0] < 0.4


@pytest.mark.parametrize("mode", MODES)
def test_a_context_that_does_not_fail_stops_at_the_gate(mode):
    problem = Scripted(nested(), lambda kept: 0.0)
    found = problem.search(stats_mode=mode)
    assert (found.status, found.cut, len(problem.drawn)) == ("not_reproduced", frozenset(), 10)
    assert "0/10" in found.reason


@pytest.mark.parametrize("rate", [0.35, 0.5])
def test_a_middling_rate_gets_a_suggestion_that_usually_works(rate):
    worked = 0
    for seed in range(20):
        problem = Scripted(nested(), needs("s3", high=rate), seed)
        found = problem.search()
        assert found.status == "not_reproduced"
        if advice := re.search(r"--min-rate (0\.\d+), .* model calls", found.reason):
            again = problem.search(min_rate=float(advice[1]))
            worked += again.status == "reduced" and problem.kept(again.cut) == {"s3"}
    assert worked >= 14


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_min_rate_reduces_a_rare_failure(strategy, mode):
    problem = Scripted(nested(), needs("s3", "s20", high=0.4, low=0.01))
    found = problem.search(strategy=strategy, stats_mode=mode, min_rate=0.2)
    assert (found.status, problem.kept(found.cut)) == ("reduced", {"s3", "s20"})


def test_fewer_trials_make_a_cheaper_certificate():
    found = Scripted(nested(), needs("s3")).search(rounds=2, trials=5, threshold=5)
    assert (found.status, found.evidence.samples) == ("reduced", 10)


@pytest.mark.parametrize("roots", [nested(), []])
def test_failing_with_everything_removed_is_no_cause(roots):
    problem = Scripted(roots, lambda kept: 1.0)
    found = problem.search()
    assert (found.status, problem.kept(found.cut)) == ("no_cause", set())


@pytest.mark.parametrize("rate, status", [(needs("s3"), "reduced"), (needs(), "inconclusive")])
def test_a_piece_is_no_cause_just_because_a_request_cannot_be_empty(rate, status):
    assert Scripted(nested(), rate, valid=bool).search().status == status


def test_a_result_that_the_fresh_samples_do_not_bear_out_is_inconclusive():
    class Drifting(Scripted):
        def outcome(self, kept, index):
            return super().outcome(kept, index) and (index < FRESH or index % 2 == 0)

    found = Drifting(nested(), needs("s3")).search()
    assert (found.status, found.minimal, found.measured.failures) == ("inconclusive", False, 15)


def test_start_is_removed_from_every_request():
    problem = Scripted(nested(), lambda kept: float(bool(kept & {"s3", "s20"})))
    found = problem.search(start=problem.without("s3"))
    assert problem.kept(found.cut) == {"s20"}
    assert not any("s3" in kept for kept, _ in problem.drawn)


@pytest.mark.parametrize("stop", [BudgetError("spent"), EndpointError("down"), KeyboardInterrupt()])
def test_a_stop_at_any_point_gives_the_best_result_so_far(stop):
    class Stopping(Scripted):
        def outcome(self, kept, index):
            if len(self.drawn) >= budget:
                raise stop
            return super().outcome(kept, index)

    sizes = []
    for budget in range(60):  # noqa: B007
        problem = Stopping(nested(), needs("s3", "s20"))
        found = problem.search()
        assert (found.status, found.stopped_by, found.minimal) == ("stopped", stop, False)
        assert found.reason and found.measured is None
        assert problem.kept(found.cut) >= {"s3", "s20"}
        sizes.append(len(problem.kept(found.cut)))
    assert sizes == sorted(sizes, reverse=True)
    assert (sizes[0], sizes[-1]) == (24, 2)


def test_errors_on_the_full_context_are_not_taken_for_passes():
    found = Scripted(nested(), lambda kept: None).search()
    assert (found.status, found.gate.samples) == ("stopped", 0)
    assert isinstance(found.stopped_by, EndpointError)


@pytest.mark.parametrize("mode", MODES)
def test_a_piece_whose_removal_gives_only_errors_stays_unchecked(mode):
    problem = Scripted(nested(), lambda kept: float("s3" in kept) if "s9" in kept else None)
    found = problem.search(stats_mode=mode)
    assert (problem.kept(found.cut), found.minimal) == ({"s3", "s9"}, False)


def test_scattered_errors_are_made_up_for():
    class Patchy(Scripted):
        def outcome(self, kept, index):
            return None if index % 3 == 0 else super().outcome(kept, index)

    problem = Patchy(nested(), needs("s3", "s20"))
    found = problem.search()
    assert (found.status, problem.kept(found.cut)) == ("reduced", {"s3", "s20"})
    assert (found.measured.failures, found.measured.samples) == (30, 30)
    assert found.measured.unresolved > 10


@pytest.mark.parametrize("mode", MODES)
def test_replies_that_repeat_take_few_samples_and_claim_no_interval(mode):
    problem = Scripted(flat(50), needs("s31"), deterministic=True)
    found = problem.search(stats_mode=mode)
    assert (found.status, problem.kept(found.cut)) == ("reduced", {"s31"})
    assert found.gate.interval is None and found.measured.interval is None
    assert len(problem.drawn) < 30


def test_replies_that_stop_repeating_get_the_full_certificate_and_new_fresh_samples():
    class OnceDifferent(Scripted):
        def outcome(self, kept, index):
            return index != FRESH + 2 and super().outcome(kept, index)

    found = OnceDifferent(flat(50), needs("s31"), deterministic=True).search()
    assert found.evidence.samples >= 24
    assert (found.measured.failures, found.measured.samples) == (30, 30)
    assert found.measured.interval


def test_the_observer_follows_the_phases():
    steps = []
    found = Scripted(nested(), needs("s3")).search(steps.append)
    assert list(dict.fromkeys(s.phase for s in steps)) == ["gate", "search", "certify", "measure"]
    assert steps[-1].best == found.cut
