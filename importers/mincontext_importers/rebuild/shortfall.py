"""The provider's count of input tokens, which can show a loss that left no other sign."""

import string
from collections.abc import Iterator

from mincontext_core.base.records import Json
from mincontext_importers.rebuild.request import Rebuilt
from mincontext_importers.spans.values import as_text

# What a server adds by itself: a chat template, and Anthropic's preamble about tools.
_OVERHEAD, _TOOL_OVERHEAD = 300, 700
_HELD_ELSEWHERE = {"previous_response_id", "conversation", "prompt", "web_search_options"}
_HELD_ELSEWHERE |= {"mcp_servers", "container"}
_TEXT_ONLY = {
    *(None, "text", "input_text", "output_text", "message", "tool_use", "tool_result"),
    *("function", "function_call", "function_call_output"),
}


def shortfall(call: Rebuilt) -> list[str]:
    """A warning, if the provider counted more tokens than this request could have."""
    request = call.request
    counted = call.reply.usage.prompt_tokens if call.reply and call.reply.usage else 0
    allowed = _OVERHEAD + _TOOL_OVERHEAD * ("tools" in request)
    if counted <= allowed or request.keys() & _HELD_ELSEWHERE:
        return []
    # Media, reasoning and hosted tools cost tokens that their text does not show.
    items = [request.get(key) for key in ("messages", "input", "tools")]
    if not _TEXT_ONLY.issuperset(_kinds(items)) or counted <= allowed + _most_tokens(request):
        return []
    return [
        f"The provider counted {counted:,} input tokens, far more than the recorded request has. "
        "Part of the prompt is probably missing: tools, history or a prompt that the provider "
        "holds, or text that the tracer masked or left out."
    ]


def _kinds(value: object) -> Iterator[str | None]:
    if isinstance(value, list):
        for item in value:
            yield from _kinds(item)
    elif isinstance(value, dict):
        yield str(value["type"]) if value.get("type") else None
        yield from _kinds([value.get("content"), value.get("output")])


def _most_tokens(request: Json) -> int:
    """A token for each byte, but only one for two small letters or spaces: twice that of prose."""
    data = as_text(request).encode(errors="replace")
    dense = len(data.translate(None, f"{string.ascii_lowercase} ".encode()))
    return (len(data) + dense) // 2
