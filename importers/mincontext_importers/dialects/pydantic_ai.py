"""pydantic-ai records its own messages, which it rewrites for each API before it sends them."""

from itertools import takewhile
from typing import Any

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects import damage
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, as_text

_RETRY = "\n\nFix the errors and try again."


def as_sent(
    messages: list[Any], system: Any, span: Span, api: Api, lost: list[str]
) -> tuple[list[Any], str | None]:
    """The conversation, and the instructions where the API has a field for them."""
    leading = [*takewhile(_is_system, messages)]
    rest = [_with_results(message, span, api) for message in messages[len(leading) :]]
    if not any("parts" in message for message in messages):  # Releases with message events
        return [*leading, *_system([system] if system else []), *rest], None
    # Langfuse has already made messages of the instructions, which are those without parts.
    instructions = _texts(system) + [m["content"] for m in leading if "parts" not in m]
    prompts = [text for message in leading for text in _texts(message.get("parts"))]
    if api == "openai-responses":
        text = "\n\n".join(instructions)
        text = text.strip() if _is_recent(span) else text
        # JSON mode demands the word JSON in the input, so the instructions move there.
        if text and _settings(span).get("output_mode") == "prompted":
            prompts, text = [*prompts, text], ""
        return [*_system(prompts), *rest], text
    texts = prompts + instructions
    if prompts and instructions and _is_early(span):
        texts = instructions + prompts
        lost.append("the instructions come before the system prompts, as in pydantic-ai 1.30")
    if api == "anthropic-messages" and texts:
        joined = ["\n\n".join(prompts)] if prompts else []
        texts = joined + instructions if _is_recent(span) else ["\n\n".join(texts)]
    return [*_system(texts), *rest], None


def _settings(span: Span) -> Json:
    return as_dict(span.attributes["model_request_parameters"])


def _is_early(span: Span) -> bool:
    """Like release 1.30, and unlike 1.62."""
    return "gen_ai.provider.name" not in span.attributes


def _is_recent(span: Span) -> bool:
    """Like release 2.82, and unlike 1.62."""
    return "instruction_parts" in _settings(span)


def _is_system(message: Any) -> bool:
    return (unwrapped(message) or {}).get("role") == "system"


def _system(contents: list[Any]) -> list[Json]:
    return [{"role": "system", "content": content} for content in contents]


def _texts(parts: Any) -> list[Any]:
    if isinstance(parts, str):
        return [parts]
    if any("content" not in part for part in parts or ()):
        raise damage.hollow()
    return [part["content"] for part in parts or ()]


def _with_results(message: Any, span: Span, api: Api) -> Any:
    if not as_dict(message).get("parts"):
        return message
    parts = [
        _result(part, span, api) if part.get("type") == "tool_call_response" else part
        for part in message["parts"]
    ]
    return {**message, "parts": parts}


def _result(part: Json, span: Span, api: Api) -> Json:
    """A tool's return value is data, even if it looks like content blocks. None is left out."""
    value, is_anthropic = part.get("result"), api == "anthropic-messages"
    if value is None:
        return {**part, "result": "" if _is_recent(span) and not is_anthropic else "null"}
    if not isinstance(value, list):
        is_retry = isinstance(value, str) and value.endswith(_RETRY)
        return {**part, "is_error": is_retry}
    if value and all(as_dict(item).keys() >= {"type", "loc", "msg"} for item in value):
        # Validation errors. Those of a function are marked later, from its own span.
        outputs = [tool.get("name") for tool in as_list(_settings(span).get("output_tools"))]
        is_output = part.get("name") in outputs
        value = {"error": value} if is_output and not is_anthropic else value
        return {**part, "result": as_text(value), "is_error": is_output}
    if _is_recent(span) and (is_anthropic or not value):
        return {**part, "result": [{"type": "text", "text": as_text(item)} for item in value] or ""}
    return {**part, "result": as_text(value)}
