"""What the other calls of a run add to one call: earlier turns, and later tool results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from mincontext_core.apis.conversion import from_turns, tool_call
from mincontext_core.apis.detection import are_items, is_message
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import RecordedResult
from mincontext_importers.dialects import loss
from mincontext_importers.dialects.loss import LossError
from mincontext_importers.dialects.messages import texts_of
from mincontext_importers.dialects.replies import raw_output, reply_of, tool_result
from mincontext_importers.rebuild.request import Rebuilt, rebuild
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_dict, as_list, as_text, structure, without_nulls

Group = list[Span]
_MAX_LATER_CALLS = 20
_MAX_CHAIN = 2000


def restore_history(
    call: Rebuilt, earlier: list[Group], find_response: Callable[[str], Group | None]
) -> None:
    """Puts back what the provider held or the tracer lost, or refuses a call that lacks it."""
    if call.prompt.form == "events":
        _restore_text(call, earlier)
    is_chained = call.api == "openai-responses" and call.is_verbatim
    # A conversation holds the earlier turns, so the model would get them twice.
    if "previous_response_id" in call.request or (
        is_chained and "conversation" not in call.request
    ):
        _inline_chain(call, earlier, find_response)
    if call.api == "openai-responses" and call.prompt.form == "indexed":
        _check_tool_items(call, earlier)
    is_held_by_provider = call.request.keys() & {"previous_response_id", "conversation"}
    # A result without its call can also be the very fault that was recorded.
    is_as_sent = (
        call.prompt.is_request
        or (call.reply and call.reply.error)
        or (call.is_verbatim and call.api != "openai-responses")
    )
    if _orphans(call) and not (is_held_by_provider or is_as_sent):
        roles = {turn["role"] for turn in call.turns()}
        raise LossError("calls" if roles >= {"user", "assistant"} else "history")


def _check_tool_items(call: Rebuilt, earlier: list[Group]) -> None:
    """Numbered attributes may hold only the messages among a request's items."""
    turns = call.turns()
    if "tools" not in call.request or any(turn["role"] == "tool" for turn in turns):
        return
    reply = reply_of(earlier[-1][0]) if earlier else None
    names = {tool.get("name") for tool in call.request["tools"]}
    follows_a_call = reply and any(each.name in names for each in reply.tool_calls)
    if follows_a_call or not turns or turns[-1]["role"] != "user":
        raise LossError("tool_turns")


def _orphans(call: Rebuilt) -> set[str]:
    turns = call.turns()
    made = {each["id"] for turn in turns for each in turn.get("tool_calls") or ()}
    return {turn["tool_call_id"] for turn in turns if turn["role"] == "tool"} - made


def _restore_text(call: Rebuilt, earlier: list[Group]) -> None:
    """Message events lose an assistant's text beside tool calls, but its reply had it."""
    replies = filter(None, (reply_of(group[0]) for group in earlier))
    texts = {reply.tool_calls[0].id: reply.text for reply in replies if reply.tool_calls}
    for message in call.request.get("messages", ()):
        if message.get("tool_calls") and not message["content"]:
            message["content"] = texts.get(message["tool_calls"][0]["id"]) or None


def _inline_chain(
    call: Rebuilt, earlier: list[Group], find_response: Callable[[str], Group | None]
) -> None:
    links = [_input_items(call.request)]
    current, seen = call, set()
    while len(links) < _MAX_CHAIN:
        previous_id = current.request.get("previous_response_id")
        group = find_response(previous_id) if previous_id else _caller(_orphans(current), earlier)
        if group is None or group[0].id in seen:
            break
        seen.add(group[0].id)
        current = rebuild(group)
        links.append([*_input_items(current.request), *_output_items(group[0], current)])
    if len(links) > 1:
        call.request["input"] = [item for link in reversed(links) for item in link]
        call.request.pop("previous_response_id", None)
        call.unrecorded = [name for name in call.unrecorded if name != "param:previous_response_id"]
        call.warnings.append(
            "The provider held the earlier turns (previous_response_id). They were put back from "
            "the earlier calls' records."
        )
    if previous_id := current.request.get("previous_response_id"):
        call.request["previous_response_id"] = previous_id


def _caller(orphans: set[str], earlier: list[Group]) -> Group | None:
    """Where previous_response_id was not recorded, a tool result still names its call."""
    for group in reversed(earlier if orphans else []):
        reply = reply_of(group[0])
        if reply and orphans & {call.id for call in reply.tool_calls}:
            return group
    return None


def _input_items(request: Json) -> list[Json]:
    items: str | list[Json] = request.get("input", [])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _output_items(span: Span, call: Rebuilt) -> list[Json]:
    output = raw_output(span)
    items = as_list(as_dict(output).get("output")) or as_list(output) or [output]
    if all(map(is_message, items)) and are_items(items):
        return [without_nulls(item) for item in items]
    if call.reply is None:
        raise LossError("history")
    calls = [tool_call(each.id, each.name, each.arguments) for each in call.reply.tool_calls]
    turn = {"role": "assistant", "content": call.reply.text, "tool_calls": calls}
    return list(from_turns([turn], "openai-responses", [])["input"])


def later_results(call: Rebuilt, later: list[Group], tools: Iterable[Span]) -> list[RecordedResult]:
    """From later prompts, which have the text that the model saw, and else from tool spans."""
    seen = {turn.get("tool_call_id") for turn in call.turns()}
    results = []
    made = (
        {each.id: (each.name, each.arguments) for each in call.reply.tool_calls}
        if call.reply
        else {}
    )
    for turn in _later_turns(later):
        for each in turn.get("tool_calls") or ():
            if "function" in each:
                made[each["id"]] = each["function"]["name"], each["function"]["arguments"]
        if (call_id := turn.get("tool_call_id")) in made and call_id not in seen:
            seen.add(call_id)
            name, arguments = made[call_id]
            output = "".join(texts_of(turn))
            results.append(RecordedResult(name=name, arguments=as_text(arguments), output=output))
    known = {(result.name, as_text(structure(result.arguments))) for result in results}
    from_spans = filter(None, map(tool_result, tools))
    return results + [each for each in from_spans if (each.name, each.arguments) not in known]


def _later_turns(later: list[Group]) -> Iterator[Json]:
    for group in later[:_MAX_LATER_CALLS]:
        # A damaged later call is no reason to refuse this one.
        with suppress(InputError), loss.refusing_odd_shapes("A later call"):
            yield from rebuild(group).turns()
