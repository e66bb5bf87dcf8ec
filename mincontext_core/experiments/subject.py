"""What is reduced: a trace's request as it will be sent, and its tree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.wire import without
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Api, Json
from mincontext_core.context.nodes import Node
from mincontext_core.context.tree import LATER_RESULTS, Tree
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.search.problem import Depth
from mincontext_core.trace.trace import Trace


@dataclass(frozen=True, eq=False)
class Candidate:
    """A request, and the tool results that answer the model's calls in later turns."""

    prompt: Prompt
    results: Sequence[Json] = ()

    @cached_property
    def key(self) -> str:
        return digest([self.prompt.hash, self.results]) if self.results else self.prompt.hash

    @property
    def tokens(self) -> int:
        return self.prompt.tokens + sum(len(result["output"]) for result in self.results) // 4


class Subject:
    def __init__(
        self,
        trace: Trace,
        *,
        api: Api | None = None,
        model: str | None = None,
        keep: Sequence[str] = (),
        free: Sequence[str] = (),
        depth: Depth = "sentence",
        turns: int = 1,
        like: Json | None = None,
    ) -> None:
        """`like` is a request of the same API that this one is to be compared with."""
        self.trace, self.api, self.turns = trace, api or trace.api, turns
        self.keep, self.free, self.depth = list(keep), list(free), depth
        request, converted = convert(trace.request, trace.api, self.api)
        request, prepared = APIS[self.api].prepare(
            {**request, "model": model} if model else request
        )
        request = APIS[self.api].in_form_of(request, like) if like else request
        self.model = str(request.get("model") or "")
        self.warnings = converted + prepared
        """What differs from the recorded request."""
        self.lacks_something = bool(converted or trace.unrecorded)
        """Whether its tracer or its conversion to this API lost a part of the request."""
        if turns > 1 and trace.later_results:
            request = {**request, LATER_RESULTS: [each.as_json() for each in trace.later_results]}
        self.tree = Tree(
            APIS[self.api],
            request,
            labels=trace.labels,
            question=trace.question,
            keep=keep,
            free=free,
            depth=depth,
        )

    @property
    def question(self) -> str:
        return "\n".join(node.text for node in self.tree.matching("question"))

    @property
    def full(self) -> Candidate:
        """With nothing removed."""
        return _candidate(self.tree.request)

    def candidate(self, cut: Iterable[Node]) -> Candidate | None:
        """None if the API would refuse the request without `cut`."""
        request = self.tree.render(cut)
        return None if request is None else _candidate(request)


def _candidate(request: Json) -> Candidate:
    return Candidate(Prompt(without(request, LATER_RESULTS)), request.get(LATER_RESULTS, ()))
