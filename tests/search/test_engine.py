import random

import pytest

from benchmarks.search.hard_cases import ALL_FAMILIES
from benchmarks.search.hard_pairs import ALL_PAIRS
from benchmarks.search.simulate import run_case, run_pair
from mincontext_core.base.errors import BudgetError, EndpointError
from mincontext_core.search.contexts import Contexts
from mincontext_core.search.length import is_length
from mincontext_core.search.passages import NOTHING
from mincontext_core.search.problem import FRESH, Guess
from mincontext_core.search.proposers import Goal
from mincontext_core.search.settings import SearchSettings
from mincontext_core.search.shrinking import shrink
from mincontext_core.search.support import Support
from mincontext_core.search.wording import WordIndex
from tests.search.problems import MODES, STRATEGIES, Scripted, flat, needs, nested, node, texts


def cause_of(found):
    assert found.status == "reduced"
    return texts(found.cause)


@pytest.mark.parametrize("name", ["stale", "stale_unaided", "wrong_tool", "missing", "buried"])
def test_each_kind_of_failure_gets_its_diagnosis_and_keeps_its_support(name):
    run = run_pair(ALL_PAIRS[name](random.Random(0)), 0)
    assert (run.fault, run.excess) == (None, 0)


@pytest.mark.parametrize("name", ["trap", "quorum"])
def test_a_reproducer_keeps_the_rate_and_nothing_else(name):
    run = run_case(ALL_FAMILIES[name](random.Random(0)), 0)
    assert (run.fault, run.excess) == (None, 0)


def test_suspects_are_not_taken_for_support_once_a_support_is_found_without_them():
    def model(kept):
        is_informed = {"s2", "s9", "s14", "s21"} <= kept
        bad = 0.7 * bool(kept & {"s5", "s11", "s17"})
        return {"bad": bad, "good": is_informed * (1 - bad), "?": (not is_informed) * (1 - bad)}

    assert cause_of(Scripted(nested(), model, good=True).search()) == {"s5", "s11", "s17"}


def test_good_replies_that_come_at_times_lead_to_the_support():
    def model(kept):
        good = 0.02 if len(kept) > 22 else 0.4 if len(kept) > 3 else 0.97
        good *= {"s2", "s13"} <= kept
        return {"bad": 1 - good, "good": good}

    found = Scripted(nested(), model, good=True).search()
    assert found.diagnosis != "missing" and texts(found.support) == {"s2", "s13"}


def test_every_carrier_is_named_and_the_reproducer_has_one():
    carriers = {"s2", "s9", "s20"}
    problem = Scripted(nested(), lambda kept: float(bool(kept & carriers)))
    found = problem.search()
    assert cause_of(found) == carriers
    assert len(problem.kept(found.failing.cut)) == 1
    assert problem.kept(found.cured.cut).isdisjoint(carriers)


def test_a_second_wrong_answer_that_takes_over_is_named_too():
    def model(kept):
        return {
            "bad"
            if "s3" in kept
            else "other"
            if "s17" in kept
            else "good"
            if "s8" in kept
            else "?": 1
        }

    found = Scripted(nested(), model, good=True).search()
    assert (cause_of(found), texts(found.support)) == ({"s3", "s17"}, {"s8"})
    assert found.passable and texts(found.takes_over) == {"s17"}


def test_small_removals_find_a_cause_where_the_answer_needs_three_facts():
    def model(kept):
        return 0.95 if not kept >= {"s1", "s30", "s55"} else 0.8 if "s2" in kept else 0.02

    found = Scripted(flat(60), model, good=True).search()
    assert (cause_of(found), texts(found.support)) == ({"s2"}, {"s1", "s30", "s55"})


@pytest.mark.parametrize("good", [True, False])
def test_what_the_model_needs_in_order_to_act_is_no_cause(good):
    def model(kept):
        if "s5" not in kept:
            return {"could you tell me more": 1}
        return {"bad": 1} if "s14" in kept else {"good it is done": 1}

    problem = Scripted(nested(), model, good=good)
    found = problem.search()
    assert cause_of(found) == {"s14"}
    assert problem.kept(found.passing.cut) == {"s5"}


