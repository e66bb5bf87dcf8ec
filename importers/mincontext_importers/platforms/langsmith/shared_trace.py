"""A trace behind a public share link. No key is needed, so none is sent."""

from functools import partial

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_importers.platforms.connection import ServerConnection, Tolerate
from mincontext_importers.platforms.langsmith.client import URL_ADVICE, route_url
from mincontext_importers.platforms.langsmith.reading import ABSENT, CONTENT, OUTLINE, v1_runs


class SharedTrace:
    def __init__(self, endpoint: str, token: str) -> None:
        advice = "The trace may no longer be shared."
        self._v1 = ServerConnection("LangSmith", endpoint, URL_ADVICE, advice, (token,))
        self._v2 = ServerConnection(
            "LangSmith", route_url(self._v1.url, "/api/v2"), URL_ADVICE, advice, (token,)
        )
        self._path = f"/public/{token}"

    def runs(self) -> list[Json]:
        for read in (self._v2_runs, self._v1_runs):
            with Tolerate(*ABSENT):
                return read()
        raise InputError(
            f"LangSmith at {self._v1.shown_url} has no trace for this share link. "
            "It has expired, or is no longer shared."
        )

    def _v2_runs(self) -> list[Json]:
        """The listing cannot hold inputs or outputs, so they are read run by run."""
        reply = self._v2.request("POST", f"{self._path}/runs/query", {}, body={"selects": OUTLINE})
        runs = self._v2.rows(reply, "items")
        for run in runs:
            if run.get("run_type") in ("LLM", "RETRIEVER", "TOOL"):
                params = {"selects": CONTENT, "start_time": run["start_time"]}
                run |= self._v2.request("GET", f"{self._path}/run/{run['id']}", {}, params)
        return runs

    def _v1_runs(self) -> list[Json]:
        post = partial(self._v1.request, "POST", f"{self._path}/runs/query", {})
        return list(v1_runs(self._v1, post, {}))
