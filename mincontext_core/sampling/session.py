"""What runs share (a Session), and what each keeps to itself (a Ledger)."""

import dataclasses
import threading
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from mincontext_core.apis.conversion import convert
from mincontext_core.apis.tokens import reply_limit
from mincontext_core.apis.wire import Wire
from mincontext_core.apis.wires import COMPATIBLE, WIRES
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Api, Json
from mincontext_core.predicates import Ask, Predicate
from mincontext_core.predicates.predicate import Replay
from mincontext_core.sampling.budget import Account, Budget
from mincontext_core.sampling.cache import DiskCache, ReplyCache, default_cache_folder
from mincontext_core.sampling.cassette import CassetteProvider
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.playback import RECORDED_FRESH
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.provider import open_provider
from mincontext_core.sampling.sampler import Sampler
from mincontext_core.sampling.sender import Endpoint
from mincontext_core.trace.reply import Reply

_QUESTION_TOKENS = 4096
"""The least limit for a question, where one is needed. Every model takes it."""
_THINKING_TOKENS = 16_000
"""The limit for a question to a model whose thinking used up the usual one."""


class Session:
    """A connection with its endpoints, its cache, its caps and its limit on requests in flight.

    Any number of runs may use one session at the same time, each in a thread of its own.
    """

    def __init__(
        self, connection: Connection, cache: ReplyCache | None = None, budget: Budget | None = None
    ) -> None:
        """Without a `cache`, the one on disk is used, unless the connection turns caching off."""
        self.connection = connection
        self.budget = budget or Budget.of(connection)
        self.slots = threading.Semaphore(connection.concurrency)
        self._endpoints: dict[tuple[Api, bool], Endpoint] = {}
        self._cache, self._resources, self._lock = cache, ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_cut_short = isinstance(error, KeyboardInterrupt | InputError) or any(
            endpoint.has_stopped_a_run for endpoint in self._endpoints.values()
        )
        with self._resources:
            if isinstance(self._cache, DiskCache) and not is_cut_short:
                with suppress(InputError):  # A full disk must not cost the user the result.
                    self._cache.finish()

    def endpoint(self, api: Api, connection: Connection) -> Endpoint:
        """`connection` is the session's own, or that of its judge."""
        key = api, connection is self.connection
        with self._lock:
            if key not in self._endpoints:
                self._endpoints[key] = (
                    Endpoint(CassetteProvider(connection.cassette), None)
                    if connection.cassette
                    else Endpoint(open_provider(api, connection), WIRES[api])
                )
                self._resources.callback(self._endpoints[key].provider.close)
            return self._endpoints[key]

    def cache(self) -> ReplyCache | None:
        with self._lock:
            if self._cache is None and self.connection.cache:
                self._cache = disk = DiskCache(default_cache_folder())
                self._resources.callback(disk.close)
            return self._cache


class Ledger:
    """The replies that one run drew from a session, and what it paid for them."""

    def __init__(self, session: Session, *, cached: bool = True, proof: bool = False) -> None:
        """A `proof` reuses only the replies of its own unfinished run, and those that a search has
        just drawn."""
        self._proof = proof
        self.connection, self._session, self._cached = session.connection, session, cached
        self.account = Account(session.budget, session.slots)
        self._samplers: dict[tuple[Api, str], Sampler] = {}

    def sampler(self, api: Api, predicate: Predicate | None = None) -> Sampler:
        if predicate is None or not ("error" in predicate.names or _holds(predicate, Reply())):
            return self._sampler(api, "model", self.connection)
        # What counts as a reply then depends on the predicate, so it gets its own sampler.
        return self._sampler(api, digest(predicate.file().test), self.connection, predicate)

    def cache_problems(self) -> set[str]:
        return {each.cache_problem for each in self._samplers.values() if each.cache_problem}

    def judge_model(self, predicate: Predicate) -> str | None:
        """The one that the user or the package names. Without one, the model under test judges."""
        return self.connection.judge_model or predicate.judge_model

    def judge(self, api: Api, model: str) -> Ask:
        """`model` on the judge's own endpoint, or else on the one under test."""
        connection = self.connection
        if connection.judge_base_url:
            api = COMPATIBLE
            connection = dataclasses.replace(
                connection,
                base_url=connection.judge_base_url,
                # The key of the model under test is not for this host.
                api_key_env=connection.judge_api_key_env or "",
                headers={},
                cassette=None,
            )
        sampler = self._sampler(api, "judge", connection)

        def ask(question: str) -> str:
            reply = answer(sampler, WIRES[api], WIRES[api].question(model, question))
            if reply.error and all(each.error for each in self.judge_answers()):
                raise EndpointError(f"The judge, {model}, could not be used: {reply.error}")
            return reply.text

        return ask

    def ask(self, api: Api, model: str, question: str) -> str:
        """Of the model under test, even where a judge has an endpoint of its own."""
        return answer(self.sampler(api), WIRES[api], WIRES[api].question(model, question)).text

    def replayer(self, model: str) -> Replay:
        """For the later steps that a predicate samples. `model` is the one under test."""

        def replay(api: Api, request: Json, index: int) -> Reply:
            target = self.connection.api or api
            request, _ = convert({"model": model, **request}, api, target)
            index += RECORDED_FRESH
            return self.sampler(target).draw([(Prompt(request), range(index, index + 1))])[0][0]

        return replay

    def judge_answers(self) -> list[Reply]:
        judges = [sampler for (_, role), sampler in self._samplers.items() if role == "judge"]
        return [reply for sampler in judges for _, _, reply in sampler.replies()]

    def replies(self) -> list[tuple[str, int, Reply]]:
        return [entry for sampler in self._samplers.values() for entry in sampler.replies()]

    def _sampler(
        self, api: Api, role: str, connection: Connection, predicate: Predicate | None = None
    ) -> Sampler:
        if (api, role) not in self._samplers:
            endpoint = self._session.endpoint(api, connection)
            cache = self._session.cache() if self._cached else None
            is_the_failure = partial(_holds, predicate) if predicate else None
            on_errors = predicate is not None and "error" in predicate.names
            # A proof needs fresh replies of the model under test, but may reuse a judge's verdicts.
            proof = self._proof and role != "judge"
            self._samplers[api, role] = Sampler(
                endpoint, connection, self.account, cache, proof, is_the_failure, on_errors
            )
        return self._samplers[api, role]


def answer(sampler: Sampler, wire: Wire, request: Json) -> Reply:
    """The reply to a question, with room for the model to think."""
    own = reply_limit(request)
    limit = max(own, _QUESTION_TOKENS) if own else wire.question_limit
    [[reply]] = sampler.draw([(Prompt(request, limit, is_question=True), range(1))])
    if reply.finish_reason == "length" and limit and limit < _THINKING_TOKENS:
        roomier = wire.with_limit(request, _THINKING_TOKENS)
        [[reply]] = sampler.draw([(Prompt(roomier, is_question=True), range(1))])
    return reply


def _holds(predicate: Predicate, reply: Reply) -> bool:
    """As far as can be told without a judge or a user's code. Neither ever sees an error."""
    return bool((reply.error or predicate.is_plain) and predicate.holds(reply))
