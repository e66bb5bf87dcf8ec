"""From the spans of one model call to the request that the application sent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mincontext_core.apis.conversion import (
    DEFAULT_MAX_TOKENS,
    choice_fields,
    from_turns,
    function_tool,
)
from mincontext_core.apis.conversion import to_turns as request_turns
from mincontext_core.apis.detection import evident_api, is_message
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.reply import Reply
from mincontext_importers.dialects import damage, langfuse_wrapper, pydantic_ai, vercel
from mincontext_importers.dialects import parameters as recorded
from mincontext_importers.dialects.apis import api_of, has_other_api, provider_of
from mincontext_importers.dialects.attributes import (
    echoed_fields,
    invocation_parameters,
    recorded_tools,
)
from mincontext_importers.dialects.conventions import is_langchain, is_pydantic_ai
from mincontext_importers.dialects.files import with_own_files
from mincontext_importers.dialects.inputs import Prompt, unused_texts
from mincontext_importers.dialects.messages import to_turns
from mincontext_importers.dialects.prompts import prompt_of
from mincontext_importers.dialects.replies import reply_of
from mincontext_importers.rebuild import unrecorded as gaps
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    as_name,
    as_on_the_wire,
    decoded,
    first,
    without_nulls,
)


@dataclass
class Rebuilt:
    api: Api
    request: Json
    reply: Reply | None
    prompt: Prompt
    is_verbatim: bool
    """Whether the messages were recorded in the API's own form."""
    unrecorded: list[str]
    warnings: list[str]

    def turns(self) -> list[Json]:
        return request_turns(self.request, self.api, [])


def rebuild(spans: list[Span]) -> Rebuilt:
    """`spans` all record the same call. The first gives the prompt, and the rest fill gaps."""
    prompt = prompt_of(spans[0])
    model = as_name(first(prompt.fields, "model", "model_name")) or requested_model(spans)
    api = api_of(prompt, spans, model)
    lost: list[str] = []
    is_verbatim = prompt.is_request or _is_verbatim(prompt, spans[0], api)
    if prompt.is_request:
        request = _as_sent(prompt, spans[0], api, lost)
    else:
        conversation = (
            _verbatim(prompt, spans[0], api)
            if is_verbatim
            else _translated(prompt, spans[0], api, lost)
        )
        request = {**({"model": model} if model else {}), **conversation}
        _add_settings(request, prompt, spans, api, lost)
    reply = next(filter(None, map(reply_of, spans)), None)
    warnings = [
        *prompt.warnings,
        *(f"In the rebuilt request, {text}." for text in dict.fromkeys(lost)),
    ]
    if has_other_api(provider_of(spans)) and not prompt.is_request:
        warnings.append(f"This call went to an API that is not replayed, and is rebuilt as {api}.")
    if not prompt.is_request:
        warnings += _doubts(prompt, spans[0], request, api)
    turns = request_turns(request, api, [])
    if any(turn.get("content") == damage.REDACTED or _has_redacted_text(turn) for turn in turns):
        raise damage.redacted()
    has_calls = any(turn.get("tool_calls") for turn in turns)
    unrecorded = gaps.unrecorded(request, api, prompt, spans, reply, has_calls)
    if api == "anthropic-messages" and "max_tokens" not in request:
        request["max_tokens"] = DEFAULT_MAX_TOKENS
        unrecorded = list(dict.fromkeys([*unrecorded, "param:max_tokens"]))
    return Rebuilt(api, request, reply, prompt, is_verbatim, unrecorded, warnings)


def _doubts(prompt: Prompt, span: Span, request: Json, api: Api) -> Iterator[str]:
    is_wrapper = recorded.has_invented_defaults(span)
    is_unsure = is_wrapper and langfuse_wrapper.records(span, "system") is None
    if is_unsure and "instructions" in request and not (echoed_fields(span) or prompt.tools):
        yield (
            "Its first message is taken for the instructions. Langfuse's SDK before 4.7 does not "
            "record those, so if you use one, check that no system prompt is missing."
        )
    if span.error and api == "openai-chat" and _may_be_responses(prompt, span):
        yield (
            "The call failed, so no reply shows which API it went to. It is rebuilt as "
            "openai-chat. If it went to Responses, pass --api openai-responses; any instructions "
            "may be missing."
        )
    if span.dropped_attributes:
        yield "The tracer dropped some attributes, so parameters may be missing."
    for key in ("llm.invocation_parameters", "model_request_parameters"):
        if damage.is_unusable(span.attributes.get(key)):
            yield f"Its {key} is truncated or hidden, so parameters and tools may be missing."
    if names := [name[:40] for name in unused_texts(prompt) if not recorded.is_setting(name)]:
        yield (
            f"These arguments of the traced function were left out: {', '.join(names)}. If it "
            "builds them into its prompt, trace the model's client instead."
        )
    if (
        "prompts" in prompt.fields
        or span.attributes.get("gen_ai.operation.name") == "text_completion"
    ):
        yield "This may have been a plain text completion. It is rebuilt as one user message."


