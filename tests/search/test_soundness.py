"""Seeded runs of the one-sided method against known rates."""

import random
from collections import Counter

import pytest

from benchmarks.search.cases import trap
from benchmarks.search.hard_cases import ALL_FAMILIES
from benchmarks.search.simulate import run_family
from benchmarks.search.simulator import Simulated
from mincontext_core.search.certifier import Certifier
from mincontext_core.search.evidence import p_value
from mincontext_core.search.oracles import FixedOracle
from mincontext_core.search.samples import Samples, Tally
from mincontext_core.search.settings import SearchSettings
from tests.search.problems import MODES, STRATEGIES, Scripted, flat, needs, nested


def test_one_round_falls_for_the_flakiness_multiplier_and_three_do_not():
    """Without one of its two causes, the rate falls from 0.995 to 0.45."""
    outcomes = {mode: Counter() for mode in MODES}
    for mode in MODES:
        for seed in range(40):
            problem = Simulated(trap(random.Random(seed)), seed)
            found = problem.search(strategy="ddmin", stats_mode=mode)
            outcomes[mode][problem.true_rate(found.cut), found.status] += 1
    assert outcomes["mxn"] == outcomes["adaptive"] == {(0.995, "reduced"): 40}
    assert set(outcomes["kofn"]) == {(0.995, "reduced"), (0.45, "inconclusive")}


@pytest.mark.parametrize(
    "family, most_samples",
    [
        *[("support", 95), ("agent", 120), ("interaction", 160), ("trap", 170), ("noisy", 150)],
        *[("redundant", 95), ("antidote", 85), ("rare", 350), ("rare_trap", 450)],
        *[("additive", 550), ("quorum", 115), ("background", 300)],
        *[("weak", 280), ("diluted", 95), ("length", 170), ("lopsided", 110)],
    ],
)
def test_each_kind_of_fault_is_solved_soundly_and_cheaply(family, most_samples):
    total = run_family(family, 20, {}, one_sided=True)
    assert total["solved"] >= 18
    assert total["degraded"] == 0
    assert total["excess"] <= 10
    assert total["samples"] / 20 <= most_samples


@pytest.mark.parametrize(
    "family, most_samples",
    [("boosted", 900), ("gradual", 1500), ("saturating", 1500), ("logistic", 900)],
)
def test_rates_close_to_the_bar_cost_more_but_stay_sound(family, most_samples):
    total = run_family(family, 10, {}, one_sided=True)
    assert total["solved"] >= 9
    assert total["degraded"] == 0
    assert total["excess"] <= total["solved"]
    assert total["samples"] / 10 <= most_samples


def test_a_failure_that_fades_with_length_ends_with_a_result_that_still_fails():
    for seed in range(3):
        problem = Simulated(ALL_FAMILIES["fading"](random.Random(seed)), seed)
        found = problem.search()
        assert (found.status, found.minimal) == ("inconclusive", False)
        assert problem.true_rate(found.cut) > 0.75
        assert problem.samples < 3000


@pytest.mark.parametrize("rate", [0.5, 0.7, 0.8, 0.85, 0.9, 1.0])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_model_that_ignores_its_context_never_has_a_cause(strategy, rate):
    for seed in range(15):
        problem = Scripted(nested(3), lambda kept: rate, f"{strategy}{seed}")
        assert problem.search(strategy=strategy, stats_mode=MODES[seed % 3]).status != "reduced"


@pytest.mark.parametrize("rate", [0.15, 0.2, 0.35])
def test_nor_has_it_under_a_low_bar(rate):
    for seed in range(15):
        assert Scripted(flat(8), lambda kept: rate, seed).search(min_rate=0.2).status != "reduced"


def test_intervals_cover_the_true_rate():
    rng, covered = random.Random(0), []
    for seed in range(300):
        rate = rng.uniform(0.85, 1)
        if measured := Scripted(flat(4), needs("s1", high=rate), seed).search().measured:
            covered.append(measured.interval[0] <= rate <= measured.interval[1])
    assert len(covered) > 290
    assert 0.92 < sum(covered) / len(covered) < 0.99


def certify(problem):
    return Certifier(Samples(problem), SearchSettings()).certify(frozenset())


@pytest.mark.parametrize("rate, least, most", [(0.45, 0, 0), (0.7, 0, 6), (0.9, 395, 400)])
def test_how_often_a_rate_is_certified(rate, least, most):
    problems = [Scripted([], lambda kept: rate, seed) for seed in range(400)]
    assert least <= sum(map(certify, problems)) <= most


def test_near_misses_make_the_certificate_ask_for_more():
    class Lucky(Scripted):
        def outcome(self, kept, index):
            return len(kept) == 9 or index % 3 > 0

    problem = Lucky(flat(9), None)
    samples = Samples(problem)
    for root in problem.roots:
        samples.draw(frozenset({root}), 30)
    assert Certifier(samples, SearchSettings()).certify(frozenset())
    assert samples.tally(frozenset()).samples == 36  # Odds of 1,000 to 1, where 24 give 100.


@pytest.mark.parametrize("passes, drawn", [({0, 1, 2}, 3), ({0, 1, 3}, 4), ({4, 12, 13, 16}, 17)])
def test_m_by_n_leaves_a_round_as_soon_as_it_is_lost(passes, drawn):
    class Passing(Scripted):
        def outcome(self, kept, index):
            return index not in passes

    problem, settings = Passing([], None), SearchSettings(stats_mode="mxn")
    samples = Samples(problem)
    assert FixedOracle(samples, Certifier(samples, settings), settings).fails(frozenset()) is False
    assert len(problem.drawn) == drawn


def test_a_high_rate_is_not_certified_without_three_rounds_in_a_row():
    class Bursts(Scripted):
        def outcome(self, kept, index):
            return index % 22 < 19  # 86%, but every third round is lost.

    assert certify(Bursts([], None)) is False


def test_the_p_value_is_that_of_fishers_exact_test():
    lower, higher = Tally(), Tally()
    lower.add([True, False, False, False])
    higher.add([True, True, True, False])
    assert p_value(lower, higher) == pytest.approx(17 / 70)
