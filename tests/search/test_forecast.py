import random

import pytest

from benchmarks.search.cases import FAMILIES
from benchmarks.search.simulate import run_case
from mincontext_core.search.forecast import forecast
from mincontext_core.search.settings import SearchSettings
from tests.search.problems import Scripted


@pytest.mark.parametrize("settings", [{}, {"strategy": "ddmin", "stats_mode": "mxn"}])
def test_the_real_cost_is_within_the_forecast(settings):
    for seed in range(3):
        problem = run_case(FAMILIES["support"](random.Random(seed)), seed, **settings).problem
        expected = forecast(problem, SearchSettings(**settings))
        assert expected.samples.low < problem.samples < expected.samples.high
        assert expected.prompt_tokens.low < problem.tokens < expected.prompt_tokens.high


def test_a_context_with_nothing_to_remove_has_a_forecast():
    assert forecast(Scripted([], None), SearchSettings()).samples.low > 0
