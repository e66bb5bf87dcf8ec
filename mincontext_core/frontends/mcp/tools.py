"""The tools. Each makes the request of a use case. Their docstrings are what the agent reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from mincontext_core.artifacts.exporter import Destination
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import RESULTS, results_of
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.base.records import Json
from mincontext_core.frontends.mcp import results
from mincontext_core.frontends.mcp.arguments import (
    Bad,
    Call,
    CallId,
    Closing,
    Definitions,
    Good,
    MinRate,
    PackagePath,
    Parameters,
    PatchOf,
    Pieces,
    Step,
    TraceRef,
    Turns,
    Words,
    about,
    with_arguments_of,
)
from mincontext_core.frontends.mcp.folder import Folder
from mincontext_core.frontends.mcp.results import quoted, untrusted
from mincontext_core.frontends.mcp.running import Runner, Watcher
from mincontext_core.frontends.mcp.wording import for_agent
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.parsing import CodeRefusedError
from mincontext_core.sampling.session import Session
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.query import parse_time
from mincontext_core.usecases.export import ExportRequest, export
from mincontext_core.usecases.fix import FixRequest, fix
from mincontext_core.usecases.quote import quote
from mincontext_core.usecases.reduce import ReduceRequest, reduce
from mincontext_core.usecases.show import ShowRequest, show_units
from mincontext_core.usecases.triage import TriageRequest, triage
from mincontext_core.usecases.verify import VerifyRequest, verify

_UNITS_SHOWN = 40
_FOLLOW_THE_APPLICATION = (
    "Set APP in the file to a function from a question to the request that the application "
    "builds. Until then the test sends the recorded request, and fails even after a fix. "
)


class Tools:
    def __init__(self, folder: Folder, runner: Runner) -> None:
        self._folder, self._run = folder, runner.run

    def offered(self) -> list[Callable[..., Any]]:
        return [self.show, self.quote, self.reduce, self.fix, self.verify, self.triage, self.export]

    async def show(
        self,
        context: Call,
        trace: TraceRef,
        step: Step = None,
        call: CallId = None,
        last_message: Closing = None,
    ) -> results.Shown:
        """The question, the recorded reply, the feedback and the parts of a trace. It is free."""

        def work(session: Session, watcher: Watcher) -> results.Shown:
            request = ShowRequest(
                trace=self._folder.trace(trace), step=step, call=call, last_message=last_message
            )
            subject = show_units(request, watcher)
            units, reply, full = subject.tree.units, subject.trace.reply, subject.candidate()
            largest = set(sorted(units, key=lambda unit: -unit.weight)[:_UNITS_SHOWN])
            return results.Shown(
                status="shown",
                next="Say what is wrong with the reply in a call to reduce. quote gives its cost.",
                tokens=full.tokens if full else 0,
                units=len(units),
                untrusted=untrusted(
                    model=subject.model,
                    question=subject.question,
                    reply=reply.summary() if reply else None,
                    feedback=[quoted(f.comment) for f in subject.trace.feedback[-5:] if f.comment],
                    largest_units=[
                        quoted(f"{unit.id} {unit.kind} {unit.home.name}: {unit.text[:200]}", 110)
                        for unit in units
                        if unit in largest
                    ],
                ),
            )

        return await self._run(context, work)

    def _reduction(
        self,
        trace: TraceRef,
        predicate: Bad = None,
        good: Good = None,
        complaint: Words = None,
        step: Step = None,
        call: CallId = None,
        last_message: Closing = None,
        keep: Pieces = None,
        free: Pieces = None,
        tools: Definitions = None,
        params: Parameters = None,
        turns: Turns = 1,
        min_rate: MinRate = None,
        out: Annotated[str, about("The folder for the package.")] = "reproducer",
    ) -> ReduceRequest:
        return ReduceRequest(
            trace=self._folder.trace(trace),
            predicate=_without_code(predicate),
            good=_without_code(good),
            complaint=complaint,
            step=step,
            call=call,
            last_message=last_message,
            keep=keep or (),
            free=free or (),
            tools=tools,
            params=params,
            turns=turns,
            settings=SearchSettings(min_rate=min_rate),
            out=self._folder.path(out),
            results=self._folder.path(str(RESULTS)),
        )

    @with_arguments_of(_reduction)
    async def quote(self, context: Call, **arguments: Any) -> results.Quoted:
        """Estimate the model calls and dollars that reduce would take. It is free."""

        def work(session: Session, watcher: Watcher) -> results.Quoted:
            estimate = quote(self._reduction(**arguments), session.connection, watcher)
            return results.Quoted(
                status="estimated",
                next="If that fits what is left of the cap, call reduce with the same arguments.",
                calls=estimate.calls.as_json(),
                usd=estimate.usd.as_json() if estimate.usd else None,
                untrusted=untrusted(model=estimate.model),
            )

        return await self._run(context, work)

    @with_arguments_of(_reduction)
    async def reduce(self, context: Call, **arguments: Any) -> results.Reduced:
        """Find the piece of the context that causes a bad reply, by replaying smaller contexts.

        It takes some 70 to 200 model calls. `keep` is never cut, and `free` may be cut although
        it is the question. `tools` and `params` supply what the tracer did not record.
        """

        def work(session: Session, watcher: Watcher) -> results.Reduced:
            request = self._reduction(**arguments)
            try:
                reduction = reduce(request, session, watcher)
            except NotReproducedError as error:
                return results.Reduced(
                    status="not_reproduced",
                    next="Compare the predicate with what the model said, and correct it.",
                    untrusted=untrusted(reason=for_agent(error).splitlines()),
                )
            return results.reduced(
                reduction, *map(self._folder.shown, (request.out, reduction.report))
            )

        return await self._run(context, work)

    async def fix(
        self,
        context: Call,
        package: PackagePath,
        patch: PatchOf = None,
        protect: Annotated[
            list[str] | None, about("Traces that work today, as links or files.")
        ] = None,
    ) -> results.Fixed:
        """Try changes on the full original call, and prove the smallest on fresh samples.

        It takes some 60 to 120 model calls. With `patch`, only that change is tested. A change
        that spoils a trace in `protect` is turned away. The application is never changed.
        """

        def work(session: Session, watcher: Watcher) -> results.Fixed:
            folder = self._folder.path(package)
            request = FixRequest(
                package=folder,
                results=self._folder.path(str(results_of(Package.read(folder), folder))),
                patch=self._patch(patch),
                protect=tuple(map(self._folder.trace, protect or ())),
            )
            fixed = fix(request, session, watcher)
            return results.fixed(fixed.fixing, self._folder.shown(fixed.patch_file))

        return await self._run(context, work)

    async def verify(
        self,
        context: Call,
        package: PackagePath,
        expect: Literal["fails", "fixed"] = "fails",
        patch: PatchOf = None,
        request: Annotated[str | None, about("A file with the request that is sent now.")] = None,
        system: Annotated[str | None, about("The text of a system prompt to try.")] = None,
        tools: Definitions = None,
        trials: Annotated[int | None, about("Samples to draw.", ge=1, le=10_000)] = None,
    ) -> results.Verified:
        """Run a package on fresh samples, as it is or with a change, to see if it still fails."""

        def work(session: Session, watcher: Watcher) -> results.Verified:
            asked = VerifyRequest(
                package=Package.read(self._folder.path(package)),
                expect=expect,
                patch=self._patch(patch),
                request=self._folder.path(request) if request else None,
                system=system,
                tools=tools,
                trials=trials,
            )
            outcome = verify(asked, session, watcher)
            [item] = outcome.items
            advice = {
                "fixed": "The failure is gone. Call export, to keep a regression test.",
                "fails": "It still fails. Call fix, or try another change.",
                "not_good": "It is no longer bad, but not good. Keep what a good reply needs.",
                "lowered": "It fails more rarely, but is not fixed. Try another change.",
            }
            return results.Verified(
                status=item.verdict,
                passed=outcome.passed,
                next=advice.get(item.verdict, "This shows no fix. Read `detail`."),
                before=f"fails {item.before}" if item.before else None,
                after=f"fails {item.after}" if item.after else None,
                good=str(item.good_after) if item.good_after else None,
                untrusted=untrusted(detail=for_agent(item.detail or ""), reply=item.reply),
            )

        return await self._run(context, work)

    async def triage(
        self,
        context: Call,
        traces: Annotated[list[str], about("Links, files or folders, or one platform's name.")],
        predicate: Annotated[str | None, about("Default: each trace's own feedback.")] = None,
        good: Good = None,
        project: Annotated[str | None, about("With a platform: where to search.")] = None,
        feedback: Annotated[str | None, about("With a platform: NAME=VALUE.")] = None,
        since: Annotated[str | None, about("With a platform: such as 7d, or a date.")] = None,
        limit: Annotated[int | None, about("The most traces to take.")] = None,
        out: Annotated[str, about("The folder for the results.")] = "triage",
    ) -> results.Triaged:
        """Group many failing traces by their causes, by experiment.

        It takes about 15 model calls a trace, and a reduction for each cause. The same call again
        pays only for new traces.
        """

        def work(session: Session, watcher: Watcher) -> results.Triaged:
            request = TriageRequest(
                refs=tuple(map(self._folder.ref, traces)),
                predicate=_without_code(predicate),
                good=_without_code(good),
                project=project,
                feedback=feedback,
                since=parse_time(since) if since else None,
                limit=limit,
                out=self._folder.path(out),
            )
            found = triage(request, session, watcher).triage
            return results.triaged(found, self._folder.shown(request.out) or "")

        return await self._run(context, work)

    async def export(
        self,
        context: Call,
        package: PackagePath,
        target: Literal["pytest", "promptfoo", "jsonl", "phoenix", "langsmith", "langfuse"],
        output: Annotated[str | None, about("For the first three targets: the file.")] = None,
        dataset: Annotated[str, about("For a platform.")] = Destination.dataset,
        redact: Annotated[bool, about("Replace credentials, and check that it fails.")] = False,
    ) -> results.Outcome:
        """Keep a package as a regression test: in a file, or as a dataset item on a platform."""

        def work(session: Session, watcher: Watcher) -> results.Outcome:
            file = output or getattr(plugins.load("exporters", target), "default_name", None)
            request = ExportRequest(
                target=target,
                package=self._folder.path(package),
                output=self._folder.path(file) if file else None,
                dataset=dataset,
                redact=redact,
            )
            exported = export(request, session)
            for warning in exported.warnings:
                watcher.warn(warning)
            where = self._folder.shown(exported.location) if file else exported.location
            step = _FOLLOW_THE_APPLICATION if target == "pytest" else ""
            return results.Outcome(
                status="exported",
                next=f"{step}Tell the user that it is at {where}",
                untrusted=untrusted(),
            )

        return await self._run(context, work)

    def _patch(self, given: Json | str | None) -> Json | Path | None:
        return self._folder.path(given) if isinstance(given, str) else given


def _without_code(text: str | None) -> Predicate | None:
    try:
        return parse_predicate(text) if text else None
    except CodeRefusedError:
        raise InputError("That predicate runs code, which no tool call may do.") from None