def _may_be_responses(prompt: Prompt, span: Span) -> bool:
    if recorded.has_invented_defaults(span):
        return not (prompt.tools or evident_api({"messages": prompt.messages}))
    # Only LangSmith, whose runs have no attributes, keeps how the model was set up.
    is_openai = span.metadata.get("ls_provider") in ("openai", "azure")
    return is_langchain(span) and is_openai and bool(span.attributes)


def _has_redacted_text(turn: Json) -> bool:
    content = turn.get("content")
    return isinstance(content, list) and any(p.get("text") == damage.REDACTED for p in content)


def requested_model(spans: list[Span]) -> str | None:
    """The name that was asked for. Only failing that, the dated name in the reply."""
    requested = (
        first(span.attributes, "gen_ai.request.model", "ai.model.id", "llm.request.model_name")
        or span.metadata.get("ls_model_name")
        or first(invocation_parameters(span), "model", "model_name")
        for span in spans
    )
    answered = (
        span.model or first(span.attributes, "llm.model_name", "gen_ai.response.model")
        for span in spans
    )
    return next(filter(None, map(as_name, (*requested, *answered))), None)


def _as_sent(prompt: Prompt, span: Span, api: Api, lost: list[str]) -> Json:
    request = recorded.request_fields(prompt.fields, span, lost)
    if api == "anthropic-messages":
        request.update(
            _with_system_apart(request["messages"], request.get("system"), "system", "messages")
        )
    elif api == "openai-chat" and (system := request.pop("system", None)):
        request["messages"] = [{"role": "system", "content": system}, *request["messages"]]
    elif system := request.pop("system", None):
        request.setdefault("instructions", system)
    if tools := request.get("tools"):
        request["tools"] = _tools(as_list(tools), api)
    # A custom span can hold some parameters in its input and others beside it.
    if "llm.invocation_parameters" not in span.attributes:
        given = recorded.recorded_parameters(Span(""), request)
        everything = recorded.recorded_parameters(span, request)
        missing = {name: value for name, value in everything.items() if name not in given}
        recorded.place_parameters(request, missing, api)
    return request


def _is_verbatim(prompt: Prompt, span: Span, api: Api) -> bool:
    messages = prompt.messages
    # On Langfuse, LangChain's messages can look like an API's, with fields that it never sends.
    if is_langchain(span):
        return False
    if prompt.form in ("indexed", "events") or not all(map(is_message, messages)):
        return False
    if not isinstance(prompt.system, str | None):
        return False
    shape = evident_api({"messages": [m for m in messages if m.get("role") != "developer"]})
    if api != "openai-responses":
        return shape in (None, api)
    parts = (part for m in messages if isinstance(m.get("content"), list) for part in m["content"])
    return shape is None and not any(part["type"] == "text" for part in parts)


def _verbatim(prompt: Prompt, span: Span, api: Api) -> Json:
    # An SDK's reply object that was appended to the history has every optional field, as null.
    messages = [
        {
            **without_nulls(m),
            **({"content": _tidy(m["content"])} if "role" in m and "content" in m else {}),
        }
        for m in prompt.messages
    ]
    if api == "openai-responses":
        return _with_instructions(messages, prompt.system, span)
    if api == "anthropic-messages":
        return _with_system_apart(messages, prompt.system, "system", "messages")
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    return {"messages": [*system, *messages]}


def _tidy(content: Any) -> Any:
    return [without_nulls(part) for part in content] if isinstance(content, list) else content


def _with_instructions(items: list[Json], instructions: Any, span: Span) -> Json:
    # Where they are never recorded, a system message is just that, and --param can add them.
    is_wrapper = recorded.has_invented_defaults(span)
    if not instructions and is_wrapper and langfuse_wrapper.records(span, "system") is False:
        return {"input": items}
    return _with_system_apart(items, instructions, "instructions", "input")


def _with_system_apart(messages: list[Json], system: Any, system_key: str, key: str) -> Json:
    """Tracers show a separate system prompt as the first message."""
    opening = messages[0] if len(messages) > 1 else {}
    fits = system_key == "system" or isinstance(opening.get("content"), str)
    if not system and opening.get("role") == "system" and fits:
        system, messages = opening["content"], messages[1:]
    return {**({system_key: system} if system else {}), key: messages}


