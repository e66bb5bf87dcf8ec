"""What a model's tokens and searches cost."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from mincontext_core.base.records import Json
from mincontext_core.trace.reply import Usage

Price = Callable[[Usage], float]


DEARER_TIERS = ("priority", "fast", "ultrafast")
_LARGEST_CONTEXT_WINDOW = 2_000_000
_WRITE_FEE = 0.25
"""What the vendors that count cache writes add to the price of those tokens."""
_ROUTE = re.compile(r"(azure|azure_ai|gemini|vertex_ai|bedrock|openai|anthropic)/(\w+/)?")
"""How gateways such as LiteLLM name the provider."""
_ON_BEDROCK = re.compile(r"([a-z-]+\.)?[a-z]+\d*\.[a-z]")


def price_of(
    model: str, given: tuple[float, ...] | None = None, request: Json | None = None
) -> Price | None:
    """The user's price, else the list price. None if it is unknown, which is not free."""
    of_tokens = partial(_given_price, given) if given else _list_price(model, _tier_of(request))
    return partial(_with_fees, of_tokens, model) if of_tokens else None


def _tier_of(request: Json | None) -> str:
    asked = next(
        filter(None, map((request or {}).get, ("speed", "service_tier", "serviceTier"))), ""
    )
    return str(asked.get("type") if isinstance(asked, dict) else asked).lower()


def _with_fees(of_tokens: Price, model: str, used: Usage) -> float:
    fees = fees_of(model) if used.web_searches or used.file_searches else Fees()
    searches = used.web_searches * fees.web_search + used.file_searches * fees.file_search
    return of_tokens(used) + searches


class Fees(NamedTuple):
    """Dollars for one use of a tool that the provider runs, or 0 where the list has none."""

    web_search: float = 0
    file_search: float = 0


@cache
def fees_of(model: str) -> Fees:
    import genai_prices

    if not (listed := _listed(model)):
        return Fees()

    def price(**counts: int) -> float:
        usage = genai_prices.Usage(**counts)
        found = genai_prices.calc_price(usage, listed.model, provider_id=listed.provider)
        return float(found.total_price)

    return Fees(price(web_searches=1) - price(), price(storage_searches=1) - price())


def _given_price(rates: tuple[float, ...], used: Usage) -> float:
    plain, output, cached, *_ = (*rates, rates[0])
    read = min(used.cache_read_tokens, used.prompt_tokens)
    unread = used.prompt_tokens - read + _WRITE_FEE * used.cache_write_tokens
    return (unread * plain + read * cached + used.completion_tokens * output) / 1e6


def context_window(model: str) -> int:
    """No longer prompt is billed, since it is refused."""
    listed = _listed(model)
    return (listed and listed.context_window) or _LARGEST_CONTEXT_WINDOW


class _Listed(NamedTuple):
    model: str
    provider: str | None
    context_window: int | None


@cache
def _listed(model: str) -> _Listed | None:
    import genai_prices

    if model.startswith(("arn:", "models/", "publishers/", "projects/")):
        model = model.rpartition("/")[2]
    provider = "openrouter" if "/" in model else "aws" if _ON_BEDROCK.match(model) else None
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except LookupError:
        route = _ROUTE.match(model)
        return _listed(model[route.end() :]) if route else None
    return _Listed(model, provider, found.model.context_window)


@cache
def _list_price(name: str, asked_tier: str) -> Price | None:
    import genai_prices

    if not (listed := _listed(name)):
        return None
    model, provider, _ = listed

    def price(used: Usage) -> float:
        read, tier = min(used.cache_read_tokens, used.prompt_tokens), used.tier or asked_tier
        usage = genai_prices.Usage(
            input_tokens=used.prompt_tokens,
            output_tokens=used.completion_tokens,
            cache_read_tokens=read,
            cache_write_tokens=min(used.cache_write_tokens, used.prompt_tokens - read),
        )
        context = {"service_tier": tier, "speed": tier}
        found = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
        return float(found.total_price)

    asked, usual = (price(Usage(prompt_tokens=1000, tier=t)) for t in (None, "default"))
    # The list falls back on the standard price for a tier that it lacks.
    return None if asked_tier in DEARER_TIERS and asked == usual else price
