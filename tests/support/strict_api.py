"""Why a hosted API would answer a request with HTTP 400. Written apart from the product's rules."""

import json

from tests.support import strict_converse, strict_gemini
from tests.support.prompt_cache import marks_in

_OWN_RULES = {
    "gemini": strict_gemini.broken_rules,
    "bedrock-converse": strict_converse.broken_rules,
}


def violation(api, request):
    """The first broken rule, or None."""
    if api != "gemini" and marks_in(request) > 4:
        return "a maximum of 4 blocks with cache_control may be provided"
    if api in _OWN_RULES:
        return next(_OWN_RULES[api](request, _schema), None)
    conversation = {
        "openai-chat": _chat,
        "openai-responses": _responses,
        "anthropic-messages": _anthropic,
    }[api]
    return next(iter([*_common(api, request), *_tools(request), *conversation(request)]), None)


def misplaced(api, body, model_is_in_the_path):
    """A field that belongs in the URL or a header, or the reverse."""
    if model_is_in_the_path and "model" in body:
        return "model: extra inputs are not permitted"
    if api == "anthropic-messages" and model_is_in_the_path != ("anthropic_version" in body):
        return "anthropic_version is required on a cloud, and unknown elsewhere"
    if str(body.get("anthropic_version")).startswith("bedrock") and "cache_control" in body:
        return "cache_control: extra inputs are not permitted"
    if body.keys() & {"betas", "workspace_id"}:
        return "betas and workspace_id are headers"
    return None


def _common(api, request):
    if request.get("stream") or "stream_options" in request:
        yield "this fake does not stream"
    if api != "openai-chat" and request.keys() & {"n", "seed"}:
        yield "unknown parameter: n or seed"
    if "astra" in str(request.get("model")) and request.get("temperature", 1) != 1:
        yield "Unsupported value: 'temperature' does not support 0.7 with this model."
    wanted = request.get("response_format") or (request.get("text") or {}).get("format")
    spoken = json.dumps(request.get("messages") or request.get("input")).lower()
    if wanted == {"type": "json_object"} and "json" not in spoken:
        yield "messages must contain the word 'json'"


def _tools(request):
    tools = request.get("tools")
    if tools == []:
        yield "tools must not be empty"
    if not tools and request.keys() & {"tool_choice", "parallel_tool_calls"}:
        yield "tool_choice and parallel_tool_calls need tools"
    functions = [tool.get("function", tool) for tool in tools or ()]
    choice = request.get("tool_choice")
    forced = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
    if forced and forced not in [function.get("name") for function in functions]:
        yield "tool_choice names no tool"
    for function in functions:
        schema = function.get("parameters") or function.get("input_schema") or {}
        if "input_schema" in function and schema.get("type") != "object":
            yield "input_schema must be an object"
        yield from _schema(schema, schema, function.get("strict"))


def _schema(schema, root, strict):
    if not isinstance(schema, dict):
        return
    names, required = set(schema.get("properties", ())), set(schema.get("required", ()))
    if required - names or (strict and names - required):
        yield "required does not match properties"
    if "$ref" in schema and schema["$ref"].rpartition("/")[2] not in root.get("$defs", {}):
        yield "a $ref leads nowhere"
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for each in [*inner, schema.get("items")]:
        yield from _schema(each, root, strict)


def _chat(request):
    messages, model = request.get("messages") or [], str(request.get("model"))
    if "max_tokens" in request and model.startswith(
        ("o3", "gpt-5", "gpt-6", "reasoning-deployment")
    ):
        yield "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    if model.startswith("gpt-6") and request.get("tools"):
        yield "Function tools with reasoning_effort are not supported. Please use /v1/responses."
    asked = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    steps = [m["tool_calls"] for m in messages[asked:] if m.get("tool_calls")]
    if model.startswith("gemini-3") and not all("extra_content" in calls[0] for calls in steps):
        yield "a function call is missing a thought_signature"
    if all(message["role"] in ("system", "developer") for message in messages):
        yield "messages must hold a turn that is not a system message"
    unanswered = []
    for message in messages:
        if message.get("content") == [] or message.get("tool_calls") == []:
            yield "arrays must not be empty"
        if message.get("content") is None and not message.get("tool_calls"):
            yield "content must not be null"
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                yield "a tool message must be a response to a preceding message with tool_calls"
                return
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            break
        unanswered = [call["id"] for call in message.get("tool_calls") or ()]
    if unanswered:
        yield "a tool call has no tool message"


def _responses(request):
    items = request.get("input")
    if not items:
        yield "input must not be empty"
    if "conversation" in request or request.get("store") is not False:
        yield "this fake refuses to store anything"
    if "background_options" in request and not request.get("background"):
        yield "background_options needs background"
    if not isinstance(items, list):
        return
    calls = sorted(item["call_id"] for item in items if item.get("type") == "function_call")
    outputs = [item for item in items if item.get("type") == "function_call_output"]
    answered = sorted(item["call_id"] for item in outputs)
    if calls != answered and not request.get("previous_response_id"):
        yield "calls and outputs do not pair"
    if any(item.get("output") in (None, []) for item in outputs):
        yield "an output is missing"
    if any("role" in item and not item.get("content") for item in items):
        yield "a message has no content"
    if any(item.get("type") == "reasoning" for item in items):
        yield "a reasoning item is bound to items that may be gone"


def _anthropic(request):
    messages = request.get("messages") or []
    if "max_tokens" not in request or not messages:
        yield "max_tokens and messages are required"
    if messages and messages[-1]["role"] == "assistant":
        yield "this model does not support prefill"
    if "system" in request:
        yield from _blocks(request["system"])
    yield from strict_converse.misplaced_system_turns(messages)
    unanswered = []
    for message in messages:
        content = message.get("content")
        yield from _blocks(content)
        blocks = content if isinstance(content, list) else []
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block["type"] for block in blocks[: len(results)]]
        if sorted(results) != sorted(unanswered) or set(leading) - {"tool_result"}:
            yield "each tool_use needs its tool_result first in the next message"
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if unanswered:
        yield "a tool_use has no tool_result"


def _blocks(content):
    if not content or (isinstance(content, str) and not content.strip()):
        yield "content must not be empty"
    for block in content if isinstance(content, list) else ():
        if block["type"] == "text" and not block["text"].strip():
            yield "text blocks must not be empty"
        if "thinking" in block["type"]:
            yield "a thinking block is bound to a different conversation"
        if block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield "input must be an object"
        if block["type"] == "tool_result" and (block.get("content") or block.get("is_error")):
            yield from _blocks(block.get("content"))
