"""Signs that part of a prompt was lost between the application and the trace."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import TOO_DEEP
from mincontext_core.base.records import Json
from mincontext_importers.dialects.conventions import PROMPT_KEYS
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, is_blank

REDACTED = "__REDACTED__"
OVERFLOW_TOKEN = re.compile(r"@@@langfuseMedia:[^@]*\|id=([^|@]+)\|source=field_size_limit@@@")

_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)*\{\s*"')
_PREVIEW, _TOO_LARGE = "...[truncated]", "<truncated due to size exceeding limit>"
_METADATA_CUT = 200
_SPREADSHEET_CELL = 32_767
_DEFAULT_ATTRIBUTE_COUNT = 128
_PARSED_BY_PHOENIX = re.compile(r"^(metadata|llm\.prompt_template\.variables)\..*")
_WRONG_TYPE = "has a field that is missing or of the wrong type"
AGAIN = "and trace the call again"

UNHIDE = "Unset the OPENINFERENCE_HIDE_* variables, or the hide_* options of TraceConfig,"

Cause = Literal[
    "capture", "content", "parts", "media", "names", "tool_turns", "calls", "history", "roles",
    "shape", "masked", "cut", "truncated",
]  # fmt: skip
"""`cut` is a text that ends in a mark, and `truncated` a value that just breaks off."""
_FINDINGS: dict[Cause, str] = {
    "capture": "Its prompt was not recorded.",
    "content": "Its messages were recorded without their content.",
    "parts": "One of its messages was recorded empty.",
    "media": "An image or file in its prompt was recorded without its data or address.",
    "names": "A tool call in its history was recorded without its name.",
    "tool_turns": "Its tool calls and their results were not recorded.",
    "calls": "Its history has a tool result without the call: tool calls were not recorded.",
    "history": "Only its newest messages were recorded: it has a tool result without the call.",
    "roles": "Its prompt was recorded as a list of texts without their roles.",
    "shape": "Its recorded input holds no messages that can be replayed.",
}


class LossError(InputError):
    """A loss whose remedy depends on the tracer. The tracer's profile adds that."""

    def __init__(self, cause: Cause, finding: str | None = None) -> None:
        super().__init__(finding or _FINDINGS[cause])
        self.cause = cause


@contextmanager
def refusing_odd_shapes(what: str) -> Iterator[None]:
    """Traces are untrusted, and any field of any dialect can hold a value of the wrong type."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{what} {TOO_DEEP}.") from None
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        is_named = isinstance(error, KeyError) and error.args
        fault = f"lacks a field {one_line(str(error.args[0]), 40)!r}" if is_named else _WRONG_TYPE
        raise InputError(
            f"{what} {fault}. If it is an unchanged export, please report this."
        ) from None


def is_unusable(value: Any) -> bool:
    try:
        check_whole("", value)
    except InputError:
        return True
    return False


def check_whole(name: str, value: Any) -> None:
    """Refuses a field that should be one JSON value and was masked, moved away or cut."""
    if not isinstance(value, str):
        return
    if value == REDACTED:
        raise redacted()
    if OVERFLOW_TOKEN.fullmatch(value.strip('"')):
        raise InputError(
            "Its input overflowed Langfuse's field_size_limit and is stored as a media file, which "
            "no export holds. Import the trace by its id or link, which fetches that file."
        )
    if value.strip('"') == _TOO_LARGE:
        raise InputError(
            f"Langfuse's SDK 2 dropped its {name} before the upload, as the event was over its "
            f"size limit. Upgrade that SDK {AGAIN}."
        )
    if value.rstrip('"').endswith(_PREVIEW) and value.lstrip('"').startswith(("[", "{")):
        raise InputError(
            f"Its {name} is a truncated preview. Import the trace by its id or link, or export "
            "it in full."
        )
    if _STARTS_AS_JSON.match(value):
        try:
            json.loads(value, strict=False)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise truncated(name, len(value)) from None


def is_cut_metadata(value: str) -> bool:
    """Langfuse's API cuts a metadata value short unless it is asked for by name."""
    return len(value.removesuffix(_PREVIEW)) == _METADATA_CUT


