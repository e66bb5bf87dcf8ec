"""Bedrock's Converse request, as boto3's tracers and the frameworks record it."""

from typing import Any

from mincontext_core.apis.bedrock_converse.conversion import BLOCKS
from mincontext_core.apis.gemini.wire import camel
from mincontext_core.base.records import Json
from mincontext_core.trace.fields import CONVERSE_FIELDS
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.dialects.serialized import in_base64
from mincontext_importers.spans.values import as_dict, decoded, one_or_many, without_nulls

# OpenInference merges the additional fields into the other parameters.
_ADDITIONAL = ("thinking", "anthropic_beta", "reasoning_config", "reasoningConfig", "output_config")


def conversation(messages: list[Any], system: Any) -> Json | None:
    """None unless the messages are Converse's own."""
    if not all(map(is_own_message, messages)):
        return None
    blocks = system if isinstance(system, list) else [{"text": t} for t in one_or_many(system)]
    blocks = [{"text": b["text"]} if b.get("type") == "text" and "text" in b else b for b in blocks]
    if not all(map(is_block, blocks)):
        return None
    turns = [{**each, "content": [*map(with_bytes, each["content"])]} for each in messages]
    return {"messages": turns, **({"system": blocks} if blocks else {})}


def is_own_message(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and message.keys() == {"role", "content"}
        and message["role"] in ("user", "assistant")
        and isinstance(message["content"], list)
        and bool(message["content"])
        and all(map(is_block, message["content"]))
    )


def is_block(part: Any) -> bool:
    return isinstance(part, dict) and len(part) == 1 and part.keys() <= BLOCKS


def with_bytes(block: Json) -> Json:
    [(kind, inner)] = block.items()
    if kind == "toolResult":
        return {kind: {**inner, "content": [*map(with_bytes, inner["content"])]}}
    source = as_dict(inner.get("source")) if isinstance(inner, dict) and kind != "json" else {}
    if "bytes" not in source:
        return block
    data = source["bytes"]
    if not isinstance(data, str) or not data or data.startswith("<"):
        raise LossError("media")
    return {kind: {**inner, "source": {**source, "bytes": in_base64(data)}}}


def own_tools(tools: list[Any]) -> list[Json] | None:
    listed = [*map(as_dict, tools)]
    are_own = all(tool.keys() & {"toolSpec", "systemTool", "cachePoint"} for tool in listed)
    return listed if are_own else None


def add_settings(request: Json, recorded: Json) -> None:
    """Those that have no name in Chat Completions, and so were not placed already."""
    given = {camel(name): decoded(value) for name, value in without_nulls(recorded).items()}
    additional = {name: decoded(recorded[name]) for name in _ADDITIONAL if recorded.get(name)}
    additional |= as_dict(given.get("additionalModelRequestFields"))
    if additional := additional | request.get("additionalModelRequestFields", {}):
        request["additionalModelRequestFields"] = additional
    for name in CONVERSE_FIELDS:
        if given.get(name) and (name != "outputConfig" or name in recorded):
            request.setdefault(name, given[name])
    if (choice := as_dict(given.get("toolConfig")).get("toolChoice")) and "toolConfig" in request:
        request["toolConfig"]["toolChoice"] = choice
