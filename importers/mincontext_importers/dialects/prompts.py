"""Which of a span's fields holds its prompt. A span often has several, of different worth."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_importers.dialects import attributes as spread
from mincontext_importers.dialects import loss
from mincontext_importers.dialects.conventions import PROMPT_KEYS
from mincontext_importers.dialects.inputs import RecordedPrompt, read_prompt
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.dialects.messages import unwrapped
from mincontext_importers.dialects.placeholders import cut_mark
from mincontext_importers.dialects.serialized import form_of_input, is_list_of_texts
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, first, is_blank, numbered, structure, under


def prompt_of(span: Span) -> RecordedPrompt:
    """The most faithful record of what was sent. Refuses a damaged one."""
    plain_text = None
    for prompt in _candidates(span):
        if prompt.is_request or prompt.form != "text" or "contents" in prompt.fields:
            return with_system(prompt, span)
        plain_text = plain_text or prompt
    if plain_text is None:
        for recorded in (span.input, *map(span.attributes.get, PROMPT_KEYS)):
            _explain(structure(recorded))
        raise loss.no_prompt(span)
    return with_system(plain_text, span)


def copies_of_prompt(span: Span) -> list[RecordedPrompt]:
    """The span's records of its messages, if it has several. Damaged ones end the list."""
    copies = []
    with suppress(InputError), loss.refusing_odd_shapes("A copy"):
        for prompt in _candidates(span):
            copies += [] if prompt.form == "text" else [prompt]
    apart = first(spread.invocation_parameters(span), "system", "instructions")
    return copies[1:] + ([RecordedPrompt([{"role": "system", "content": apart}])] if apart else [])


def _candidates(span: Span) -> Iterator[RecordedPrompt]:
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
    from_value = None if loss.is_unusable(value) else read_prompt(value)
    if from_value and from_value.is_request and is_blank(span.input):
        yield from_value
    for name, recorded in whole.items():
        yield from _whole(name, recorded)
    if events := spread.message_events(span):
        if not any(event.get("content") or event.get("parts") for event in events):
            raise LossError("content")
        yield RecordedPrompt(events, "events")
    if messages := spread.openllmetry_messages(attributes, "gen_ai.prompt"):
        yield RecordedPrompt(
            [*messages.values()], "indexed", warnings=loss.check_indexed(span, messages)
        )
    if from_value:
        yield from_value
    messages = spread.openinference_messages(attributes, "llm.input_messages")
    if messages:
        yield RecordedPrompt(
            [*messages.values()], "indexed", warnings=loss.check_indexed(span, messages)
        )
    loss.check_whole("input.value", value)
    loss.check_whole("llm.input_messages", attributes.get("llm.input_messages"))
    texts = [each.get("prompt.text") for each in numbered(attributes, "llm.prompts").values()]
    prompts = texts or structure(attributes.get("llm.prompts"))
    yield from _whole("llm.prompts", {"prompts": prompts})


def _whole(name: str, recorded: Any) -> Iterator[RecordedPrompt]:
    if is_blank(recorded):
        return
    loss.check_whole(name, recorded)
    # Beside tools, Langfuse files an input that does not parse under this key.
    if as_dict(recorded).keys() == {"prompt", "tools"}:
        loss.check_whole(name, as_dict(recorded)["prompt"])
    if prompt := read_prompt(recorded):
        yield prompt


def _explain(value: Any) -> None:
    """Refuses a value in which no conversation was found, if it shows why."""
    items = first(value, "messages", "input") if isinstance(value, dict) else value
    if isinstance(items, list) and items and (mark := cut_mark(str(items[-1])[-40:])):
        raise LossError("cut", f"Its list of messages is truncated: it ends in {mark}.")
    if is_list_of_texts(items) and not form_of_input(items[0]):
        raise LossError("roles")


def with_system(prompt: RecordedPrompt, span: Span) -> RecordedPrompt:
    """Adds the system prompt where it is recorded apart from the messages."""
    attributes = span.attributes
    if not prompt.messages:
        raise loss.no_prompt(span)
    shown = under(attributes, "llm.input_messages").items()
    if any(value == loss.REDACTED and not key.endswith(".url") for key, value in shown):
        prompt.warnings.append(
            "The tracer was set to hide parts of this call, but its input.value still holds them. "
            "Check the result before you share it."
        )
    if prompt.is_request or prompt.system:
        return prompt
    opening, second = (unwrapped(each) or {} for each in [*prompt.messages, None][:2])
    if _is_restated(opening, second):
        prompt.messages = prompt.messages[1:]
        return prompt
    has_system = opening.get("role") in ("system", "developer")
    instructions = attributes.get("gen_ai.system_instructions")
    # Langfuse has already put the instructions first, and so has the old pydantic-ai.
    if instructions and not (has_system and "parts" not in opening):
        loss.check_whole("gen_ai.system_instructions", instructions)
        if _text_of(structure(instructions)) != _text_of(opening.get("parts")) or not has_system:
            prompt.system = structure(instructions)
    elif not has_system:
        settings = as_dict(attributes.get("llm.invocation_parameters"))
        indexed = spread.openinference_messages(attributes, "llm.input_messages").get(0, {})
        apart = indexed.get("content") if indexed.get("role") == "system" else None
        prompt.system = settings.get("system") or apart
    prompt.system = prompt.system or _instructions(span, opening)
    # Langfuse keeps the GenAI instructions only if the messages have no system message.
    if has_system and "parts" in opening and not (prompt.system or is_blank(span.input)):
        prompt.may_lack_instructions, prompt.may_open_with_instructions = True, False
    return prompt


def _is_restated(opening: Json, second: Json) -> bool:
    """Langfuse puts the instructions first, even where the messages already begin with them."""
    if not (opening.get("role") == second.get("role") == "system" and "parts" in second):
        return False
    return "parts" not in opening and [opening.get("content")] == _text_of(second["parts"])


def _instructions(span: Span, opening: Json) -> str | None:
    """A Responses call can have a system message too. Some tracers repeat them as the first one."""
    echoed = spread.echoed_fields(span).get("instructions")
    echoed = echoed if isinstance(echoed, str) and not loss.is_cut_metadata(echoed) else None
    text = spread.invocation_parameters(span).get("instructions") or echoed
    is_repeated = opening.get("role") == "system" and text == opening.get("content")
    return text if isinstance(text, str) and not is_repeated else None


def _text_of(parts: Any) -> Any:
    """The conventions want a list of parts, but some tracers write the instructions as text."""
    return (
        [as_dict(part).get("content", part) for part in parts]
        if isinstance(parts, list)
        else [parts]
    )
