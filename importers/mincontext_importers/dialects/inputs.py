"""A call's input as one value: a request, a function's arguments, messages or plain text."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mincontext_core.apis.detection import evident_api, is_message
from mincontext_core.base.jsontext import strings_in
from mincontext_core.base.records import Json
from mincontext_importers.dialects.attributes import openinference_messages
from mincontext_importers.dialects.gemini import with_roles
from mincontext_importers.dialects.messages import is_conversation, unwrapped
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    first,
    flattened,
    snake_case,
    structure,
)

_CONVERSATION_KEYS = ("messages", "input", "contents", "prompt", "prompts")
_SYSTEM_KEYS = (
    "system",
    "instructions",
    "system_instruction",
    "systemInstruction",
    "system_prompt",
)
_QUESTION_KEYS = ("prompt", "input", "user_prompt", "user_message", "question", "query", "message")
_SPEAKER = re.compile(r"(?:\A|\n)(system|user|assistant): ")


@dataclass
class RecordedPrompt:
    """What one field of a span says was sent."""

    messages: list[Any]
    """In any dialect."""
    form: Literal["value", "text", "indexed", "events"] = "value"
    system: Any = None
    tools: list[Any] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    """The object that held the messages, if there was one."""
    warnings: list[str] = field(default_factory=list)
    may_be_verbatim: bool = True
    """Whether messages that look like an API's own were sent as they are."""
    may_open_with_instructions: bool = True
    """Whether a first system message stands for the instructions of a Responses call."""
    may_lack_instructions: bool = False
    may_lack_tools: bool = False
    is_last_of_loop: bool = False
    """Whether the span covers a tool loop, and these are the messages of its last request."""
    is_arguments: bool = False
    """Set where `fields` looks like a request, but the framework made another one of it."""

    @property
    def is_request(self) -> bool:
        """Whether `fields` is the provider's own request, or the arguments that made it."""
        conversation = first(self.fields, "messages", "input")
        has_model = isinstance(self.fields.get("model"), str) or "anthropic_version" in self.fields
        # A log's row may have a model and an `input` whatever API it went to.
        if "messages" not in self.fields and _is_of_another_api(conversation):
            return False
        return (has_model and not self.is_arguments) and (
            (isinstance(self.fields.get("input"), str) and self.form == "text")
            or (conversation == self.messages and all(map(is_message, self.messages)))
        )


def _is_of_another_api(items: Any) -> bool:
    messages = [item for item in as_list(items) if as_dict(item).get("role") != "developer"]
    return evident_api({"messages": messages}) in ("anthropic-messages", "openai-chat")


def read_prompt(recorded: Any) -> RecordedPrompt | None:
    """None if no conversation can be made out."""
    value = structure(recorded)
    if isinstance(value, str):
        return _from_text(value) if value else None
    if isinstance(value, list):
        return _from_list(value)
    return _from_object(value) if isinstance(value, dict) else None


def _from_text(text: str) -> RecordedPrompt:
    before, *parts = _SPEAKER.split(text)
    if before or len(parts) < 4:
        return RecordedPrompt([{"role": "user", "content": text}], "text")
    pairs = zip(parts[::2], parts[1::2], strict=True)
    warning = "The prompt was recorded as one text, and was split at lines that start with a role."
    return RecordedPrompt(
        [{"role": role, "content": said} for role, said in pairs], warnings=[warning]
    )


def _from_list(items: list[Any]) -> RecordedPrompt | None:
    # OpenTelemetry's attributes can hold a list of texts, but no list of objects.
    if all(isinstance(item, str) and as_dict(item) for item in items):
        items = [*map(as_dict, items)]
    items = [*map(_as_item, items)]
    # LangChain records a batch of one conversation.
    if len(items) == 1 and is_conversation(items[0]):
        items = items[0]
    # Langfuse gathers OpenInference's numbered attributes into one value.
    if items and all(isinstance(item, dict) and item.keys() == {"message"} for item in items):
        items = list(openinference_messages(dict(flattened(items, "all")), "all").values())
    if not is_conversation(items):
        return None
    tools = [item["content"] for item in items if _is_tool_schema(item)]
    return RecordedPrompt([item for item in items if not _is_tool_schema(item)], tools=tools)


