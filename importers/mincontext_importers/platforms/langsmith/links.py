"""Links into LangSmith's UI, read and written."""

import re
import uuid
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import parse_qs

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_importers.platforms import urls
from mincontext_importers.spans.values import as_time

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CLOUD_UI = re.compile(r"((?:eu|apac|aws)\.)?smith\.langchain\.com")
_CLOUD_API = re.compile(r"https://((?:\w+\.)?)api\.smith\.langchain\.com(?:/.*)?")
_SHARED = re.compile(rf"/public/({UUID})/r(?:/({UUID}))?", re.IGNORECASE)
_PROJECT = re.compile(rf"/projects/p/({UUID})(?:/r/({UUID}))?", re.IGNORECASE)
_WORKSPACE = re.compile(rf"/o/({UUID})/", re.IGNORECASE)
_EXAMPLE = re.compile(rf"/datasets/{UUID}/e/({UUID})", re.IGNORECASE)
_EXPERIMENTS = re.compile(rf"/datasets/{UUID}/compare", re.IGNORECASE)
_RUN_KEYS = ("run_id", "peek", "peeked_trace", "trace_id")


@dataclass(frozen=True)
class Target:
    run_id: str | None
    """None only for a shared trace as a whole."""
    project_id: str | None = None
    workspace_id: str | None = None
    share_token: str | None = None
    """A secret: whoever has it can read the trace."""
    experiments: tuple[str, ...] = ()
    """Of a comparison. Each is a project, and the run is in one of them."""


def is_link(url: str) -> bool:
    link = urls.split(url)
    return link is not None and bool(
        cloud_endpoint(url)
        or any(page.search(link.path) for page in (_SHARED, _PROJECT, _EXPERIMENTS))
    )


def parse(ref: str) -> Target:
    link = urls.split(ref)
    if link is None:
        run_id = as_uuid(ref)
        if run_id is None:
            raise InputError(f"{one_line(ref)!r} is not a LangSmith run id (a UUID) or link.")
        return Target(run_id)
    if shared := _SHARED.search(link.path):
        return Target(as_uuid(shared[2]), share_token=shared[1].lower())
    query, project = urls.query(link), _PROJECT.search(link.path)
    # In the side panel's keys, a timestamp can come before the id.
    named = [project and project[2], *(query.get(key, "")[-36:] for key in _RUN_KEYS)]
    run_id = next(filter(None, map(as_uuid, named)), None)
    if run_id is None:
        raise InputError("This LangSmith link names no run. Open the run and copy the link again.")
    project_id = as_uuid(query.get("peek_project")) or as_uuid(project and project[1])
    sessions = " ".join(parse_qs(link.query).get("selectedSessions", []))
    experiments = tuple(re.findall(UUID, sessions.lower()))
    return Target(run_id, project_id, workspace_of(ref), experiments=experiments)


def as_uuid(text: str | None) -> str | None:
    try:
        return str(uuid.UUID(text or ""))
    except ValueError:
        return None


def workspace_of(url: str | None) -> str | None:
    found = _WORKSPACE.search(url or "")
    return found[1].lower() if found else None


def time_of(run_id: str) -> datetime | None:
    """A version 7 UUID starts with its time in milliseconds."""
    return as_time(int(run_id.replace("-", "")[:12], 16) * 1000) if run_id[14] == "7" else None


def example_id(ref: str) -> str | None:
    found = _EXAMPLE.search(ref)
    return as_uuid(found[1] if found else ref)


def cloud_endpoint(url: str) -> str | None:
    """The API of the cloud region that a link is from."""
    link = urls.split(url)
    region = _CLOUD_UI.fullmatch(link.hostname or "") if link else None
    return f"https://{region[1] or ''}api.smith.langchain.com" if region else None


def is_cloud(endpoint: str) -> bool:
    return bool(_CLOUD_API.fullmatch(endpoint))


def ui_url(endpoint: str) -> str:
    if region := _CLOUD_API.fullmatch(endpoint):
        return f"https://{region[1]}smith.langchain.com"
    return endpoint.removesuffix("/v1").removesuffix("/api")


def run_url(ui: str, workspace_id: str, project_id: str, run_id: str, trace_id: str) -> str:
    return f"{ui}/o/{workspace_id}/projects/p/{project_id}/r/{run_id}?trace_id={trace_id}"


def example_url(ui: str, workspace_id: str, dataset_id: str, example: str) -> str:
    return f"{ui}/o/{workspace_id}/datasets/{dataset_id}/e/{example}"
