"""What a run has spent."""

from mincontext_core.base.display import counted
from mincontext_core.base.records import Record


class Cost(Record):
    """What this run paid for. Replies that came from the cache are only in `cached_calls`."""

    calls: int = 0
    """Replies, the judge's included. A request with n choices counts n."""
    cached_calls: int = 0
    failed_calls: int = 0
    """Requests that were refused or got no answer. They count towards --max-calls too."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    tokens_estimated: bool = False
    usd: float | None = None
    """From list prices. Absent if the model's price is unknown."""

    def __str__(self) -> str:
        calls = counted(self.calls, "model call")
        others = {"from the cache": self.cached_calls, "refused or unanswered": self.failed_calls}
        if named := [f"{number:,} {what}" for what, number in others.items() if number]:
            calls += f" (and {', '.join(named)})"
        if not self.calls:
            return calls
        tokens = f"{self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion tokens"
        price = "price unknown" if self.usd is None else f"about ${self.usd:,.4f}"
        return f"{calls}, {'about ' * self.tokens_estimated}{tokens}, {price}"
