"""Responses, to and from the common form."""

from collections.abc import Iterator

from mincontext_core.apis.converter import Converter, Media, chat_format
from mincontext_core.apis.openai_chat.conversion import BOTH_OPENAI, given, inline_file, media_in
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.base.records import Json

_GROUPS = {"response_format": "text", "verbosity": "text", "reasoning_effort": "reasoning"}


class ResponsesConverter(Converter):
    def read(self, request: Json, lost: list[str]) -> list[Json]:
        system, items = request.get("instructions"), request.get("input") or []
        turns = [{"role": "system", "content": system}] if system else []
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            add_item(turns, item, lost)
        return turns

    def write(self, turns: list[Json], lost: list[str]) -> Json:
        return {"input": [item for turn in turns for item in _items(turn)]}

    def owns(self, part: Json) -> bool:
        return part.get("type") in ("input_image", "input_file", "reasoning")

    def read_part(self, part: Json, lost: list[str]) -> Media | None:
        return media_in(part, part)

    def write_text(self, text: str, part: Json, role: str) -> Json:
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}

    def write_media(self, media: Media) -> Json:
        if media.is_image:
            return {"type": "input_image", "image_url": media.url, "detail": media.detail or "auto"}
        file = inline_file(media) if media.inline else {"file_url": media.url}
        return {"type": "input_file", **file}

    def read_settings(self, settings: Json) -> Json:
        words = {k.replace("max_output", "max_completion"): v for k, v in settings.items()}
        text, reasoning = words.pop("text", None) or {}, words.pop("reasoning", None) or {}
        if words.get("truncation") == "disabled":
            del words["truncation"]
        return words | {
            "response_format": chat_format(text.get("format")),
            "reasoning_effort": reasoning.get("effort"),
            "verbosity": text.get("verbosity"),
        }

    def place(self, request: Json, name: str, value: object) -> bool:
        if name in BOTH_OPENAI:
            request[name] = value
        elif name in ("max_tokens", "max_completion_tokens"):
            request["max_output_tokens"] = value
        elif group := _GROUPS.get(name):
            if isinstance(value, dict) and "json_schema" in value:
                value = {"type": "json_schema", **value["json_schema"]}
            request[group] = {**request.get(group, {}), name.rpartition("_")[2]: value}
        else:
            return False
        return True

    def write_tool(self, about: Json, schema: Json | None, strict: bool | None) -> Json:
        schema = schema or {"type": "object", "properties": {}}
        return {"type": "function", **about, **given(parameters=schema, strict=strict)}

    def write_choice(self, mode: str | None, name: str | None, parallel: bool | None) -> Json:
        choice = {"type": "function", "name": name} if name else mode
        return given(tool_choice=choice, parallel_tool_calls=parallel)

    def finish(self, request: Json, lost: list[str]) -> Json:
        for item in request["input"]:
            if item.get("role") == "assistant":
                item["type"] = "message"  # Optional for OpenAI, but llama.cpp refuses it without.
        for tool in request.get("tools", ()):
            tool.setdefault("strict", False)  # Only this API makes a schema strict by default.
        return request


def add_item(turns: list[Json], item: Json, lost: list[str]) -> None:
    """Adds an item of the Responses API. A call joins the assistant turn before it."""
    kind = item.get("type") or "message"
    if kind == "message":
        turns.append({"role": item["role"], "content": item.get("content")})
    elif kind == "function_call":
        if not turns or turns[-1]["role"] != "assistant":
            turns.append({"role": "assistant", "content": None})
        call = tool_call(item["call_id"], item["name"], item.get("arguments") or "{}")
        turns[-1].setdefault("tool_calls", []).append(call)
    elif kind == "function_call_output":
        turns.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    else:
        lost.append(f"{kind} items were left out")


def _items(turn: Json) -> Iterator[Json]:
    role, content = turn["role"], turn["content"]
    if role == "tool":
        call_id = turn["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": content or ""}
    elif role == "assistant" and isinstance(content, list):
        # As parts, an assistant's text would need the id of a stored message.
        for part in content:
            if part.get("type") == "reasoning" or "text" in part:
                yield (
                    part
                    if part.get("type") == "reasoning"
                    else {"role": role, "content": part["text"]}
                )
    elif content or (content == "" and not turn.get("tool_calls")):
        yield {"role": "user" if role == "function" else role, "content": content}
    for call in turn.get("tool_calls") or ():
        function = {key: call["function"][key] for key in ("name", "arguments")}
        yield {"type": "function_call", "call_id": call["id"], **function}
