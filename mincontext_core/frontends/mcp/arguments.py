"""The arguments that several tools take, with what the agent is told of them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import Context
from pydantic import Field

from mincontext_core.base.records import Json
from mincontext_core.trace.last_message import LastMessage

Tool = TypeVar("Tool", bound=Callable[..., Any])


def about(text: str, **limits: Any) -> Any:
    return Field(description=text, **limits)


def with_arguments_of(method: Callable[..., Any]) -> Callable[[Tool], Tool]:
    """The SDK makes a tool's schema from its signature, in which these replace `**arguments`."""
    _, *shared = inspect.signature(method).parameters.values()

    def declare(tool: Tool) -> Tool:
        signature = inspect.signature(tool)
        *own, _ = signature.parameters.values()
        vars(tool)["__signature__"] = signature.replace(parameters=[*own, *shared])
        return tool

    return declare


Call = Context[Any, Any]
TraceRef = Annotated[
    str, about("A link from LangSmith, Langfuse or Phoenix, SOURCE:ID, or a file.")
]
Step = Annotated[int | None, about("A model call by its number in the run, from 1.", ge=1)]
CallId = Annotated[str | None, about("The span id of one model call, or the id of one run.")]
Closing = Annotated[LastMessage | None, about("What a closing assistant message is.")]
Turns = Annotated[int, about("Model turns that the failure takes to show.", ge=1)]
MinRate = Annotated[float | None, about("The failure rate to hold the result to.")]
PackagePath = Annotated[str, about("The `package` that reduce returned.")]
Bad = Annotated[
    str | None,
    about(
        "A test that holds for the bad reply: contains:TEXT, regex:PATTERN, tool_called:NAME, "
        "json_path:$.KEY == VALUE or judge:DESCRIPTION. Default: the recorded tool call."
    ),
]
Good = Annotated[str | None, about("A test of a good reply. Default: learned from the model.")]
PatchOf = Annotated[
    Json | str | None,
    about(
        'A patch, or its file: {"edits": [...]}, with edits such as {"op": "remove", "text": T}, '
        '{"op": "replace", "text": T, "by": T}, {"op": "drop_document", "id": ID}, '
        '{"op": "describe_tool", "tool": NAME, "description": T} or '
        '{"op": "add_to_system", "text": T}.'
    ),
]
Words = Annotated[str | None, about("What is wrong, in plain words, in place of `predicate`.")]
Pieces = Annotated[list[str] | None, about("Each an id from show, a kind, a name or some text.")]
Definitions = Annotated[list[Json] | None, about("Tool definitions, in place of the recorded.")]
Parameters = Annotated[Json | None, about("Parameters of the request to set. Null removes one.")]
