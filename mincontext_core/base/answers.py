"""Reading what a model was asked to write as JSON."""

import json
import re
from contextlib import suppress

from mincontext_core.base.records import Json


def object_in(answer: str, *keys: str) -> Json:
    """The first object that opens with one of `keys`. Models put reasoning or a fence around it."""
    text = answer.rpartition("</think>")[2]
    for opening in re.finditer(rf'\{{\s*"(?:{"|".join(keys)})"', text):
        with suppress(ValueError, RecursionError):
            return dict(json.JSONDecoder().raw_decode(text, opening.start())[0])
    return {}