@pytest.mark.parametrize("good", [True, False])
def test_a_right_rule_that_is_misread_is_no_cause(good):
    def model(kept):
        return {"bad": 0.7, "good it is too old": 0.3} if "s5" in kept else {"how can I help": 1}

    problem = Scripted(nested(2), model, good=good)
    found = problem.search()
    assert (found.status, found.cause) == ("no_cause", [])
    assert "s5" in problem.kept(found.failing.cut)


def test_text_that_only_adds_to_the_rate_stays_in_the_reproducer_and_is_not_blamed():
    problem = Scripted(nested(), lambda kept: ("s3" in kept) * (1 if "s12" in kept else 0.45))
    found = problem.search()
    assert (cause_of(found), problem.kept(found.failing.cut)) == ({"s3"}, {"s3", "s12"})


def test_a_cause_that_fades_with_length_settles_for_half_the_rate_and_says_so():
    def model(kept):
        return ("s3" in kept) * (0.6 + len(kept) / 200)

    shortfalls = []
    for seed in range(3):
        problem = Scripted(flat(80), model, seed)
        found = problem.search()
        assert cause_of(found) == problem.kept(found.failing.cut) == {"s3"}
        shortfalls.append(found.shortfall)
    # At times the cause alone measures near the original's rate by luck.
    assert shortfalls.count("weaker") >= 2


def test_a_cause_that_only_lowers_the_rate_is_not_called_complete():
    found = Scripted(nested(2), needs("s3", high=1, low=0.45)).search()
    assert (cause_of(found), found.is_complete) == ({"s3"}, False)


def test_a_question_that_fails_alone_at_over_half_the_rate_gets_its_reproducer():
    problem = Scripted(nested(), lambda kept: 0.6 + 0.39 * (len(kept) / 24) ** 4)
    found = problem.search()
    assert (found.status, found.cause) == ("no_cause", [])


def test_a_cure_that_disables_the_model_is_given_up_before_it_is_confirmed():
    def model(kept):
        return {"bad": 0.6, "good it is too old": 0.4} if "s5" in kept else {"how can I help": 1}

    problem = Scripted(nested(2), model)
    assert problem.search().status == "no_cause"
    without_the_rule = problem.kept(problem.without("s5"))
    assert 0 < sum(kept == without_the_rule for kept, _ in problem.drawn) <= 9


def test_a_cure_may_get_the_reply_that_the_bare_question_gets():
    def model(kept):
        if {"s3", "s12"} <= kept:
            return {"bad": 1}
        return {"good in the spring": 1} if "s12" in kept and len(kept) < 8 else {"good 2017": 1}

    for seed in range(3):
        found = Scripted(nested(), model, seed).search()
        assert cause_of(found) in ({"s3"}, {"s12"}) and found.is_complete


def test_a_carrier_that_was_seen_to_be_needed_is_not_put_back_again():
    carriers = {"s2", "s9", "s14", "s20"}
    problem = Scripted(nested(), lambda kept: float(bool(kept & carriers)), good=True)
    problem.named = Guess(misled_by=problem.without(*carriers))
    assert cause_of(problem.search()) == carriers
    everything = problem.kept(frozenset())
    removals = {everything - kept for kept, _ in problem.drawn}
    # Halves go back, and then single ones. The three that the reproducer lacks need no test.
    assert not any(len(each) == 1 and each < carriers for each in removals)


def test_the_search_keeps_the_start_that_the_provider_has_cached():
    def probes_with_the_start(saves):
        roots = flat(40)
        start = roots[:2]
        start[0].weight = start[1].weight = 200
        problem = Scripted(roots, needs("s33"))
        problem.saved_before = lambda piece: 400 * saves * (piece not in start)
        assert cause_of(problem.search()) == {"s33"}
        return sum({"s0", "s1"} <= kept for kept, _ in problem.drawn if len(kept) < 39)

    assert probes_with_the_start(1) > probes_with_the_start(0)


def test_the_words_of_the_reply_spare_the_search():
    roots = [*flat(200), node("old", "document", "Returns take 14 days.")]

    def model(kept):
        return {"bad: 14": 1} if "Returns take 14 days." in kept else {"good": 1}

    problem = Scripted(roots, model)
    assert cause_of(problem.search()) == {"Returns take 14 days."}
    assert not any(3 < len(kept) < 200 for kept, _ in problem.drawn)


