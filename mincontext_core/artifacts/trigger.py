"""What a platform implements to start jobs, under the entry point group `mincontext.triggers`.

A trigger is built with no arguments, and imports its platform's SDK only to make a request.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Source

TOKEN_VARIABLE = "MINCONTEXT_TOKEN"
_SHORTEST_TOKEN = 16
REQUEST_KEY = "minimize"
"""The feedback key or label by which a reviewer asks for a reduction."""
STATUS_KEY = "mincontext_status"
"""Where a platform that is watched shows that a job is waiting or running."""


@dataclass(frozen=True)
class Click:
    """A reviewer's request. It holds only ids, since the trace is always fetched again."""

    place: Source
    """What was clicked, and so where the answer is expected. It need not be a model call."""
    comment: str | None = None
    mark: str | None = None
    """Names the click where a platform can deliver it again, so that it starts only one job."""
    revision: str | None = None
    """Names the newest comment. Another one starts the click's job again, if that is waiting."""
    is_answered: bool = False
    """It is older than the answer beside it, so it starts no new job."""


class Trigger(Protocol):
    needs: str
    """The variables that configure the platform, in words."""
    how_to_say: str
    """The steps by which a reviewer says what is wrong, and so has the job run again."""

    def is_configured(self) -> bool:
        """Whether the environment names a server or a key. Makes no request."""

    def ref(self, place: Source) -> str:
        """What the platform's importer fetches for a click."""

    def named_by(self, ref: str) -> str:
        """The most exact id in a link or id, with no request. Raises InputError if it has none."""

    def project_name(self, project_id: str) -> str | None: ...

    def set_up(self, projects: Sequence[str], service_url: str | None) -> Iterator[str]:
        """Install what the API allows. Yields what was done and what is left, never the token."""

    def diagnose(self, projects: Sequence[str]) -> Iterator[str]:
        """Yields a line for each check that passes, and raises at the first that does not."""


@runtime_checkable
class Webhook(Trigger, Protocol):
    """A trigger that is called at /webhooks/NAME."""

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether the request has a valid, fresh signature, which stands in for the token."""

    def clicks(self, body: Json) -> list[Click] | Iterator[Click]:
        """Raises InputError for a body that names no trace.

        It must not block. If the platform has to be asked, return a generator that does so.
        """


@runtime_checkable
class Watcher(Trigger, Protocol):
    """A trigger whose platform can be asked for clicks."""

    def poll(self) -> list[Click]:
        """Each click has a mark, so it can be returned again and again."""


def read_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise InputError(
            f"Set {TOKEN_VARIABLE} to a secret of at least {_SHORTEST_TOKEN} ASCII characters. "
            "Whoever has it can start jobs and read traces. "
            f"For example: export {TOKEN_VARIABLE}=$(openssl rand -hex 24)"
        )
    return token


def webhook_url(service_url: str | None, platform: str) -> str:
    if service_url is None:
        raise InputError(f"Pass --url, the address at which {platform} can reach the service.")
    return f"{service_url}/webhooks/{platform}"


def load_trigger(name: str) -> Trigger:
    trigger: Trigger = plugins.load("triggers", name)()
    return trigger


def all_triggers() -> dict[str, Trigger]:
    return {name: load_trigger(name) for name in plugins.names("triggers")}
