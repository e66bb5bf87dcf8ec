"""Files among a turn's parts, in the form that the call's own API took them in."""

import base64
import binascii
import re
from typing import Any

from mincontext_core.base.records import Api, Json
from mincontext_importers.spans.values import as_dict

_TEXT_FILE = re.compile(r"data:text/[^;,]*;base64,")


def with_own_files(turn: Json, api: Api, lost: list[str]) -> Json:
    if not isinstance(turn.get("content"), list):
        return turn
    return {**turn, "content": [_own(part, api, lost) for part in turn["content"]]}


def _own(part: Json, api: Api, lost: list[str]) -> Json:
    is_image = part.get("type") == "input_image"
    file = part if is_image else as_dict(part.get("file"))
    # A conversion drops a file id, but this request goes to the provider that holds the file.
    if file_id := file.get("file_id"):
        if api == "anthropic-messages":
            source = {"type": "file", "file_id": file_id}
            return {"type": "image" if is_image else "document", "source": source}
        if api == "openai-responses" and not is_image:
            return {"type": "input_file", "file_id": file_id}
    if (text := _text_in(file.get("file_data"))) is None:
        return part
    if api == "anthropic-messages":
        source = {"type": "text", "media_type": "text/plain", "data": text}
        return {"type": "document", "source": source}
    if api == "openai-responses":
        return part
    lost.append("a text file became plain text, without the lines that may have framed it")
    return {"type": "text", "text": text}


def _text_in(data: Any) -> str | None:
    header = _TEXT_FILE.match(data) if isinstance(data, str) else None
    try:
        return base64.b64decode(data[header.end() :]).decode() if header else None
    except (binascii.Error, UnicodeError):
        return None
