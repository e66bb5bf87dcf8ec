"""Which managed prompt a call was made from."""

from collections.abc import Iterable
from itertools import islice

from mincontext_core.trace.trace import ManagedPrompt
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_name

_KEYS = (
    ("langfuse.observation.prompt.name", "langfuse.observation.prompt.version"),
    ("lc_hub_repo", "lc_hub_commit_hash"),
    ("metadata.lc_hub_repo", "metadata.lc_hub_commit_hash"),
    ("gen_ai.prompt.name", "gen_ai.prompt.version"),
    ("traceloop.prompt.key", "traceloop.prompt.version"),
    ("prompt.id", "llm.prompt_template.version"),
    ("prompt_name", "prompt_version"),
    ("metadata.prompt_name", "metadata.prompt_version"),
)


def managed_prompt(group: Iterable[Span]) -> ManagedPrompt | None:
    """A chain fills its template in a step of its own, just before the call."""
    for call in group:
        siblings = (s for parent in islice(call.ancestors(), 1) for s in parent.children())
        earlier = [s for s in siblings if s.start and call.start and s.start < call.start]
        for span in (call, *sorted(earlier, key=lambda s: s.start or 0)[-1:]):
            fields = span.metadata | span.attributes
            for name, version in _KEYS:
                if found := as_name(fields.get(name)):
                    return ManagedPrompt(name=found, version=str(fields.get(version) or "") or None)
    return None
