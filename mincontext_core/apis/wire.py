"""How a model API is addressed, and what its replies say."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from mincontext_core.apis.clouds import variable
from mincontext_core.base.jsontext import Json

FILLER = "."
"""What stands where an API demands text and none is left. LangChain sends the same."""
ENDINGS = {
    "stop": ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    "tool_calls": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "model_length", "continuation"),
        "model_context_window_exceeded",
    ),
    "content_filter": (
        *("content_filter", "refusal", "content_filtered", "guardrail_intervened", "safety"),
        *("recitation", "prohibited_content", "blocklist", "spii", "image_safety"),
    ),
}
"""In the words of Chat Completions. One table serves all APIs, as gateways pass them on."""


class Wire(ABC):
    """A reply is a dict with the fields of `Reply`, and a tool call one with `ToolCall`'s."""

    key_variables: tuple[str, ...]
    url_variable: str
    vendor_url: str | None
    """None where it depends on a region."""
    turns_key: str
    prompt_keys: tuple[str, ...]
    """The fields that the model reads."""
    limit_keys: tuple[str, ...]
    """The settings that limit a reply's tokens."""
    choices_key: str | None = None
    """The field that asks for several replies at once."""

    @abstractmethod
    def url(self, base_url: str, model: str) -> str: ...

    @abstractmethod
    def headers(self, base_url: str, key: str, request: Json) -> dict[str, str]: ...

    @abstractmethod
    def is_response(self, body: Json) -> bool: ...

    @abstractmethod
    def replies(self, body: Json) -> list[Json]:
        """One for each choice. Raises LookupError, TypeError or AttributeError on other JSON."""

    @abstractmethod
    def usage(self, body: Json) -> Json:
        """The fields of `Usage`, with None for what the response does not count."""

    @abstractmethod
    def question(self, model: str, text: str) -> Json:
        """The plainest request that asks `text`. It has no parameter that a model might refuse."""

    @abstractmethod
    def tool_items(self, turn: Json) -> Iterator[tuple[Any, Json]]:
        """The call id of each call and result in a turn, with the call or {"output": content}."""

    @abstractmethod
    def exchange(self, text: str, calls: list[Json]) -> list[Json]:
        """The turns in which the model says `text` and makes `calls`, and gets each's `output`."""

    def configured_url(self) -> str | None:
        """The endpoint that the variables of the vendor's SDK choose."""
        return variable(self.url_variable)

    def keys_for(self, base_url: str) -> tuple[str, ...]:
        """The variables that may hold this endpoint's key, the preferred one first."""
        return self.key_variables

    def body(self, base_url: str, request: Json) -> Json:
        """The request without what goes into the URL and the headers."""
        return request

    def marked_for_caching(self, request: Json) -> Json:
        """For a provider that caches a prompt only when it is asked to."""
        return request

    def turns(self, request: Json) -> list[Json]:
        return dicts_in(request.get(self.turns_key))

    def settings_key(self, request: Json) -> str | None:
        """The field that holds the temperature and the token limit. With None, the request does."""
        return None

    def settings(self, request: Json) -> Json:
        settings = request.get(key) if (key := self.settings_key(request)) else request
        return settings if isinstance(settings, dict) else {}

    def set_limit(self, request: Json, tokens: int) -> None:
        settings = request.setdefault(key, {}) if (key := self.settings_key(request)) else request
        in_use = (name for name in self.limit_keys if name in settings)
        settings[next(in_use, self.limit_keys[0])] = tokens


def routed(base_url: str, route: str, *endings: str) -> str:
    """`route` below `base_url`, which may have a query, and end in the route or in `endings`."""
    parts = urlsplit(base_url)
    path = parts.path.rstrip("/")
    for ending in (route, *endings):
        path = path.removesuffix(ending)
    return urlunsplit(parts._replace(path=path + route))


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def dicts_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def joined(content: Any, key: str = "text") -> str:
    """The text of content that is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    return "".join(block.get(key) or "" for block in dicts_in(content))


def call_of(call_id: Any, name: str, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": str(call_id or ""), "name": name, "arguments": text}


def finish_reason(ending: str | None) -> str | None:
    """An ending that is not known keeps its name."""
    known = (name for name, words in ENDINGS.items() if str(ending).lower() in words)
    return next(known, ending or None)


def reply_of(
    text: str, calls: Iterable[Json], ending: str | None, refusal: str | None = None
) -> Json:
    return {
        "text": text,
        "tool_calls": [*calls],
        "finish_reason": finish_reason(ending),
        "refusal": refusal or None,
    }
