"""What Langfuse's OpenAI wrapper records of a Responses call, which depends on its release."""

import re

from mincontext_importers.spans.span import LANGFUSE_VERSION, Span

# The oldest releases that were seen to record each.
_SINCE = {"system": (4, 7), "tools": (4, 10), "max_tokens": (4, 18), "reasoning_effort": (4, 18)}


def records(span: Span, name: str) -> bool | None:
    """None if the trace does not name the release."""
    release = re.match(r"(\d{1,4})\.(\d{1,4})", str(span.attributes.get(LANGFUSE_VERSION)))
    if release:
        return (int(release[1]), int(release[2])) >= _SINCE[name]
    return True if "max_output_tokens" in span.parameters else None
