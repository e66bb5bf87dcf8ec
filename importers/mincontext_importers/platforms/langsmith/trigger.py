"""LangSmith: a rule sends its webhook when a run gets feedback under the key `minimize`."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Json
from mincontext_core.frontends.service.config import TOKEN_VARIABLE, read_token
from mincontext_core.frontends.service.triggers import REQUEST_KEY, Click, webhook_url
from mincontext_core.trace.trace import Source
from mincontext_importers.platforms.connection import Tolerate
from mincontext_importers.platforms.langsmith import links
from mincontext_importers.spans.values import as_dict, as_list, as_name, as_number

if TYPE_CHECKING:
    from mincontext_importers.platforms.langsmith.client import LangSmithClient

_RULE = "mincontext"
_FILTER = f'eq(feedback_key, "{REQUEST_KEY}")'


def _client() -> "LangSmithClient":
    from mincontext_importers.platforms.langsmith.client import LangSmithClient

    return LangSmithClient()


class LangSmithTrigger:
    needs = "LANGSMITH_API_KEY"

    def is_configured(self) -> bool:
        names = ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY", "LANGSMITH_PROFILE")
        return any(map(os.environ.get, names))

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """LangSmith signs nothing."""
        return False

    def clicks(self, body: Json) -> list[Click]:
        runs = list(as_list(body.get("runs")))
        # A thread rule sends whole conversations. As for a link, the last turn is taken.
        for thread in as_list(body.get("threads")):
            turns = sorted(as_list(as_dict(thread).get("runs")), key=_start)
            runs += turns[-1:]
        clicks = [click for run in runs if (click := _click(as_dict(run)))]
        if not clicks:
            raise InputError(
                "This body names no run, so there is no trace to reduce. "
                "`mincontext setup langsmith` creates a rule that sends runs."
            )
        return clicks

    def ref(self, place: Source) -> str:
        """A link, where the project is known: a run is then found without a search."""
        client, run_id = _client(), place.call_id or ""
        if not (place.project_id and client.workspace_id):
            return run_id
        trace_id = place.trace_id or run_id
        return links.run_url(client.ui_url, client.workspace_id, place.project_id, run_id, trace_id)

    def project_name(self, project_id: str) -> str | None:
        return as_name((_client().find_project(project_id) or {}).get("name"))

    def set_up(self, projects: Sequence[str], service_url: str | None) -> Iterator[str]:
        url, token = webhook_url(service_url, "langsmith"), read_token()
        names = projects or list(filter(None, [os.environ.get("LANGSMITH_PROJECT")]))
        if not names:
            raise InputError(
                "Name the project whose runs can be reduced, with ", Setting("project"), "."
            )
        client = _client()
        client.connection.secrets += (token,)
        for name in names:
            yield _install_rule(client, client.project(name), url, token)
        yield (
            f"To reduce a run, give it feedback under the key `{REQUEST_KEY}`. Say what is wrong "
            "in the feedback's comment, such as contains:full refund."
        )

    def diagnose(self, projects: Sequence[str]) -> Iterator[str]:
        client = _client()
        yield f"Version {client.info['version']} at {client.connection.shown_url}."
        client.request("GET", "/sessions", {"limit": 1})
        yield "The key is accepted."
        for name in projects:
            client.project(name)
            yield f"The project {name!r} exists."


def _start(run: object) -> str:
    return str(as_dict(run).get("start_time") or "")


def _click(run: Json) -> Click | None:
    run_id, trace_id, project_id = (
        links.as_uuid(as_name(run.get(name))) for name in ("id", "trace_id", "session_id")
    )
    if run_id is None:
        return None
    place = Source(platform="langsmith", trace_id=trace_id, call_id=run_id, project_id=project_id)
    # Our own answer changes the run, and so may fire the rule again. Only a new score is a click.
    scores = as_dict(as_dict(run.get("feedback_stats")).get(REQUEST_KEY))
    return Click(
        place, mark=json.dumps([run_id, *(as_number(scores.get(k)) for k in ("n", "avg"))])
    )


def _install_rule(client: "LangSmithClient", project: Json, url: str, token: str) -> str:
    name = project["name"]
    webhook = {"url": url, "headers": {"Authorization": f"Bearer {token}"}}
    with Tolerate(403, 404, 405):
        listed = client.request("GET", "/runs/rules", {"session_id": project["id"]})
        ours = [rule for rule in client.connection.rows(listed) if rule["display_name"] == _RULE]
        if any(hook["url"] == url for rule in ours for hook in rule.get("webhooks") or []):
            return (
                f"The project {name!r} already has the rule {_RULE!r} for {url}. "
                "If the token has changed, delete that rule and run this again."
            )
        if ours:
            raise InputError(
                f"The rule {_RULE!r} of the project {name!r} calls another address. "
                "Delete it under Automations, and run this again."
            )
        rule = {
            "display_name": _RULE,
            "session_id": project["id"],
            "sampling_rate": 1,
            "filter": _FILTER,
            "webhooks": [webhook],
        }
        client.request("POST", "/runs/rules", body=rule)
        return f"Created the rule {_RULE!r} in the project {name!r}. It calls {url}."
    return (
        f"This key may not create rules. In the project {name!r}, under Automations, add one:\n"
        "  1. Item type: Runs. Sampling rate: 1.\n"
        f"  2. Filter: {_FILTER}, with no filter for root runs.\n"
        f"  3. Action: Trigger webhook, with the URL {url}\n"
        f"  4. Header: Authorization, with the value Bearer <your {TOKEN_VARIABLE}>"
    )
