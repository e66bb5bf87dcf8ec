"""An agent's loop, with its tool calls answered from a recording. No real tool ever runs."""

from __future__ import annotations

import json
from typing import Any

from mincontext_core.apis.wire import ANTHROPIC, RESPONSES
from mincontext_core.predicates.checks import UNRECORDED_CALL
from mincontext_core.predicates.jsonpath import decoded


class Trajectory:
    """Send `request`, give the reply to `advance`, and repeat until `request` is None."""

    def __init__(
        self, api: str, request: dict[str, Any], results: list[dict[str, str]], turns: int
    ) -> None:
        self.request: dict[str, Any] | None = request
        self.reply: dict[str, Any] = {"text": "", "tool_calls": []}
        """All turns as one reply: their texts, and their tool calls in order."""
        self._api, self._results, self._turns_left = api, results, turns
        self._given: list[int] = []
        self._key = "input" if api == RESPONSES else "messages"
        self._earlier = _results_in(request.get(self._key)) if turns > 1 else []

    def advance(self, reply: dict[str, Any]) -> None:
        request, self.request = self.request or {}, None
        self._turns_left -= 1
        done = len(self.reply["tool_calls"])
        # Fixed ids make equal trajectories equal requests, which share their samples.
        calls = [
            {**call, "id": f"call_replay_{done + number}"}
            for number, call in enumerate(reply["tool_calls"], 1)
        ]
        text = "\n".join(filter(None, [self.reply["text"], reply["text"]]))
        self.reply = {**reply, "text": text, "tool_calls": self.reply["tool_calls"] + calls}
        if not calls or not self._turns_left:
            return
        outputs = [self._answer(call) for call in calls]
        if None in outputs:
            self.reply["finish_reason"] = UNRECORDED_CALL
            return
        before = request[self._key]
        if isinstance(before, str):
            before = [{"role": "user", "content": before}]
        answered = [{**call, "output": outputs[place]} for place, call in enumerate(calls)]
        after = before + _exchange(self._api, reply["text"], answered)
        self.request = {**request, self._key: after}

    def _answer(self, call: dict[str, str]) -> str | None:
        """Equal calls get their recorded results in order, and then the last one again.

        Where that gives nothing, a call that the request already holds gets the same answer again.
        """
        again = next((r["output"] for r in reversed(self._earlier) if same_call(r, call)), None)
        matches = [place for place, result in enumerate(self._results) if same_call(result, call)]
        if not matches:
            return again
        self._given.append(next((p for p in matches if p not in self._given), matches[-1]))
        return self._results[self._given[-1]]["output"] or again or ""


def same_call(one: dict[str, str], other: dict[str, str]) -> bool:
    ours, theirs = (decoded(call.get("arguments") or "{}") for call in (one, other))
    return one.get("name") == other.get("name") and bool(ours == theirs)


def _results_in(turns: Any) -> list[dict[str, str]]:
    """The answered tool calls of a conversation, in the shapes of all three APIs."""
    calls: dict[Any, dict[str, Any]] = {}
    results = []
    for turn in _objects(turns):
        for item in (turn, *_objects(turn.get("tool_calls")), *_objects(turn.get("content"))):
            answers = item.get("tool_call_id") or item.get("tool_use_id") or item.get("call_id")
            if item.get("type") == "function_call":
                calls[item.get("call_id")] = item
            elif item.get("type") == "tool_use":
                calls[item.get("id")] = {**item, "arguments": json.dumps(item.get("input"))}
            elif isinstance(item.get("function"), dict):
                calls[item.get("id")] = item["function"]
            elif answers and answers in calls:
                output = item.get("content") or item.get("output")
                if not isinstance(output, str):
                    output = "".join(block.get("text", "") for block in _objects(output))
                results.append({**calls[answers], "output": output})
    return results


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _exchange(api: str, text: str, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if api == ANTHROPIC:
        said: list[dict[str, Any]] = [{"type": "text", "text": text}] if text.strip() else []
        uses = [
            {"type": "tool_use", "id": c["id"], "name": c["name"], "input": decoded(c["arguments"])}
            for c in calls
        ]
        results = [
            {"type": "tool_result", "tool_use_id": c["id"]}
            | ({"content": c["output"]} if c["output"] else {})
            for c in calls
        ]
        return [{"role": "assistant", "content": said + uses}, {"role": "user", "content": results}]
    functions = [{"name": c["name"], "arguments": c["arguments"]} for c in calls]
    if api == RESPONSES:
        message = {"type": "message", "role": "assistant", "content": text}
        items: list[dict[str, Any]] = [message] if text else []
        for place, call in enumerate(calls):
            items.append({"type": "function_call", "call_id": call["id"], **functions[place]})
        return items + [
            {"type": "function_call_output", "call_id": c["id"], "output": c["output"]}
            for c in calls
        ]
    made = [
        {"id": call["id"], "type": "function", "function": functions[place]}
        for place, call in enumerate(calls)
    ]
    return [
        {"role": "assistant", "content": text or None, "tool_calls": made},
        *({"role": "tool", "tool_call_id": c["id"], "content": c["output"]} for c in calls),
    ]