def truncated(name: str, length: int) -> InputError:
    if length == _SPREADSHEET_CELL:
        return InputError(
            f"Its {name} is truncated at 32,767 characters, the most that a spreadsheet's cell "
            "holds. Use the export as it was downloaded."
        )
    ends = f"it ends after {length:,} characters and is incomplete"
    return LossError("truncated", f"Its {name} is truncated or damaged: {ends}.")


def check_indexed(span: Span, messages: dict[int, Json]) -> list[str]:
    """Refuses numbered messages of which some were dropped or cut. Returns milder doubts."""
    attributes = span.attributes
    numbers = list(messages)
    is_openllmetry = any(key.startswith("gen_ai.prompt.") for key in attributes)
    # OpenInference leaves number 0 to the instructions of a Responses call.
    has_gap = numbers[0] > (0 if is_openllmetry else 1) or numbers[-1] - numbers[0] >= len(numbers)
    roleless = [number for number, message in messages.items() if not message.get("role")]
    is_crowded = len(attributes) > _DEFAULT_ATTRIBUTE_COUNT / 2
    if (
        span.dropped_attributes
        or _is_full(span, is_openllmetry)
        or (is_crowded and (has_gap or roleless))
    ):
        raise overflowed()
    if roleless:
        keys = one_line(", ".join(key for key, value in messages[roleless[0]].items() if value), 60)
        raise LossError(
            "shape", f"Its message {roleless[0]} was recorded as {keys or 'nothing'}, with no role."
        )
    if has_gap:
        raise InputError(
            "Some of its numbered messages are missing. If the tracer has a limit on attributes, "
            f"set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 {AGAIN}."
        )
    last = messages[numbers[-1]]
    if last["role"] == "user" and last.get("content") is None:
        raise no_prompt(span)
    texts = {value for value in attributes.values() if isinstance(value, str)}
    longest = max(map(len, texts))
    at_limit = [
        key
        for key, value in attributes.items()
        if key.startswith(("gen_ai.prompt.", "llm.input_messages."))
        and isinstance(value, str)
        and len(value) == longest
    ]
    is_round = longest >= 100 and (longest % 50 == 0 or longest % 64 == 0)
    is_shared = sum(len(text) == longest for text in texts) > 1
    value = attributes.get("input.value")
    if at_limit and is_shared and (is_round or is_unusable(value)):
        raise truncated(at_limit[0], longest)
    if at_limit and is_round and (longest % 100 == 0 or longest.bit_count() == 1):
        return [
            f"{at_limit[0]} is exactly {longest:,} characters long. If "
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT was set to that, the prompt is truncated."
        ]
    return []


def _is_full(span: Span, is_openllmetry: bool) -> bool:
    """Phoenix keeps no dropped count and renumbers messages, but the oldest attribute is gone."""
    keys = {_PARSED_BY_PHOENIX.sub(r"\1", key) for key in span.attributes if key[:5] != "otel."}
    if is_openllmetry:
        oldest = {"llm.request.type", "gen_ai.operation.name"}
        return len(keys) >= _DEFAULT_ATTRIBUTE_COUNT and not keys & oldest
    count = len(keys | {"openinference.span.kind"})
    return abs(count - _DEFAULT_ATTRIBUTE_COUNT) <= 1 and "input.value" not in keys


def overflowed() -> InputError:
    return InputError(
        "Its span overflowed the limit on attributes, 128 by default, so messages were dropped. "
        f"Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 {AGAIN}."
    )


def redacted() -> InputError:
    return masked(REDACTED, UNHIDE)


def masked(mark: str, switch: str) -> InputError:
    return InputError(f"Its prompt was masked by the tracer and reads {mark}. {switch} {AGAIN}.")


def _starts_with_a_hole(gathered: list[Any]) -> bool:
    """Langfuse gathers numbered attributes into a list, where the dropped ones leave holes."""
    has_role = ["role" in as_dict(as_dict(item).get("message") or item) for item in gathered]
    return any(has_role) and not has_role[0]


def no_prompt(span: Span) -> InputError:
    if span.dropped_attributes or _starts_with_a_hole(as_list(span.input)):
        return overflowed()
    recorded = [span.input, *map(span.attributes.get, PROMPT_KEYS)]
    return LossError("capture" if all(map(is_blank, recorded)) else "shape")
