"""The images and files of a prompt, which a tracer may have stored apart or not at all."""

import base64
import binascii
import re
from collections.abc import Callable
from typing import Any

from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects import loss
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict

Fetch = Callable[[str], bytes | None]
_TOKEN = re.compile(r"@@@langfuseMedia:type=([^|@]*)\|id=([^|@]+)\|source=([^|@]*)@@@")
_TEXT_FILE = re.compile(r"data:text/[^;,]*;base64,")
_MEDIA_KEYS = ("url", "image_url", "data", "file_data", "bytes")


def restore_input(span: Span, fetch: Fetch) -> None:
    """Langfuse can move a very large input to a media file."""
    token = isinstance(span.input, str) and loss.OVERFLOW_TOKEN.fullmatch(span.input.strip('"'))
    if token and (data := fetch(token[1])):
        span.input = data.decode()


def with_media(request: Json, fetch: Fetch, warnings: list[str], switch: str | None) -> Json:
    """`switch` makes the tracer record an image that it left out."""

    def restored(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: restored(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [restored(member) for member in value]
        if not isinstance(value, str):
            return value
        if key in _MEDIA_KEYS and value.endswith(loss.REDACTED):
            warnings.append(
                "An image was redacted by the tracer, so the request cannot be replayed as it is. "
                f"Put it into the trace file in place of {loss.REDACTED}."
                + (f" {switch} to record it." if switch else "")
            )
        return _TOKEN.sub(lambda token: inlined(token, key), value)

    def inlined(token: re.Match[str], key: str) -> str:
        data = fetch(token[2])
        if data is None:
            warnings.append(
                "An image or file is stored in Langfuse and is only a reference here, so the "
                "request cannot be replayed as it is. Importing by id or link fetches it."
            )
            return token[0]
        encoded = base64.b64encode(data).decode()
        return encoded if key in ("data", "bytes") else f"data:{token[1]};base64,{encoded}"

    return dict(restored(request))


def with_own_files(turn: Json, api: Api, lost: list[str]) -> Json:
    """The turn with its files in the form that the call's own API took them in."""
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
