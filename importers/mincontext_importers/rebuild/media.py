"""Images and files that a tracer stored apart from the prompt, or did not store."""

import base64
import re
from collections.abc import Callable
from typing import Any

from mincontext_importers.dialects import damage
from mincontext_importers.rebuild.request import Rebuilt
from mincontext_importers.spans.span import Span

Fetch = Callable[[str], bytes | None]
_TOKEN = re.compile(r"@@@langfuseMedia:type=([^|@]*)\|id=([^|@]+)\|source=([^|@]*)@@@")
_MEDIA_KEYS = ("url", "image_url", "data", "file_data")


def restore_input(span: Span, fetch: Fetch) -> None:
    """Langfuse can move a very large input to a media file."""
    token = isinstance(span.input, str) and damage.OVERFLOW_TOKEN.fullmatch(span.input.strip('"'))
    if token and (data := fetch(token[1])):
        span.input = data.decode()


def restore_media(call: Rebuilt, fetch: Fetch) -> None:
    def restored(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: restored(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [restored(member) for member in value]
        if not isinstance(value, str):
            return value
        if key in _MEDIA_KEYS and value.endswith(damage.REDACTED):
            call.warnings.append(
                "An image was redacted by the tracer, so the request cannot be replayed as it is. "
                f"Put it into the trace file in place of {damage.REDACTED}. With OpenInference, "
                "raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH to record it."
            )
        return _TOKEN.sub(lambda token: inlined(token, key), value)

    def inlined(token: re.Match[str], key: str) -> str:
        data = fetch(token[2])
        if data is None:
            call.warnings.append(
                "An image or file is stored in Langfuse and is only a reference here, so the "
                "request cannot be replayed as it is. Importing by id or link fetches it."
            )
            return token[0]
        encoded = base64.b64encode(data).decode()
        return encoded if key == "data" else f"data:{token[1]};base64,{encoded}"

    call.request = restored(call.request)
