"""A package's question and the turns around it, as an application's function gets them."""

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.wires import COMPATIBLE
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Passage, Result
from mincontext_core.base.records import Json
from mincontext_core.context.text import node_for
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches.matching import Wanted, sentences_in
from mincontext_core.trace.trace import Trace

_LONGEST_TEMPLATE = 1000
"""In characters on each side of a question. It bounds a search that takes quadratic time."""


def question_of(package: Package) -> str:
    """The pinned text of the last user message that has some."""
    asked = (
        "\n\n".join(each.text for each in unit.excerpts if each.pinned and not each.role)
        for unit in reversed(package.result.survivors)
        if (unit.kind, unit.name) == ("message", "user")
    )
    return next(filter(None, asked), "")


def holds(trace: Trace, text: str) -> bool:
    units = Subject(trace).tree.entries
    return all(Wanted(each).is_in(units) for each in sentences_in(text))


def around_the_question(
    package: Package, minimal: Trace, question: str
) -> tuple[list[Json], list[Json]]:
    """The Chat messages before it, and the agent's own steps since."""
    messages = _chat_messages(minimal)
    place = _place_of(question, messages)
    history = messages[:place]
    spoken = [
        excerpt.text.strip()
        for unit in package.result.survivors
        for excerpt in unit.excerpts
        if unit.kind in ("message", "tool_result")
    ]
    # Documents that were pasted in for this question are the application's to retrieve again.
    while history and history[-1]["role"] == "user":
        if any(text in _text_of(history[-1]) for text in spoken):
            break
        history.pop()
    return history, messages[place + 1 :]


def without_template(built: Trace, question: str) -> str:
    """Without the words at its ends that the application has put around it again, in `built`."""
    texts = [text for text in map(_text_of, _chat_messages(built)) if question in text]
    if not (question and texts):
        return question
    before, _, after = texts[-1].rpartition(question)
    sizes = range(min(len(question), _LONGEST_TEMPLATE))
    head = max(size for size in sizes if before.endswith(question[:size]))
    tail = max(size for size in sizes if after.startswith(question[len(question) - size :]))
    return question[head : len(question) - tail].strip() or question


def has_steps_after(trace: Trace, question: str) -> bool:
    messages = _chat_messages(trace)
    return any(each["role"] != "user" for each in messages[_place_of(question, messages) :])


def continued(trace: Trace, question: str, steps: list[Json]) -> Trace:
    """With these Chat messages at its end."""
    api = APIS[trace.api]
    # Some APIs want a user's turn first, so the steps are converted behind one.
    request = {"model": "", "messages": [{"role": "user", "content": question}, *steps]}
    turns = convert(request, COMPATIBLE, trace.api)[0][api.turns_key][1:]
    own = api.prepare(trace.request)[0]
    longer = own | {api.turns_key: [*own[api.turns_key], *turns]}
    return trace.model_copy(update={"request": longer})


def replayed_cause(result: Result, trace: Trace, replayed: list[Json]) -> list[Passage]:
    """What is left of the cause in `trace`, if all of it was fetched in the `replayed` messages."""
    recorded = [node_for(_text_of(message)) for message in replayed]

    def is_replayed(passage: Passage) -> bool:
        is_fetched = passage.author in ("tool", "document")
        return is_fetched and all(Wanted(s).is_in(recorded) for s in sentences_in(passage.text))

    left = [passage for passage in result.cause if replayed and holds(trace, passage.text)]
    return left if all(map(is_replayed, left)) else []


def _chat_messages(trace: Trace) -> list[Json]:
    messages = convert(trace.request, trace.api, COMPATIBLE)[0]["messages"]
    return [each for each in messages if each.get("role") not in ("system", "developer")]


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def _place_of(question: str, messages: list[Json]) -> int:
    opening = Wanted(sentences_in(question)[0]).pattern if question.strip() else None
    asking = (
        place
        for place, message in enumerate(messages)
        if message["role"] == "user" and (not opening or opening.search(_text_of(message)))
    )
    return max(asking, default=len(messages))
