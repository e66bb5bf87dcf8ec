"""What the tools that a provider runs add to the bill of a request, and whether that has a limit.

Each use may have a fee. After each, the model also reads its whole context again.
"""

import re

from mincontext_core.apis.effects import hosted_tools
from mincontext_core.apis.wire import dicts_in
from mincontext_core.base.display import one_line
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.records import Json
from mincontext_core.sampling.prices import fees_of
from mincontext_core.trace.reply import Usage

_BILLED_IN_TOKENS = re.compile("web_fetch|tool_search|mcp|urlContext|codeExecution")
_WEB_SEARCH = re.compile(r"web_search(_[\d_]+)?|googleSearch")
"""OpenAI's web_search_preview and web_search_options cost more than the price list says."""


def may_use_hosted_tools(request: Json) -> bool:
    """The tools of a stored prompt cannot be seen."""
    return bool(hosted_tools(request)) or isinstance(request.get("prompt"), dict)


def unlisted_fees(request: Json) -> list[str]:
    """The request's hosted tools that may have a fee which the price list lacks."""
    model = str(request.get("model"))
    unlisted = [kind for kind in hosted_tools(request) if not _is_listed(kind, model)]
    if isinstance(request.get("prompt"), dict):
        unlisted.append("the tools of a stored prompt")
    return unlisted


def _is_listed(kind: str, model: str) -> bool:
    if _WEB_SEARCH.fullmatch(kind):
        return fees_of(model).web_search > 0
    if kind == "file_search":
        return fees_of(model).file_search > 0
    return bool(_BILLED_IN_TOKENS.match(kind))


def most_uses(request: Json) -> int | None:
    """Of all hosted tools together, in one reply. None if the request sets no limit."""
    kinds = hosted_tools(request)
    if any(kind.startswith("mcp") for kind in kinds):
        return None  # No vendor says that a limit covers the calls to an MCP server.
    if "input" in request and isinstance(limit := request.get("max_tool_calls"), int):
        return limit
    tools = dicts_in(request.get("tools"))
    limits = {tool["type"]: tool["max_uses"] for tool in tools if _has_a_limit(tool)}
    return sum(limits.values()) if limits.keys() >= set(kinds) else None


def _has_a_limit(tool: Json) -> bool:
    return isinstance(tool.get("type"), str) and isinstance(tool.get("max_uses"), int)


def with_uses(usage: Usage, request: Json, uses: int) -> Usage:
    """The most that so many uses add to `usage`, which is that of one pass over the context."""
    kinds = hosted_tools(request)
    counts = {name: tokens * (1 + uses) for name, tokens in usage.model_dump().items()}
    return Usage(
        **counts,
        tier=usage.tier,
        web_searches=uses if any(map(_WEB_SEARCH.fullmatch, kinds)) else 0,
        file_searches=uses if "file_search" in kinds else 0,
    )


def why_unbounded(request: Json) -> Message | None:
    """Why no amount is sure to pay for one reply, with any remedy within the request."""
    if unlisted := unlisted_fees(request):
        return Message(f"no fee is known for {one_line(', '.join(unlisted))}.")
    if most_uses(request) is not None:
        return None
    kinds = hosted_tools(request)
    problem = f"nothing limits how often the model uses {one_line(', '.join(kinds))}."
    if any(kind.startswith("mcp") for kind in kinds) or "contents" in request:
        return Message(problem)
    if "input" in request:
        return Message(problem, advice(" Set a limit with {param:max_tool_calls=N}."))
    return Message(problem, " A `max_uses` in the tool's definition would.")