def _as_item(item: Any) -> Any:
    """The Agents SDK for JavaScript has its own spelling of the Responses API's items."""
    if not (isinstance(item, dict) and "callId" in item):
        return item
    if item.get("type") == "function_call":
        named = {key: item[key] for key in ("type", "name", "arguments")}
        return {**named, "call_id": item["callId"]}
    if item.get("type") != "function_call_result":
        return item
    output = item["output"]
    text = output["text"] if isinstance(output, dict) and "text" in output else output
    return {"type": "function_call_output", "call_id": item["callId"], "output": text}


def _is_tool_schema(item: Any) -> bool:
    """Langfuse's LangChain handler appends each tool definition as a message."""
    return (
        isinstance(item, dict)
        and item.keys() == {"role", "content"}
        and item["role"] == "tool"
        and isinstance(item["content"], dict)
        and bool(item["content"].keys() & {"function", "name", "type"})
    )


def _from_object(fields: Json) -> RecordedPrompt | None:
    # Decorators record a function's arguments, by name or as `args` and `kwargs`.
    if isinstance(fields.get("kwargs"), dict) and "lc" not in fields:
        fields = {**{k: v for k, v in fields.items() if k != "kwargs"}, **fields["kwargs"]}
    # Bedrock's InvokeModel takes the model's own request as JSON text.
    if "modelId" in fields and "messages" in as_dict(fields.get("body")):
        fields = {"model": fields["modelId"], **as_dict(fields["body"])}
    prompt = _conversation_in(fields)
    if prompt is None:
        return None
    # Gemini's SDK keeps all but the conversation under `config`, and Converse has two such objects.
    holders = ("config", "generationConfig", "generation_config") if "contents" in fields else ()
    config = as_dict(first(fields, *holders, "inferenceConfig"))
    fields = {**prompt.fields, **fields, **{snake_case(k): v for k, v in config.items()}}
    if prompt.is_request:
        return prompt
    return replace(
        prompt,
        system=first(fields, *_SYSTEM_KEYS) or prompt.system,
        tools=as_list(fields.get("tools") or as_dict(fields.get("toolConfig")).get("tools"))
        or prompt.tools,
        fields=fields,
    )


def _conversation_in(fields: Json) -> RecordedPrompt | None:
    if "prompt_args" in fields:  # LlamaIndex's template, not yet filled in
        return None
    if "role" in fields or "lc" in fields:
        return _from_list([fields])
    for key in _CONVERSATION_KEYS:
        value = with_roles(fields.get(key)) if key == "contents" else fields.get(key)
        if key == "prompts" and isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, str) and key != "messages" and value:
            return _with_history(fields) or RecordedPrompt(
                [{"role": "user", "content": value}], "text"
            )
        if value and (prompt := read_prompt(value)) and prompt.form != "text":
            return prompt
    if text := first(fields, "user_prompt", "user_message"):
        return _with_history(fields) or RecordedPrompt([{"role": "user", "content": text}], "text")
    return _with_history(fields)


def _with_history(fields: Json) -> RecordedPrompt | None:
    """The one list of messages among a function's arguments, and the question beside it."""
    values = [*fields.values(), *as_list(fields.get("args"))]
    conversations = [value for value in values if is_conversation(value)]
    prompt = _from_list(conversations[0]) if len(conversations) == 1 else None
    question = first(fields, *_QUESTION_KEYS)
    if not (prompt and prompt.messages and isinstance(question, str)):
        return prompt
    last = unwrapped(prompt.messages[-1]) or {}
    if last.get("role") not in ("user", "tool"):
        prompt.messages.append({"role": "user", "content": question})
        prompt.warnings.append(
            "The call's history and its question were recorded apart, and were joined."
        )
    return prompt


def unused_texts(prompt: RecordedPrompt) -> list[str]:
    """Arguments that a traced function may have built into its prompt, such as a context."""
    used = {*_CONVERSATION_KEYS, *_SYSTEM_KEYS, "tools", "args"}
    return [
        name
        for name, value in prompt.fields.items()
        if name not in used
        and isinstance(value, str | list)
        and " " in str(value)
        and not (is_conversation(value) or _is_mostly_in(value, prompt.messages))
    ]


def _is_mostly_in(value: str | list[Any], messages: list[Any]) -> bool:
    """Then the messages were built from it, or it is a log of them, as an agent's steps are."""
    said, texts = "\n".join(strings_in(messages)), [text.strip() for text in strings_in(value)]
    return sum(len(text) for text in texts if text in said) > sum(map(len, texts)) / 2
