"""What each producer is known not to record, so that the user can supply it."""

from mincontext_core.base.records import Api, Json
from mincontext_core.trace.reply import Reply
from mincontext_importers.dialects import langfuse_wrapper
from mincontext_importers.dialects.attributes import echoed_fields, invocation_parameters
from mincontext_importers.dialects.conventions import is_langchain, is_openllmetry, is_pydantic_ai
from mincontext_importers.dialects.inputs import Prompt
from mincontext_importers.dialects.output_formats import is_format_incomplete
from mincontext_importers.dialects.parameters import REASONING_MODEL, has_invented_defaults
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict

_ANTHROPIC_SDK = "anthropic.message.stop_reason"
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")
_PENALTIES = ("frequency_penalty", "presence_penalty")
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_NOT_IN: dict[Api, set[str]] = {
    "openai-chat": {"top_k", "previous_response_id"},
    "openai-responses": {"top_k", "seed", "stop", *_PENALTIES},
    "anthropic-messages": {"seed", "previous_response_id", "parallel_tool_calls", *_PENALTIES},
}
_OWN_NAMES = {
    ("anthropic-messages", "stop"): "stop_sequences",
    ("anthropic-messages", "response_format"): "output_config",
    ("openai-responses", "response_format"): "text",
    ("openai-responses", "reasoning_effort"): "reasoning",
    ("openai-responses", "max_tokens"): "max_output_tokens",
}


def unrecorded(
    request: Json, api: Api, prompt: Prompt, spans: list[Span], reply: Reply | None, has_calls: bool
) -> list[str]:
    """As in `Trace.unrecorded`. `has_calls` says whether the history has tool calls."""
    span = spans[0]
    lost = [] if request.get("model") else ["model"]
    never_has_tools = (
        "tools" in span.unrecorded
        or prompt.form == "events"
        or _ANTHROPIC_SDK in span.attributes
        or _is_agents_sdk_on_chat(span)
    )
    used_tools = (reply and reply.tool_calls) or (has_calls and not prompt.is_request)
    if not request.keys() & {"tools", "functions"} and (used_tools or never_has_tools):
        lost.append("tools")
    is_langfuse = has_invented_defaults(span) and api == "openai-responses"
    if is_langfuse and not echoed_fields(span) and "tools" not in request:
        absent = ["tools"] if "instructions" in request else ["system", "tools"]
        absent = [name for name in absent if not langfuse_wrapper.records(span, name)]
        lost = list(dict.fromkeys([*lost, *absent]))
    if echoed_fields(span).get("instructions") and "instructions" not in request:
        lost.append("system")
    of_form = [name.removeprefix("param:") for name in span.unrecorded if name != "tools"]
    names = [] if prompt.is_request else [*_never_recorded(span, api), *of_form]
    if any(_ANTHROPIC_SDK in each.attributes for each in spans):
        names = [name for name in names if name != "thinking"]
    # Many tracers drop an output schema without a sign, but the reply shows that there may be one.
    is_json_reply = reply and reply.text.startswith("{") and as_dict(reply.text)
    if is_json_reply and not prompt.is_request and "_type" not in invocation_parameters(span):
        names.append("response_format")
    names = [
        _OWN_NAMES.get((api, name), name) for name in names if _could_be_set(name, request, api)
    ]
    names = [name for name in names if name not in request]
    if is_format_incomplete(span, prompt.fields):
        names.append(_OWN_NAMES.get((api, "response_format"), "response_format"))
    return lost + [f"param:{name}" for name in dict.fromkeys(names)]


def _is_agents_sdk_on_chat(span: Span) -> bool:
    invocation = invocation_parameters(span)
    is_generation = span.name.lower() == "generation"
    return is_generation and "base_url" in (as_dict(invocation.get("model_config")) or invocation)


def _could_be_set(name: str, request: Json, api: Api) -> bool:
    if name == "previous_response_id" and api == "openai-responses":
        # A request that brings its own history is unlikely to point to another.
        return not any(item.get("role") == "assistant" for item in request["input"])
    if name == "thinking":
        return api == "anthropic-messages"
    if name == "max_tokens":
        return not request.keys() & _TOKEN_LIMITS
    if name == "reasoning_effort":
        return bool(REASONING_MODEL.match(str(request.get("model"))))
    return name not in _NOT_IN[api] and (name not in _ABOUT_TOOLS or "tools" in request)


def _never_recorded(span: Span, api: Api) -> list[str]:
    attributes, invocation = span.attributes, invocation_parameters(span)
    if "_type" in invocation:  # LangChain
        return ["stop"] if invocation["_type"] == "anthropic-chat" else []
    if "context_window" in invocation:  # LlamaIndex
        return ["temperature", "seed", "top_p"]
    if "llm.invocation_parameters" in attributes:
        return []
    if "ai.operationId" in attributes:
        return ["parallel_tool_calls", "reasoning_effort", "thinking", "previous_response_id"]
    if is_openllmetry(span):
        in_responses = ["temperature", "response_format", "previous_response_id"]
        in_responses *= api == "openai-responses"
        return ["seed", "stop", "max_tokens", "top_k", "thinking", *_ABOUT_TOOLS, *in_responses]
    if is_pydantic_ai(span):
        return ["stop", *_ABOUT_TOOLS, "reasoning_effort"]
    if "gen_ai.request.model" in attributes:
        is_openai_v2 = "gen_ai.system" in attributes and api == "openai-chat"
        limit = ["max_tokens"] * is_openai_v2
        return [*_ABOUT_TOOLS, "reasoning_effort", "previous_response_id", *limit]
    if has_invented_defaults(span):  # Langfuse's OpenAI wrapper
        return _not_in_langfuse_wrapper(span, api)
    if is_langchain(span):  # on Langfuse
        return ["seed", "top_k", *_ABOUT_TOOLS, "response_format", "reasoning_effort", "thinking"]
    return (
        ["response_format"] if "openai_span_id" in span.metadata else ["temperature", "max_tokens"]
    )


def _not_in_langfuse_wrapper(span: Span, api: Api) -> list[str]:
    effort = [] if langfuse_wrapper.records(span, "reasoning_effort") else ["reasoning_effort"]
    if api != "openai-responses":
        return ["stop", *_ABOUT_TOOLS, *effort]
    # A streamed reply's copy of the settings is kept, but without `text`.
    if echoed_fields(span):
        return ["response_format", *effort]
    limit = [] if langfuse_wrapper.records(span, "max_tokens") else ["max_tokens"]
    return ["previous_response_id", "response_format", *limit, *effort]
