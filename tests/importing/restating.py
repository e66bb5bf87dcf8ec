"""Gemini and Bedrock Converse bodies, restated in the Anthropic shape that `faithful` compares."""

import json
from itertools import count
from typing import Any

Json = dict[str, Any]

USUAL_NAMES = {
    "maxoutputtokens": "max_tokens",
    "maxtokens": "max_tokens",
    "stopsequences": "stop",
    "topp": "top_p",
    "topk": "top_k",
}


def folded(value: Any) -> Any:
    """Gemini takes keys in snake or camel case, and schema types in either letter case."""
    if isinstance(value, list):
        return [folded(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key.replace("_", "").lower(): item.lower()
        if key == "type" and item == str(item)
        else folded(item)
        for key, item in value.items()
    }


def settings(config: Json) -> Json:
    return {USUAL_NAMES.get(name, name): value for name, value in folded(config).items()}


def from_gemini(body: Json) -> Json:
    calls, results = count(), count()

    def block(part: Json) -> Json:
        if "text" in part:
            return {"type": "text", "text": "" if part.get("thought") else part["text"]}
        if call := part.get("functionCall"):
            return {
                "type": "tool_use",
                "id": next(calls),
                "name": call["name"],
                "input": call["args"],
            }
        if result := part.get("functionResponse"):
            content = json.dumps(result["response"])
            return {"type": "tool_result", "tool_use_id": next(results), "content": content}
        return {"type": "image"}

    declared = [f for tool in body.get("tools", ()) for f in tool.get("functionDeclarations", ())]
    return {
        "system": [block(part) for part in body.get("systemInstruction", {}).get("parts", ())],
        "messages": [
            {"role": turn.get("role", "user"), "content": [block(part) for part in turn["parts"]]}
            for turn in body["contents"]
        ],
        "tools": [
            {**f, "parameters": f.get("parameters") or f.get("parametersjsonschema")}
            for f in folded(declared)
        ],
        **settings(body.get("generationConfig", {})),
        **settings({"cachedContent": body.get("cachedContent")}),
    }


def from_converse(body: Json) -> Json:
    def block(part: Json) -> Json:
        if call := part.get("toolUse"):
            return {**call, "type": "tool_use", "id": call["toolUseId"]}
        if result := part.get("toolResult"):
            texts = [one.get("text") or json.dumps(one.get("json")) for one in result["content"]]
            return {
                "type": "tool_result",
                "tool_use_id": result["toolUseId"],
                "content": "".join(texts),
            }
        if part.keys() & {"image", "document"}:
            return {"type": "image"}
        return {"type": "text", "text": part.get("guardContent", {}).get("text", part).get("text")}

    specs = [
        tool["toolSpec"]
        for tool in body.get("toolConfig", {}).get("tools", ())
        if "toolSpec" in tool
    ]
    return {
        "system": [block(part) for part in body.get("system", ())],
        "messages": [
            {"role": turn["role"], "content": [block(part) for part in turn["content"]]}
            for turn in body["messages"]
        ],
        "tools": [{**spec, "parameters": spec["inputSchema"]["json"]} for spec in specs],
        **settings(body.get("inferenceConfig", {}) | body.get("additionalModelRequestFields", {})),
    }


def restated(body: Json, api: str) -> Json:
    restate = {"gemini": from_gemini, "bedrock-converse": from_converse}.get(api)
    return restate(body) if restate else body
