"""Loading a run and one of its steps, and listing the model calls that a reference has."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain

from mincontext_core.base.display import counted, one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, advice
from mincontext_core.trace.conversation import unfolded
from mincontext_core.trace.last_message import with_last_message
from mincontext_core.trace.loading import load_run, runs_in
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Call, Run, Trace
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.requests import LoadRequest

FIRST_BAD = "first-bad"
_RUNS_NAMED = 5


class Runs:
    """The runs that a request may mean, as the user says that they were. Most files have one."""

    def __init__(self, request: LoadRequest, model: str | None = None) -> None:
        """`model` stands in where a trace names none."""
        self._request, self._model = request, model
        call = None if request.call == FIRST_BAD else request.call
        found = load_run(request.trace, source=request.source, project=request.project, call=call)
        self._runs = runs_in(found, call)
        self._last = self._prepared(self._runs[-1])
        if request.step:
            self._check_step(request.step)
            self._last = replace(self._last, selected=None, named_step=request.step)
        self.is_named = bool(request.step or self._last.selected) and len(self._last.meant) == 1
        """Whether the user named one step, by its number, its id or a link."""

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        yield from map(self._prepared, self._runs[:-1])
        yield self._last

    def likeliest_first(self) -> Iterator[Run]:
        """An export's newest trace is the likeliest to be meant. Saved runs keep their order."""
        if not self._last.calls[-1].trace_id:
            return iter(self)
        return chain([self._last], map(self._prepared, reversed(self._runs[:-1])))

    def last(self) -> tuple[Run, int]:
        """The run and the step that are taken where nothing says what the failure is."""
        return self._last, self._last.meant[-1]

    def take(self, run: Run, number: int, listener: Listener) -> Trace:
        """That step. The listener hears which it is, and what the tracer did not record."""
        try:
            trace = run.step(number)
        except InputError as error:
            if len(run) == 1 or self.is_named:
                raise
            others = Message(f" That is step {number}. ", advice("Pick another with {step:N}."))
            raise InputError(error, others) from None
        if len(run) > 1 or len(self) > 1 or run.calls[0].name:
            listener.remark(self._describe(run, number))
        for warning in trace.warnings:
            listener.warn(warning)
        return trace

    def _prepared(self, run: Run) -> Run:
        request, closing = self._request, run.calls[run.meant[-1] - 1]

        def load(call: Call) -> Trace:
            choice = request.last_message if call is closing else None
            trace = supply(with_last_message(call.load(), choice), request.tools, request.params)
            if self._model and "model" in trace.unrecorded:
                return supply(trace, None, {"model": self._model})
            return trace

        calls = [replace(call, load=cache(partial(load, call))) for call in run.calls]
        return unfolded(replace(run, calls=calls))

    def _check_step(self, step: int) -> None:
        if len(self) > 1:
            ids = ", ".join(one_line(run.id, 40) for run in self._runs[:_RUNS_NAMED])
            more = ", and others" if len(self) > _RUNS_NAMED else ""
            raise InputError(
                f"There are {len(self):,} runs here, each with its own steps: {ids}{more}. ",
                advice("Pick one with {call}."),
            )
        if step > len(self._last):
            raise InputError(
                f"There is no step {step}. The run has {counted(len(self._last), 'step')}."
            )

    def _describe(self, run: Run, number: int) -> str:
        call = run.calls[number - 1]
        text = f"Taking step {number:,} of {len(run):,}"
        if len(self) > 1:
            text += f" in run {one_line(run.id, 40)}, one of {len(self):,}"
        if call.name:
            about = ", ".join(one_line(fact, 50) for fact in (call.name, call.model) if fact)
            text += f": model call {call.id} ({about})"
        if self.is_named or (len(run) == 1 and len(self) == 1):
            return f"{text}."
        return Message(
            f"{text}. ", advice("`mincontext show --steps` lists them, and {step} picks one.")
        )


def load(request: LoadRequest, listener: Listener = QUIET) -> Trace:
    """The step that the request names, or else the last."""
    if request.call == FIRST_BAD:
        raise InputError(
            advice("{call:first-bad} replays the run, so it goes with `reduce`, "),
            "or with `import --reduce` without -o.",
        )
    runs = Runs(request)
    return runs.take(*runs.last(), listener)
