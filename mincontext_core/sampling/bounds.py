"""The most that a request could be billed, which narrows as an endpoint counts its tokens."""

import math
from collections import Counter

from mincontext_core.apis.tokens import Attachment
from mincontext_core.sampling.fees import (
    may_use_hosted_tools,
)
from mincontext_core.sampling.prices import DEARER_TIERS, context_window
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.trace.reply import Usage


class Bounds:
    def __init__(self, is_billed: bool) -> None:
        """A cassette is not billed, so only the text of a request counts there."""
        self._is_billed = is_billed
        self._counted: dict[str, int] = {}
        """The endpoint's own count of each prompt that it has answered."""
        self._prompt_ratio = 2.5
        """The most tokens for one that is estimated. Numbers in JSON come to about two."""
        self._attachments_counted: dict[frozenset[tuple[Attachment, int]], int] = {}
        """The tokens of the shortest prompt that was answered with these attachments in it."""
        self.longest_reply = 0
        self._tier: str | None = None

    def runs_hosted_tools(self, prompt: Prompt) -> bool:
        return self._is_billed and may_use_hosted_tools(prompt.request)

    def likely_prompt_tokens(self, prompt: Prompt) -> int:
        return self._counted.get(prompt.hash, prompt.tokens)

    def at_most(self, prompt: Prompt, count: int, limit: int) -> Usage:
        """Some endpoints bill the prompt for each choice, or let thinking pass the limit."""
        tokens = self.most_prompt_tokens(prompt)
        return Usage(
            prompt_tokens=count * tokens,
            cache_write_tokens=count * tokens,
            completion_tokens=count * max(limit, self.longest_reply),
            tier=self._tier,
        )

    def most_prompt_tokens(self, prompt: Prompt) -> int:
        if prompt.hash in self._counted and not self.runs_hosted_tools(prompt):
            return self._counted[prompt.hash]
        shown = round(prompt.tokens * self._prompt_ratio) + 1
        if not (hidden := self.most_hidden_tokens(prompt)):
            return shown
        window = context_window(str(prompt.request.get("model")))
        return max(shown, round(min(shown + hidden, window)))

    def most_hidden_tokens(self, prompt: Prompt) -> float:
        """Those that the request's text does not show. A cassette bills none."""
        if not self._is_billed:
            return 0
        if self.runs_hosted_tools(prompt):
            return math.inf  # What they find is billed as prompt, and differs from call to call.
        attached, counted = prompt.attachments, self._attachments_counted.copy()
        known = (tokens for held, tokens in counted.items() if attached <= Counter(dict(held)))
        return min([sum(each.most_tokens for each in attached.elements()), *known])

    def learn(self, prompt: Prompt, usage: Usage, count: int) -> None:
        if usage.tier in DEARER_TIERS:
            self._tier = usage.tier  # An account may have it as its default.
        if count == 1:
            self._counted[prompt.hash] = usage.prompt_tokens
        if prompt.attachments:
            held, counted = frozenset(prompt.attachments.items()), self._attachments_counted
            counted[held] = min(usage.prompt_tokens, counted.get(held, usage.prompt_tokens))
        elif not self.runs_hosted_tools(prompt):
            ratio = usage.prompt_tokens / max(1, prompt.tokens * count)
            self._prompt_ratio = max(ratio, self._prompt_ratio)
        self.longest_reply = max(usage.completion_tokens // count, self.longest_reply)
