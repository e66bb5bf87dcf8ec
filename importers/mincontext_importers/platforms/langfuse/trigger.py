"""Langfuse: the web callout on a trace or observation, and the remote experiment of a dataset."""

import hmac
import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

from mincontext_core.artifacts.trigger import TOKEN_VARIABLE, Click, webhook_url
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Source
from mincontext_importers.platforms.langfuse import links
from mincontext_importers.spans.values import as_dict, as_list, as_name

if TYPE_CHECKING:
    from mincontext_importers.platforms.langfuse.client import LangfuseClient

_SECRET_VARIABLE = "LANGFUSE_WEBHOOK_SECRET"
_SIGNATURE = re.compile(r"t=([0-9]{1,12}),\s*v1=([0-9a-f]{64})")
_FRESH_SECONDS = 300
_LONGEST_ID = 1000


def _client() -> "LangfuseClient":
    from mincontext_importers.platforms.langfuse.client import LangfuseClient

    return LangfuseClient()


class LangfuseTrigger:
    needs = "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"
    how_to_say = "Add a comment to the trace, then choose Call mincontext in its menu again."

    def is_configured(self) -> bool:
        return any(map(os.environ.get, ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")))

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        secret = os.environ.get(_SECRET_VARIABLE, "").strip()
        given = _SIGNATURE.fullmatch(headers.get("x-langfuse-signature", "").strip())
        if not (secret and given) or abs(time.time() - int(given[1])) > _FRESH_SECONDS:
            return False
        expected = hmac.new(secret.encode(), f"{given[1]}.".encode() + body, "sha256")
        return hmac.compare_digest(expected.hexdigest(), given[2])

    def clicks(self, body: Json) -> list[Click] | Iterator[Click]:
        if "datasetName" in body:
            return _experiment_clicks(body)
        items = [as_dict(item) for item in as_list(body.get("items"))]
        if places := [place for item in items if (place := _place(item))]:
            return [Click(place) for place in places]
        if any(item.get("sessionId") for item in items):
            raise InputError(
                "A session names no trace. Open one of its traces, and call from there."
            )
        raise InputError(
            "This body names no trace. Langfuse's automations never do: use the web callout, "
            "which `mincontext setup langfuse` describes."
        )

    def ref(self, place: Source) -> str:
        client = _client()
        project = quote(place.project_id or client.project["id"], safe="")
        return links.observation_url(
            client.ui_url, project, place.trace_id or "", place.call_id or ""
        )

    def named_by(self, ref: str) -> str:
        target = links.parse(ref)
        return target.observation_id or target.trace_id or f"session {target.session_id}"

    def project_name(self, project_id: str) -> str | None:
        return as_name(_client().project.get("name"))

    def set_up(self, projects: Sequence[str], service_url: str | None) -> Iterator[str]:
        url = webhook_url(service_url, "langfuse")
        yield (
            "Langfuse has no API for this, so an admin of the project does it once:\n"
            "  1. Open Project Settings > Integrations > Web Callouts.\n"
            "  2. Name: mincontext\n"
            f"  3. URL: {url}\n"
            f"  4. Header: Authorization, with the value Bearer <your {TOKEN_VARIABLE}>\n"
            "  5. Toast: Reducing. The answer will be the score mincontext_result.\n"
            "To reduce a trace or observation, say what is wrong in a comment, in plain words or "
            "as a predicate, and choose Call mincontext in its three-dot menu.\n\n"
            "A project has only one callout. If it is taken, use a dataset's remote experiment:\n"
            f"  1. On the dataset's page, set up a remote experiment with the URL {url}\n"
            "     (Langfuse calls only ports 80 and 443 for this.)\n"
            f"  2. Create its signing secret, and give it to the service as {_SECRET_VARIABLE}.\n"
            "  3. Add traces to the dataset and run the experiment. Each is reduced once.\n\n"
            "A self-hosted Langfuse calls a private address only if that is in its "
            "LANGFUSE_WEBHOOK_WHITELISTED_HOST."
        )

    def diagnose(self, projects: Sequence[str]) -> Iterator[str]:
        client = _client()
        health = as_dict(client.call(lambda api: api.health.health()))
        yield f"Version {health.get('version', 'unknown')} at {client.ui_url}."
        own = client.project
        yield f"The keys belong to the project {own.get('name')!r}."
        for name in projects:
            if name not in (own.get("name"), own.get("id")):
                raise InputError(f"The keys do not belong to the configured project {name!r}.")


def _place(ids: Json) -> Source | None:
    project, trace, observation = (
        text
        if isinstance(text, str) and 0 < len(text) < _LONGEST_ID and text.isprintable()
        else None
        for text in map(ids.get, ("projectId", "traceId", "observationId"))
    )
    if trace is None:
        return None
    return Source(platform="langfuse", trace_id=trace, call_id=observation, project_id=project)


def _experiment_clicks(body: Json) -> Iterator[Click]:
    """The trace that the payload names, or else the source of each item in the dataset."""
    payload, project = _payload(body.get("payload")), {"projectId": body.get("projectId")}
    comment = as_name(payload.get("predicate"))
    if place := _place(payload | project):
        yield Click(place, comment)
        return
    if payload.keys() - {"predicate"}:
        raise InputError("The payload names no trace. It takes traceId, observationId, predicate.")
    items = _client().numbered_pages(
        lambda api, page: api.dataset_items.list(
            dataset_name=str(body["datasetName"]), page=page, limit=50
        )
    )
    clicks = []
    for item in items:
        ids = {
            "traceId": item.get("sourceTraceId"),
            "observationId": item.get("sourceObservationId"),
        }
        is_ours = as_dict(item.get("metadata")).get("format") == "mincontext.item"
        if (place := _place(ids | project)) and not is_ours and item.get("status") != "ARCHIVED":
            clicks.append(Click(place, comment, mark=json.dumps([item["id"], comment])))
    if not clicks:
        raise InputError("The payload names no trace, and no item of the dataset came from one.")
    yield from clicks


def _payload(payload: object) -> Json:
    """From the UI it is the text that the user typed."""
    if isinstance(payload, str):
        try:
            payload = json.loads(payload.strip() or "{}")
        except (ValueError, RecursionError):
            raise InputError("The experiment's payload is not valid JSON.") from None
    return as_dict(payload)