@pytest.mark.parametrize(("named", "is_searched"), [("s7", False), ("s8", True)])
def test_a_models_guess_is_tested_and_never_believed(named, is_searched):
    problem = Scripted(flat(200), needs("s7"))
    problem.named = Guess(misled_by=[*problem.without(named)])
    assert cause_of(problem.search()) == {"s7"}
    assert any(3 < len(kept) < 199 for kept, _ in problem.drawn) == is_searched


def test_a_needless_part_of_a_guess_is_put_back():
    problem = Scripted(flat(50), needs("s7"))
    problem.named = Guess(misled_by=[*problem.without("s7", "s8", "s30")])
    assert cause_of(problem.search()) == {"s7"}


def test_a_learned_reply_finds_the_support_and_makes_nothing_passable():
    def model(kept):
        return {"bad" if "s3" in kept else "it is due Friday" if "s9" in kept else "no idea": 1}

    found = Scripted(nested(), model).search()
    assert (texts(found.support), found.lesson.value, found.passable) == ({"s9"}, "Friday", False)


def test_one_sided_is_the_same_search_with_no_support():
    problem = Scripted(nested(), lambda kept: {"bad" if "s3" in kept else "other": 1}, good=True)
    found = problem.search(one_sided=True)
    assert (cause_of(found), found.support, found.passing) == ({"s3"}, {}, None)


def test_claims_rest_on_samples_drawn_for_them():
    problem = Scripted(nested(), needs("s3", "s20", high=0.95))
    found = problem.search()
    for side in (found.failing, found.cured, found.passing):
        fresh = [i for kept, i in problem.drawn if kept == problem.kept(side.cut) and i >= FRESH]
        assert side.bad.samples == len(fresh) > 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_second_run_asks_for_the_same_samples(strategy):
    first, second = (Scripted(nested(), needs("s3", "s20", high=0.9, low=0.05)) for _ in range(2))
    first.search(strategy=strategy), second.search(strategy=strategy)
    assert first.drawn == second.drawn


def test_a_context_that_never_fails_ends_at_the_baseline():
    problem = Scripted(nested(), lambda kept: 0.0)
    assert problem.search().status == "not_reproduced"
    assert len({kept for kept, _ in problem.drawn}) == 1


def test_strays_are_not_reduced():
    class Stray(Scripted):
        def reply(self, kept, index):
            return "bad" if index == 3 else "good"

    found = Stray(nested(), None).search()
    assert (found.status, found.shortfall) == ("inconclusive", "too_seldom")


def test_a_target_that_the_original_misses_is_not_called_unreproduced():
    found = Scripted(nested(), needs("s3", high=0.25)).search(min_rate=0.9)
    assert (found.status, found.shortfall) == ("inconclusive", "under_target")


@pytest.mark.parametrize(("strategy", "mode"), [("posterior", "adaptive"), ("ddmin", "mxn")])
def test_min_rate_reduces_a_rare_failure(strategy, mode):
    problem = Scripted(nested(3), needs("s3", high=0.4))
    assert cause_of(problem.search(strategy=strategy, stats_mode=mode, min_rate=0.2)) == {"s3"}


@pytest.mark.parametrize("roots", [nested(), []])
def test_failing_with_everything_removed_is_no_cause(roots):
    found = Scripted(roots, lambda kept: 1.0).search()
    assert (found.status, found.failing.cut) == ("no_cause", frozenset(roots))


def test_a_passage_is_no_cause_just_because_a_request_cannot_be_empty():
    found = Scripted(nested(2), lambda kept: 1.0, valid=bool).search()
    assert found.status != "reduced"


@pytest.mark.parametrize("stop", [BudgetError("spent"), EndpointError("down"), KeyboardInterrupt()])
def test_a_stop_at_any_point_keeps_a_context_that_fails(stop):
    whole = Scripted(nested(), needs("s3", "s20"))
    whole.search()

    class Stopping(Scripted):
        def reply(self, kept, index):
            if len(self.drawn) == self.budget:
                raise stop
            return super().reply(kept, index)

    for budget in range(0, len(whole.drawn), 7):
        problem = Stopping(nested(), needs("s3", "s20"))
        problem.budget = budget
        found = problem.search()
        assert (found.status, found.stopped_by) == ("stopped", stop)
        assert problem.kept(found.failing.cut) >= {"s3", "s20"}


