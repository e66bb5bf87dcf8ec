"""One dataset item for a cause, and an answer on each of its traces."""

from contextlib import suppress
from functools import cache

from mincontext_core.artifacts.answer import member_text
from mincontext_core.artifacts.exporter import Exporter, Platform, export_target
from mincontext_core.artifacts.finding import Finding
from mincontext_core.artifacts.triage import Cause
from mincontext_core.base import plugins
from mincontext_core.base.credentials import masked
from mincontext_core.base.display import counted
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.sampling.session import Session
from mincontext_core.usecases.export import export
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.requests import ExportRequest, TriageRequest
from mincontext_core.usecases.triaging.folder import TriageFolder
from mincontext_core.usecases.triaging.known import KnownCause
from mincontext_core.usecases.triaging.survey import Survey


class Publisher:
    def __init__(self, request: TriageRequest, survey: Survey, listener: Listener) -> None:
        """An unusable target is refused before anything is spent."""
        self._dataset, self._listener = request.dataset, listener
        self._target = str(export_target(request.export, survey.entries[0].source))
        self._exporter = cache(_exporter)

    def publish(self, cause: Cause, folder: TriageFolder, session: Session) -> None:
        """Raises CredentialsError with nothing sent. The answers would quote the cause too."""
        package = folder.package(cause.package)
        exporter = self._exporter(self._target)
        sent = digest([self._target, self._dataset, package.result.as_json()])[:16]
        if not (cause.exported == sent and holds_item(self._target, cause.item, self._dataset)):
            request = ExportRequest(target=self._target, package=package, dataset=self._dataset)
            exported = export(request, session)
            cause.item, cause.exported = exported.location, sent
            for warning in exported.warnings:
                self._listener.warn(warning)
        if isinstance(exporter, Platform):
            self._annotate(cause, (KnownCause.of(package) or package).finding, folder)

    def _annotate(self, cause: Cause, finding: Finding, folder: TriageFolder) -> None:
        result, refusals = finding.result, []
        for member in cause.traces:
            source = member.source
            # The export has left the whole finding on the trace that was reduced.
            is_answered = source == result.source and not member.others
            if not source or is_answered or not (source.call_id or source.trace_id):
                continue
            platform = self._exporter(source.platform)
            # A trace has only one annotation, which therefore names all its causes.
            others = [folder.known[name].finding for name in member.others if name in folder.known]
            places = (self._dataset, cause.item)
            text = masked(member_text([finding, *others], member.evidence, member.failure, *places))
            if isinstance(platform, Platform) and member.annotation != (sent := digest(text)[:16]):
                try:
                    platform.annotate(source, result.status, text)
                    member.annotation = sent
                except InputError as error:
                    refusals.append(error)
        if refusals:
            traces = counted(len(refusals), "trace")
            self._listener.warn(f"{traces} of {cause.package} got no annotation. {refusals[0]}")


def holds_item(target: str, item: str | None, dataset: str) -> bool:
    """Someone may have deleted a cause's item since it was exported, or its dataset."""
    with suppress(InputError):
        if item and isinstance(exporter := _exporter(target), Platform):
            exporter.pull(item, dataset)
            return True
    return False


def _exporter(name: str) -> Exporter | None:
    return plugins.load("exporters", name)() if name in plugins.names("exporters") else None
