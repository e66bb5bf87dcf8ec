"""Converse, to and from the common form, and what it demands of a cut or converted request."""

import base64
import binascii
import json
import re

from mincontext_core.apis.anthropic_messages.conversion import valid_id
from mincontext_core.apis.base import SYSTEM_ROLES, with_system_turns_in_place
from mincontext_core.apis.bedrock_converse.wire import with_a_tool
from mincontext_core.apis.converter import Converter, Media, arguments_object, object_schema
from mincontext_core.apis.keyed import opened_by_the_user
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.apis.wire import FILLER, joined, without
from mincontext_core.base.jsontext import decoded
from mincontext_core.base.records import Json

BLOCKS = {
    *("text", "json", "image", "document", "video", "audio", "toolUse", "toolResult"),
    *("guardContent", "cachePoint", "reasoningContent", "citationsContent", "searchResult"),
}
_SETTINGS = {
    **{"max_tokens": "maxTokens", "temperature": "temperature"},
    **{"top_p": "topP", "stop": "stopSequences"},
}
_ID = "[A-Za-z0-9_.:-]{1,64}"


class ConverseConverter(Converter):
    keeps = ("is_error",)

    def read(self, request: Json, lost: list[str]) -> list[Json]:
        system = _said(request.get("system") or [])
        turns: list[Json] = [{"role": "system", "content": system}] if system else []
        for message in request["messages"]:
            blocks = message["content"]
            for result in (block["toolResult"] for block in blocks if "toolResult" in block):
                turn = {
                    "role": "tool",
                    "tool_call_id": result["toolUseId"],
                    "content": result["content"],
                }
                turns.append(turn | ({"is_error": True} if result.get("status") == "error" else {}))
            uses = [block["toolUse"] for block in blocks if "toolUse" in block]
            calls = [tool_call(u["toolUseId"], u["name"], u.get("input") or {}) for u in uses]
            if calls or _said(blocks):
                turn = {"role": message["role"], "content": _said(blocks)}
                turns.append(turn | ({"tool_calls": calls} if calls else {}))
        return turns

    def write(self, turns: list[Json], lost: list[str]) -> Json:
        system: list[Json] = []
        messages: list[Json] = []
        for turn in turns:
            role, blocks = turn["role"], turn["content"]
            if not isinstance(blocks, list):
                blocks = [{"text": blocks}] if blocks.strip() else []
            if role in SYSTEM_ROLES:
                if messages:
                    lost.append("later system messages were moved to the system prompt")
                system += blocks
                continue
            if role == "tool":
                result = {"toolUseId": valid_id(turn["tool_call_id"], _ID), "content": blocks}
                blocks = [
                    {"toolResult": result | ({"status": "error"} if turn.get("is_error") else {})}
                ]
            blocks = [*blocks, *(_call_block(call, lost) for call in turn.get("tool_calls") or ())]
            role = "assistant" if role == "assistant" else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        return {"messages": messages} | ({"system": system} if system else {})

    def owns(self, part: Json) -> bool:
        return len(part) == 1 and part.keys() <= BLOCKS

    def read_part(self, part: Json, lost: list[str]) -> str | Media | None:
        [(kind, inner)] = part.items()
        if kind in ("text", "json"):
            return str(inner) if kind == "text" else json.dumps(inner, ensure_ascii=False)
        if kind == "guardContent" and "text" in inner:
            lost.append("the marks on guarded text were left out")
            return str(inner["text"]["text"])
        if kind == "citationsContent":
            return joined(inner.get("content"))
        source, form = inner.get("source") or {}, inner.get("format")
        if kind == "image" and "bytes" in source:
            return Media(True, f"data:image/{form};base64,{source['bytes']}")
        if kind == "document" and form == "pdf" and "bytes" in source:
            return Media(False, f"data:application/pdf;base64,{source['bytes']}")
        is_text = kind == "document" and form in ("txt", "md", "csv", "html", None)
        return _document_text(source) if is_text else None

    def write_text(self, text: str, part: Json, role: str) -> Json | None:
        return {"text": text} if text.strip() else None

    def write_media(self, media: Media) -> Json | None:
        if not (inline := media.inline):
            return None
        form = inline[0].partition("/")[2].replace("jpg", "jpeg").replace("plain", "txt")
        fields = {"format": form, "source": {"bytes": inline[1]}}
        if media.is_image:
            return {"image": fields}
        # Names must differ, and may hold no full stop.
        name = re.sub(r"[^A-Za-z0-9]+", " ", media.filename or "").strip() or valid_id(media.url)
        return {"document": {"name": name, **fields}}

    def read_settings(self, settings: Json) -> Json:
        given = dict(settings)
        config, tools = (
            given.pop("inferenceConfig", None) or {},
            given.pop("toolConfig", None) or {},
        )
        words = {name: config.get(own) for name, own in _SETTINGS.items()}
        specs = [tool for tool in tools.get("tools", ()) if "cachePoint" not in tool]
        words["tools"] = [_flat(tool) for tool in specs]
        for mode, chosen in (tools.get("toolChoice") or {}).items():
            words["tool_choice"] = {"type": mode, **chosen}
        structure = ((given.get("outputConfig") or {}).get("textFormat") or {}).get("structure")
        if structure:
            del given["outputConfig"]
            output = {"name": "output", **structure["jsonSchema"]}
            output["schema"] = decoded(output["schema"])
            words["response_format"] = {"type": "json_schema", "json_schema": output}
        return words | (given.pop("additionalModelRequestFields", None) or {}) | given

    def place(self, request: Json, name: str, value: object) -> bool:
        if own := _SETTINGS.get(name.replace("_completion", "")):
            value = [value] if name == "stop" and isinstance(value, str) else value
            request["inferenceConfig"] = request.get("inferenceConfig", {}) | {own: value}
        elif name == "top_k":
            extra = request.get("additionalModelRequestFields", {})
            request["additionalModelRequestFields"] = extra | {name: value}
        elif name == "response_format" and isinstance(value, dict):
            output = value.get("json_schema", value)
            if "schema" not in output:
                return value == {"type": "text"}
            named = {"schema": json.dumps(output["schema"]), "name": output.get("name", "output")}
            text_format = {"type": "json_schema", "structure": {"jsonSchema": named}}
            request["outputConfig"] = {"textFormat": text_format}
        else:
            return False
        return True

    def write_tool(self, about: Json, schema: Json | None, strict: bool | None) -> Json:
        schema = object_schema(schema)
        spec = {key: value for key, value in about.items() if value} | {
            "inputSchema": {"json": schema}
        }
        return {"toolSpec": spec | ({"strict": True} if strict else {})}

    def write_choice(self, mode: str | None, name: str | None, parallel: bool | None) -> Json:
        """The fields that go beside the tools, in `toolConfig`."""
        if name:
            return {"toolChoice": {"tool": {"name": name}}}
        return {"toolChoice": {mode.replace("required", "any"): {}}} if mode else {}

    def write_tools(self, tools: list[Json], choice: Json) -> Json:
        return {"toolConfig": {"tools": tools, **choice}}

    def finish(self, request: Json, lost: list[str]) -> Json:
        if request.get("toolConfig", {}).get("toolChoice") == {"none": {}}:
            del request["toolConfig"]
            lost.append("the tools were left out, as there is no other way to forbid them")
        if request.get("inferenceConfig", {}).get("temperature", 0) > 1:
            request["inferenceConfig"]["temperature"] = 1
            lost.append("the temperature was lowered to 1, the highest that is allowed")
        if (turns := alternating(request["messages"])) != request["messages"]:
            lost.append("a full stop was put where the API needs a user's text")
        return with_a_tool(request | {"messages": turns})


