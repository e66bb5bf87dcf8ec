"""Anthropic Messages, to and from the common form."""

import hashlib
import re
from collections.abc import Iterator

from mincontext_core.apis.base import SYSTEM_ROLES
from mincontext_core.apis.converter import (
    Converter,
    Media,
    arguments_object,
    chat_format,
    object_schema,
)
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.base.records import Json

DEFAULT_MAX_TOKENS = 4096
"""The API requires a limit, and every one of its models allows this one."""

_BLOCKS = ("image", "document", "thinking", "redacted_thinking", "search_result", "server_tool_use")


class MessagesConverter(Converter):
    keeps = ("is_error",)

    def read(self, request: Json, lost: list[str]) -> list[Json]:
        system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
        return system + [turn for m in request.get("messages") or () for turn in split_blocks(m)]

    def write(self, turns: list[Json], lost: list[str]) -> Json:
        system: list[Json] = []
        messages: list[Json] = []
        after_result = False
        for turn in turns:
            role, content = turn["role"], turn["content"]
            if role != "tool" and all(not b.get("text", "-").strip() for b in _blocks(content)):
                content = []
            if role in SYSTEM_ROLES:
                if messages:
                    lost.append("later system messages were moved to the system prompt")
                system += _blocks(content)
                continue
            if role == "tool":
                content = [_result_block(turn)]
            elif turn.get("tool_calls"):
                content = [*_blocks(content), *(_call_block(c, lost) for c in turn["tool_calls"])]
            role = "assistant" if role == "assistant" else "user"
            if after_result and role == "user":
                messages[-1]["content"] += _blocks(content)
            elif content:
                messages.append({"role": role, "content": content})
                after_result = turn["role"] == "tool"
        if len(system) == 1 and "cache_control" not in system[0] and "text" in system[0]:
            return {"system": system[0]["text"], "messages": messages}
        return {**({"system": system} if system else {}), "messages": messages}

    def owns(self, part: Json) -> bool:
        return part.get("type") in _BLOCKS or str(part.get("type")).endswith("_tool_result")

    def read_part(self, part: Json, lost: list[str]) -> str | Media | None:
        if part["type"] == "search_result":
            lost.append("search results became plain text, without their source and title")
            return "\n\n".join(block["text"] for block in part["content"])
        source = part["source"] if part["type"] in ("image", "document") else {"type": None}
        if source["type"] == "text":
            return str(source["data"])
        url = source.get("url")
        if source["type"] == "base64":
            url = f"data:{source['media_type']};base64,{source['data']}"
        return Media(part["type"] == "image", url) if url else None

    def write_text(self, text: str, part: Json, role: str) -> Json | None:
        marks = {"cache_control": part["cache_control"]} if part.get("cache_control") else {}
        return {"type": "text", "text": text, **marks} if text else None

    def write_media(self, media: Media) -> Json:
        source = {"type": "url", "url": media.url}
        if inline := media.inline:
            source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
        return {"type": "image" if media.is_image else "document", "source": source}

    def read_settings(self, settings: Json) -> Json:
        words = {name.removesuffix("_sequences"): value for name, value in settings.items()}
        output = words.pop("output_config", None) or {}
        format_, effort = chat_format(output.get("format")), output.get("effort")
        return {**words, "response_format": format_, "reasoning_effort": effort}

    def place(self, request: Json, name: str, value: object) -> bool:
        output = request.get("output_config", {})
        if name in ("temperature", "top_p", "max_tokens", "max_completion_tokens"):
            request[name.replace("completion_", "")] = value
        elif name == "stop":
            request["stop_sequences"] = [value] if isinstance(value, str) else value
        elif name == "reasoning_effort" and value not in ("none", "minimal"):
            request["output_config"] = {**output, "effort": value}
        elif name == "response_format" and isinstance(value, dict):
            if (schema := value.get("json_schema", value).get("schema")) is None:
                return value == {"type": "text"}
            request["output_config"] = output | {
                "format": {"type": "json_schema", "schema": schema}
            }
        else:
            return False
        return True

    def write_tool(self, about: Json, schema: Json | None, strict: bool | None) -> Json:
        schema = object_schema(schema)
        return {**about, "input_schema": schema, **({"strict": True} if strict else {})}

    def write_choice(self, mode: str | None, name: str | None, parallel: bool | None) -> Json:
        chosen: Json = {"type": "any" if mode == "required" else mode or "auto"}
        chosen = {"type": "tool", "name": name} if name else chosen
        if parallel is False and mode != "none":
            return {"tool_choice": {**chosen, "disable_parallel_tool_use": True}}
        return {"tool_choice": chosen} if mode else {}

    def finish(self, request: Json, lost: list[str]) -> Json:
        if "max_tokens" not in request:
            request["max_tokens"] = DEFAULT_MAX_TOKENS
            lost.append(f"max_tokens is required, and was set to {DEFAULT_MAX_TOKENS}")
        if request.get("temperature", 0) > 1:
            request["temperature"] = 1
            lost.append("the temperature was lowered to 1, the highest that is allowed")
        return request


def split_blocks(message: Json) -> Iterator[Json]:
    """Tool blocks become calls and tool turns. Other messages pass unchanged."""
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    rest = [block for block in blocks if block.get("type") not in ("tool_use", "tool_result")]
    if len(rest) == len(blocks):
        yield message
        return
    calls = []
    for block in blocks:
        if block.get("type") == "tool_use":
            calls.append(tool_call(block["id"], block["name"], block.get("input") or {}))
        elif block.get("type") == "tool_result":
            result = {"tool_call_id": block["tool_use_id"], "content": block.get("content") or ""}
            yield {"role": "tool"} | result | ({"is_error": True} if block.get("is_error") else {})
    if calls:
        yield {"role": "assistant", "content": rest or None, "tool_calls": calls}
    elif rest:
        yield {"role": message["role"], "content": rest}


def _blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content


def _result_block(turn: Json) -> Json:
    block = {"type": "tool_result", "tool_use_id": valid_id(turn["tool_call_id"])}
    return block | {key: turn[key] for key in ("content", "is_error") if turn.get(key)}


def _call_block(call: Json, lost: list[str]) -> Json:
    name, arguments = call["function"]["name"], arguments_object(call, lost)
    return {"type": "tool_use", "id": valid_id(call["id"]), "name": name, "input": arguments}


def valid_id(call_id: str, pattern: str = "[A-Za-z0-9_-]+") -> str:
    if re.fullmatch(pattern, call_id):
        return call_id
    return "toolu_" + hashlib.sha256(call_id.encode("utf-8", "replace")).hexdigest()[:24]
