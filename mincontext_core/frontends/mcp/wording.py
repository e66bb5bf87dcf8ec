"""Remedies as a tool's arguments, or as what only the user can change."""

from mincontext_core.base.display import visible
from mincontext_core.base.messages import Setting, worded
from mincontext_core.sampling.connection import OPTIONS
from mincontext_core.usecases.options import offered
from mincontext_core.usecases.requests import (
    ExportRequest,
    FixRequest,
    ReduceRequest,
    TriageRequest,
    VerifyRequest,
)

_ARGUMENTS = {
    each.setting: each.name
    for request in (ReduceRequest, FixRequest, VerifyRequest, TriageRequest, ExportRequest)
    for each in offered(request, "mcp")
}
_COMMAND_LINE_FORMS = ("FILE", "NAME=VALUE")
"""A tool takes these as JSON, which its schema says."""


def for_agent(text: object) -> str:
    return visible(worded(text, _as_argument))


def _as_argument(setting: Setting) -> str:
    name = _ARGUMENTS.get(setting.name, setting.name)
    if setting.name in _ARGUMENTS:
        is_hint = setting.value and setting.value not in _COMMAND_LINE_FORMS
        return f"the argument `{name}`" + (f" ({setting.value})" if is_hint else "")
    is_ours = name in OPTIONS or name in ("header", "no_cache")
    return f"`{setting}` ({'where the user starts this server' if is_ours else 'not offered here'})"
