"""Which of a span's fields holds its prompt. A span often has several, of different worth."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mincontext_core.apis.detection import is_message
from mincontext_core.base.records import Json
from mincontext_importers.dialects import attributes as spread
from mincontext_importers.dialects import damage
from mincontext_importers.dialects.apis import used_responses
from mincontext_importers.dialects.conventions import is_openllmetry
from mincontext_importers.dialects.inputs import Prompt, read_prompt
from mincontext_importers.dialects.llamaindex import printed_messages, printed_texts
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.dialects.parameters import has_invented_defaults
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, is_blank, numbered, structure, under


def prompt_of(span: Span) -> Prompt:
    """The most faithful record of what was sent. Refuses a damaged one."""
    if str(span.attributes.get("anthropic.content.truncated")).lower() == "true":
        raise damage.anthropic_truncated()
    if _is_bare_text(span):
        return _completed(Prompt([{"role": "user", "content": span.input}], "text"), span)
    plain_text = None
    for prompt in _candidates(span):
        if prompt.is_request or prompt.form != "text":
            return _completed(prompt, span)
        plain_text = plain_text or prompt
    if plain_text is None:
        raise damage.no_prompt(span)
    return _completed(plain_text, span)


def _is_bare_text(span: Span) -> bool:
    """Langfuse's OpenAI wrapper records a Responses call's text as it is, even if that is JSON."""
    text = span.input
    if not isinstance(text, str) or is_blank(text) or not has_invented_defaults(span):
        return False
    if not used_responses(span) or damage.is_unusable(text):
        return False
    value = structure(text)
    if isinstance(value, dict):
        return not value.keys() & {"input", "messages", "tools"}
    if isinstance(value, list):
        return not any(unwrapped(item) or is_message(item) for item in value)
    # Some exports put any text in quotes.
    return bool(value == text)


def _candidates(span: Span) -> Iterator[Prompt]:
    attributes = span.attributes
    whole = {
        "input": span.input,
        "gen_ai.input.messages": attributes.get("gen_ai.input.messages"),
        "ai.prompt.messages": attributes.get("ai.prompt.messages"),
        "gen_ai.prompt": attributes.get("gen_ai.prompt")
        or spread.event_field(span, "gen_ai.prompt"),
    }
    # Phoenix derives `input.value` from other conventions, so only a real request goes first.
    value = attributes.get("input.value")
    from_value = None if damage.is_unusable(value) else read_prompt(value)
    if from_value and from_value.is_request and is_blank(span.input):
        yield from_value
    for name, recorded in whole.items():
        yield from _whole(name, recorded, span)
    if events := spread.message_events(span):
        if not any(event.get("content") or event.get("parts") for event in events):
            raise damage.hollow()
        yield Prompt(events, "events")
    if messages := spread.openllmetry_messages(attributes, "gen_ai.prompt"):
        yield Prompt([*messages.values()], "indexed", warnings=damage.check_indexed(span, messages))
    if from_value:
        yield from_value
    messages = spread.openinference_messages(attributes, "llm.input_messages")
    # LlamaIndex's span loses its newest messages when it overflows, and Phoenix hides that it did.
    printed = printed_texts(span.input or value)
    if len(printed) > len(messages) or (printed and span.dropped_attributes):
        if recovered := printed_messages(printed):
            yield Prompt(recovered)
            return
        if messages:
            raise damage.overflowed()
    if messages:
        yield Prompt([*messages.values()], "indexed", warnings=damage.check_indexed(span, messages))
    damage.check_whole("input.value", value)
    damage.check_whole("llm.input_messages", attributes.get("llm.input_messages"))
    texts = [each.get("prompt.text") for each in numbered(attributes, "llm.prompts").values()]
    yield from _whole(
        "llm.prompts", {"prompts": texts or structure(attributes.get("llm.prompts"))}, span
    )


def _whole(name: str, recorded: Any, span: Span) -> Iterator[Prompt]:
    if is_blank(recorded):
        return
    damage.check_whole(name, recorded)
    prompt = read_prompt(recorded)
    is_indexed = is_openllmetry(span) and "gen_ai.operation.name" not in span.attributes
    if prompt and is_indexed and prompt.form == "value" and not prompt.is_request:
        # Langfuse gathers OpenLLMetry's numbered attributes into one value, holes included.
        messages = [spread.with_blocks(as_dict(message)) for message in prompt.messages]
        prompt = replace(prompt, messages=messages, form="indexed")
    if prompt:
        yield prompt


def _completed(prompt: Prompt, span: Span) -> Prompt:
    """Adds the system prompt where it is recorded apart from the messages."""
    attributes = span.attributes
    if not prompt.messages:
        raise damage.no_prompt(span)
    shown = under(attributes, "llm.input_messages").items()
    if any(value == damage.REDACTED and not key.endswith(".url") for key, value in shown):
        prompt.warnings.append(
            "The tracer was set to hide parts of this call, but its input.value still holds them. "
            "Check the result before you share it."
        )
    if prompt.is_request or prompt.system:
        return prompt
    opening = unwrapped(prompt.messages[0]) or {}
    has_system = opening.get("role") in ("system", "developer")
    instructions = attributes.get("gen_ai.system_instructions")
    # Langfuse has already put the instructions first, and so has the old pydantic-ai.
    if instructions and not (has_system and "parts" not in opening):
        damage.check_whole("gen_ai.system_instructions", instructions)
        if structure(instructions) != opening.get("parts"):
            prompt.system = structure(instructions)
    elif not has_system:
        settings = as_dict(attributes.get("llm.invocation_parameters"))
        indexed = spread.openinference_messages(attributes, "llm.input_messages").get(0, {})
        apart = indexed.get("content") if indexed.get("role") == "system" else None
        prompt.system = settings.get("system") or apart
    prompt.system = prompt.system or _instructions(span, opening)
    return prompt


def _instructions(span: Span, opening: Json) -> str | None:
    """A Responses call can have a system message too. Some tracers repeat them as the first one."""
    echoed = spread.echoed_fields(span).get("instructions")
    echoed = echoed if isinstance(echoed, str) and not damage.is_cut_metadata(echoed) else None
    text = spread.invocation_parameters(span).get("instructions") or echoed
    is_repeated = opening.get("role") == "system" and text == opening.get("content")
    return text if isinstance(text, str) and not is_repeated else None
