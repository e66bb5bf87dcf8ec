"""What `--dry-run` prints."""

from collections.abc import Iterator

from mincontext_core.artifacts.finding import Field
from mincontext_core.base.display import counted
from mincontext_core.frontends.cli.summary import fields_text
from mincontext_core.frontends.cli.terminal import show, show_json
from mincontext_core.usecases.pricing import Estimate, Quote
from mincontext_core.usecases.triage import TriageQuote


def show_quote(estimate: Quote | TriageQuote, as_json: bool) -> None:
    if as_json:
        return show_json(estimate.as_json())
    if isinstance(estimate, Quote):
        about = f"{counted(estimate.units, 'unit')}, about {estimate.context_tokens:,} tokens."
    else:
        about = (
            f"{counted(estimate.traces, 'trace')} to triage, {estimate.settled:,} settled before, "
            f"{estimate.unusable:,} unusable."
        )
    return show(_text(estimate, about))


def _text(estimate: Estimate, about: str) -> str:
    def facts(each: Estimate) -> Iterator[tuple[str, str]]:
        yield "Model calls", each.calls.spread()
        yield "Price", each.usd.spread(_dollars) if each.usd else "unknown; pass --price IN,OUT"
        if each.seconds:
            yield "Time", each.seconds.spread(_duration)

    tokens = f"{estimate.prompt_tokens.spread()} in, {estimate.completion_tokens.spread()} out"
    fields = [Field("", *fact) for fact in (*facts(estimate), ("Tokens", tokens))]
    if isinstance(estimate, Quote) and estimate.fix:
        later = ", ".join(f"{name.lower()} {value}" for name, value in facts(estimate.fix))
        fields.append(Field("", "A fix after", later))
    return (
        f"Dry run: no model was called. {about}\n\n{fields_text(fields)}\n\n"
        "The price counts on the provider's prompt cache, and the time on no rate limit.\n"
        "A rare failure costs several times more. --max-calls and --max-cost set a limit."
    )


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.4f}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
