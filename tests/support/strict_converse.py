"""Why Bedrock's Converse would refuse a request."""

import re
from itertools import pairwise

_FIELDS = {"model", "messages", "system", "inferenceConfig", "toolConfig", "guardrailConfig"}
_FIELDS |= {"additionalModelRequestFields", "outputConfig", "serviceTier", "requestMetadata"}


def broken_rules(request, schema_rules):
    if request.keys() - _FIELDS:
        yield f"unknown fields: {request.keys() - _FIELDS}"
    if "system" in request:
        yield from _blocks(request["system"])
    messages = request.get("messages") or []
    yield from misplaced_system_turns(messages)
    roles = [message["role"] for message in messages if message["role"] != "system"]
    if roles != ["user", *["assistant", "user"] * (len(roles) // 2)]:
        yield "a conversation must start and end with the user, and alternate"
    unanswered = []
    for blocks in (message["content"] for message in messages):
        yield from _blocks(blocks)
        leading = [block.get("toolResult", {}).get("toolUseId") for block in blocks]
        if (
            sorted(filter(None, leading)) != sorted(unanswered)
            or None in leading[: len(unanswered)]
        ):
            yield "each toolUse needs its toolResult first in the next message"
        unanswered = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        if unanswered and "toolConfig" not in request:
            yield "toolConfig must be defined when using toolUse and toolResult"
        if not all(re.fullmatch(r"[\w.:-]{1,64}", each, re.ASCII) for each in unanswered):
            yield "a toolUseId does not match the pattern"
        for block, following in pairwise(blocks):
            if (
                "cachePoint" in following
                and block.get("document", {}).get("format", "pdf") != "pdf"
            ):
                yield "messages.0.content.2.type: Field required"
        keys = {key for block in blocks for key in block}
        if "document" in keys and "text" not in keys:
            yield "a text block must be included when using documents"
    if "toolConfig" in request:
        yield from _tools(request["toolConfig"], schema_rules)


def misplaced_system_turns(messages):
    """Claude's rule, on Messages too."""
    roles = "".join(message["role"][0] for message in messages)
    if re.search("(^|a)s|su", roles):
        yield "a system message must follow a user turn, and be last or precede an assistant turn"


def _blocks(blocks):
    if not blocks or not isinstance(blocks, list):
        yield "content must be a list that is not empty"
    for block in blocks:
        if len(block) != 1:
            yield "a block must have exactly one key"
        if not block.get("text", "-").strip():
            yield "text must not be blank"
        if "reasoningContent" in block:
            yield "a reasoning block is bound to a different conversation"
        if not isinstance(block.get("toolUse", {}).get("input", {}), dict):
            yield "input must be an object"
        if "toolResult" in block:
            yield from _blocks(block["toolResult"]["content"])


def _tools(config, schema_rules):
    specs = [tool["toolSpec"] for tool in config["tools"] if "toolSpec" in tool]
    if not specs:
        yield "tools must not be empty"
    choice = config.get("toolChoice", {"auto": {}})
    if choice.keys() - {"auto", "any", "tool"}:
        yield "unknown toolChoice"
    if "tool" in choice and choice["tool"]["name"] not in [spec["name"] for spec in specs]:
        yield "toolChoice names no tool"
    for spec in specs:
        schema = spec["inputSchema"]["json"]
        if spec.get("description") == "" or schema.get("type") != "object":
            yield "a description must not be empty, and a schema must be an object"
        yield from schema_rules(schema, schema, spec.get("strict"))
