"""Many replies to many requests, for as little as the endpoint allows."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from mincontext_core.apis.wires import is_greedy
from mincontext_core.base.errors import BudgetError, EndpointError, InputError
from mincontext_core.predicates.checks import is_complete
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.cache import ReplyCache
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.playback import RECORDED_FRESH
from mincontext_core.sampling.pool import run_jobs
from mincontext_core.sampling.prefixes import CACHEABLE_TOKENS, CACHED_SECONDS
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.provider import RateLimitError, RejectedError, TransientError
from mincontext_core.sampling.sender import Endpoint, Sender
from mincontext_core.trace.reply import Reply

NO_ANSWER = "no_answer"
"""The finish reason of a reply that stands in for one that never came."""

_BY_THE_MODEL = ("length", "content_filter")
_WORTH_A_WAIT_TOKENS = 30_000
"""One request goes ahead to fill the provider's cache if the others then read this much of it."""
_SAFE_CHOICES = 4
"""The `n` that small servers commonly allow. It is tried once before `n` is given up."""
_SUSPICIOUS_REJECTIONS = 3
"""So many in a row may mean a spending limit, which some APIs also answer with a 400."""


@dataclass(frozen=True)
class Sample:
    reply: Reply
    cached: bool = False
    latency_ms: int | None = None
    observed_at: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class _Job:
    prompt: Prompt
    indexes: range
    reused: bool


