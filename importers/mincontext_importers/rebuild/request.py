"""From the spans of one model call to the request that the application sent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mincontext_core.apis import APIS
from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.conversion import (
    DEFAULT_MAX_TOKENS,
    choice_fields,
    from_turns,
    function_tool,
)
from mincontext_core.apis.conversion import to_turns as request_turns
from mincontext_core.apis.detection import api_of_model, evident_api, is_message
from mincontext_core.base.display import one_line
from mincontext_core.base.messages import Message, Setting, advice
from mincontext_core.base.records import Api, Json
from mincontext_core.trace.reply import Reply
from mincontext_importers.dialects import converse, gemini, loss
from mincontext_importers.dialects import parameters as recorded
from mincontext_importers.dialects.apis import api_of, provider_of
from mincontext_importers.dialects.attributes import (
    invocation_parameters,
    recorded_tools,
    requested_model,
    tool_name,
)
from mincontext_importers.dialects.inputs import RecordedPrompt
from mincontext_importers.dialects.media import with_own_files
from mincontext_importers.dialects.messages import to_turns, unread_fields, unwrapped
from mincontext_importers.dialects.placeholders import check_placeholders
from mincontext_importers.dialects.serialized import with_parts
from mincontext_importers.dialects.surroundings import (
    agents_instructions,
    agents_tools,
    tools_that_ran,
)
from mincontext_importers.rebuild.loss import NO_PROFILE, defined_tools, doubts, find_unrecorded
from mincontext_importers.rebuild.scrutiny import check_turns
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    as_name,
    as_on_the_wire,
    as_text,
    decoded,
    first,
    without_nulls,
)
from mincontext_importers.tracers import profile_of
from mincontext_importers.tracers.profile import Profile

_ONLY_A_NAME = Message(
    "a tool has only its name; if it is built in, supply it with ", Setting("tools", "FILE")
)
_KEYED = {"gemini": gemini, "bedrock-converse": converse}
_MESSAGE_FIELDS = {
    *("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal"),
    *("annotations", "audio", "reasoning_content", "type", "status"),
}
_ITEM_FIELDS = {*_MESSAGE_FIELDS, "id", "phase"}


@dataclass
class Rebuilt:
    api: Api
    request: Json
    reply: Reply | None
    prompt: RecordedPrompt
    is_verbatim: bool
    """Whether the messages were recorded in the API's own form."""
    unrecorded: list[str]
    warnings: list[str]

    def turns(self) -> list[Json]:
        return request_turns(self.request, self.api, [])

    def tool_names(self) -> set[str]:
        return defined_tools(self.request, self.api)


def rebuild(spans: list[Span]) -> Rebuilt:
    """`spans` all record the same call. The first gives the prompt, and the rest fill gaps."""
    profiles = [*map(profile_of, spans)]
    profile = profiles[0]
    prompt = profile.prompt()
    is_known = profile.is_known(prompt)
    lost: list[str] = []
    if isinstance(prompt.system, dict):
        prompt.system = prompt.system.get("parts", prompt.system)
    if not is_known:
        prompt = _cautiously(prompt, spans[0], lost)
    if not (prompt.is_request or (is_known and profile.title)):
        # A framework's own fields on a message would be refused by the API.
        prompt.may_be_verbatim &= all(map(_is_plain, map(as_dict, prompt.messages)))
    model = as_name(first(prompt.fields, "model", "model_name")) or requested_model(spans)
    model = model and profile.model(model)
    api = api_of(prompt, spans, model, [each.api(prompt) for each in profiles])
    verbatim = None if prompt.is_request else _verbatim(prompt, api)
    is_verbatim = prompt.is_request or verbatim is not None
    request: Json = {"model": model} if model else {}
    if prompt.is_request:
        request = _as_sent(prompt, profile, api, lost) | request
    else:
        request |= verbatim or _translated(prompt, profile, api, lost)
        _add_settings(request, prompt, profiles, api, lost)
    if not is_verbatim and (names := unread_fields(prompt.messages, only_media=is_known)):
        shown = one_line(", ".join(names), 100)
        lost.append(f"fields of messages that are not understood were left out: {shown}")
    turns = request_turns(request, api, [])
    is_exact = is_known and (prompt.is_request or profile.is_faithful)
    warnings = [*prompt.warnings, *check_placeholders(request, turns, is_exact)]
    warnings += check_turns(turns, prompt, is_known, request)
    reply = recorded_reply(spans)
    unrecorded = find_unrecorded(request, api, prompt, profiles, reply, turns)
    warnings += (Message("In the rebuilt request, ", text, ".") for text in dict.fromkeys(lost))
    if "cohere" in provider_of(spans) and not prompt.is_request:
        warnings.append(f"This call went to an API that is not replayed, and is rebuilt as {api}.")
    if api == "bedrock-converse" and model and api_of_model(model) != api:
        warnings.append(advice("The recorded model is no id of Bedrock's. Give that with {model}."))
    if not is_known:
        warnings.append(NO_PROFILE)
    if not prompt.is_request:
        warnings += [*profile.doubts(prompt, request, api), *doubts(prompt, spans[0], reply)]
    if api == "anthropic-messages" and "max_tokens" not in request:
        request["max_tokens"] = DEFAULT_MAX_TOKENS
        unrecorded = list(dict.fromkeys([*unrecorded, "param:max_tokens"]))
    return Rebuilt(api, request, reply, prompt, is_verbatim, unrecorded, warnings)


