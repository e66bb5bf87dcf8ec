"""Remedies as a tool's arguments, or as what only the user can change."""

from mincontext_core.base.display import visible
from mincontext_core.base.messages import Setting, worded
from mincontext_core.sampling.connection import OPTIONS

_ARGUMENTS = {"predicate", "good", "complaint", "keep", "free", "call", "turns", "min_rate", "out"}
_ARGUMENTS |= {
    "tools",
    "dataset",
    "redact",
    "trials",
    "patch",
    "protect",
    "request",
    "last_message",
}
_COMMAND_LINE_FORMS = ("FILE", "NAME=VALUE")
"""A tool takes these as JSON, which its schema says."""


def for_agent(text: object) -> str:
    return visible(worded(text, _as_argument))


def _as_argument(setting: Setting) -> str:
    name = "params" if setting.name == "param" else setting.name
    if name in _ARGUMENTS or name == "params":
        is_hint = setting.value and setting.value not in _COMMAND_LINE_FORMS
        return f"the argument `{name}`" + (f" ({setting.value})" if is_hint else "")
    is_ours = name in OPTIONS or name in ("header", "no_cache")
    return f"`{setting}` ({'where the user starts this server' if is_ours else 'not offered here'})"
