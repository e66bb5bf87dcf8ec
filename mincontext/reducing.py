"""Reducing from Python."""

import inspect
import logging
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mincontext_core.artifacts.package import Package, check_destination
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.default import same_tool_call
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace import loading
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.reduction import agent_runs
from mincontext_core.usecases.reduction.job import run_reduction

_log = logging.getLogger("mincontext")


def load(
    ref: loading.Ref,
    *,
    call: str | None = None,
    project: str | None = None,
    tools: loading.Tools = None,
    params: Json | None = None,
) -> Trace:
    """One model call from a file, a link, `SOURCE:ID`, a request body or a list of messages.

    `call` picks a span of the run. `tools` and `params` supply what the tracer did not record.
    """
    return loading.load_trace(ref, call=call, project=project, tools=tools, params=params)


def reduce(
    trace: loading.Ref,
    predicate: str | Json | list[Any] | Callable[[Any], bool] | None = None,
    *,
    connection: Connection | None = None,
    settings: SearchSettings | None = None,
    call: str | None = None,
    keep: Sequence[str] = (),
    free: Sequence[str] = (),
    turns: int = 1,
    out: str | Path | None = None,
    results: str | Path | None = None,
) -> Package:
    """Shrink a failing call, as `mincontext reduce` does, and return its package.

    The package is written only if `out` is given, and the record of the run, with its report,
    only if `results` is. A run that is stopped early still returns: look at `result.status`.
    Raises NotReproducedError if the full context does not fail.
    """
    connection, settings = connection or Connection(), settings or SearchSettings()
    if turns < 1:
        raise InputError("`turns` must be at least 1.")
    if call == agent_runs.FIRST_BAD:
        traces, warnings = agent_runs.calls_of(loading.load_run(trace), None, None)
    else:
        start, _ = agent_runs.start_of_loop(load(trace, call=call), turns, bool(call))
        traces, warnings = [start], start.warnings
    failure = same_tool_call(traces[-1].reply) if predicate is None else _predicate(predicate)
    if out is not None:
        check_destination(Path(out), None if results is None else Path(results))
    with Session(connection) as session:
        subjects = agent_runs.subjects_of(
            traces, connection, settings, _listed(keep), _listed(free), turns
        )
        experiments = (Experiment(subject, session, failure) for subject in subjects)
        experiment = agent_runs.first_bad(experiments, len(traces), settings, _log.info)
        for warning in (*warnings, *experiment.subject.warnings):
            _log.warning(warning)
        reduction = run_reduction(experiment, settings)
    if out is not None:
        reduction.package.write(out)
    if results is not None:
        reduction.save(Path(results))
    return reduction.package


def _listed(selectors: Sequence[str]) -> Sequence[str]:
    return [selectors] if isinstance(selectors, str) else selectors


def _predicate(spec: Any) -> Predicate:
    """A function runs from its source, so that what the package holds is what was tested."""
    if callable(spec):
        try:
            source = textwrap.dedent(inspect.getsource(spec))
        except (OSError, TypeError):
            source = ""
        if not source.startswith("def "):
            raise InputError(
                "A predicate function goes into the package as source, so it must be a plain "
                "`def` in a file or notebook, with its imports inside it."
            )
        spec = {"script": {"file": "function", "function": spec.__name__, "source": source}}
    return parse_predicate(spec, allow_script=True)
