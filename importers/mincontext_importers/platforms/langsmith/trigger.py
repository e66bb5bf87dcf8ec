"""LangSmith: feedback under the key `minimize`, which a rule sends and a poll looks for."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import TYPE_CHECKING

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.result import FOUND
from mincontext_core.artifacts.trigger import (
    REQUEST_KEY,
    TOKEN_VARIABLE,
    Click,
    read_token,
    webhook_url,
)
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Source
from mincontext_importers.platforms.connection import Tolerate
from mincontext_importers.platforms.feedback import written_at
from mincontext_importers.platforms.langsmith import links
from mincontext_importers.platforms.langsmith.records import to_feedback
from mincontext_importers.spans.values import as_dict, as_list, as_name, as_number, as_time

if TYPE_CHECKING:
    from mincontext_importers.platforms.langsmith.client import LangSmithClient

_RULE = "mincontext"
_WATCHED = timedelta(days=7)
_RUNS_IN_A_QUERY = 50
_FILTER = f'eq(feedback_key, "{REQUEST_KEY}")'


def _client() -> "LangSmithClient":
    from mincontext_importers.platforms.langsmith.client import LangSmithClient

    return LangSmithClient()


class LangSmithTrigger:
    needs = "LANGSMITH_API_KEY"
    how_to_say = (
        f"Write what is wrong as the comment of the run's `{REQUEST_KEY}` feedback, or as a note "
        "that starts with `mincontext:`. The job then goes on by itself."
    )

    def __init__(self) -> None:
        self._settled: set[str] = set()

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
            turns = sorted(map(as_dict, as_list(as_dict(thread).get("runs"))), key=_start)
            # A turn may have only its trace's id, which is that of its root run.
            place = {"session_id": as_dict(thread).get("session_id")}
            runs += [{**place, "id": turn.get("trace_id"), **turn} for turn in turns[-1:]]
        clicks = [click for run in runs if (click := _click(as_dict(run)))]
        if not clicks:
            raise InputError(
                "This body names no run, so there is no trace to reduce. "
                "`mincontext setup langsmith` creates a rule that sends runs."
            )
        return clicks

    def poll(self) -> list[Click]:
        """A rule may never see a run that is older than itself, and needs a public address."""
        client, since = _client(), (datetime.now(UTC) - _WATCHED).isoformat()
        asked = list(client.listing("/feedback", key=REQUEST_KEY, min_created_at=since))
        runs = list(
            {r["run_id"] for r in asked if r.get("run_id") and r["id"] not in self._settled}
        )
        by_run: dict[str, list[Json]] = {}
        for start in range(0, len(runs), _RUNS_IN_A_QUERY):
            for row in sorted(
                client.feedback(runs[start : start + _RUNS_IN_A_QUERY]), key=written_at
            ):
                by_run.setdefault(row["run_id"], []).append(row)
        clicks = []
        for rows in by_run.values():
            clicks.append(click := _polled_click(rows))
            # Nothing but a new score changes a finding, so its run need not be read again.
            if (
                click
                and click.is_answered
                and any(row.get("value") in FOUND for row in _under(RESULT_KEY, rows))
            ):
                self._settled.update(row["id"] for row in _under(REQUEST_KEY, rows))
        return list(filter(None, clicks))

    def named_by(self, ref: str) -> str:
        target = links.parse(ref)
        return " ".join(filter(None, [target.share_token, target.run_id]))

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
        names = projects or list(filter(None, [os.environ.get("LANGSMITH_PROJECT")]))
        if service_url and not names:
            raise InputError(
                "Name the project whose runs can be reduced, with ", Setting("project"), "."
            )
        client = _client()
        yield _offer_key(client)
        if service_url:
            url, token = webhook_url(service_url, "langsmith"), read_token()
            client.connection.secrets += (token,)
            for name in names:
                yield _install_rule(client, client.project(name), url, token)
        yield (
            f"To reduce a run, give it feedback under the key `{REQUEST_KEY}`. Say what is wrong "
            "in the feedback's comment, in plain words or as a predicate.\n"
            "`mincontext serve` polls for it when LANGSMITH_API_KEY is set, so a rule is optional."
        )

    def diagnose(self, projects: Sequence[str]) -> Iterator[str]:
        client = _client()
        yield f"Version {client.info['version']} at {client.connection.shown_url}."
        client.request("GET", "/sessions", {"limit": 1})
        yield "The key is accepted."
        for name in projects:
            client.project(name)
            yield f"The project {name!r} exists."


def _start(run: Json) -> datetime:
    trace_id = links.as_uuid(as_name(run.get("trace_id")))
    time = as_time(run.get("start_time")) or (links.time_of(trace_id) if trace_id else None)
    return time or datetime.min.replace(tzinfo=UTC)


def _click(run: Json) -> Click | None:
    run_id, trace_id, project_id = (
        links.as_uuid(as_name(run.get(name))) for name in ("id", "trace_id", "session_id")
    )
    if run_id is None:
        return None
    place = Source(platform="langsmith", trace_id=trace_id, call_id=run_id, project_id=project_id)
    scores = as_dict(as_dict(run.get("feedback_stats")).get(REQUEST_KEY))
    return Click(
        place, mark=_mark(run_id, as_number(scores.get("n")), as_number(scores.get("avg")))
    )


def _mark(run_id: str, count: float | None, mean: float | None) -> str:
    """Our own answer changes the run, and so may fire the rule again. Only a new score is a click.

    A rule sends no more than these figures, so a poll names the click by them too.
    """
    return json.dumps([run_id, count, mean if mean is None else round(float(mean), 4)])


def _under(key: str, rows: list[Json]) -> list[Json]:
    return [row for row in rows if row["key"] == key]


def _polled_click(rows: list[Json]) -> Click | None:
    """From all the feedback of one run, oldest first."""
    if not (asked := _under(REQUEST_KEY, rows)):
        return None
    latest, scores = asked[-1], [row["score"] for row in asked if row.get("score") is not None]
    ids = {"trace_id": latest.get("trace_id"), "project_id": latest.get("session_id")}
    said = [each.comment for each in map(to_feedback, rows) if each and not each.automatic]
    answers = _under(RESULT_KEY, rows)
    return Click(
        Source(platform="langsmith", call_id=latest["run_id"], **ids),
        as_name(latest.get("comment")),
        mark=_mark(latest["run_id"], len(asked), fmean(scores) if scores else None),
        revision=json.dumps(list(filter(None, said))) if any(said) else None,
        is_answered=bool(answers) and rows.index(answers[-1]) > rows.index(latest),
    )


def _offer_key(client: "LangSmithClient") -> str:
    """The UI offers a reviewer only the keys that the workspace has a feedback config for."""
    with Tolerate(400, 403, 404, 405), client.sdk() as sdk:
        if not client.connection.rows(
            client.request("GET", "/feedback-configs", {"key": REQUEST_KEY})
        ):
            sdk.create_feedback_config(
                REQUEST_KEY,
                feedback_config={
                    "type": "categorical",
                    "categories": [{"value": 1, "label": REQUEST_KEY}],
                },
            )
        return f"The workspace offers the feedback key {REQUEST_KEY!r}."
    return (
        f"This key may not create feedback keys. In the workspace's settings, add {REQUEST_KEY!r} "
        "as a categorical feedback tag with one category."
    )


def _install_rule(client: "LangSmithClient", project: Json, url: str, token: str) -> str:
    name = project["name"]
    webhook = {"url": url, "headers": {"Authorization": f"Bearer {token}"}}
    with Tolerate(403, 404, 405):
        ours = [rule for rule in client.rules(project["id"]) if rule["display_name"] == _RULE]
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
