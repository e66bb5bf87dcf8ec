"""What a rebuilt request may lack, so that the user can supply it."""

from collections.abc import Iterator

from mincontext_core.apis import APIS
from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.wire import without
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.reply import Reply
from mincontext_importers.dialects import loss
from mincontext_importers.dialects.apis import KEYED
from mincontext_importers.dialects.attributes import echoed_fields, invocation_parameters, tool_name
from mincontext_importers.dialects.inputs import RecordedPrompt, unused_texts
from mincontext_importers.dialects.parameters import REASONING_MODEL, is_setting
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list
from mincontext_importers.tracers.profile import ABOUT_TOOLS, ANYTHING, Profile

NO_PROFILE = (
    "This tracer has no profile, or the trace does not show which it is. Tools, parameters and "
    "text that the framework adds may be missing. Compare the request with the one that was sent."
)
_PENALTIES = ("frequency_penalty", "presence_penalty")
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_NOT_IN: dict[Api, set[str]] = {
    "openai-chat": {"top_k", "previous_response_id"},
    "openai-responses": {"top_k", "seed", "stop", *_PENALTIES},
    "anthropic-messages": {"seed", "previous_response_id", "parallel_tool_calls", *_PENALTIES},
    "gemini": {"previous_response_id", "parallel_tool_calls"},
    "bedrock-converse": {"seed", "previous_response_id", "parallel_tool_calls", *_PENALTIES},
}
_OWN_NAMES = {
    ("gemini", "thinking"): "thinkingConfig",
    ("anthropic-messages", "stop"): "stop_sequences",
    ("anthropic-messages", "response_format"): "output_config",
    ("openai-responses", "response_format"): "text",
    ("openai-responses", "reasoning_effort"): "reasoning",
    ("openai-responses", "max_tokens"): "max_output_tokens",
}


def find_unrecorded(
    request: Json,
    api: Api,
    prompt: RecordedPrompt,
    profiles: list[Profile],
    reply: Reply | None,
    turns: list[Json],
) -> list[str]:
    """As in `Trace.unrecorded`."""
    span, is_known = profiles[0].span, profiles[0].is_known(prompt)
    never = [*profiles[0].unrecorded(request, api), *span.unrecorded]
    if not is_known:
        has_system = any(turn["role"] in SYSTEM_ROLES for turn in turns)
        never += ANYTHING
        if not (has_system or prompt.is_request):
            never.append("system")
    lost = [] if request.get("model") else ["model"]
    defined, request = defined_tools(request, api), _with_plain_settings(request, api)
    # Only a framework gives instructions to Chat Completions apart from the messages.
    may_be_dropped = prompt.may_lack_instructions and (api != "openai-chat" or not is_known)
    had_instructions = "system" in never or echoed_fields(span).get("instructions")
    if may_be_dropped or (had_instructions and not request.get(APIS[api].system_key or "")):
        lost.append("system")
    if _lacks_tools(defined, prompt, turns, reply, "tools" in never or prompt.form == "events"):
        lost.append("tools")
    known = {"tools", "system", *(name for each in profiles for name in each.adds)}
    names = (
        [] if prompt.is_request and is_known else [name.removeprefix("param:") for name in never]
    )
    names = [name for name in names if name not in known]
    # Many tracers drop an output schema without a sign, but the reply shows that there may be one.
    is_json_reply = reply and reply.text.startswith("{") and as_dict(reply.text)
    if is_json_reply and not prompt.is_request and "_type" not in invocation_parameters(span):
        names.append("response_format")
    names = [
        _OWN_NAMES.get((api, name), name) for name in names if _could_be_set(name, request, api)
    ]
    names = [name for name in names if name not in request]
    if profiles[0].lacks_format(prompt.fields):
        names.append(_OWN_NAMES.get((api, "response_format"), "response_format"))
    return lost + [f"param:{name}" for name in dict.fromkeys(names)]


def _with_plain_settings(request: Json, api: Api) -> Json:
    """With its settings and tools at the top, as the other APIs have them."""
    if api not in KEYED:
        return request
    settings = APIS[api].converter.read_settings(request)
    settings = {name: value for name, value in settings.items() if value not in (None, [])}
    return {**APIS[api].wire.settings(request), **settings, **without(request, "tools")}


def defined_tools(request: Json, api: Api) -> set[str]:
    request = _with_plain_settings(request, api)
    tools = [*request.get("tools", ()), *request.get("functions", ())]
    tools += [inner for tool in tools for inner in as_list(as_dict(tool).get("tools"))]
    return {tool_name(tool) or str(as_dict(tool).get("type")) for tool in tools}


def _lacks_tools(
    defined: set[str],
    prompt: RecordedPrompt,
    turns: list[Json],
    reply: Reply | None,
    may_lose: bool,
) -> bool:
    """A call to a tool that is not defined is a sign of it, whatever the tracer."""
    calls = (call for turn in turns for call in turn.get("tool_calls") or ())
    called = {call["function"]["name"] for call in calls if "function" in call}
    # After a handoff, the history of a complete request has calls to another agent's tools.
    called = {name for name in called if not name.startswith("transfer_to_")}
    called = set() if prompt.is_request and not (may_lose or defined) else called
    called |= {call.name for call in reply.tool_calls} if reply else set()
    return prompt.may_lack_tools or (may_lose and not defined) or bool(called - defined)


def _could_be_set(name: str, request: Json, api: Api) -> bool:
    if name == "previous_response_id" and api == "openai-responses":
        # A request that brings its own history is unlikely to point to another.
        return not any(item.get("role") == "assistant" for item in request["input"])
    if name == "thinking":
        return api in ("anthropic-messages", "gemini") or (
            api in KEYED and "claude" in str(request.get("model"))
        )
    if name == "max_tokens":
        return not request.keys() & _TOKEN_LIMITS
    if name == "reasoning_effort":
        return bool(REASONING_MODEL.match(str(request.get("model"))))
    return name not in _NOT_IN[api] and (name not in ABOUT_TOOLS or "tools" in request)


def doubts(prompt: RecordedPrompt, span: Span, reply: Reply | None) -> Iterator[str]:
    """Warnings that hold whatever the tracer."""
    ran_tools = any(child.kind == "tool" for child in span.children())
    if ran_tools and reply and reply.text and not (reply.tool_calls or prompt.is_last_of_loop):
        yield advice(
            "This span covers a whole tool loop. The request is the loop's first, and the recorded "
            "reply its last. Replay the loop with {turns:N}."
        )
    if span.dropped_attributes:
        yield "The tracer dropped some attributes, so parameters may be missing."
    if loss.is_unusable(span.attributes.get("llm.invocation_parameters")):
        yield "Its llm.invocation_parameters is truncated or hidden, so settings may be missing."
    if names := [name[:40] for name in unused_texts(prompt) if not is_setting(name)]:
        yield (
            f"These fields beside the messages were left out: {', '.join(names)}. That matters "
            "only if your application builds them into its prompt. Then trace the model's client."
        )
    if (
        "prompts" in prompt.fields
        or span.attributes.get("gen_ai.operation.name") == "text_completion"
    ):
        yield "This may have been a plain text completion. It is rebuilt as one user message."
