"""Remedies for someone who clicked, and who cannot pass a flag."""

import json

from mincontext_core.base.messages import Setting, worded
from mincontext_core.search.settings import SearchSettings

_KEYS = {
    name: table + name
    for table, names in {
        "": ("max_calls", "max_cost", "dataset"),
        "search.": SearchSettings.model_fields,
        "models.": ("base_url", "model", "api", "api_key_env", "price"),
    }.items()
    for name in names
} | {"judge_api_key_env": "judge.api_key_env"}
_OF_SERVE = ("cassette", "header", "timeout", "no_cache")


def for_reviewer(text: object) -> str:
    return worded(text, _where_to_set)


def _where_to_set(setting: Setting) -> str:
    name, value = setting.name, setting.value
    if name == "predicate":
        return f"{f'`{value}`' if value else 'a predicate'} (in a comment, or as `predicate`)"
    if name in _KEYS:
        written = f"[{value}]" if name == "price" else json.dumps(value)
        assignment = _KEYS[name] if value is None else f"{_KEYS[name]} = {written}"
        return f"`{assignment}` (in the service's configuration)"
    where = "a flag of `mincontext serve`" if name in _OF_SERVE else "only on the command line"
    return f"`{setting}` ({where})"
