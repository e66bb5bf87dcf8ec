"""The search for a pair, on simulated models whose true rates are known."""

import random

import pytest

from benchmarks.search.cases import FAMILIES as ONE_SIDED
from benchmarks.search.hard_cases import ALL_FAMILIES, pair
from benchmarks.search.hard_pairs import ALL_PAIRS
from benchmarks.search.pair_cases import FAMILIES
from benchmarks.search.pair_simulator import SimulatedPair
from benchmarks.search.simulator import node
from mincontext_core.base.errors import BudgetError
from mincontext_core.search.inference import atoms
from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.pair.certificate import Certificate
from mincontext_core.search.pair.learning import learn
from mincontext_core.search.pair.problem import Lesson, Said
from mincontext_core.search.pair.support import SupportSearch
from mincontext_core.search.problem import FRESH, Cut
from mincontext_core.search.rates import wilson_interval
from mincontext_core.search.samples import Samples
from tests.search.problems import Scripted


def problem_of(family, seed=0):
    return SimulatedPair(family(random.Random(seed)), seed)


@pytest.mark.parametrize("name", [*FAMILIES, "twins_unaided", "overruled", "stale_only"])
def test_each_kind_of_failure_gets_its_diagnosis_and_keeps_its_support(name):
    problem = problem_of(ALL_PAIRS[name])
    found, sides = problem.find()
    assert found.status in ("reduced", "no_cause")
    assert problem.fault(found, sides) is None
    assert sides.fair == (sides.diagnosis != "missing" and problem.knows_good)
    assert problem.samples <= 400


@pytest.mark.parametrize("rate", [0.3, 0.8, 1.0])
def test_a_model_that_ignores_its_context_gets_no_cause(rate):
    for seed in range(2):
        problem = SimulatedPair(pair(random.Random(seed), rate, rate), seed)
        found, sides = problem.find()
        assert found.status != "reduced"
        assert not sides.cause
        assert problem.samples < 400


@pytest.mark.parametrize(("name", "seed"), [("weak_reader", 0), ("stale_unaided", 23)])
def test_a_few_replies_that_are_neither_bad_nor_good_do_not_hide_the_support(name, seed):
    problem = problem_of(ALL_PAIRS[name], seed)
    assert problem.fault(*problem.find()) is None


def test_every_part_that_is_tried_for_the_support_can_be_shrunk():
    problem = problem_of(ALL_PAIRS["ignored_rule"])
    problem.sample_good = lambda draws: [[True] * draw.count for draw in draws]
    search = SupportSearch(problem, Samples(problem), lambda cut, accepted: None)
    parts = list(search.good_parts())
    assert len(parts) > 20
    assert all(atoms.Atoms(problem.roots, part).kept(part) for part in parts)


@pytest.mark.parametrize("seed", [0, 17])
def test_slight_props_are_kept_together_where_telling_them_apart_is_dear(seed):
    problem = problem_of(ALL_PAIRS["near_miss"], seed)
    found, sides = problem.find()
    assert problem.fault(found, sides) is None
    assert [piece.text for piece in sides.cause] == problem.case.causes
    assert problem.true_rate(found.cut) > 0.8
    assert problem.samples < 450


def test_a_piece_that_holds_the_rate_up_stays():
    problem = problem_of(ONE_SIDED["trap"])
    found, _ = problem.find()
    assert problem.true_rate(found.cut) == 0.995


def test_a_piece_that_the_original_fails_without_is_no_cause():
    problem = problem_of(ONE_SIDED["redundant"])
    found, sides = problem.find()
    assert [piece.kind for piece in sides.cause] == ["tool_schema"]
    assert [removal.better for removal in sides.removals] == [True, False]
    assert problem.true_rate(found.cut) == 0.98


def test_the_result_is_held_to_the_rate_that_the_original_has():
    found, sides = problem_of(FAMILIES["injection"]).find()
    assert found.status == "reduced"
    assert sides.bar < 0.3 and found.measured.value > sides.bar


def test_a_near_miss_has_an_original_that_ran_high_by_luck_sampled_again():
    problem = Scripted([node("a", "document", "a"), node("b", "document", "b")], None)
    # Both fail 3 times in 4, but the original's first dozen samples all fail.
    problem.outcome = lambda kept, index: (len(kept) == 2 and index < 12) or index % 4 > 0
    samples = Samples(problem)
    bar = Bar(samples, Cut())
    assert bar.shows()
    assert Certificate(problem, samples, bar).certify(problem.without("a"))
    assert bar.seen.samples > 12


def test_a_bar_that_the_original_misses_is_not_called_unreproduced():
    for seed in range(12):  # Some pass the gate by luck.
        problem = SimulatedPair(pair(random.Random(seed), 0.5, 0.01), seed)
        found, _ = problem.find(trials=10)
        assert (found.status, found.cut) == ("inconclusive", Cut())
        assert "under the bar that was set" in found.reason
        assert problem.samples < 150


