"""A package's request with another system prompt, other tools or other parameters."""

from dataclasses import dataclass
from pathlib import Path

from mincontext_core.apis import APIS
from mincontext_core.artifacts.contents import later_results
from mincontext_core.artifacts.package import Package
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json
from mincontext_core.trace.loss import supply
from mincontext_core.trace.trace import Trace


@dataclass(frozen=True)
class Replacements:
    system: str | None = None
    """Replaces every system message. Empty text removes them."""
    tools: str | Path | list[Json] | None = None
    """A file of tool definitions in the form of any API, or their list."""
    params: Json | None = None

    def applied_to(self, package: Package) -> Trace:
        api, request = package.result.api, package.request
        APIS[api].prepare(request)  # Refuses a malformed request.
        warnings = []
        if self.system is not None:
            request = APIS[api].with_system(request, self.system)
            warnings = _lost_text(package, request)
        trace = Trace.model_validate(
            {
                "api": api,
                "request": request,
                "later_results": later_results(package),
                "warnings": warnings,
            }
        )
        return supply(trace, self.tools, self.params)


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
