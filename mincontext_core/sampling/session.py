"""All the models of one command, which share a budget and a cache."""

import dataclasses
from contextlib import ExitStack
from typing import Self

from mincontext_core.apis.wire import question_request
from mincontext_core.base.errors import EndpointError
from mincontext_core.base.records import Api
from mincontext_core.predicates import Ask
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.cache import DiskCache, ReplyCache, default_cache_folder
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.provider import open_provider
from mincontext_core.sampling.sampler import Sampler
from mincontext_core.sampling.sender import Prompt
from mincontext_core.trace.reply import Reply


class Session:
    def __init__(
        self, connection: Connection, cache: ReplyCache | None = None, budget: Budget | None = None
    ) -> None:
        """Without a `cache`, the one on disk is used, unless the connection turns caching off."""
        self.connection = connection
        self.budget = budget or Budget(connection.max_calls, connection.max_cost)
        self.samplers: dict[tuple[Api, bool], Sampler] = {}
        self._cache, self._resources = cache, ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def sampler(self, api: Api) -> Sampler:
        return self._sampler(api, self.connection, for_judge=False)

    def judge(self, api: Api, model: str) -> Ask:
        """`model` on the judge's own endpoint, or else on the one under test."""
        connection = self.connection
        if connection.judge_base_url:
            api = "openai-chat"
            connection = dataclasses.replace(
                connection,
                base_url=connection.judge_base_url,
                # The key of the model under test is not for this host.
                api_key_env=connection.judge_api_key_env or "",
                headers={},
                cassette=None,
            )
        sampler = self._sampler(api, connection, for_judge=True)

        def ask(question: str) -> str:
            [[reply]] = sampler.draw([(Prompt(question_request(api, model, question)), range(1))])
            if reply.error and all(answer.error for answer in self.judge_answers()):
                raise EndpointError(f"The judge, {model}, could not be used: {reply.error}")
            return reply.text

        return ask

    def judge_answers(self) -> list[Reply]:
        judges = [sampler for (_, for_judge), sampler in self.samplers.items() if for_judge]
        return [reply for sampler in judges for _, _, reply in sampler.replies()]

    def _sampler(self, api: Api, connection: Connection, for_judge: bool) -> Sampler:
        if (api, for_judge) not in self.samplers:
            provider = open_provider(api, connection)
            self._resources.callback(provider.close)
            if self._cache is None and connection.cache:
                self._cache = disk = DiskCache(default_cache_folder())
                self._resources.callback(disk.close)
            self.samplers[api, for_judge] = Sampler(provider, connection, self.budget, self._cache)
        return self.samplers[api, for_judge]


def fresh_session(connection: Connection) -> Session:
    """Without the reply cache, since the model behind a name may have changed."""
    return Session(dataclasses.replace(connection, cache=False))
