"""What `reduce` does with its options: check, search, write, print, export."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from mincontext_core.artifacts.exporter import Destination
from mincontext_core.artifacts.package import Package, check_destination
from mincontext_core.artifacts.record import REPORT, Reduction
from mincontext_core.base import plugins
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import BudgetError, InputError
from mincontext_core.experiments.experiment import Experiment
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.cli import INTERRUPTED
from mincontext_core.frontends.cli.commands.reduce import FROM_SOURCE
from mincontext_core.frontends.cli.exporting import export_and_tell
from mincontext_core.frontends.cli.progress import live_progress
from mincontext_core.frontends.cli.summary import summary
from mincontext_core.frontends.cli.terminal import say, show, show_json, warn
from mincontext_core.frontends.cli.trace_options import TraceSelection, open_trace
from mincontext_core.predicates import Predicate, parse_predicate, read_predicate
from mincontext_core.predicates.default import same_tool_call
from mincontext_core.sampling.cassette import check_cassette_destination, write_cassette
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.loading import load_run
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.exporting.scan import find_credentials
from mincontext_core.usecases.reduction import agent_runs
from mincontext_core.usecases.reduction.job import run_reduction
from mincontext_core.usecases.reduction.quote import Quote, Range, quote

_PINS_SHOWN = 5


@dataclass(kw_only=True)
class ReduceCommand:
    connection: Connection
    settings: SearchSettings
    out: Path
    results: Path
    predicates: Sequence[str] = ()
    predicate_file: Path | None = None
    allow_script: bool = False
    export: str | None = None
    dataset: str = Destination.dataset
    dry_run: bool = False
    record: Path | None = None
    turns: int = 1
    as_json: bool = False
    keep: Sequence[str] = ()
    free: Sequence[str] = ()

    def open_and_run(self, ref: str, selection: TraceSelection) -> None:
        if selection.call != agent_runs.FIRST_BAD:
            self.run(open_trace(ref, selection), call_was_chosen=bool(selection.call))
            return
        run = load_run(ref, project=selection.project)
        traces, notes = agent_runs.calls_of(run, selection.tools, selection.params)
        for note in notes:
            warn(note)
        self._run(traces)

    def run(self, trace: Trace, call_was_chosen: bool = False) -> None:
        trace, note = agent_runs.start_of_loop(trace, self.turns, call_was_chosen)
        if note:
            say(note)
        self._run([trace])

    def _run(self, traces: list[Trace]) -> None:
        """Reduce the first of `traces` that fails. All that can be checked for free comes first."""
        predicate, target = self._predicate(traces[-1]), self._target(traces[-1])
        subjects = agent_runs.subjects_of(
            traces, self.connection, self.settings, self.keep, self.free, self.turns
        )
        if self.dry_run:
            *earlier, last = subjects
            if earlier:
                say(f"Each of the {len(earlier)} earlier calls adds about ten samples to this.")
            self._print_quote(self._announced(last), predicate)
            return
        check_destination(self.out, self.results)
        if self.record:
            check_cassette_destination(self.record)
        with Session(self.connection) as session, self._recording(session):
            experiments = (Experiment(subject, session, predicate) for subject in subjects)
            experiment = agent_runs.first_bad(experiments, len(traces), self.settings, say)
            self._announced(experiment.subject)
            with live_progress(session.budget) as on_progress:
                reduction = run_reduction(experiment, self.settings, on_progress)
        self._deliver(reduction, target)

    def _predicate(self, trace: Trace) -> Predicate:
        if self.predicates and self.predicate_file:
            raise InputError("Give --predicate or --predicate-file, not both.")
        if self.predicate_file:
            return read_predicate(self.predicate_file, allow_script=self.allow_script)
        if self.predicates:
            return parse_predicate(self.predicates, allow_script=True)
        if self.turns > 1 and not trace.reply:
            raise InputError("Say what the failure of these turns is, with --predicate.")
        predicate = same_tool_call(trace.reply)
        say(f"No predicate was given, so the failure is the recorded tool call: {predicate}")
        return predicate

    def _target(self, trace: Trace) -> str | None:
        target = self.export
        if target == FROM_SOURCE:
            target = trace.source.platform if trace.source else None
            if target not in plugins.names("exporters"):
                raise InputError(
                    "This trace did not come from a platform, so name a target: --export "
                    f"{'|'.join(plugins.names('exporters'))}."
                )
        if target:
            plugins.load("exporters", target)
        return target

    def _announced(self, subject: Subject) -> Subject:
        for warning in subject.warnings:
            warn(warning)
        pins = list(subject.tree.pins.items())
        for node, reason in pins[:_PINS_SHOWN]:
            say(f"Pinned {node.id} ({reason}): {one_line(node.text)}")
        if len(pins) > _PINS_SHOWN:
            say(f"Pinned {len(pins) - _PINS_SHOWN} more.")
        return subject

    @contextmanager
    def _recording(self, session: Session) -> Iterator[None]:
        try:
            yield
        finally:
            if self.record:
                samplers = session.samplers.values()
                write_cassette(self.record, [r for each in samplers for r in each.replies()])

    def _print_quote(self, subject: Subject, predicate: Predicate) -> None:
        estimate = quote(subject, self.settings, self.connection, predicate.asks_model)
        if self.as_json:
            show_json(estimate.as_json())
        else:
            show(_quote_text(estimate))

    def _put_aside_what_is_replaced(self, new: Package) -> None:
        try:
            old = Package.read(self.out)
            is_same = old.fingerprint == new.fingerprint and not old.result.controls
        except InputError:
            return
        if not is_same and old.result.status != "stopped":
            place = self.results / old.result.id / "reproducer"
            old.write(place)
            say(f"Replacing the package in {self.out}. The earlier one is now in {place}.")

    def _deliver(self, reduction: Reduction, target: str | None) -> None:
        result, subject = reduction.result, reduction.subject
        self._put_aside_what_is_replaced(reduction.package)
        reduction.package.write(self.out)
        folder = reduction.save(self.results)
        for warning in result.warnings[len(subject.trace.warnings) + len(subject.warnings) :]:
            warn(warning)
        if kinds := sorted({found.kind for found in find_credentials(reduction.package)}):
            warn(f"The package seems to hold {' and '.join(kinds)}. Check it before you share it.")
        if self.as_json:
            show_json(result.as_json())
        else:
            show(summary(reduction.package, {"Package": self.out, "Report": folder / REPORT}))
        if result.status == "stopped" and self.connection.cache:
            say("Run the same command again to go on. What was paid for is in the cache.")
        if result.status in ("stopped", "inconclusive"):
            if target:
                say("Nothing was exported, as the reduction did not finish.")
            interrupted = isinstance(reduction.stopped_by, KeyboardInterrupt)
            raise click.exceptions.Exit(INTERRUPTED if interrupted else BudgetError.exit_code)
        if target:
            destination, print_line = Destination(self.dataset), say if self.as_json else show
            export_and_tell(target, reduction.package, self.out, destination, print_line)


def _quote_text(estimate: Quote) -> str:
    def spread(values: Range, form: str = "{:,}") -> str:
        expected, low, high = map(form.format, (values.expected, values.low, values.high))
        return f"about {expected} ({low} to {high})"

    price = f"unknown for {estimate.model or 'this model'}; pass --price IN,OUT"
    return (
        f"Dry run: no model was called. {estimate.units:,} units, about "
        f"{estimate.context_tokens:,} tokens.\n\n"
        f"Model calls:        {spread(estimate.calls)}\n"
        f"Prompt tokens:      {spread(estimate.prompt_tokens)}\n"
        f"Completion tokens:  {spread(estimate.completion_tokens)}\n"
        f"Price:              {spread(estimate.usd, '${:,.4f}') if estimate.usd else price}\n\n"
        "These are estimates for a cause of one to four pieces, with no discount for cached\n"
        "prompts or `n`. A cause that is spread over many pieces costs several times more.\n"
        "Replies that repeat at temperature 0 cost less. --max-calls and --max-cost set a limit."
    )
