"""Where a Chat Completions request has its units, and what keeps a smaller one valid."""

import re
from collections.abc import Iterator

from mincontext_core.apis.base import Evidence, objects
from mincontext_core.apis.blocks import (
    JSON_WORD,
    BlockApi,
    Exchanges,
    blocks_of,
    content_entries,
    text_argument,
    text_slots,
)
from mincontext_core.apis.edits import Path
from mincontext_core.apis.openai_chat.conversion import ChatConverter
from mincontext_core.apis.openai_chat.wire import ChatWire
from mincontext_core.apis.outline import Entry
from mincontext_core.base.records import Json

_OWN_FIELDS = {
    *("stop", "response_format", "max_completion_tokens", "seed", "n", "stream_options"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "functions", "logit_bias"),
}
_RESULT_ROLES = ("tool", "function")
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
"""Where compatible servers take an assistant's earlier reasoning."""


class OpenAIChat(BlockApi):
    name, system_key = "openai-chat", None
    wire, converter = ChatWire(), ChatConverter()

    def evidence(self, body: Json) -> Evidence:
        messages = [message for _, message in objects(body.get("messages"))]
        if (
            any(m.get("role") in ("tool", "developer") or m.get("tool_calls") for m in messages)
            or any("function" in tool for _, tool in objects(body.get("tools")))
            or any(block.get("type") == "image_url" for block in blocks_of(body))
        ):
            return Evidence.STRUCTURE
        return Evidence.FIELD if body.keys() & _OWN_FIELDS else Evidence.NONE

    def required_word(self, request: Json) -> re.Pattern[str] | None:
        return JSON_WORD if request.get("response_format") == {"type": "json_object"} else None

    def _prepare(self, body: Json, warnings: list[str]) -> Json:
        # Hundreds of trials do not belong in the user's stored completions.
        if body.get("store"):
            return {key: value for key, value in body.items() if key not in ("store", "metadata")}
        return body

    def _conversation(self, request: Json) -> Iterator[Entry]:
        exchanges = Exchanges()
        for turn, message in enumerate(request["messages"]):
            path, role = ("messages", turn), str(message.get("role"))
            if role in _RESULT_ROLES:
                call_id = message.get("tool_call_id" if role == "tool" else "name")
                yield from exchanges.result(call_id, path, turn, message, "content")
                continue
            calls = list(_calls(exchanges, message, path, turn))
            entries = []
            if message.get("content") or not calls:
                entries = list(
                    content_entries(message.get("content"), (*path, "content"), role, turn)
                )
            entries[:0] = _reasoning(message, path, turn)
            opaque = Entry("message", role, turn, role, frame=[path], caption=f"({role} turn)")
            yield from entries + calls or [opaque]

    def _tidy_turn(self, turn: Json) -> Json | None:
        if turn.get("role") in _RESULT_ROLES:
            return {**turn, "content": turn.get("content") or ""}
        if turn.get("tool_calls") == []:
            del turn["tool_calls"]
        if turn.get("content"):
            return turn
        if not (turn.get("tool_calls") or turn.get("function_call")):
            return {**turn, "content": ""} if any(map(turn.get, _REASONING_KEYS)) else None
        return turn if turn.get("content") == "" else {**turn, "content": None}


def _reasoning(message: Json, path: Path, turn: int) -> Iterator[Entry]:
    for key in filter(message.get, _REASONING_KEYS):
        where = (*path, key)
        if isinstance(message[key], str):
            yield Entry("message", key, turn, "assistant", text_slots(message[key], where))
        else:
            yield Entry("message", key, turn, "assistant", frame=[where], caption=f"({key})")


def _calls(exchanges: Exchanges, message: Json, path: Path, turn: int) -> Iterator[Entry]:
    for index, call in objects(message.get("tool_calls")):
        where = (*path, "tool_calls", index)
        function = call.get("function") or call.get("custom")
        name = function.get("name") if isinstance(function, dict) else call.get("type")
        arguments = text_argument(call.get("function"), (*where, "function", "arguments"))
        yield exchanges.call(call.get("id"), name, where, turn, arguments)
    if isinstance(legacy := message.get("function_call"), dict):
        where = (*path, "function_call")
        arguments = text_argument(legacy, (*where, "arguments"))
        yield exchanges.call(legacy.get("name"), legacy.get("name"), where, turn, arguments)
