"""The Vercel AI SDK's tool results, whose type decides how each API is sent them."""

import json
from typing import Any

from mincontext_core.base.records import Api, Json
from mincontext_importers.spans.values import as_dict


def with_results(message: Any, api: Api) -> Any:
    if not isinstance(message, dict) or not isinstance(message.get("content"), list):
        return message
    return {**message, "content": [_part(part, api) for part in message["content"]]}


def _part(part: Any, api: Api) -> Any:
    if not isinstance(part, dict) or part.get("type") != "tool-result":
        return part
    output = as_dict(part.get("output"))
    kind, value = output.get("type"), output.get("value")
    if kind in ("json", "error-json") or (kind == "content" and api == "openai-chat"):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    elif kind == "content":
        value = [_block(block) for block in value or ()]
    else:
        return part
    return {**part, "output": {"type": kind, "value": value}}


def _block(block: Json) -> Json:
    if "data" not in block or not str(block.get("mediaType")).startswith("image/"):
        return block
    url = f"data:{block['mediaType']};base64,{block['data']}"
    return {"type": "image_url", "image_url": {"url": url}}
