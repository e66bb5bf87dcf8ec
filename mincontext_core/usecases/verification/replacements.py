"""What is run for a package: its request, or the application's own, with the user's changes."""

from dataclasses import dataclass
from pathlib import Path

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.artifacts.contents import later_results
from mincontext_core.artifacts.package import Package
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.finding import Wanted, sentences_in
from mincontext_core.trace.loading import load_trace
from mincontext_core.trace.loss import supply
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.verification.application import App, ask_app


@dataclass(frozen=True)
class Replacements:
    system: str | None = None
    """Replaces every system message. Empty text removes them."""
    tools: str | Path | list[Json] | None = None
    """A file of tool definitions in the form of any API, or their list."""
    params: Json | None = None
    request: Trace | None = None
    app: App | None = None
    """Either takes the place of the package's request."""
    patch: Patch | None = None

    @property
    def is_whole(self) -> bool:
        """Whether a full request is run, and not the minimal one."""
        return bool(self.request or self.app)

    def applied_to(self, package: Package) -> Trace:
        trace = _trace_of(package)
        if self.is_whole:
            trace = self._whole(package, trace)
        if self.system is not None:
            request = APIS[trace.api].with_system(trace.request, self.system)
            lost = [] if self.is_whole else _lost_text(package, request)
            trace = trace.model_copy(update={"request": request, "warnings": trace.warnings + lost})
        trace = supply(trace, self.tools, self.params)
        if self.patch is None:
            return trace
        patched = apply_patch(self.patch, trace, is_excerpt=not self.is_whole)
        if not patched.changes:
            raise InputError("The patch was not tested. ", " ".join(patched.warnings()))
        question = _question(package)
        if _asks(trace, question) and not _asks(patched.trace, question):
            raise InputError("The patch changes the question, so it could show no fix.")
        return patched.trace.model_copy(update={"warnings": trace.warnings + patched.warnings()})

    def _whole(self, package: Package, minimal: Trace) -> Trace:
        question = _question(package) or Subject(minimal).question
        built = ask_app(self.app, question) if self.app else self.request
        assert built is not None, "it is whole"
        trace = load_trace(built)
        request, warnings = trace.request, list(trace.warnings)
        if isinstance(built, list):  # Messages alone get the package's tools and parameters.
            request = convert(minimal.request, minimal.api, trace.api)[0] | request
        request = {"model": package.result.model} | request
        trace = trace.model_copy(update={"request": request})
        if not _asks(trace, question):
            raise InputError(
                f"That request does not ask the package's question, so it could show no fix: "
                f"{one_line(question, 200)}"
            )
        results = trace.later_results or minimal.later_results
        return trace.model_copy(update={"warnings": warnings, "later_results": results})


def _asks(trace: Trace, question: str) -> bool:
    units = Subject(trace).tree.entries
    return all(next(Wanted(each).holders(units), None) for each in sentences_in(question))


def _trace_of(package: Package) -> Trace:
    """What is left of a document is labelled, so that a patch can find it by its id."""
    result = package.result
    APIS[result.api].prepare(package.request)  # Refuses a malformed request.
    labels = [
        {"kind": unit.kind, "text": excerpt.text, **(unit.origin.as_json() if unit.origin else {})}
        for unit in result.survivors
        for excerpt in unit.excerpts
        if unit.kind in ("document", "memory") and excerpt.text
    ]
    fields = {"api": result.api, "request": package.request, "labels": labels}
    question = _question(package) or None
    return Trace.model_validate(
        fields | {"question": question, "later_results": later_results(package)}
    )


def _question(package: Package) -> str:
    """The pinned text of the last user message that has some."""
    asked = (
        "\n\n".join(each.text for each in unit.excerpts if each.pinned and not each.role)
        for unit in reversed(package.result.survivors)
        if (unit.kind, unit.name) == ("message", "user")
    )
    return next(filter(None, asked), "")


def _lost_text(package: Package, request: Json) -> list[str]:
    """Dropping a poisoned document or the question with the old prompt would pass for a fix."""
    before, after = to_bytes(package.request), to_bytes(request)
    lost = (
        "pinned text, such as the question"
        if excerpt.pinned
        else f"part of the {'support' if excerpt.role == 'support' else 'cause'}, {unit.title()}"
        for unit in package.result.survivors
        for excerpt in unit.excerpts
        if excerpt.pinned or unit.kind != "system"
        if (text := to_bytes(excerpt.text)[1:-1]) in before and text not in after
    )
    return [
        f"The old system prompt held {what}, and the new one does not. "
        "To test the new wording against it, paste it into the file."
        for what in dict.fromkeys(lost)
    ]
