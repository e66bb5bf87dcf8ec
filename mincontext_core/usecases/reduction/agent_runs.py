"""Runs of several model calls: finding the first bad one, and where a loop starts."""

import contextlib
from collections.abc import Callable, Iterable

from mincontext_core.apis import APIS
from mincontext_core.apis.outline import Entry
from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.base.messages import Message
from mincontext_core.experiments.pair_experiment import PairExperiment
from mincontext_core.sampling.turns import same_call
from mincontext_core.search.certifier import Certifier
from mincontext_core.search.pair.bar import Bar
from mincontext_core.search.problem import FULL
from mincontext_core.search.samples import Samples
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.last_message import with_last_message
from mincontext_core.trace.loading import choose_call, load_call
from mincontext_core.trace.loss import supply
from mincontext_core.trace.trace import RecordedResult, Run, Trace
from mincontext_core.usecases.load import LoadRequest

_SAMPLES_TO_BELIEVE = 5
"""More than the search's own gate asks for, as a wrong pick here is never revisited."""
_SELDOM = 0.12
_INFERRED = (
    "The run's earlier calls were not recorded. Each is taken to be the last call's conversation "
    "up to one of the model's replies, with the same instructions, tools and parameters."
)


def calls_of(run: Run, request: LoadRequest) -> tuple[list[Trace], list[str]]:
    """The calls of the run up to the chosen one, oldest first, and warnings about them."""
    last = choose_call(run)
    earlier = [
        call for call in run.calls[: run.calls.index(last)] if call.trace_id == last.trace_id
    ]
    final = with_last_message(load_call(run, last), request.last_message)
    traces, notes = [], []
    for call in earlier:
        try:
            traces.append(load_call(run, call))
        except InputError as error:
            notes.append(
                Message(f"Call {call.id} cannot be replayed, so it is passed over. ", error)
            )
    # A lone request still shows its earlier calls: each assistant turn was the reply to one.
    inferred = final.model_copy(update={"warnings": [*final.warnings, _INFERRED]})
    traces = traces or [_before(inferred, turn) for turn in _reply_turns(final)]
    supplied = [
        _with_empty_earlier_results(supply(trace, request.tools, request.params))
        for trace in [*traces, final]
    ]
    warnings = dict.fromkeys(warning for trace in supplied for warning in trace.warnings)
    return supplied, notes + list(warnings)


def first_bad(
    experiments: Iterable[PairExperiment],
    total: int,
    settings: SearchSettings | None,
    say: Callable[[str], None],
) -> PairExperiment:
    """The earliest call whose replay fails. A later one may pass, so none is skipped.

    It must fail at the bar of `settings`. Without any, it must only fail more than seldom.
    """
    for number, experiment in enumerate(experiments, 1):
        # The last is not tested here: the search's own gate says what the model said instead.
        if number == total:
            if total > 1:
                say(f"That leaves call {total} of {total}.")
            return experiment
        samples = Samples(experiment, 0)
        gate = Certifier(samples, settings or SearchSettings(min_rate=_SELDOM)).gate
        fails = settings is not None or Bar(samples, FULL).shows()
        fails = fails and gate(FULL) and samples.fill(FULL, _SAMPLES_TO_BELIEVE) and gate(FULL)
        trace, name = experiment.subject.trace, f"Call {number} of {total}"
        if trace.source and trace.source.call_id and _INFERRED not in trace.warnings:
            name += f" ({trace.source.call_id})"
        if fails is None:
            last = one_line(experiment.trials_of(FULL)[-1].reply.summary(), 200)
            say(f"{name} could not be judged, so it may be the first bad one. It got: {last}")
        else:
            say(f"{name} fails {samples.rate(FULL)}.")
        if fails:
            return experiment
    raise NotReproducedError("The run has no model call.")


def start_of_loop(trace: Trace, turns: int, call_was_chosen: bool) -> tuple[Trace, str]:
    """Where to replay `turns` turns from, and a sentence that says so.

    A chosen call, or one that has later results, is the start. The last call of a run is the end,
    so the loop starts up to `turns - 1` replies before it.
    """
    if turns <= 1:
        return trace, ""
    # The recorded reply of a call in the middle is only a step, and not the failure.
    start = trace.model_copy(update={"reply": None}) if trace.later_results else trace
    note = "from this call"
    if not (trace.later_results or call_was_chosen):
        asked = max((e.turn for e in _outline(trace) if e.role == "user" and e.slots), default=-1)
        if replies := [turn for turn in _reply_turns(trace) if turn > asked][1 - turns :]:
            start = _before(trace, replies[0]).model_copy(update={"reply": trace.reply})
            note = f"starting {counted(len(replies), 'call')} before this one"
    results = counted(len(start.later_results), "recorded tool result")
    return _with_empty_earlier_results(start), (
        f"Replaying up to {turns} turns {note}, with {results}. "
        "Every turn has this call's instructions, tools and parameters."
    )


def _with_empty_earlier_results(trace: Trace) -> Trace:
    """A model asks again for a result that was cut from its context. The answer is then empty."""
    results = list(trace.later_results)
    # An earlier call may be malformed. That is for its replay to report.
    with contextlib.suppress(InputError):
        for earlier in _results_after(trace, -1):
            if not any(same_call(earlier.as_json(), known.as_json()) for known in results):
                results.append(earlier.model_copy(update={"output": ""}))
    return trace.model_copy(update={"later_results": results})


def _outline(trace: Trace) -> list[Entry]:
    api = APIS[trace.api]
    api.prepare(trace.request)  # Refuses a malformed request.
    return api.outline(trace.request)


def _reply_turns(trace: Trace) -> list[int]:
    """Where each of the model's own replies starts in the conversation."""
    api = APIS[trace.api]
    turns = trace.request.get(api.turns_key)
    own = (
        [isinstance(t, dict) and api.is_reply(t) for t in turns] if isinstance(turns, list) else []
    )
    asked = next((e.turn for e in _outline(trace) if e.role == "user"), len(own))
    return [turn for turn in range(asked + 1, len(own)) if own[turn] and not own[turn - 1]]


def _results_after(trace: Trace, turn: int) -> list[RecordedResult]:
    return [
        RecordedResult(
            name=entry.name,
            arguments=entry.arguments.text,
            output="".join(slot.text for slot in entry.slots),
        )
        for entry in _outline(trace)
        if entry.turn > turn and entry.arguments
    ]


def _before(trace: Trace, turn: int) -> Trace:
    """The call that was answered at `turn`, with the tool results that came after it."""
    key = APIS[trace.api].turns_key
    changes = {
        "request": {**trace.request, key: trace.request[key][:turn]},
        "later_results": _results_after(trace, turn) + trace.later_results,
        "reply": None,
    }
    return trace.model_copy(update=changes)
