"""A request for one model API, written for another. Whatever cannot be carried over is named."""

from mincontext_core.apis.conversion.parameters import (
    DEFAULT_MAX_TOKENS,
    convert_parameters,
    place_parameter,
)
from mincontext_core.apis.conversion.parts import TEXT_TYPES
from mincontext_core.apis.conversion.reading import add_item, to_turns, tool_call
from mincontext_core.apis.conversion.tools import choice_fields, convert_tools, function_tool
from mincontext_core.apis.conversion.writing import from_turns
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api, Json

__all__ = [
    "DEFAULT_MAX_TOKENS",
    "TEXT_TYPES",
    "add_item",
    "choice_fields",
    "convert",
    "from_turns",
    "function_tool",
    "place_parameter",
    "to_turns",
    "tool_call",
]

CONVERSATION_FIELDS = ("messages", "system", "input", "instructions")


def convert(request: Json, source: Api, target: Api) -> tuple[Json, list[str]]:
    """The request in the target API, and a warning for each thing that changed on the way."""
    if source == target:
        return request, []
    lost: list[str] = []
    settings = {k: v for k, v in request.items() if k not in (*CONVERSATION_FIELDS, "model")}
    try:
        converted = {
            **({"model": request["model"]} if "model" in request else {}),
            **from_turns(to_turns(request, source, lost), target, lost),
            **convert_tools(settings, source, target, lost),
            **convert_parameters(settings, source, target, lost),
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"The request cannot be converted to {target}, because it is not a well-formed "
            f"{source} request ({type(error).__name__}: {error})."
        ) from None
    for item in converted.get("input", ()):
        if item.get("role") == "assistant":
            item["type"] = "message"  # Optional for OpenAI, but llama.cpp refuses it without.
    return converted, [f"Converted to {target}: {text}." for text in dict.fromkeys(lost)]
