"""What Converse demands of a request that was cut or converted."""

from mincontext_core.apis.base import with_system_turns_in_place
from mincontext_core.apis.keyed import opened_by_the_user
from mincontext_core.apis.wire import FILLER, without
from mincontext_core.base.records import Json


def alternating(turns: list[Json]) -> list[Json]:
    """The user and the model take turns, and nothing that needs text is without it."""
    merged: list[Json] = []
    placed = with_system_turns_in_place(turns, [{"text": FILLER}])
    for turn in opened_by_the_user(placed, "content", "assistant"):
        if merged and merged[-1].get("role") == turn.get("role"):
            if any("toolResult" in block for block in merged[-1]["content"]):
                # Only some models take text in the same turn as a result.
                merged.append({"role": "assistant", "content": [{"text": FILLER}]})
            else:
                turn = {**turn, "content": merged.pop()["content"] + turn["content"]}
        merged.append(turn)
    return [{**turn, "content": _filled(turn["content"])} for turn in merged]


def _filled(blocks: list[Json]) -> list[Json]:
    filled = []
    for block in blocks:
        result = block.get("toolResult")
        if isinstance(result, dict) and not result.get("content"):
            block = {"toolResult": without(result, "status") | {"content": [{"text": FILLER}]}}
        filled.append(block)
    keys = {key for block in blocks for key in block}
    return [*filled, {"text": FILLER}] if "document" in keys and "text" not in keys else filled