def _is_plain(message: Json) -> bool:
    known = _ITEM_FIELDS if message.get("type") == "message" else _MESSAGE_FIELDS
    return "role" not in message or message.keys() <= known


def recorded_reply(spans: list[Span]) -> Reply | None:
    return next(filter(None, (profile_of(span).reply() for span in spans)), None)


def _cautiously(prompt: RecordedPrompt, span: Span, lost: list[str]) -> RecordedPrompt:
    """The prompt of a tracer that has no profile, with a note on each guess."""
    if prompt.is_request:
        return prompt
    messages = [*map(with_parts, prompt.messages)]
    said = [
        (old, new)
        for old, new in zip(prompt.messages, messages, strict=True)
        if as_dict(old).get("role") not in ("system", "tool")
    ]
    if prompt.form != "text" and said and all(new != old for old, new in said):
        lost.append("every message was recorded as JSON of content blocks, and was decoded")
        prompt = replace(prompt, messages=messages)
    has_system = any((unwrapped(each) or {}).get("role") in SYSTEM_ROLES for each in messages)
    if not (prompt.system or has_system) and (system := agents_instructions(span)):
        lost.append("the system prompt is that of the agent's span")
        prompt = replace(prompt, system=system)
    return prompt


def _as_sent(prompt: RecordedPrompt, profile: Profile, api: Api, lost: list[str]) -> Json:
    request = recorded.request_fields(prompt.fields, profile.span, lost)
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
    if "llm.invocation_parameters" not in profile.span.attributes:
        given = recorded.recorded_parameters(request)
        everything = profile.parameters(request, None, lost)
        missing = {name: value for name, value in everything.items() if name not in given}
        recorded.place_parameters(request, missing, api)
    return request


def _is_verbatim(prompt: RecordedPrompt, api: Api) -> bool:
    messages = prompt.messages
    if prompt.form in ("indexed", "events") or not all(map(is_message, messages)):
        return False
    if not (prompt.may_be_verbatim and isinstance(prompt.system, str | None)):
        return False
    shape = evident_api({"messages": [m for m in messages if m.get("role") != "developer"]})
    if api != "openai-responses":
        return shape in (None, api)
    parts = (part for m in messages if isinstance(m.get("content"), list) for part in m["content"])
    return shape is None and not any(part["type"] == "text" for part in parts)


def _verbatim(prompt: RecordedPrompt, api: Api) -> Json | None:
    """The conversation's fields, if it was recorded in the API's own form."""
    if api in _KEYED:
        own: Json | None = _KEYED[api].conversation(prompt.messages, prompt.system)
        return own
    if not _is_verbatim(prompt, api):
        return None
    # An SDK's reply object that was appended to the history has every optional field, as null.
    messages = [
        {
            **without_nulls(m),
            **({"content": _tidy(m["content"])} if "role" in m and "content" in m else {}),
        }
        for m in prompt.messages
    ]
    if api == "openai-responses":
        return _with_instructions(messages, prompt.system, prompt)
    if api == "anthropic-messages":
        return _with_system_apart(messages, prompt.system, "system", "messages")
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    return {"messages": [*system, *messages]}


def _tidy(content: Any) -> Any:
    return [without_nulls(part) for part in content] if isinstance(content, list) else content


def _with_instructions(items: list[Json], instructions: Any, prompt: RecordedPrompt) -> Json:
    if not instructions and not prompt.may_open_with_instructions:
        return {"input": items}
    return _with_system_apart(items, instructions, "instructions", "input")


def _with_system_apart(messages: list[Json], system: Any, system_key: str, key: str) -> Json:
    """Tracers show a separate system prompt as the first message."""
    opening = messages[0] if len(messages) > 1 else {}
    fits = system_key == "system" or isinstance(opening.get("content"), str)
    if not system and opening.get("role") == "system" and fits:
        system, messages = opening["content"], messages[1:]
    return {**({system_key: system} if system else {}), key: messages}


def _translated(prompt: RecordedPrompt, profile: Profile, api: Api, lost: list[str]) -> Json:
    messages, instructions = profile.as_sent(prompt, api, lost)
    turns = [with_own_files(turn, api, lost) for turn in to_turns(messages, lost)]
    # Frameworks keep these on every message, and send them only where the API has a place.
    unsent = {"is_error", "name"} - set(APIS[api].converter.keeps)
    turns = [{key: value for key, value in turn.items() if key not in unsent} for turn in turns]
    for turn in (turn for turn in turns if turn["role"] == "tool" and api == "gemini"):
        is_text = isinstance(turn["content"], str)
        if is_text and (response := profile.gemini_response(turn["content"])):
            turn["content"] = as_text(response)
        else:
            lost.append("a tool's text is under the key \"output\", and the framework's may differ")
    for turn in (turn for turn in turns if turn["role"] == "tool" and api == "bedrock-converse"):
        # Tracers write a result's blocks as JSON text.
        if (blocks := as_list(turn["content"])) and all(
            as_dict(b).keys() == {"json"} for b in blocks
        ):
            turn["content"] = blocks
    fields = from_turns(turns, api, lost)
    if api != "openai-responses":
        return fields
    if instructions is None:
        return _with_instructions(fields["input"], None, prompt)
    return {**({"instructions": instructions} if instructions else {}), **fields}


