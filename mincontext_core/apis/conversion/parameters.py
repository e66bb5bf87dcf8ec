"""Sampling and output settings, from one API's names to another's."""

from mincontext_core.apis.conversion.tools import TOOL_FIELDS
from mincontext_core.base.records import Api, Json

DEFAULT_MAX_TOKENS = 4096
"""Anthropic's API requires a limit, and every one of its models allows this one."""

_BOTH_OPENAI = {"top_logprobs", "moderation"}
_WITHOUT_EFFECT = {
    *("stream", "stream_options", "store", "metadata", "user", "include", "service_tier"),
    *("cache_control", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
}
_HIDDEN_CONTEXT = ("previous_response_id", "conversation", "prompt")


def convert_parameters(request: Json, source: Api, target: Api, lost: list[str]) -> Json:
    given = {k: v for k, v in request.items() if k not in (*_WITHOUT_EFFECT, *TOOL_FIELDS)}
    converted: Json = {}
    for name, value in _in_chat_words(given, source).items():
        if name in _HIDDEN_CONTEXT:
            lost.append(f"the context that the provider holds under {name} was left out")
        elif value is not None and not place_parameter(converted, name, value, target):
            lost.append(f"the parameter {name} was left out")
    if target == "anthropic-messages":
        if "max_tokens" not in converted:
            converted["max_tokens"] = DEFAULT_MAX_TOKENS
            lost.append(f"max_tokens is required, and was set to {DEFAULT_MAX_TOKENS}")
        if converted.get("temperature", 0) > 1:
            converted["temperature"] = 1
            lost.append("the temperature was lowered to 1, the highest that is allowed")
    return converted


def _in_chat_words(given: Json, source: Api) -> Json:
    if source == "openai-chat":
        return given
    renamed = {"max_output_tokens": "max_completion_tokens", "stop_sequences": "stop"}
    words = {renamed.get(name, name): value for name, value in given.items()}
    nested = {**(words.pop("text", None) or {}), **(words.pop("output_config", None) or {})}
    effort = (words.pop("reasoning", None) or nested).get("effort")
    output = nested.get("format")
    if output and output["type"] == "json_schema":
        schema = {"name": "output", **{k: v for k, v in output.items() if k != "type"}}
        output = {"type": "json_schema", "json_schema": schema}
    if words.get("truncation") == "disabled":
        del words["truncation"]
    verbosity = nested.get("verbosity")
    return {**words, "response_format": output, "reasoning_effort": effort, "verbosity": verbosity}


def place_parameter(request: Json, name: str, value: object, api: Api) -> bool:
    """Sets a parameter given in Chat Completions' words. False if the API has no such thing."""
    is_chat = api == "openai-chat"
    if name in ("temperature", "top_p") or (name in _BOTH_OPENAI and api != "anthropic-messages"):
        request[name] = value
    elif name in ("max_tokens", "max_completion_tokens"):
        own = {"openai-responses": "max_output_tokens", "anthropic-messages": "max_tokens"}
        request[own.get(api, name)] = value
    elif name == "stop" and api != "openai-responses":
        stops = [value] if isinstance(value, str) and not is_chat else value
        request["stop" if is_chat else "stop_sequences"] = stops
    elif name in ("response_format", "reasoning_effort", "verbosity"):
        if not is_chat:
            return _place_output_setting(request, name, value, api)
        request[name] = value
    else:
        return False
    return True


def _place_output_setting(request: Json, name: str, value: object, api: Api) -> bool:
    key = name.rpartition("_")[2]
    if isinstance(value, dict) and "json_schema" in value:
        value = {"type": "json_schema", **value["json_schema"]}
    if api == "openai-responses":
        group = "reasoning" if key == "effort" else "text"
    elif isinstance(value, dict) and "schema" in value:
        group, value = "output_config", {"type": "json_schema", "schema": value["schema"]}
    elif key == "effort" and value not in ("none", "minimal"):
        group = "output_config"
    else:
        return value == {"type": "text"}
    request[group] = {**request.get(group, {}), key: value}
    return True
