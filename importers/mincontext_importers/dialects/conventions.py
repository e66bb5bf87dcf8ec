"""What a span is, by its OpenTelemetry attributes, on whichever platform they turn up."""

import re

from mincontext_core.base.records import Json
from mincontext_importers.spans.span import Kind, Log, Span
from mincontext_importers.spans.values import (
    as_dict,
    as_name,
    as_text,
    decoded,
    first,
    is_blank,
    under,
)

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("retriever", "retrieval", "reranker"), "retriever"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent_step", "embeddings", "embedding", "chain"), "other"),
    **dict.fromkeys(("agent", "prompt", "guardrail", "evaluator", "invoke_workflow"), "other"),
    "search_memory": "memory",
}
_KIND_KEYS = (
    "langsmith.span.kind",
    "gen_ai.operation.name",
    "langfuse.observation.type",
    "openinference.span.kind",
)
_GENAI_MARKS = {"gen_ai.request.model", "gen_ai.response.id", "gen_ai.response.model"}
_NO_CHAT = re.compile(
    "embed|rank|image|speech|audio|transcri|moderat|agent|tool|workflow|task|step|handoff|retriev",
    re.IGNORECASE,
)
"""Any other operation with a model and messages is a model call, whatever its name."""
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
PROMPT_KEYS = (
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "input.value",
    "gen_ai.prompt",
    "events",
)
_REPLY_KEYS = ("gen_ai.output.messages", "ai.response.text", "output.value", "gen_ai.output")
_INDEXED_PROMPT = ("gen_ai.prompt.", "llm.input_messages", "llm.prompts")
_INDEXED_REPLY = ("gen_ai.completion.", "llm.output_messages")


def read_conventions(span: Span) -> Span:
    """Fills in the fields of `span` that its attributes and events stand for."""
    for event in span.events:
        if event.name == _DETAILS_EVENT:
            span.attributes = _fuller(span.attributes, event.fields)
        elif event.name == "exception" and span.error:
            span.error = as_name(event.fields.get("exception.message")) or span.error
    attributes = span.attributes = _without_derived(span.attributes)
    span.kind = _kind(attributes) or span.kind
    if isinstance(span, Log) and any(map(is_message_event, (e.name for e in span.events))):
        span.kind = "model"
    if own := under(attributes, "langfuse.observation"):
        span.input = own.get("input") if span.input is None else span.input
        span.output = own.get("output") if span.output is None else span.output
        span.model = span.model or as_name(own.get("model.name"))
        span.parameters = span.parameters or as_dict(own.get("model.parameters"))
        span.usage = span.usage or as_dict(own.get("usage_details"))
        if own.get("level") == "ERROR":
            span.error = as_name(own.get("status_message")) or span.error
    for prefix in ("metadata", "langfuse.observation.metadata", "langsmith.metadata"):
        spread = {key: decoded(value) for key, value in under(attributes, prefix).items()}
        span.metadata = {**as_dict(attributes.get(prefix)), **spread, **span.metadata}
    return span


def _fuller(attributes: Json, logged: Json) -> Json:
    """A value that is in both may be cut short or summed up in one of them."""

    def size(value: object) -> int:
        return len(as_text(decoded(value)))

    longer = {k: v for k, v in logged.items() if k in attributes and size(v) > size(attributes[k])}
    return logged | attributes | longer


def _without_derived(attributes: Json) -> Json:
    """Phoenix restates GenAI attributes in OpenInference's words, and guesses as it does so."""
    if "input.value" in attributes or not attributes.keys() & _GENAI_MARKS:
        return attributes
    derived = {"llm.invocation_parameters"}
    if set() < set(as_dict(attributes.get("output.value"))) <= {"id", "model"}:
        derived.add("output.value")
    return {key: value for key, value in attributes.items() if key not in derived}


def _kind(attributes: Json) -> Kind | None:
    if operation := as_name(attributes.get("ai.operationId")):
        is_call = operation.endswith((".doGenerate", ".doStream"))
        return "model" if is_call else "tool" if operation == "ai.toolCall" else "other"
    for key in _KIND_KEYS:
        if kind := KINDS.get(str(attributes.get(key)).lower()):
            return kind
    operation = str(first(attributes, "gen_ai.operation.name", "llm.request.type"))
    has_input = first(attributes, *PROMPT_KEYS[:2], "gen_ai.usage.input_tokens")
    if "gen_ai.request.model" in attributes and has_input and not _NO_CHAT.search(operation):
        return "model"
    if request_type := attributes.get("llm.request.type"):
        return "model" if request_type in ("chat", "completion", "acompletion") else "other"
    if any(key.startswith(_INDEXED_PROMPT + _INDEXED_REPLY) for key in attributes):
        return "model"
    if "gen_ai.request.model" in attributes and not first(attributes, *_KIND_KEYS[:-1]):
        return "model"
    if re.search("llm|model|complet|generat|chat", str(attributes.get("gen_ai.operation.name"))):
        return "model" if "gen_ai.request.model" in attributes else None
    return "tool" if attributes.get("traceloop.span.kind") == "tool" else None


def is_message_event(name: str) -> bool:
    return name.startswith("gen_ai.") and name.endswith((".message", ".prompt"))


def has_prompt(span: Span) -> bool:
    return (
        not is_blank(span.input)
        or any(not is_blank(span.attributes.get(key)) for key in PROMPT_KEYS)
        or any(is_message_event(event.name) for event in span.events)
        or any(key.startswith(_INDEXED_PROMPT) for key in span.attributes)
    )


def has_content(span: Span) -> bool:
    """Whether any text was recorded. A reply alone counts: such a call is damaged, not empty."""
    return (
        has_prompt(span)
        or not is_blank(span.output)
        or any(not is_blank(span.attributes.get(key)) for key in _REPLY_KEYS)
        or any(key.startswith(_INDEXED_REPLY) and "finish" not in key for key in span.attributes)
    )