class Sampler:
    def __init__(
        self,
        endpoint: Endpoint,
        connection: Connection,
        budget: Budget,
        cache: ReplyCache | None,
        proof: bool = False,
        is_the_failure: Callable[[Reply], bool | None] | None = None,
        on_errors: bool = False,
    ) -> None:
        """A rejection or an empty reply for which `is_the_failure` holds is cached like any other.

        With `on_errors`, a rejected request is also sampled like any other.
        """
        self.provider, self._endpoint, self._budget = endpoint.provider, endpoint, budget
        self._cache, self._proof = cache, proof
        self.samples: dict[str, dict[int, Sample]] = {}
        """Every reply of this run, by request hash and repeat index."""
        self.cache_problem: str | None = None
        """Why replies could not be stored."""
        self._is_the_failure, self._on_errors = is_the_failure, on_errors
        self._concurrency = connection.concurrency
        self._sender = Sender(endpoint, budget, connection)
        self._affordable = endpoint.most_choices
        self._choices_proven = 1  # Not shared, since a gateway's models may differ.
        self._sent: set[str] = set()
        self._rejections: dict[str, Reply] = {}
        self._lost: dict[str, Reply] = {}
        """Requests that did not get through in this draw. The next one tries them again."""
        self._rejected_in_a_row = 0
        self._known_good: Prompt | None = None
        self._lock = threading.Lock()

    def draw(self, wanted: Sequence[tuple[Prompt, range]]) -> list[list[Reply]]:
        """The replies at these repeat indexes. An error comes as a reply with `error`."""
        self._lost.clear()
        missing: dict[str, tuple[Prompt, set[int]]] = {}
        for prompt, indexes in wanted:
            missing.setdefault(prompt.hash, (prompt, set()))[1].update(indexes)
        jobs = [job for prompt, indexes in missing.values() for job in self._plan(prompt, indexes)]
        try:
            if jobs and not (self._sent or self._endpoint.has_answered):
                # One plain request goes first, so that a wrong key or model costs one call.
                run_jobs([replace(jobs[0], indexes=jobs[0].indexes[:1])], self._work, 1)
                return self.draw(wanted)
            run_jobs(jobs, self._work, self._concurrency)
        except BaseException:
            self._endpoint.has_stopped_a_run = True
            raise
        return [[self.samples[p.hash][index].reply for index in indexes] for p, indexes in wanted]

    def replies(self) -> list[tuple[str, int, Reply]]:
        """Every reply of this run, with its request's hash and its repeat index."""
        with self._lock:
            return [
                (request_hash, index, sample.reply)
                for request_hash, samples in self.samples.items()
                for index, sample in samples.items()
            ]

    def _plan(self, prompt: Prompt, indexes: set[int]) -> Iterator[_Job]:
        with self._lock:
            have = self.samples.setdefault(prompt.hash, {})
            indexes = indexes - have.keys()
            if indexes and self._cache:
                indexes -= self._load(prompt, indexes, self._cache)
        # Two prompts are sure to be sampled again: the original, which is a run's first, and a
        # candidate that is being confirmed.
        is_first = not (self._sent or prompt.is_question)
        will_repeat = is_first or max(indexes, default=0) >= RECORDED_FRESH
        again = len(indexes) > 1 or bool(have) or will_repeat
        for start in sorted(index for index in indexes if index - 1 not in indexes):
            end = start
            while end in indexes:
                end += 1
            yield _Job(prompt, range(start, end), again and prompt.tokens >= CACHEABLE_TOKENS)

    def _load(self, prompt: Prompt, indexes: set[int], cache: ReplyCache) -> set[int]:
        """Take what the cache has of these samples. Returns their indexes."""
        stored = cache.get(self.provider.address, prompt.hash, self._proof)
        found = {
            index: Sample(reply, cached=True, observed_at=drawn_at)
            for index, (reply, drawn_at) in stored.items()
            if index in indexes and self._counts(reply)
        }
        if found:
            self.samples[prompt.hash] |= found
            self._budget.count_cached(len(found), min(s.observed_at for s in found.values()))
        if any(not sample.reply.error for sample in found.values()):
            self._remember_as_good(prompt)
        # A proof may not use a search's recent replies, but they show that the provider has the
        # prompt in its cache.
        searched = cache.get(self.provider.address, prompt.hash, False) if self._proof else stored
        answered = [
            drawn_at.timestamp() for reply, drawn_at in searched.values() if not reply.error
        ]
        if len(answered) > 1 and time.time() < max(answered) + CACHED_SECONDS:
            self._endpoint.has_answered = True
            self._endpoint.cached_at.setdefault(prompt.hash, max(answered))
        return set(found)

    def _work(self, job: _Job, stopping: threading.Event) -> list[_Job]:
        prompt, indexes = job.prompt, job.indexes
        if rejection := self._rejections.get(prompt.hash) or self._lost.get(prompt.hash):
            self._keep(prompt, dict.fromkeys(indexes, rejection))
            return []
        is_single = is_greedy(prompt.request) or self._on_errors
        size = 1 if is_single else min(self._endpoint.most_choices, self._affordable)
        # A prompt is in the provider's cache only once it has been answered, and until `n` is
        # known to work, each try of it may be wasted. Then one request goes ahead of the rest.
        is_worth_a_wait = (len(indexes) - 1) * prompt.tokens >= _WORTH_A_WAIT_TOKENS
        is_cached = self._endpoint.has_cached(prompt)
        warming = job.reused and is_worth_a_wait and not is_cached
        if len(indexes) > size and not warming and size <= self._choices_proven:
            # Of the requests that go out together, only the first pays to write the cache.
            return [
                _Job(prompt, indexes[at : at + size], job.reused and (is_cached or at == 0))
                for at in range(0, len(indexes), size)
            ]
        done = self._fetch(_Job(prompt, indexes[:size], job.reused), stopping)
        return [_Job(prompt, indexes[done:], job.reused)] if done < len(indexes) else []

    def _fetch(self, job: _Job, stopping: threading.Event) -> int:
        """Send one request. Returns how many of the job's indexes it settled."""
        prompt, count = job.prompt, len(job.indexes)
        trying_n = count > self._choices_proven
        started = time.monotonic()
        try:
            replies = self._sender.send(
                prompt, job.indexes, stopping, reused=job.reused, patient=not trying_n
            )
        except BudgetError as refusal:
            if stopping.is_set() or (count == 1 and not self._budget.may_go_on(refusal)):
                raise
            # Smaller requests use the budget to its end.
            self._affordable = min(self._affordable, count // 2) or self._endpoint.most_choices
            return 0
        except (RejectedError, TransientError, EndpointError) as error:
            if trying_n and not isinstance(error, RateLimitError):
                fewer = _SAFE_CHOICES if count > _SAFE_CHOICES else 1
                self._endpoint.most_choices = min(
                    self._endpoint.most_choices, max(fewer, self._choices_proven)
                )
                return 0
            if isinstance(error, EndpointError):
                raise
            reply = self._error_reply(prompt, error, stopping)
            self._keep(prompt, self._store(prompt, dict.fromkeys(job.indexes, reply)))
            return count
        by_index = self._store(prompt, dict(zip(job.indexes, replies, strict=False)))
        with self._lock:
            self._rejected_in_a_row = 0
            self._remember_as_good(prompt)
            self._choices_proven = max(self._choices_proven, len(replies))
            if len(replies) < count:
                self._endpoint.most_choices = len(replies)
        self._keep(prompt, by_index, round((time.monotonic() - started) * 1000))
        return len(replies)

    def _error_reply(self, prompt: Prompt, error: Exception, stopping: threading.Event) -> Reply:
        """The run goes on only if the fault is this request's, and not the endpoint's."""
        problem = f"{self.provider.address} could not be used: {error}"
        if isinstance(error, TransientError):
            others = self._known_good and self._known_good.hash != prompt.hash
            if isinstance(error, RateLimitError) or not others or not self._still_works(stopping):
                raise EndpointError(problem)
            lost = Reply(error=f"no answer: {error}", finish_reason=NO_ANSWER)
            return self._lost.setdefault(prompt.hash, lost)
        reply = Reply(error=str(error))
        if self._on_errors:
            return reply
        with self._lock:
            taken_before = any(not one.reply.error for one in self.samples[prompt.hash].values())
            if prompt.hash not in self._rejections:
                self._rejected_in_a_row += 1
            if not taken_before:
                self._rejections[prompt.hash] = reply
            suspicious = taken_before or self._rejected_in_a_row >= _SUSPICIOUS_REJECTIONS
            if suspicious:
                self._rejected_in_a_row = 0
        if suspicious and self._known_good and not self._still_works(stopping):
            raise EndpointError(f"{problem}. It now refuses a request that it took before.")
        return reply

    def _store(self, prompt: Prompt, replies: dict[int, Reply]) -> dict[int, Reply]:
        """Another run may have got there first. Both then go on with the same replies."""
        lasting = {index: reply for index, reply in replies.items() if self._counts(reply)}
        if not self._cache or not lasting:
            return replies
        try:
            self._cache.put(self.provider.address, prompt.hash, lasting, self._proof)
            stored = self._cache.get(self.provider.address, prompt.hash, self._proof)
        except InputError as error:
            # The disk may be full. The replies are paid for, so the run goes on with them.
            self.cache_problem = error.message
            return replies
        both = {index: stored[index].reply for index in lasting.keys() & stored.keys()}
        return replies | {index: reply for index, reply in both.items() if self._counts(reply)}

    def _counts(self, reply: Reply) -> bool:
        """Whether a later run may rely on it. A temporary fault must not be cached."""
        if is_complete(reply.model_dump()) or reply.finish_reason in _BY_THE_MODEL:
            return True
        is_lost = reply.finish_reason == NO_ANSWER
        return bool(not is_lost and self._is_the_failure and self._is_the_failure(reply))

    def _still_works(self, stopping: threading.Event) -> bool:
        try:
            good = self._known_good
            return bool(good and self._sender.send(good, range(1), stopping, patient=False))
        except (RejectedError, TransientError):
            return False

    def _remember_as_good(self, prompt: Prompt) -> None:
        if not self._known_good or prompt.tokens < self._known_good.tokens:
            self._known_good = prompt

    def _keep(
        self, prompt: Prompt, replies: dict[int, Reply], latency_ms: int | None = None
    ) -> None:
        with self._lock:
            self._sent.add(prompt.hash)
            for index, reply in replies.items():
                self.samples[prompt.hash].setdefault(index, Sample(reply, latency_ms=latency_ms))
