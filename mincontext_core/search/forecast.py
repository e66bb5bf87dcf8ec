"""What a search will cost, from the size of its tree. It draws no sample."""

import math
from dataclasses import dataclass

from mincontext_core.search.passages import Passages
from mincontext_core.search.problem import FULL, Cut, Tree
from mincontext_core.search.settings import SearchSettings


@dataclass(frozen=True)
class Estimate:
    expected: int
    low: int
    high: int


@dataclass(frozen=True)
class Forecast:
    samples: Estimate
    prompt_tokens: Estimate
    new_tokens: Estimate
    """With each distinct prompt counted once, as a prompt cache would bill them."""
    rounds: Estimate
    """Batches of samples, each of which waits for the one before."""


# The usual, the best and a bad case: the passages to find, of cause and support together, and the
# failure's rate until it is known. In the best case a guess hits.
_CASES = ((2.5, 0.8), (0, 0.98), (6, 0.4))


def forecast(tree: Tree, settings: SearchSettings, rate: float | None = None) -> Forecast:
    """A search pays for its confirmations, and for the bits that locate each passage.

    The coefficients are fitted to the simulations in benchmarks/.
    """
    bits = math.log2(2 + len(Passages(tree.roots).in_order))
    empty, full = tree.size(Cut(tree.roots)), tree.size(FULL)
    rounds = settings.rounds if settings.stats_mode == "mxn" else 1
    per_step = 1 if settings.stats_mode == "adaptive" else rounds * settings.trials / 2
    samples, tokens, new_tokens, batches = [], [], [], []
    for passages, assumed in _CASES:
        slowness = (rate or settings.min_rate or assumed) ** -0.8
        samples.append(round((28 + 2.6 * passages * bits * per_step) * slowness))
        prompts = (7 + 4 * passages * per_step) * slowness
        tokens.append(round(prompts * (full - empty) + samples[-1] * empty))
        new_tokens.append(round((2 + 2.5 * passages * slowness) * full))
        batches.append(round(6 + samples[-1] / 3.5))
    return Forecast(*(Estimate(*each) for each in (samples, tokens, new_tokens, batches)))
