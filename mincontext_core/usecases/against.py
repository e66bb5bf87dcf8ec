"""The good call that a bad one is compared with."""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from mincontext_core.artifacts.regression import Difference
from mincontext_core.artifacts.result import InUnit
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.experiments.comparison import Comparison, Delta
from mincontext_core.experiments.subject import Subject
from mincontext_core.trace.query import Query, Searchable, parse_time
from mincontext_core.trace.trace import ManagedPrompt, Trace
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.load import Runs
from mincontext_core.usecases.options import PREVIOUS
from mincontext_core.usecases.requests import ReduceRequest, ShowRequest

_RETENTION = timedelta(days=400)
_TRACES_A_LOOK = 25
"""A project also has traces of other prompts, and only fetching a trace shows its prompt."""


def good_runs(request: ReduceRequest | ShowRequest, bad: Trace, listener: Listener) -> Runs:
    """They get the bad call's --tools and --param too, or those would show as differences."""
    ref = request.against
    if isinstance(ref, str) and ref == PREVIOUS:
        ref = _previous(bad)
        listener.remark(f"Comparing with the latest call of {ref.prompt}.")
    unnamed = {"step": None, "call": None, "source": None}
    return Runs(request.model_copy(update={"trace": ref, **unnamed}), bad.request.get("model"))


def counterpart(runs: Runs, bad: Trace) -> Trace:
    """The step at the bad one's place in its run, unless the reference names another."""
    run, last = runs.last()
    recorded = [number for number in run.meant if not run.calls[number - 1].is_inferred]
    return run.step(bad.step if bad.step in recorded else last)


def compare(bad: Subject, trace: Trace, listener: Listener, model: str | None = None) -> Comparison:
    """`model` is the one that the user chose for both."""
    model = model or (None if trace.request.get("model") else bad.model)
    free = [each for each in bad.free if each == "question"]
    good = Subject(trace, api=bad.api, model=model, free=free, like=bad.tree.request)
    comparison = Comparison(bad, good)
    for warning in (*trace.warnings, *comparison.good.warnings):
        if warning not in (*bad.trace.warnings, *bad.warnings):
            listener.warn(f"The good call: {warning}")
    if not comparison.same_question:
        listener.remark(
            "The questions differ, so both get the bad call's conversation and documents."
        )
    return comparison


def described(delta: Delta) -> Difference:
    if delta.node:
        unit = delta.node.home
        where = InUnit(kind=unit.kind, name=unit.name, origin=unit.origin).title()
    else:
        where = "model" if delta.keys == ("model",) else f"parameter {'.'.join(delta.keys)}"
    before = "" if delta.how == "moved" else delta.old
    return Difference(how=delta.how, where=where, before=before, after=delta.text)


def _previous(bad: Trace) -> Trace:
    """Bisects the time before the bad call, since a busy project has too many calls to read."""
    prompt, source = bad.prompt, bad.source
    remedy = advice(" Give the link of a call that worked with {against:LINK}.")
    if not (prompt and prompt.version):
        raise InputError("The trace names no managed prompt with a version.", remedy)
    is_known = source and source.platform in plugins.names("importers")
    importer = plugins.load("importers", source.platform)() if source and is_known else None
    if not (
        source and source.project_id and source.start_time and isinstance(importer, Searchable)
    ):
        raise InputError("The trace names no project in which to look for a version.", remedy)

    def latest(until: datetime) -> tuple[Trace, datetime] | None:
        query = Query(source.project_id, until=until, wants_feedback=False)
        for call in islice(importer.find(query), _TRACES_A_LOOK):
            with suppress(InputError):
                for step in reversed([*call.run().steps()]):
                    if step.prompt and step.prompt.name == prompt.name and step.prompt.version:
                        return step, min(until, parse_time(call.start_time or ""))
        return None

    found, until = None, parse_time(source.start_time)
    start, end = until - _RETENTION, until
    while end - start > timedelta(milliseconds=1):
        seen = latest(until)
        if seen and not _is_earlier(seen[0].prompt, prompt):
            end = seen[1]
        else:
            found, start = seen[0] if seen else found, until
        # Once an earlier version is found, try the end of the range: it may be the last such call.
        is_find = seen is not None and until == start
        until = end if is_find else start + (end - start) / 2
    if not found:
        raise InputError(f"No call of a version before {prompt} was found.", remedy)
    return found


def _is_earlier(other: ManagedPrompt | None, prompt: ManagedPrompt) -> bool:
    """A version that is a hash has no order, and is earlier if it was called earlier."""
    first, second = (((each and each.version) or "").removeprefix("v") for each in (other, prompt))
    return int(first) < int(second) if (first + second).isdecimal() else first != second
