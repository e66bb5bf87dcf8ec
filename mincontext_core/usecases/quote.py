"""What a reduction is expected to cost, before anything is spent."""

import math

from mincontext_core.apis.tokens import estimate_prompt
from mincontext_core.experiments.candidates import Candidates
from mincontext_core.predicates.onward import LATER_SAMPLES
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.forecast import Work, forecast
from mincontext_core.search.problem import Cut
from mincontext_core.usecases.against import compare, counterpart
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.pricing import Pricing, Quote, fix_work, sampling, together
from mincontext_core.usecases.reduction.plan import announce, make_plan
from mincontext_core.usecases.requests import ReduceRequest

_COMPARING = (((22, 5), (3, 2), (8, 2)), ((10, 2), (2, 1), (5, 1)), ((45, 12), (6, 6), (18, 5)))
"""The samples, distinct prompts and waits of a comparison: so many, and more for each bit that it
takes to name a difference. They are fitted to benchmarks/search/regressions.py."""
_AFTER = (0.45, 0.5, 1)
"""The share of an ordinary reduction's work that follows a comparison."""
_TRYING_A_CALL = ((12, 1, 3), (0, 0, 0), (25, 1, 6))
"""The samples, distinct prompts and waits that show whether an earlier call fails."""


def quote(request: ReduceRequest, connection: Connection, listener: Listener = QUIET) -> Quote:
    plan = make_plan(request, connection, listener)
    *earlier, subject = plan.subjects
    announce(subject, listener)
    good = plan.good and counterpart(plan.good, subject.trace)
    comparison = compare(subject, good, listener, connection.model) if good else None
    good_model = comparison.good.model if comparison else None
    pricing = Pricing(subject, plan.predicate, connection, good_model)
    problem = Candidates(subject, plan.predicate)
    work = forecast(problem, request.settings)
    step_back = [_stepping_back(each, problem.size(Cut(problem.roots))) for each in work]
    steps_before = plan.run.calls[: (subject.trace.step or 1) - 1]
    may_step_back = subject.turns == 1 and bool(steps_before)
    # In a recorded run, the mistake may lie in an earlier step than the reply that shows it.
    if may_step_back and not all(call.is_inferred for call in steps_before):
        usual, cheap, dear = work
        work = [usual, cheap, max(dear, usual + step_back[0], key=lambda each: each.samples)]
    if comparison:
        differences = len(comparison.deltas)
        listener.remark(f"Differences from the good call: {differences:,}.")
        work = _with_a_comparison(work, differences, pricing.tokens)
    trying = (sampling(estimate_prompt(each.tree.request), _TRYING_A_CALL) for each in earlier)
    quoted = pricing.quote(together(work, *trying))
    quoted.step_back = pricing.estimate(step_back) if may_step_back else None
    quoted.fix = pricing.estimate(fix_work(pricing.tokens))
    return quoted


def _stepping_back(search: Work, reproducer_tokens: int) -> Work:
    """Another search, each of whose replies is judged by samples of the later step's reproducer."""
    later = search.samples * LATER_SAMPLES
    tokens = later * reproducer_tokens
    return search + Work(later, tokens, tokens, search.waits * LATER_SAMPLES)


def _with_a_comparison(search: list[Work], differences: int, tokens: float) -> list[Work]:
    """Every sample of a comparison is a full prompt.

    A reduction that knows its cause follows. In the dearest case, it is an ordinary one.
    """
    bits = math.log2(1 + differences)
    cases = [[base + bits * more for base, more in case] for case in _COMPARING]
    comparing = sampling(tokens, [(samples, prompts, waits) for samples, prompts, waits in cases])
    return together(comparing, [work * share for work, share in zip(search, _AFTER, strict=True)])