def _translated(prompt: Prompt, span: Span, api: Api, lost: list[str]) -> Json:
    system = prompt.system
    if isinstance(system, dict):
        system = system.get("parts", system)
    if is_pydantic_ai(span):
        messages, instructions = pydantic_ai.as_sent(prompt.messages, system, span, api, lost)
    else:
        opening = [{"role": "system", "content": system}] if system else []
        messages = [*opening, *(vercel.with_results(each, api) for each in prompt.messages)]
        instructions = None
    turns = [with_own_files(turn, api, lost) for turn in to_turns(messages, lost)]
    # Frameworks keep these on every message, and send them only where the API has a place.
    unsent = {"openai-chat": {"is_error"}, "anthropic-messages": {"name"}}.get(
        api, {"is_error", "name"}
    )
    turns = [{key: value for key, value in turn.items() if key not in unsent} for turn in turns]
    fields = from_turns(turns, api, lost)
    if api != "openai-responses":
        return fields
    if instructions is None:
        return _with_instructions(fields["input"], None, span)
    return {**({"instructions": instructions} if instructions else {}), **fields}


def _add_settings(
    request: Json, prompt: Prompt, spans: list[Span], api: Api, lost: list[str]
) -> None:
    parameters: Json = {}
    for span in spans:
        given = recorded.recorded_parameters(span, prompt.fields)
        for name, value in recorded.without_unsent(given, span, request.get("model"), lost).items():
            recorded.add_parameter(parameters, name, value)
    # pydantic-ai's own list has each tool's `strict` flag, which every other record loses.
    own = (recorded_tools(span) for span in spans if is_pydantic_ai(span))
    places = (*own, prompt.tools, *map(recorded_tools, spans))
    if tools := next((place for place in places if place), None):
        request["tools"] = [_as_defined(tool, api) for tool in _tools(tools, api)]
        if api == "openai-responses":
            request["input"] = [*_with_custom_calls(request["input"], request["tools"])]
        if api == "anthropic-messages" and any(as_dict(t).keys() == {"name"} for t in tools):
            lost.append("a tool has only its name; if it is built in, supply it with --tools FILE")
        choice = parameters.get("tool_choice")
        request.update(choice_fields(choice, parameters.get("parallel_tool_calls"), api, lost))
    recorded.place_parameters(request, parameters, api)
    request.update(recorded.extra_body(spans[0]))


def _with_custom_calls(items: list[Json], tools: list[Json]) -> Iterator[Json]:
    """The GenAI conventions show a custom tool's call as a function's."""
    names = [tool.get("name") for tool in tools if tool.get("type") == "custom"]
    ids = set()
    for item in items:
        if item.get("type") == "function_call" and item["name"] in names:
            ids.add(item["call_id"])
            about = {key: item[key] for key in ("call_id", "name")}
            yield {"type": "custom_tool_call", **about, "input": item["arguments"]}
        elif item.get("type") == "function_call_output" and item["call_id"] in ids:
            yield {**item, "type": "custom_tool_call_output"}
        else:
            yield item


def _as_defined(tool: Json, api: Api) -> Json:
    """Without what a reply's copy of it has gained, or the name that GenAI gives a hosted tool."""
    if api != "openai-responses":
        return tool
    is_named_by_type = tool.get("name") == tool.get("type") != "function"
    return as_on_the_wire({**tool, "name": None} if is_named_by_type else tool)


def _tools(tools: list[Any], api: Api) -> list[Json]:
    definitions = []
    for entry in tools:
        if entry == damage.REDACTED:
            raise damage.redacted()
        tool = decoded(entry)
        if isinstance(tool, str):
            raise damage.truncated("tool definition", len(tool))
        definitions += as_list(first(tool, "function_declarations", "functionDeclarations")) or [
            tool
        ]
    for tool in definitions:
        if isinstance(schema := first(tool, "parameters", "input_schema"), str):
            raise damage.truncated("tool definition", len(schema))
    return [
        tool if _is_own(tool, api) else function_tool(tool, api) or tool for tool in definitions
    ]


def _is_own(tool: Json, api: Api) -> bool:
    """A definition in the API's own form is kept, with its order and any further keys."""
    if api == "openai-chat":
        return "function" in tool
    if api == "openai-responses":
        return tool.get("type") == "function" and "parameters" in tool
    return "input_schema" in tool and tool.get("type") != "function"