def test_a_failure_that_never_shows_suspects_the_predicate_first():
    problem = SimulatedPair(pair(random.Random(0), 0, 0), 0)
    found, _ = problem.find()
    assert (found.status, problem.samples) == ("not_reproduced", 24)
    assert found.reason.index("--predicate") < found.reason.index("--min-rate")


def test_strays_are_not_reduced():
    runs = [SimulatedPair(pair(random.Random(seed), 0.015, 0.015), seed) for seed in range(30)]
    assert {run.find()[0].status for run in runs} == {"not_reproduced", "inconclusive"}
    assert max(run.samples for run in runs) <= 48


def test_the_measured_rate_is_of_samples_that_chose_no_candidate():
    problem = problem_of(FAMILIES["stale"])
    found, _ = problem.find()
    luck = problem._luck[problem.key(found.cut)]
    fresh = [value < problem.true_rate(found.cut) for at, value in luck.items() if at >= FRESH]
    assert (found.measured.failures, found.measured.samples) == (sum(fresh), len(fresh))
    assert len(fresh) >= 30


@pytest.mark.parametrize("settings", [{"strategy": "ddmin"}, {"stats_mode": "kofn"}])
def test_the_classic_strategies_find_a_pair_too(settings):
    problem = problem_of(FAMILIES["stale_unaided"])
    assert problem.fault(*problem.find(**settings)) is None


def test_a_cause_that_needs_much_other_text_is_named_and_the_rest_set_apart():
    problem = problem_of(ALL_FAMILIES["length"])
    found, sides = problem.find()
    assert problem.true_rate(found.cut) == 0.98
    assert problem.true_rate(Cut(sides.cause)) == 0.02 and len(sides.cause) == 1
    assert problem.samples < 500


def test_a_context_of_too_many_leaves_is_narrowed_in_stages(monkeypatch):
    monkeypatch.setattr(atoms, "_MOST_ATOMS", 50)
    problem = problem_of(ONE_SIDED["support"])
    found, sides = problem.find()
    assert (problem.true_rate(found.cut), len(sides.cause)) == (0.995, 2)
    assert not any(piece.parts() for piece in sides.cause)


@pytest.mark.parametrize("budget", [1, 10, 30, 60, 85])
def test_a_stop_at_any_point_keeps_a_candidate_and_claims_nothing(budget):
    problem = problem_of(FAMILIES["stale_unaided"])
    luck = problem.luck

    def limited(draw):
        if problem.samples >= budget:
            raise BudgetError("Out of calls.")
        return luck(draw)

    problem.luck = limited
    found, sides = problem.find()
    assert (found.status, sides.fair, sides.diagnosis) == ("stopped", False, None)
    assert problem.true_rate(found.cut) > 0.9


def test_rare_words_of_the_reply_spare_full_size_prompts():
    def tokens(reply):
        problem = problem_of(ONE_SIDED["agent"])
        found, sides = problem.find()
        words = " ".join(piece.text for piece in sides.cause)
        again = problem_of(ONE_SIDED["agent"])
        again.failing_text = words * reply
        assert again.kept(again.find()[0].cut) == problem.kept(found.cut)
        return again.tokens

    assert tokens(reply=True) < 0.8 * tokens(reply=False)


class Talking(Scripted):
    question, repeats = "When does my parcel arrive?", False

    def __init__(self, better, bare):
        super().__init__(
            [node("a", "document", "a"), node("b", "document", "三十天内にできます")],
            lambda kept: 0,
        )
        self.better, self.bare = Cut(self.roots[:1]), Cut(self.roots)
        self.replies = {self.better: better, self.bare: bare, Cut(): []}

    def said(self, cut):
        return [Said(text, [], False) for text in self.replies[cut]]


@pytest.mark.parametrize(
    ("better", "bare", "word"),
    [
        (["It comes on Friday.", "Expect it Friday!", "Soon."], ["I cannot say."], "Friday"),
        (["In 3 days.", "It takes 3 days."], ["In a few days."], "3"),
        (["可以在三十天内退货", "期限是三十天"], ["我不知道"], "三十天"),
        (["三十天内にできます。"] * 3, ["わかりません。"], "三十天"),
        # A word that the context lacks is only the model's manner.
        (["Sorry, no information."] * 3, ["Sorry."], None),
        # The bare question gets it too, or it is the question's own.
        (["It comes on Friday."] * 3, ["It comes on Friday."], None),
        (["Your parcel."] * 3, ["Your what?"], None),
        # A common word in only most of the replies is no fact.
        (["It is nearly there.", "Nearly!", "Wait."], ["Wait."], None),
    ],
)
def test_what_is_learned_is_what_only_the_better_replies_share(better, bare, word):
    problem = Talking(better, bare)
    lesson = learn(problem, Samples(problem), [problem.better], problem.bare)
    assert lesson == (word and Lesson("word", word))


def test_one_pass_in_thirty_does_not_rule_a_near_certain_failure_out():
    assert wilson_interval(29, 30)[1] > 0.995
    assert wilson_interval(1, 30)[0] < 0.005