def _said(blocks: list[Json]) -> list[Json]:
    return [b for b in blocks if not b.keys() & {"toolUse", "toolResult", "cachePoint"}]


def _flat(tool: Json) -> Json:
    if not (spec := tool.get("toolSpec")):
        return {"type": next(iter(tool), "empty")}
    return {**spec, "inputSchema": spec["inputSchema"]["json"]}


def _call_block(call: Json, lost: list[str]) -> Json:
    use = {"toolUseId": valid_id(call["id"], _ID), "name": call["function"]["name"]}
    return {"toolUse": use | {"input": arguments_object(call, lost)}}


def _document_text(source: Json) -> str | None:
    try:
        return source.get("text") or base64.b64decode(source["bytes"]).decode()
    except (KeyError, binascii.Error, UnicodeDecodeError):
        return None


def alternating(turns: list[Json]) -> list[Json]:
    """The user and the model take turns, and nothing that needs text is without it."""
    merged: list[Json] = []
    placed = with_system_turns_in_place(turns, [{"text": FILLER}])
    for turn in opened_by_the_user(placed, "content", "assistant"):
        if merged and merged[-1].get("role") == turn.get("role"):
            if any("toolResult" in block for block in merged[-1]["content"]):
                # Only some models take text in the same turn as a result.
                merged.append({"role": "assistant", "content": [{"text": FILLER}]})
            else:
                turn = {**turn, "content": merged.pop()["content"] + turn["content"]}
        merged.append(turn)
    return [{**turn, "content": _filled(turn["content"])} for turn in merged]


def _filled(blocks: list[Json]) -> list[Json]:
    filled = []
    for block in blocks:
        result = block.get("toolResult")
        if isinstance(result, dict) and not result.get("content"):
            block = {"toolResult": without(result, "status") | {"content": [{"text": FILLER}]}}
        filled.append(block)
    keys = {key for block in blocks for key in block}
    return [*filled, {"text": FILLER}] if "document" in keys and "text" not in keys else filled
