"""What is run for a package: its request, or the application's own, with the user's changes."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.artifacts.contents import later_results
from mincontext_core.artifacts.package import Package, as_stated
from mincontext_core.artifacts.record import Reduction, results_of
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.records import Json
from mincontext_core.context.text import node_for
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.matching import Wanted
from mincontext_core.patches.patch import Move, Remove, Replace, Trim
from mincontext_core.trace.loading import load_trace
from mincontext_core.trace.notices import UNRECORDED
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.verification.application import App, ask_app, takes_history
from mincontext_core.usecases.verification.conversation import (
    around_the_question,
    continued,
    has_steps_after,
    holds,
    question_of,
    without_template,
)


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
    def is_full(self) -> bool:
        """Whether a full request is run, and not the minimal one."""
        return bool(self.request or self.app)

    def applied_to(self, package: Package) -> tuple[Trace, list[Json]]:
        """Also the Chat messages that the application did not make, as they are the record's."""
        trace, replayed = _trace_of(package), list[Json]()
        if self.is_full:
            trace, replayed = self._full(package, trace)
        if self.system is not None:
            request = APIS[trace.api].with_system(trace.request, self.system)
            _check_system(package, trace.request, request)
            trace = trace.model_copy(update={"request": request})
        trace = supply(trace, self.tools, self.params)
        if self.tools and (tools := _tools_of(trace)) and (lost := _lost_tool(package, tools)):
            raise InputError(f"Those tools lack {lost}, so they could show no fix.")
        return self._patched(package, trace), replayed

    def _patched(self, package: Package, trace: Trace) -> Trace:
        if self.patch is None:
            return trace
        patched = apply_patch(self.patch, trace, is_excerpt=not self.is_full)
        is_a_trim = any(isinstance(edit, Trim) for edit in patched.missed)
        if is_a_trim and not (patched.changes or self.is_full):
            raise InputError(
                "The patch was not tested: it trims a long context, and the package's is short "
                "already. Test it on the original with `mincontext fix`."
            )
        if not patched.changes or (self.is_full and patched.missed):
            raise InputError("The patch was not tested. ", " ".join(patched.warnings()))
        question = question_of(package)
        if holds(trace, question) and not holds(patched.trace, question):
            raise InputError("The patch changes the question, so it could show no fix.")
        if not self.is_full:
            _check_quotes(self.patch, package, self.system)
        return patched.trace

    def _full(self, package: Package, minimal: Trace) -> tuple[Trace, list[Json]]:
        question = question_of(package) or Subject(minimal).question
        history, since = around_the_question(package, minimal, question)
        trace = _built(self.app, question, history, minimal) if self.app else self.request
        assert trace, "one of the two is given"
        request = {"model": package.result.model} | trace.request
        results = trace.later_results or minimal.later_results
        trace = trace.model_copy(update={"request": request, "later_results": results})
        if not holds(trace, question):
            raise InputError(
                f"That request does not ask the package's question, so it could show no fix: "
                f"{one_line(question, 200)}"
            )
        has_history, replayed = self.app is None or takes_history(self.app), []
        if self.app and has_history:
            replayed = history
            if since and not has_steps_after(trace, question):
                trace, replayed = continued(trace, question, since), [*history, *since]
        if lack := next(_lacks(package, trace, has_history), None):
            remedy = "" if has_history else " Give the function a second parameter, `history`."
            raise InputError(f"That request lacks {lack}, so it could show no fix.{remedy}")
        return trace, replayed


def _built(app: App, question: str, history: list[Json], minimal: Trace) -> Trace:
    """A logged question may include the application's template, which must not be filled twice."""

    def ask(asked: str) -> Trace:
        built = ask_app(app, asked, copy.deepcopy(history))
        # What it builds is the request itself, and no record that could lack tools.
        trace = load_trace(built).without_notices(UNRECORDED)
        if not isinstance(built, list):
            return trace
        # Messages alone get the package's tools and parameters.
        request = convert(minimal.request, minimal.api, trace.api)[0] | trace.request
        return trace.model_copy(update={"request": request})

    trace = ask(question)
    bare = without_template(trace, question)
    if bare != question and holds(again := ask(bare), question):
        return again
    return trace