def _add_settings(
    request: Json, prompt: RecordedPrompt, profiles: list[Profile], api: Api, lost: list[str]
) -> None:
    parameters: Json = {}
    for profile in profiles:
        for name, value in profile.parameters(prompt.fields, request.get("model"), lost).items():
            recorded.add_parameter(parameters, name, value)
    own = (each.own_tools() for each in profiles)
    places = (*own, prompt.tools, *(recorded_tools(each.span) for each in profiles))
    lists = [*filter(None, places)]
    tools = _merged([each for each in lists if not any(map(_is_printed, each))], lost)
    prompt.may_lack_tools |= bool(lists and not tools)
    if tools := tools or _borrowed_tools(prompt, profiles[0], api, lost):
        prompt.may_lack_tools |= any(as_dict(tool).get("parameters", {}) is None for tool in tools)
        if api == "anthropic-messages" and any(as_dict(t).keys() == {"name"} for t in tools):
            lost.append(_ONLY_A_NAME)
        defined = _KEYED[api].own_tools(tools) if api in _KEYED else None
        defined = defined or [_as_defined(tool, api) for tool in _tools(tools, api)]
        choice = parameters.get("tool_choice")
        choice = choice_fields(choice, parameters.get("parallel_tool_calls"), api, lost)
        request.update(APIS[api].converter.write_tools(defined, choice))
        if api == "openai-responses":
            request["input"] = [*_with_custom_calls(request["input"], request["tools"])]
    recorded.place_parameters(request, parameters, api)
    if unknown := recorded.unknown_parameters(profiles[0].span, request):
        lost.append(f"what is no known parameter was left out: {one_line(', '.join(unknown), 100)}")
    if api in _KEYED:
        _KEYED[api].add_settings(request, invocation_parameters(profiles[0].span) | prompt.fields)
    request.update(as_dict(invocation_parameters(profiles[0].span).get("extra_body")))


def _merged(lists: list[list[Any]], lost: list[str]) -> list[Any]:
    """The most exact list comes first. A later one adds the tools that it alone has."""
    named = [{tool_name(tool): tool for tool in each} for each in lists]
    if not lists or None in named[0]:
        return lists[0] if lists else []
    fullest = max((each for each in named if None not in each), key=len)
    if len(fullest) == len(named[0]):
        return lists[0]
    lost.append("the export lists the tools twice, with a difference, and those of both are sent")
    return [*(fullest | named[0]).values()]


def _is_printed(tool: Any) -> bool:
    """A function or an object, of which the tracer kept only how Python prints it."""
    text = decoded(tool)
    return isinstance(text, str) and text != loss.REDACTED and not text.startswith(("{", "[", '"'))


def _borrowed_tools(
    prompt: RecordedPrompt, profile: Profile, api: Api, lost: list[str]
) -> list[Any]:
    """From the spans around the call, if its own tracer is one that may leave them out."""
    if profile.is_known(prompt) and "tools" not in profile.unrecorded({}, api):
        return []
    if tools := agents_tools(profile.span):
        lost.append("the tools are those of the agent's span")
    elif tools := tools_that_ran(profile.span):
        lost.append("the tools are those that ran, as their own spans define them")
        prompt.may_lack_tools = True
    return tools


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
        if entry == loss.REDACTED:
            raise loss.redacted()
        if _is_printed(entry):
            raise loss.LossError("shape", "One of its tools was recorded as a printed object.")
        tool = decoded(entry)
        if isinstance(tool, str):
            raise loss.truncated("tool definition", len(tool))
        if isinstance(schema := as_dict(tool.get("inputSchema")).get("json"), dict):
            tool = {**tool, "inputSchema": schema}  # Converse's form, without its `toolSpec`
        definitions += as_list(first(tool, "function_declarations", "functionDeclarations")) or [
            tool
        ]
    for tool in definitions:
        if isinstance(schema := first(tool, "parameters", "input_schema"), str):
            raise loss.truncated("tool definition", len(schema))
    return [
        tool if _is_own(tool, api) else function_tool(tool, api) or tool for tool in definitions
    ]


def _is_own(tool: Json, api: Api) -> bool:
    """A definition in the API's own form is kept, with its order and any further keys."""
    if api == "openai-chat":
        return isinstance(tool.get("function"), dict)
    if api == "openai-responses":
        return tool.get("type") == "function" and "parameters" in tool
    return api == "anthropic-messages" and "input_schema" in tool and tool.get("type") != "function"
