"""What a fix may change: only the user's own text, and nothing that the task needs."""

from contextlib import suppress

from mincontext_core.artifacts.record import Reduction
from mincontext_core.artifacts.result import Passage
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Author
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.patches.matching import Wanted, sentences_in
from mincontext_core.patches.repository import Repository

_WHOSE: dict[Author, str] = {
    "tool": "a tool's output that is not in your files",
    "user": "a user's turn",
    "model": "what the model said earlier",
}


class Ownership:
    def __init__(self, reduction: Reduction, repository: Repository | None) -> None:
        self._reduction, self._repository = reduction, repository
        result = reduction.result
        self.cause = result.cause if result.status == "reduced" else []
        if repository:
            repository.look_up(passage.text for passage in self.cause)
        self.own = [each for each in self.cause if self.owns(each.text, each.author)]
        self.foreign = [each for each in self.cause if each not in self.own]

    def owns(self, text: str, author: Author | None) -> bool:
        """A tool's output, or a template in a user's turn, is the user's if their files have it."""
        if author not in _WHOSE:
            return True
        files = self._repository
        if author == "model" or not files:
            return False

        def is_in_files(part: str) -> bool:
            # A user's words beside the question are a test case or a demo, and no template.
            places = files.places(part)
            return any(author != "user" or not files.has_the_question(p.file) for p in places)

        return is_in_files(text) or all(map(is_in_files, sentences_in(text) or [text]))

    def fault(self, patch: Patch) -> str | None:
        """Why it could not be shipped."""
        subject, result = self._reduction.subject, self._reduction.result
        with suppress(InputError):
            patched = apply_patch(patch, subject.trace)
            for change in patched.changes:
                is_an_edit = change.op in ("remove", "replace", "move")
                if is_an_edit and change.author and not self.owns(change.before, change.author):
                    return f"It edits {_WHOSE[change.author]}."
            before, after = (Subject(each).tree for each in (subject.trace, patched.trace))
            tools = [
                {u.home.name for u in t.units if u.kind == "tool_schema"} for t in (before, after)
            ]
            # The version that worked did without a tool that undoing drops.
            if (dropped := tools[0] - tools[1]) and patch != self._reduction.record.undo:
                return f"It drops the tool {one_line(min(dropped))}."
            for _, excerpt in (*result.passages("support"), *result.passages("precondition")):
                wanted = Wanted(excerpt.text) if excerpt.text.strip() else None
                if wanted and wanted.is_in(before.entries) and not wanted.is_in(after.entries):
                    return f"It edits what a good reply needs: {one_line(excerpt.text, 120)}"
        return None


def guard_for(foreign: list[Passage], failure: str) -> str:
    """Where no edit of the user's own text helps."""
    sources = "; ".join(dict.fromkeys(passage.title() for passage in foreign))
    return (
        f"The cause is text that is not yours to edit ({sources}), and no edit of your own "
        f"text stopped it. It needs a guard in code: hold back a reply if {failure}, or check that "
        "text before it reaches the model."
    )