def _tools_of(trace: Trace) -> set[str]:
    return {each.home.name for each in Subject(trace).tree.units if each.kind == "tool_schema"}


def _knows_good(package: Package) -> bool:
    """Where the user has said what is good, a request that lacks the support is not good."""
    return "good" in as_stated(package.predicate)


def _lost_tool(package: Package, tools: set[str]) -> str | None:
    """A call of a tool that was only renamed would no longer be seen as the failure."""
    for unit in package.result.survivors:
        if unit.kind == "tool_schema" and unit.name not in tools:
            is_needed = any(each.role in ("precondition", "support") for each in unit.excerpts)
            if not tools or (is_needed and not _knows_good(package)):
                return f"the tool {one_line(unit.name)}"
    return None


def _lacks(package: Package, trace: Trace, has_history: bool) -> Iterator[str]:
    """What the failure needs, and no fix would take away. Without it, any model would pass."""
    tree, question = Subject(trace).tree, question_of(package)
    if lost := _lost_tool(package, _tools_of(trace)):
        yield lost
    for unit in package.result.survivors:
        if unit.kind == "tool_schema":
            continue
        if unit.kind == "tool_result":  # The tool itself may answer otherwise today.
            if not any(
                (each.kind, each.home.name) == (unit.kind, unit.name) for each in tree.units
            ):
                yield f"the result of {one_line(unit.name)}"
            continue
        # The rest of the question's own message may be the application's template.
        is_asked = any(each.pinned and each.text in question for each in unit.excerpts)
        is_history = unit.kind == "message" and not is_asked
        for excerpt in unit.excerpts:
            is_given = excerpt.pinned or excerpt.role == "precondition"
            is_needed = is_history and (is_given or not has_history)
            is_needed |= excerpt.role == "support" and not _knows_good(package)
            if is_needed and not holds(trace, excerpt.text):
                yield f"what the failure needs of {unit.title()} ({one_line(excerpt.text, 80)})"


def _check_quotes(patch: Patch, package: Package, system: str | None) -> None:
    """A misquoted edit may match the reproducer, and change nothing in the real prompt."""
    result = package.result
    if (fix := result.fix) and (fix.patch == patch or fix.patch_digest == digest(patch.as_json())):
        return
    results = results_of(package)
    if system is None and (results / result.id / "trace.json").is_file():
        real = apply_patch(patch, Reduction.open(package, results).subject.trace)
        if real.missed:
            raise InputError("The patch does not fit the real prompt. ", " ".join(real.warnings()))
        return
    excerpts = (excerpt for unit in result.survivors for excerpt in unit.excerpts)
    texts = [system or "", *(each.text for each in result.cause), *(e.text for e in excerpts)]
    known = [node_for(text) for text in texts]
    for edit in patch.edits:
        if isinstance(edit, Remove | Replace | Move) and not Wanted(edit.text).is_in(known):
            raise InputError(
                "The package cannot show that the real prompt has this text: "
                f"{one_line(edit.text, 160)} Quote one passage in each edit, or test the patch on "
                "the original with `mincontext fix`."
            )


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
    question = question_of(package) or None
    return Trace.model_validate(
        fields | {"question": question, "later_results": later_results(package)}
    )


def _check_system(package: Package, old: Json, new: Json) -> None:
    """Dropping a poisoned document or the question with the old prompt would pass for a fix."""
    before, after = to_bytes(old), to_bytes(new)
    lost = (
        "pinned text, such as the question" if excerpt.pinned else unit.title()
        for unit in package.result.survivors
        for excerpt in unit.excerpts
        if excerpt.pinned or unit.kind != "system"
        if (text := to_bytes(excerpt.text)[1:-1]) in before and text not in after
    )
    if what := next(lost, None):
        raise InputError(
            f"The old system prompt held {what}, and the new one does not, so it could show no "
            "fix. Paste that text into the new one."
        )
