"""Token estimates, for when a server has not counted yet."""

import re

from mincontext_core.apis.wires import WIRES
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json

MEDIA_TOKENS = 800
"""A typical image. The length of its base64 text says nothing about what it costs."""

PROMPT_KEYS = tuple(dict.fromkeys(key for wire in WIRES.values() for key in wire.prompt_keys))
_INLINE_MEDIA = re.compile(rb'(?:base64,|data":"|bytes":")[A-Za-z0-9+/=_-]{1000,}+"')


def estimate_prompt(request: Json) -> int:
    """A quarter of the prompt's UTF-8 bytes."""
    prompt = to_bytes([request[key] for key in PROMPT_KEYS if key in request])
    media = 0
    if any(mark in prompt for mark in (b"base64", b'"data"', b'"bytes"')):
        prompt, media = _INLINE_MEDIA.subn(b"", prompt)
    return len(prompt) // 4 + media * MEDIA_TOKENS


def reply_limit(request: Json) -> int | None:
    limits = (w.settings(request).get(key) for w in WIRES.values() for key in w.limit_keys)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
