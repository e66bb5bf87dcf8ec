"""Thought signatures. From Gemini 3 on, the calls of the current turn are refused without them."""

from mincontext_core.apis.gemini.wire import gemini_number
from mincontext_core.base.records import Json

NO_SIGNATURE = "skip_thought_signature_validator"
"""What Google says to send for a call that has none."""
UNSIGNED = (
    "Some tool calls have no recorded thought signature, so Gemini's placeholder is sent. "
    "The model then lacks its earlier reasoning."
)


def checks_signatures(request: Json) -> bool:
    return gemini_number(str(request.get("model"))) >= 3
