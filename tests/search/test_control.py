from collections import Counter

import pytest

from mincontext_core.base.errors import BudgetError
from mincontext_core.search.control import control, other_causes
from mincontext_core.search.problem import FRESH
from mincontext_core.search.settings import SearchSettings
from tests.search.problems import Scripted, needs, nested


def explain(problem, *texts):
    return control(problem, [problem.without(text) for text in texts])


def further_causes(problem, *texts):
    return list(other_causes(problem, SearchSettings(), [problem.without(text) for text in texts]))


def tool_and_any_document(kept):
    return float("s0" in kept and bool(kept & {"s5", "s9", "s13"}))


def test_a_sole_cause_cures_on_samples_of_its_own():
    problem = Scripted(nested(), needs("s3"))
    assert [one.verdict for one in explain(problem, "s3").each] == ["cures"]
    assert all(index >= 2 * FRESH for _, index in problem.drawn)


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_piece_with_a_stand_in_does_not_cure(deterministic):
    problem = Scripted(nested(), tool_and_any_document, deterministic=deterministic)
    experiment = explain(problem, "s0", "s5")
    assert [one.verdict for one in experiment.each] == ["cures", "persists", "cures"]
    assert (experiment.original.interval is None) == deterministic


@pytest.mark.parametrize(
    "before, after, verdict",
    [
        (0.99, 0.01, "cures"),
        (0.99, 0.3, "lowers"),
        (0.92, 0.92, "persists"),
        (0.35, 0.0, "cures"),
        (0.0, 0.0, "unclear"),
    ],
)
def test_verdicts_follow_the_true_rates(before, after, verdict):
    problems = [Scripted(nested(), needs("s3", high=before, low=after), seed) for seed in range(50)]
    verdicts = Counter(explain(one, "s3").each[0].verdict for one in problems)
    assert verdicts[verdict] >= 43


def test_errors_are_no_cure():
    assert explain(Scripted(nested(), needs("s3", low=None)), "s3").each[0].verdict == "unclear"


class Budgeted(Scripted):
    def reply(self, kept, index):
        if len(self.drawn) == 45:
            raise BudgetError("spent")
        return super().reply(kept, index)


def test_a_budget_keeps_the_controls_that_were_finished():
    experiment = explain(Budgeted(nested(), needs("s3", "s20")), "s3", "s20")
    assert [one.verdict for one in experiment.each] == ["cures", "unclear", "unclear"]
    assert isinstance(experiment.stopped_by, BudgetError)


def test_a_budget_is_not_mistaken_for_the_last_cause():
    [found] = further_causes(Budgeted(nested(), needs("s3", "s20")), "s3", "s20")
    assert (found.status, str(found.stopped_by)) == ("stopped", "spent")


def test_no_further_cause_is_sought_after_a_cure():
    assert further_causes(Scripted(nested(), needs("s3", "s20")), "s3", "s20") == []


def test_independent_causes_are_found_one_after_another():
    problem = Scripted(
        nested(), lambda kept: max(needs("s1", "s2")(kept), needs("s7", "s22")(kept))
    )
    [found] = further_causes(problem, "s1", "s2")
    assert (found.status, problem.kept(found.failing.cut)) == ("reduced", {"s7", "s22"})


def test_causes_that_share_a_piece_are_all_found():
    problem = Scripted(nested(), tool_and_any_document)
    causes = [
        sorted(problem.kept(found.failing.cut)) for found in further_causes(problem, "s0", "s5")
    ]
    assert sorted(causes) == [["s0", "s13"], ["s0", "s9"]]
