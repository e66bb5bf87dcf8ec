"""The tools. Each makes the request of a use case. Their docstrings are what the agent reads."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context

from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import RESULTS, results_of
from mincontext_core.base import plugins
from mincontext_core.base.errors import NotReproducedError
from mincontext_core.base.records import Json
from mincontext_core.frontends.mcp import results
from mincontext_core.frontends.mcp.arguments import request_from, with_arguments_of
from mincontext_core.frontends.mcp.folder import Folder
from mincontext_core.frontends.mcp.results import for_agent, quoted, untrusted
from mincontext_core.frontends.mcp.running import Runner, Watcher
from mincontext_core.sampling.session import Session
from mincontext_core.usecases.export import export
from mincontext_core.usecases.fix import fix
from mincontext_core.usecases.quote import quote
from mincontext_core.usecases.reduce import reduce
from mincontext_core.usecases.requests import (
    ExportRequest,
    FixRequest,
    ReduceRequest,
    ShowRequest,
    TriageRequest,
    VerifyRequest,
)
from mincontext_core.usecases.show import differences_from, show_units
from mincontext_core.usecases.triage import triage
from mincontext_core.usecases.verify import verify

Call = Context[Any, Any]
_UNITS_SHOWN = 40
_FOLLOW_THE_APPLICATION = (
    "Set APP in the file to a function from `question` and `history` to the application's "
    "request. Until then the test sends the recorded one, and fails even after a fix. "
)


class Tools:
    def __init__(self, folder: Folder, runner: Runner) -> None:
        self._folder, self._run = folder, runner.run
        # The work tree around the current folder may reach beyond the one that tools may read.
        self._source = folder.root if shutil.which("git") else None

    def offered(self) -> list[Callable[..., Any]]:
        return [self.show, self.quote, self.reduce, self.fix, self.verify, self.triage, self.export]

    @with_arguments_of(ShowRequest)
    async def show(self, context: Call, **arguments: Any) -> results.Shown:
        """The question, the recorded reply, the feedback and the parts of a trace. It is free."""

        def work(session: Session, watcher: Watcher) -> results.Shown:
            request = request_from(ShowRequest, arguments, self._folder)
            subject = show_units(request, watcher)
            differences = differences_from(subject, request, watcher)
            units, reply, full = subject.tree.units, subject.trace.reply, subject.full
            largest = set(sorted(units, key=lambda unit: -unit.weight)[:_UNITS_SHOWN])
            return results.Shown(
                status="shown",
                next="Say what is wrong with the reply in a call to reduce. quote gives its cost.",
                tokens=full.tokens,
                units=len(units),
                untrusted=untrusted(
                    model=subject.model,
                    question=subject.question,
                    reply=reply.summary() if reply else None,
                    feedback=[quoted(f.comment) for f in subject.trace.feedback[-5:] if f.comment],
                    differences=[
                        quoted(" ".join([f"{each.title()}:", *each.lines()]))
                        for each in differences[:_UNITS_SHOWN]
                    ],
                    more_differences=len(differences[_UNITS_SHOWN:]) or None,
                    largest_units=[
                        quoted(f"{unit.id} {unit.kind} {unit.home.name}: {unit.text[:200]}", 110)
                        for unit in units
                        if unit in largest
                    ],
                ),
            )

        return await self._run(context, work)

    def _reduction(self, arguments: Json, out: Path | None = None) -> ReduceRequest:
        private = self._folder.path(str(RESULTS))
        request = request_from(ReduceRequest, arguments, self._folder, out=out, results=private)
        return request.model_copy(update={"source_dir": request.source_dir or self._source})

    @with_arguments_of(ReduceRequest)
    async def quote(self, context: Call, **arguments: Any) -> results.Quoted:
        """Estimate the calls, dollars and time of reduce, and of a fix after it. It is free."""

        def work(session: Session, watcher: Watcher) -> results.Quoted:
            estimate = quote(self._reduction(arguments), session.connection, watcher)
            step = "If that fits what is left of the cap, call reduce with the same arguments."
            return results.Quoted(
                status="estimated",
                next=" ".join([*estimate.omissions(), step]),
                calls=estimate.calls.as_json(),
                usd=estimate.usd.as_json() if estimate.usd else None,
                seconds=estimate.seconds.as_json() if estimate.seconds else None,
                by_reply_length=estimate.as_json().get("by_reply_length"),
                step_back=estimate.step_back.as_json() if estimate.step_back else None,
                fix=estimate.fix.as_json() if estimate.fix else None,
                untrusted=untrusted(model=estimate.model),
            )

        return await self._run(context, work)

    @with_arguments_of(ReduceRequest)
    async def reduce(self, context: Call, **arguments: Any) -> results.Reduced:
        """Find the passage of the context that causes a bad reply, by replaying smaller contexts.

        It takes some 70 to 200 model calls. `keep` is never cut, and `free` may be cut although
        it is the question. `tools` and `params` supply what the tracer did not record.
        """

        def work(session: Session, watcher: Watcher) -> results.Reduced:
            try:
                with self._folder.new_folder(arguments.get("out") or "reproducer") as out:
                    reduction = reduce(self._reduction(arguments, out), session, watcher)
            except NotReproducedError as error:
                return results.Reduced(
                    status="not_reproduced",
                    next="Compare the predicate with what the model said, and correct it.",
                    untrusted=untrusted(reason=for_agent(error).splitlines()),
                )
            return results.reduced(
                reduction, *map(self._folder.shown, (reduction.folder, reduction.report))
            )

        return await self._run(context, work)

    @with_arguments_of(FixRequest)
    async def fix(self, context: Call, **arguments: Any) -> results.Fixed:
        """Try changes on the full original call, and prove the smallest on fresh samples.

        It takes some 50 to 120 model calls. With `patch`, only that change is tested. A change
        that spoils a trace in `protect` is rejected. The application is never changed.
        """

        def work(session: Session, watcher: Watcher) -> results.Fixed:
            folder = self._folder.path(arguments["package"])
            private = self._folder.path(str(results_of(Package.read(folder))))
            request = request_from(FixRequest, arguments, self._folder, results=private)
            request = request.model_copy(update={"source": request.source or self._source})
            fixed = fix(request, session, watcher)
            return results.fixed(
                fixed.fixing, *map(self._folder.shown, (fixed.patch_file, fixed.diff_file))
            )

        return await self._run(context, work)

    @with_arguments_of(VerifyRequest)
    async def verify(self, context: Call, **arguments: Any) -> results.Verified:
        """Run a package on fresh samples, as it is or with a change, to see if it still fails."""

        def work(session: Session, watcher: Watcher) -> results.Verified:
            package = Package.read(self._folder.path(arguments["package"]))
            asked = request_from(VerifyRequest, arguments, self._folder, package=package)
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

    @with_arguments_of(TriageRequest)
    async def triage(self, context: Call, **arguments: Any) -> results.Triaged:
        """Group many failing traces by their causes, by experiment.

        It takes about 15 model calls a trace, and a reduction for each cause. The same call again
        pays only for new traces.
        """

        def work(session: Session, watcher: Watcher) -> results.Triaged:
            out = self._folder.path(arguments.get("out") or "triage")
            request = request_from(TriageRequest, arguments, self._folder, out=out)
            found = triage(request, session, watcher).triage
            return results.triaged(found, self._folder.shown(request.out) or "")

        return await self._run(context, work)

    @with_arguments_of(ExportRequest)
    async def export(self, context: Call, **arguments: Any) -> results.Outcome:
        """Keep a package as a regression test: in a file, or as a dataset item on a platform."""

        def work(session: Session, watcher: Watcher) -> results.Outcome:
            target = arguments["target"]
            usual = getattr(plugins.load("exporters", target), "default_name", None)
            file = arguments.get("output") or usual
            request = request_from(ExportRequest, arguments | {"output": file}, self._folder)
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
