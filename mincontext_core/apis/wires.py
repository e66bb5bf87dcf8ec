"""Each API's wire, by name."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
from typing import Final

from mincontext_core.apis.anthropic_messages.wire import MessagesWire
from mincontext_core.apis.bedrock_converse.wire import ConverseWire
from mincontext_core.apis.gemini.wire import GeminiWire, ignores_temperature
from mincontext_core.apis.openai_chat.wire import ChatWire
from mincontext_core.apis.openai_responses.wire import ResponsesWire
from mincontext_core.apis.wire import Wire
from mincontext_core.base.jsontext import Json

COMPATIBLE: Final = "openai-chat"
"""The API that nearly every server takes. Judges, labelled contexts and dataset items use it."""

WIRES: dict[str, Wire] = {
    COMPATIBLE: ChatWire(),
    "openai-responses": ResponsesWire(),
    "anthropic-messages": MessagesWire(),
    "gemini": GeminiWire(),
    "bedrock-converse": ConverseWire(),
}


def is_greedy(request: Json) -> bool:
    is_zero = any(wire.settings(request).get("temperature") == 0 for wire in WIRES.values())
    return is_zero and not ignores_temperature(str(request.get("model")))
