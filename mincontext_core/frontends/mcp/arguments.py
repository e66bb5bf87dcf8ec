"""A request's fields as a tool's arguments. An agent's values are checked on their way in."""

import inspect
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import Field

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.frontends.mcp.folder import Folder
from mincontext_core.predicates import Predicate, parse_predicate
from mincontext_core.predicates.parsing import CodeRefusedError
from mincontext_core.usecases.options import PREVIOUS, Kind, Offered, UseCaseRequest, offered

Tool = TypeVar("Tool", bound=Callable[..., Any])
Request = TypeVar("Request", bound=UseCaseRequest)

_TYPES: dict[Kind, Any] = {"params": Json, "tools": list[Json], "patch": Json | str}
"""Every other kind but the plain one is a string."""
_HINTS = {
    "predicate": "Also regex:PATTERN, json_path:$.KEY == VALUE or judge:DESCRIPTION.",
    "patch": 'It is a file, or {"edits": [...]} with edits such as {"op": "remove", "text": T}, '
    '{"op": "replace", "text": T, "by": T}, {"op": "drop_document", "id": ID}, '
    '{"op": "describe_tool", "tool": NAME, "description": T} or '
    '{"op": "add_to_system", "text": T}.',
}
_NAMES = {"refs": "traces"}


def with_arguments_of(request: type[UseCaseRequest]) -> Callable[[Tool], Tool]:
    """The SDK makes a tool's schema from its signature, in which these replace `**arguments`."""

    def declare(tool: Tool) -> Tool:
        signature = inspect.signature(tool)
        *own, _ = signature.parameters.values()
        parameters = [*own, *map(_parameter, offered(request, "mcp"))]
        vars(tool)["__signature__"] = signature.replace(parameters=parameters)
        return tool

    return declare


def request_from(
    request: type[Request], arguments: Json, folder: Folder, **fixed: object
) -> Request:
    """`fixed` has what the server decides."""
    fields = {}
    for each in offered(request, "mcp"):
        given = arguments.get(_NAMES.get(each.name, each.name))
        if given is not None and given != "":
            values = [_checked(each, one, folder) for one in _listed(each, given)]
            fields[each.name] = tuple(values) if each.is_many else values[0]
    return request(**fields | fixed)


def _parameter(each: Offered) -> inspect.Parameter:
    kind = _TYPES.get(each.kind, str)
    if each.kind == "plain" and each.value_type is not datetime:
        kind = each.value_type
    kind = list[kind] if each.is_many else Annotated[kind, None, *each.limits]  # type: ignore[valid-type]
    about = Field(description=f"{each.help} {_HINTS.get(each.name, '')}".strip())
    name, keyword = _NAMES.get(each.name, each.name), inspect.Parameter.KEYWORD_ONLY
    if each.option.positional:
        return inspect.Parameter(name, keyword, annotation=Annotated[kind, about])
    return inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind | None, about])


def _listed(each: Offered, given: Any) -> list[Any]:
    return list(given) if each.is_many else [given]


def _checked(each: Offered, value: Any, folder: Folder) -> Any:
    if each.kind in ("path", "package") or (each.kind == "patch" and isinstance(value, str)):
        return folder.path(value)
    if each.kind == "trace" or (each.kind == "good" and value != PREVIOUS):
        return folder.trace(value)
    if each.kind == "ref":
        return folder.ref(value)
    return _without_code(value) if each.kind == "predicate" else value


def _without_code(text: str) -> Predicate:
    try:
        return parse_predicate(text)
    except CodeRefusedError:
        raise InputError("That predicate runs code, which no tool call may do.") from None
