"""Phoenix sends no webhook, so its spans are watched for the annotation `minimize`."""

import json
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import httpx

from mincontext_core.base.errors import EndpointError
from mincontext_core.base.records import Json
from mincontext_core.frontends.service.triggers import REQUEST_KEY, Click
from mincontext_core.trace.trace import Source
from mincontext_importers.platforms.connection import Tolerate, segment

if TYPE_CHECKING:
    from mincontext_importers.platforms.phoenix.client import PhoenixClient

_CONFIG, _ANSWER = "mincontext", "mincontext_result"
_FILTER = f"annotations['{_CONFIG}'].label == '{REQUEST_KEY}' or annotations['{REQUEST_KEY}']"
_ASKED = """query($project:ID!,$filter:String,$after:String){node(id:$project){... on Project{
  spans(first:100,after:$after,filterCondition:$filter){
    edges{node{spanId trace{traceId} spanAnnotations{name label explanation updatedAt}}}
    pageInfo{hasNextPage endCursor}}}}}"""
_VARIABLES = ("ENDPOINT", "COLLECTOR_ENDPOINT", "BASE_URL", "HOST", "API_KEY")


def _client() -> "PhoenixClient":
    from mincontext_importers.platforms.phoenix.client import PhoenixClient

    return PhoenixClient()


class PhoenixTrigger:
    needs = "PHOENIX_ENDPOINT"

    def __init__(self) -> None:
        self._seen: set[str | None] | None = None
        self._open: set[str | None] = set()

    def is_configured(self) -> bool:
        return any(os.environ.get(f"PHOENIX_{name}") for name in _VARIABLES)

    def poll(self) -> list[Click]:
        """The UI saves the explanation after the label, so a click has to last for two polls."""
        client = _client()
        found = [pair for project in _projects(client) for pair in _requests(client, project["id"])]
        settled = [click for click, _ in found if click.mark in self._open]
        # An edit made while a job ran is older than that job's answer, and still a new request.
        self._open = {
            click.mark
            for click, is_answered in found
            if not is_answered or (self._seen is not None and click.mark not in self._seen)
        }
        self._seen = {click.mark for click, _ in found}
        return settled

    def ref(self, place: Source) -> str:
        return place.call_id or ""

    def project_name(self, project_id: str) -> str | None:
        return str(_client().project(project_id)["name"])

    def set_up(self, projects: Sequence[str], service_url: str | None) -> Iterator[str]:
        client = _client()
        chosen = [client.project(name) for name in projects] or _projects(client)
        config = {
            "name": _CONFIG,
            "type": "CATEGORICAL",
            "description": "Have mincontext find the cause. Say what is wrong under explain.",
            "optimization_direction": "NONE",
            "values": [{"label": REQUEST_KEY}],
        }
        with Tolerate(409):
            client.request("POST", "/v1/annotation_configs", body=config)
        for project in chosen:
            path = f"/v1/projects/{segment(project['id'])}/annotation_configs/{_CONFIG}"
            client.request("PUT", path)
            yield f"The project {project['name']!r} offers the annotation {_CONFIG!r}."
        yield (
            f"To reduce a span, open it, press e and choose {REQUEST_KEY}. Under explain, say "
            "what is wrong, such as contains:full refund.\n"
            f"`mincontext serve` watches {client.ui_url} when PHOENIX_ENDPOINT is set to it."
        )

    def diagnose(self, projects: Sequence[str]) -> Iterator[str]:
        client = _client()
        known = _projects(client)
        yield f"Version {_version(client)} at {client.ui_url}, and access is granted."
        for project in [client.project(name) for name in projects] or known[:1]:
            list(_requests(client, project["id"]))
            yield f"The project {project['name']!r} can be watched for annotations."


def _version(client: "PhoenixClient") -> str:
    request = httpx.Request("GET", f"{client.connection.url}/arize_phoenix_version")
    return client.connection.handle_request(request).text[:20]


def _projects(client: "PhoenixClient") -> list[Json]:
    """Without those of experiments, which can be many."""
    return list(client.listing("/v1/projects"))


def _requests(client: "PhoenixClient", project_id: str) -> Iterator[tuple[Click, bool]]:
    """The latest request on each span, and whether it has been answered."""
    for span in _annotated_spans(client, project_id):
        annotations = span["spanAnnotations"]
        asked = [
            each
            for each in annotations
            if each["name"] == REQUEST_KEY
            or (each["name"], each["label"]) == (_CONFIG, REQUEST_KEY)
        ]
        if not asked:
            continue
        latest = max(asked, key=_time)
        place = Source(
            platform="phoenix",
            trace_id=span["trace"]["traceId"],
            call_id=span["spanId"],
            project_id=project_id,
        )
        mark = json.dumps([span["spanId"], latest["updatedAt"], latest["explanation"]])
        answers = [each for each in annotations if each["name"] == _ANSWER]
        is_answered = any(_time(each) >= _time(latest) for each in answers)
        yield Click(place, latest["explanation"], mark), is_answered


def _time(annotation: Json) -> datetime:
    return datetime.fromisoformat(annotation["updatedAt"])


def _annotated_spans(client: "PhoenixClient", project_id: str) -> Iterator[Json]:
    after = None
    while True:
        reply = client.graphql(_ASKED, project=project_id, filter=_FILTER, after=after)
        if reply is None:
            raise EndpointError(
                f"Phoenix at {client.ui_url} cannot list annotated spans. "
                "Upgrade it, and check that its /graphql can be reached."
            )
        spans = reply["node"]["spans"]
        yield from (edge["node"] for edge in spans["edges"])
        if not spans["pageInfo"]["hasNextPage"]:
            return
        after = spans["pageInfo"]["endCursor"]
