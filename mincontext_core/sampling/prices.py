"""What a model's tokens cost."""

from collections.abc import Callable
from functools import cache

from mincontext_core.trace.reply import Usage

Price = Callable[[Usage], float]


def price_of(model: str, given: tuple[float, float] | None = None) -> Price | None:
    """The user's price, else the list price. None if it is unknown, which is not free."""
    if given:
        return lambda used: (
            (used.prompt_tokens * given[0] + used.completion_tokens * given[1]) / 1e6
        )
    return _list_price(model)


@cache
def _list_price(model: str) -> Price | None:
    import genai_prices

    provider = "openrouter" if "/" in model else None

    def price(used: Usage) -> float:
        read = min(used.cache_read_tokens, used.prompt_tokens)
        usage = genai_prices.Usage(
            input_tokens=used.prompt_tokens,
            output_tokens=used.completion_tokens,
            cache_read_tokens=read,
            cache_write_tokens=min(used.cache_write_tokens, used.prompt_tokens - read),
        )
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)

    try:
        price(Usage())
    except LookupError:
        return None
    return price
