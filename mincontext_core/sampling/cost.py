"""What a run has spent."""

from mincontext_core.base.display import counted
from mincontext_core.base.records import Record
from mincontext_core.sampling.prefixes import CACHEABLE_TOKENS


class Cost(Record):
    """What this run paid for. Replies that came from the cache are only in `cached_calls`."""

    calls: int = 0
    """Replies, the judge's included. A request with n choices counts n."""
    cached_calls: int = 0
    cached_since: str | None = None
    """When the oldest of those was drawn, in ISO 8601 and UTC."""
    failed_calls: int = 0
    """Requests that were refused or got no answer. They count towards --max-calls too."""
    prompt_tokens: int = 0
    cache_read_tokens: int | None = None
    """The prompt tokens that the provider read from its own cache, at a lower price."""
    completion_tokens: int = 0
    tokens_estimated: bool = False
    usd: float | None = None
    """From list prices. Absent if the model's price or a hosted tool's fee is unknown."""

    def __str__(self) -> str:
        calls = counted(self.calls, "model call")
        since = (
            f" since {self.cached_since[:16].replace('T', ' ')} UTC" if self.cached_since else ""
        )
        others = {f"from the cache{since}": self.cached_calls}
        others["refused or unanswered"] = self.failed_calls
        if named := [f"{number:,} {what}" for what, number in others.items() if number]:
            calls += f" (and {', '.join(named)})"
        if not self.calls:
            return calls
        prompt = f"{'about ' if self.tokens_estimated else ''}{self.prompt_tokens:,} prompt"
        if self.cache_read_tokens or self.prompt_tokens >= CACHEABLE_TOKENS * self.calls:
            prompt += f" ({(self.cache_read_tokens or 0) / self.prompt_tokens:.0%} cached)"
        price = "price unknown" if self.usd is None else f"about ${self.usd:,.4f}"
        return f"{calls}, {prompt} and {self.completion_tokens:,} completion tokens, {price}"
