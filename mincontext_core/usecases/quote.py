"""What a reduction is expected to cost, before anything is spent."""

from dataclasses import astuple

from mincontext_core.experiments.candidates import Candidates
from mincontext_core.experiments.subject import Subject
from mincontext_core.predicates import Predicate
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.forecast import forecast
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.pricing import Pricing, Quote, Work, fix_work
from mincontext_core.usecases.reduction.plan import announce, make_plan
from mincontext_core.usecases.requests import ReduceRequest


def quote(request: ReduceRequest, connection: Connection, listener: Listener = QUIET) -> Quote:
    plan = make_plan(request, connection, listener)
    *earlier, subject = plan.subjects
    if earlier:
        listener.remark(f"Each of the {len(earlier)} earlier calls adds 10 to 25 samples to this.")
    announce(subject, listener)
    pricing = Pricing(subject, plan.predicate, connection)
    work = search_work(subject, plan.predicate, request.settings)
    return pricing.quote(work, fix=pricing.estimate(fix_work(pricing.tokens)))


def search_work(subject: Subject, predicate: Predicate, settings: SearchSettings) -> list[Work]:
    found = forecast(Candidates(subject, predicate), settings)
    amounts = found.samples, found.prompt_tokens, found.new_tokens, found.rounds
    return [Work(*case) for case in zip(*map(astuple, amounts), strict=True)]