def test_errors_on_the_full_context_are_not_taken_for_passes():
    found = Scripted(nested(), lambda kept: None).search()
    assert isinstance(found.stopped_by, EndpointError)


def test_errors_are_no_cure():
    assert Scripted(nested(), needs("s3", low=None)).search().status == "inconclusive"


def test_scattered_errors_are_made_up_for():
    class Lossy(Scripted):
        def reply(self, kept, index):
            return None if index % 10 == 2 else super().reply(kept, index)

    assert cause_of(Lossy(nested(), needs("s3")).search()) == {"s3"}


@pytest.mark.parametrize("mode", MODES)
def test_replies_that_repeat_take_few_samples_and_claim_no_interval(mode):
    problem = Scripted(nested(), needs("s3", "s20"), deterministic=True)
    found = problem.search(stats_mode=mode)
    assert (cause_of(found), found.failing.bad.interval) == ({"s3", "s20"}, None)
    assert len(problem.drawn) < 50


def test_the_observer_follows_the_phases():
    steps = []
    Scripted(nested(), needs("s3")).search(steps.append)
    phases = list(dict.fromkeys(step.phase for step in steps))
    assert [p for p in phases if p != "support"] == ["gate", "search", "control", "certify"]


def test_a_large_context_takes_few_samples():
    problem = Scripted(flat(5000), needs("s1234", "s4321"))
    assert cause_of(problem.search()) == {"s1234", "s4321"}
    assert len(problem.drawn) < 110
    assert problem.full_prompts < 20


def test_a_thorough_search_is_not_held_to_a_rare_failures_lucky_rate():
    # The original happens to fail in 5 of 12, and the cause truly fails 30% of the time.
    lucky, cause = iter([1] * 5 + [0] * 7), needs("s3", "s8", high=0.3, low=0.01)
    problem = Scripted(flat(12), lambda kept: next(lucky, cause(kept)))
    contexts = Contexts(problem)
    contexts.series(contexts.original).fill(12)
    assert contexts.counts(contexts.original).hits == 5

    def is_the_cause(context):
        return texts(context) == {"s3", "s8"}

    goal = Goal("bad", NOTHING, contexts.original)
    assert shrink(contexts, goal, SearchSettings(), is_the_cause, thorough=True)
    assert len(problem.drawn) < 400


def test_two_carriers_are_found_where_the_question_fails_even_alone():
    def model(kept):
        return 0.95 if "s30" not in kept or kept & {"s31", "s32"} else 0.02

    found = [Scripted(flat(count), model, good=True).search() for count in range(56, 62)]
    assert sum(texts(each.cause) == {"s31", "s32"} for each in found) >= 5


def test_a_fifth_that_is_not_shown_to_fail_is_seldom_taken_for_length():
    def model(kept):
        return 0 if len(kept) < 20 else 0.5 if "s3" in kept else 0.06

    def is_called_length(seed):
        contexts = Contexts(Scripted(flat(30), model, seed))
        contexts.series(contexts.original).fill(3)
        return is_length(contexts, NOTHING)

    assert sum(map(is_called_length, range(20))) <= 4


def test_a_support_that_was_pruned_by_luck_is_found_again():
    class Lucky(Scripted):
        def reply(self, kept, index):
            return "good" if kept == {"s1"} and index < 4 else super().reply(kept, index)

        def holders(self, of):
            return self.without("s1", "s9") if of == "good" else []

    problem = Lucky(
        nested(), lambda kept: float("s14" in kept or not {"s1", "s9"} <= kept), good=True
    )
    contexts = Contexts(problem)
    support = Support(contexts, problem, WordIndex([], ""), one_sided=False)
    assert support.find(NOTHING) and texts(support.found_by) == {"s1"}
    contexts.series(support.held).fill(16)
    support.reconsider()
    assert support.find(NOTHING) and texts(support.found_by) == {"s1", "s9"}
