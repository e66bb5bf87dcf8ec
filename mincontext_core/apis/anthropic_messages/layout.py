"""Where a Messages request has its units, and what keeps a smaller one valid."""

import json
from collections.abc import Iterator
from typing import Any

from mincontext_core.apis.anthropic_messages.conversion import DEFAULT_MAX_TOKENS, MessagesConverter
from mincontext_core.apis.anthropic_messages.wire import MessagesWire
from mincontext_core.apis.base import Evidence, objects, with_system_turns_in_place
from mincontext_core.apis.blocks import (
    BlockApi,
    Exchanges,
    blocks_of,
    content_entries,
    text_slots,
)
from mincontext_core.apis.edits import apply_edits
from mincontext_core.apis.outline import Entry, Slot
from mincontext_core.apis.wire import CLAUDE_MARK, FILLER, without, without_marks
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.records import Json

_THINKING = ("thinking", "redacted_thinking")
_OWN_FIELDS = {"system", "stop_sequences", "output_config", "anthropic_version", "betas"}
_BETA_FIELDS = {"context_management", "mcp_servers", "speed"}
_OWN_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "server_tool_use")


class AnthropicMessages(BlockApi):
    name, system_key = "anthropic-messages", "system"
    wire, converter = MessagesWire(), MessagesConverter()
    own_models = "claude"

    def evidence(self, body: Json) -> Evidence:
        if (
            body.keys() & _OWN_FIELDS
            or any("input_schema" in tool for _, tool in objects(body.get("tools")))
            or any(
                b.get("type") in _OWN_BLOCKS or b.keys() & {"source", "signature"}
                for b in blocks_of(body)
            )
        ):
            return Evidence.STRUCTURE
        roles = [turn.get("role") for _, turn in objects(body.get("messages"))]
        fits = "max_tokens" in body and "system" not in roles
        return (
            Evidence.GUESS
            if fits and str(body.get("model")).startswith(self.own_models)
            else Evidence.NONE
        )

    def tidy(self, candidate: Json, original: Json) -> Json | None:
        tidied = super().tidy(candidate, original)
        if tidied and tidied["messages"] is not original["messages"]:
            tidied["messages"] = with_system_turns_in_place(tidied["messages"], FILLER)
        last = tidied["messages"][-1] if tidied else {}
        if tidied and self.is_reply(last) and last is not original["messages"][-1]:
            # A prefill must not end in white space.
            slots = text_slots(
                last.get("content"), ("messages", len(tidied["messages"]) - 1, "content")
            )
            tidied = apply_edits(tidied, {slot.path: slot.text.rstrip() for slot in slots[-1:]})
        return tidied

    def prepare(self, request: Json) -> tuple[Json, list[str]]:
        """Betas come as the SDK's argument, as Bedrock's field or in a header."""
        headers = request.get("extra_headers")
        named = [request.get("betas"), request.get("anthropic_beta")]
        if isinstance(headers, dict):
            named += [value for name, value in headers.items() if name.lower() == "anthropic-beta"]
        listed = ",".join(
            ",".join(map(str, n)) if isinstance(n, list) else str(n) for n in named if n
        )
        if betas := list(dict.fromkeys(listed.replace(",", " ").split())):
            request = without(request, "anthropic_beta") | {"betas": betas}
        return super().prepare(request)

    def _prepare(self, body: Json, warnings: list[str]) -> Json:
        # Recorded marks would bill a cache write for every candidate.
        body = without_marks(body, *CLAUDE_MARK)
        if "betas" not in body and (fields := ", ".join(sorted(body.keys() & _BETA_FIELDS))):
            why = f"The request has {fields}, but no beta was recorded. If the API asks for one, "
            warnings.append(Message(why, advice("pass {param:betas=NAME}.")))
        if "max_tokens" not in body:
            body["max_tokens"] = DEFAULT_MAX_TOKENS
            why = f"The API needs max_tokens, which was not recorded, so {DEFAULT_MAX_TOKENS} is"
            warnings.append(Message(why, advice(" sent. Set it with {param:max_tokens=N}.")))
        messages = [_without_thinking(message) for message in body["messages"]]
        if messages != body["messages"]:
            warnings.append("Thinking blocks are not replayed: each is bound to all before it.")
            body["messages"] = [
                message for message in messages if message.get("content")
            ] or messages
        thinking = body.get("thinking")
        in_tool_loop = any("tool_use_id" in b for _, b in objects(messages[-1].get("content")))
        if in_tool_loop and isinstance(thinking, dict) and thinking.get("type") == "enabled":
            del body["thinking"]
            warnings.append(
                "Thinking is off, as an open tool loop needs its thinking block with it on."
            )
        return body

    def _conversation(self, request: Json) -> Iterator[Entry]:
        yield from content_entries(request.get("system"), ("system",), "system", -1)
        exchanges = Exchanges()
        for turn, message in enumerate(request["messages"]):
            content, path = message.get("content"), ("messages", turn, "content")
            tool_blocks = {index: block for index, block in objects(content) if _is_tool(block)}
            role = str(message.get("role"))
            yield from content_entries(content, path, role, turn, skip=frozenset(tool_blocks))
            for index, block in tool_blocks.items():
                where = (*path, index)
                if "tool_use_id" not in block:
                    text = json.dumps(block.get("input", {}), ensure_ascii=False)
                    arguments = Slot((*where, "input"), text, holds_object=True)
                    yield exchanges.call(block.get("id"), block.get("name"), where, turn, arguments)
                else:
                    # The results of the provider's own tools are sealed, so they stay whole.
                    opened = block if block.get("type") == "tool_result" else {}
                    yield from exchanges.result(
                        block["tool_use_id"], where, turn, opened, "content"
                    )

    def _tidy_turn(self, turn: Json) -> Json | None:
        if isinstance(turn.get("content"), list):
            turn["content"] = _tidy_blocks(turn["content"])
        return turn if turn.get("content") else None


def _is_tool(block: Json) -> bool:
    return "tool_use_id" in block or str(block.get("type")).endswith("tool_use")


def _tidy_blocks(blocks: list[Any]) -> list[Any]:
    tidied = []
    for block in blocks:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind == "tool_result" and isinstance(block.get("content"), list):
            block = {**block, "content": _tidy_blocks(block["content"])}
        if kind == "tool_result" and not block.get("content"):
            # An error result must have content.
            block = {k: value for k, value in block.items() if k not in ("content", "is_error")}
        if kind != "search_result" or block.get("content"):
            tidied.append(block)
    return tidied


def _without_thinking(message: Json) -> Json:
    content = message.get("content")
    if not isinstance(content, list):
        return message
    kept = [b for b in content if not (isinstance(b, dict) and b.get("type") in _THINKING)]
    return {**message, "content": kept}
