"""Remedies as Python arguments, in errors and in the `mincontext` logger."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mincontext_core.base.errors import MincontextError
from mincontext_core.base.messages import Setting, worded
from mincontext_core.base.notices import Notice
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.settings import SearchSettings
from mincontext_core.usecases.interface import Listener

_log = logging.getLogger("mincontext")
_NAMES = {"from": "platform", "header": "headers", "no_cache": "cache", "param": "params"}
_SWITCHES = {"no_cache": False, "allow_script": True, "allow_secrets": True, "redact": True}
_SWITCHES |= {"allow_hosted_tools": True}


def as_argument(setting: Setting) -> str:
    name, value = _NAMES.get(setting.name, setting.name), _SWITCHES.get(setting.name, setting.value)
    written = "..." if value is None else repr(value)
    if name == "price" and value:
        written = f"({value})"
    elif name in ("params", "headers") and value:
        written = "{{{0!r}: {2}}}".format(*str(value).partition("="))
    if name in inspect.signature(Connection).parameters:
        return f"`Connection({name}={written})`"
    # Only `verify` advises a number of trials, and there it is an argument of its own.
    if name in SearchSettings.model_fields and name != "trials":
        return f"`SearchSettings({name}={written})`"
    return f"`{name}`" if value is None else f"`{name}={written}`"


class Logger(Listener):
    def remark(self, text: str) -> None:
        _log.info(worded(text, as_argument))

    def warn(self, text: Notice | str) -> None:
        _log.warning(worded(text, as_argument))


@contextmanager
def python_errors() -> Iterator[None]:
    try:
        yield
    except MincontextError as error:
        error.args = (worded(error, as_argument),)
        raise
