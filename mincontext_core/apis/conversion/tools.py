"""Tool definitions and the choice among them, from any form to one API's."""

from typing import Any

from mincontext_core.base.records import Api, Json

TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def convert_tools(request: Json, source: Api, target: Api, lost: list[str]) -> Json:
    """The fields of `TOOL_FIELDS`. All are left out with the last tool, as servers demand."""
    tools: list[Json] = []
    for tool in request.get("tools") or ():
        if converted := function_tool(tool, target):
            # Unlike the other two, the Responses API makes a schema strict unless told not to.
            default = {"strict": False} if target == "openai-responses" else {}
            tools.append(converted if "strict" in converted else converted | default)
        else:
            lost.append(f"the {tool.get('type')} tool was left out, since only {source} has it")
    if not tools:
        return {}
    names = {tool.get("function", tool)["name"] for tool in tools}
    choice, parallel = request.get("tool_choice"), request.get("parallel_tool_calls")
    if (name := _chosen_name(choice)) and name not in names:
        choice = {}
    return {"tools": tools, **choice_fields(choice, parallel, target, lost)}


def function_tool(tool: Json, api: Api) -> Json | None:
    """A function in any API's or framework's form, or None if it is a hosted tool."""
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    schema = next((function[key] for key in _SCHEMA_KEYS if function.get(key) is not None), None)
    is_function = schema is not None or tool.get("type") in (None, "function")
    if not is_function or not isinstance(function.get("name"), str):
        return None
    about = {key: function[key] for key in ("name", "description") if function.get(key) is not None}
    strict = {"strict": function["strict"]} if isinstance(function.get("strict"), bool) else {}
    if api == "openai-chat":
        parameters = {} if schema is None else {"parameters": schema}
        return {"type": "function", "function": {**about, **parameters, **strict}}
    schema = schema or {"type": "object", "properties": {}}
    if api == "openai-responses":
        return {"type": "function", **about, "parameters": schema, **strict}
    schema = schema if "type" in schema else {"type": "object", **schema}
    return {**about, "input_schema": schema, **(strict if function.get("strict") else {})}


def choice_fields(choice: Any, parallel: bool | None, api: Api, lost: list[str]) -> Json:
    """`tool_choice` and `parallel_tool_calls`, from any API's form."""
    mode = choice.get("type") if isinstance(choice, dict) else choice
    mode = "required" if mode == "any" else mode
    name = _chosen_name(choice)
    if isinstance(choice, dict) and choice.get("disable_parallel_tool_use"):
        parallel = False
    if choice is not None and not name and mode not in ("auto", "none", "required"):
        lost.append("tool_choice was left out")
        mode = None
    if api == "anthropic-messages":
        chosen: Json = {"type": "any" if mode == "required" else mode or "auto"}
        chosen = {"type": "tool", "name": name} if name else chosen
        if parallel is False and mode != "none":
            return {"tool_choice": {**chosen, "disable_parallel_tool_use": True}}
        return {"tool_choice": chosen} if mode else {}
    if name:
        named = {"function": {"name": name}} if api == "openai-chat" else {"name": name}
        mode = {"type": "function", **named}
    fields = {"tool_choice": mode, "parallel_tool_calls": parallel}
    return {key: value for key, value in fields.items() if value is not None}


def _chosen_name(choice: Any) -> str | None:
    if not isinstance(choice, dict):
        return None
    name: str | None = choice.get("function", choice).get("name") or choice.get("toolName")
    return name
