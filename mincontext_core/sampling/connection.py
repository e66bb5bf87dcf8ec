"""Where model calls go, and the limits on them. All of it comes from the user, never a trace."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api


@dataclass(frozen=True, kw_only=True)
class Connection:
    """The model to replay against. By default, the recorded one at its vendor."""

    base_url: str | None = None
    """By default OPENAI_BASE_URL or ANTHROPIC_BASE_URL, else the vendor's."""
    model: str | None = None
    api: Api | None = None
    """Convert the request to this API."""
    api_key_env: str | None = None
    """The variable that holds the key. By default OPENAI_API_KEY or ANTHROPIC_API_KEY."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    cassette: str | Path | None = None
    concurrency: int = 10
    timeout: float = 120
    """Seconds for one reply."""
    max_choices: int = 10
    """The most choices (`n`) to ask for in one request. With 1, `n` is never sent."""
    max_calls: int | None = None
    max_cost: float | None = None
    """US dollars."""
    price: tuple[float, float] | None = None
    """Dollars for a million input and output tokens, for a model with no list price."""
    cache: bool = True
    judge_model: str | None = None
    """The model that runs a judge predicate. By default, the one under test."""
    judge_base_url: str | None = None
    """An OpenAI-compatible endpoint for the judge. By default, the one under test."""
    judge_api_key_env: str | None = None

    def __post_init__(self) -> None:
        for name in ("concurrency", "max_choices", "timeout", "max_cost"):
            value = getattr(self, name)
            is_unset = name == "max_cost" and value is None
            if not is_unset and not (isinstance(value, int | float) and 0 < value < 1e9):
                raise InputError(f"{name} must be a number above 0.")
        if self.price is not None and not (
            isinstance(self.price, tuple | list) and len(self.price) == 2
        ):
            raise InputError("price is a pair: dollars for a million input and output tokens.")
        if self.api not in (None, *get_args(Api)):
            raise InputError(f"api must be one of: {', '.join(get_args(Api))}.")
